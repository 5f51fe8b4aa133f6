"""Features for linear learners.

A learner takes a matrix with one row per state, dense or sparse, or a function of the
observation. The functions here make matrices; the classes are functions on a Box.
"""

import abc
import itertools
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse

from asyncrl import validation


def one_hot(n_states: int) -> Any:
    """One feature per state, which makes a linear learner tabular."""
    return aggregation(n_states, n_states)


def aggregation(n_states: int, groups: Any) -> Any:
    """One feature per group. `groups` is each state's group, or a number of even runs of states."""
    n_states = validation.count("n_states", n_states, low=1)
    validation.fits_in_memory(f"features for {n_states:,} states", 32 * n_states)
    if np.ndim(groups) == 0:
        groups = np.arange(n_states) * validation.count("groups", groups, 1, n_states) // n_states
    groups = validation.shaped("groups", validation.indices("group", groups, n_states), (n_states,))
    return _binary(groups[:, None], int(groups.max()) + 1)


def random(n_states: int, n_features: int, seed: Any = 0, constant: bool = True) -> np.ndarray:
    """Features uniform on [0, 1]; with `constant`, the first is 1 everywhere."""
    shape = (
        validation.count("n_states", n_states, 1),
        validation.count("n_features", n_features, 1),
    )
    validation.fits_in_memory(f"features of shape {shape}", 8 * shape[0] * shape[1])
    matrix = np.random.default_rng(seed).random(shape)
    if constant:
        matrix[:, 0] = 1.0
    return matrix


class BoxFeatures(abc.ABC):
    """A function of an observation from a bounded Box. Points outside are clipped to it."""

    n_features: int

    def __init__(self, space: spaces.Box) -> None:
        if not isinstance(space, spaces.Box) or not space.is_bounded():
            raise ValueError(
                f"{type(self).__name__} needs a Box with finite bounds, not {space}: "
                "pass gymnasium.spaces.Box(low, high) with the range that matters"
            )
        self._low = space.low.ravel().astype(np.float64)
        self._extent = np.where(space.high > space.low, space.high - space.low, 1.0).ravel()

    def __call__(self, observation: Any) -> np.ndarray:
        row = self.matrix([observation])
        return (row.toarray() if sparse.issparse(row) else row)[0]

    @abc.abstractmethod
    def matrix(self, observations: Any) -> Any:
        """One row per observation."""

    def _in_unit_cube(self, observations: Any) -> np.ndarray:
        points = np.reshape(observations, (len(observations), -1))
        if points.shape[1] != len(self._low):
            raise ValueError(
                f"expected {len(self._low)} numbers per observation, not {points.shape[1]}"
            )
        return np.minimum(np.maximum((points - self._low) / self._extent, 0.0), 1.0)

    def _set_size(self, n_features: int) -> None:
        validation.fits_in_memory(f"{n_features:,} features", 64 * n_features)
        self.n_features = n_features


class TileCoding(BoxFeatures):
    """`n_tilings` shifted grids of `n_tiles` cells a side, with one active feature in each."""

    def __init__(self, space: spaces.Box, n_tilings: int = 8, n_tiles: int = 8) -> None:
        super().__init__(space)
        self.n_tilings = validation.count("n_tilings", n_tilings, 1, 2**16)
        self._n_tiles, n_axes = validation.count("n_tiles", n_tiles, low=1), len(self._low)
        side = self._n_tiles + 1  # a shifted grid needs one more cell
        self._set_size(self.n_tilings * side**n_axes)
        tilings = np.arange(self.n_tilings)
        # Shifts in the ratio 1 : 3 : 5 … avoid artefacts along the diagonal.
        self._shifts = np.outer(tilings, 2 * np.arange(n_axes) + 1) / self.n_tilings % 1
        self._strides, self._firsts = side ** np.arange(n_axes), tilings * side**n_axes

    def active(self, observations: Any) -> np.ndarray:
        """The features that are 1, with one row per observation."""
        cells = self._in_unit_cube(observations)[:, None] * self._n_tiles + self._shifts
        return cells.astype(np.int64) @ self._strides + self._firsts

    def matrix(self, observations: Any) -> Any:
        return _binary(self.active(validation.finite("obs", observations)), self.n_features)


class Fourier(BoxFeatures):
    """cos(π·c·x) for every whole vector c with entries up to `order`, on the unit cube."""

    def __init__(self, space: spaces.Box, order: int = 3) -> None:
        super().__init__(space)
        n_terms, n_axes = validation.count("order", order) + 1, len(self._low)
        self._set_size(n_terms**n_axes)
        self._frequencies = np.pi * np.array([*itertools.product(range(n_terms), repeat=n_axes)])

    def matrix(self, observations: Any) -> np.ndarray:
        return np.cos(self._in_unit_cube(observations) @ self._frequencies.T)


class RandomFourier(BoxFeatures):
    """Random waves that approximate a Gaussian kernel; `bandwidth` is a share of each side."""

    def __init__(
        self, space: spaces.Box, n_features: int = 100, bandwidth: float = 0.2, seed: Any = 0
    ) -> None:
        super().__init__(space)
        self._set_size(validation.count("n_features", n_features, low=1))
        generator, spread = (
            np.random.default_rng(seed),
            1 / validation.positive("bandwidth", bandwidth),
        )
        self._frequencies = generator.normal(0, spread, (len(self._low), self.n_features))
        self._phases = generator.uniform(0, 2 * np.pi, self.n_features)

    def matrix(self, observations: Any) -> np.ndarray:
        angles = self._in_unit_cube(observations) @ self._frequencies + self._phases
        return np.sqrt(2 / self.n_features) * np.cos(angles)


def evaluate(function: Any, observations: Any) -> Any:
    """The matrix of a feature function at some observations."""
    if isinstance(function, BoxFeatures):
        return function.matrix(observations)
    # Copied, since a function may fill and return the same buffer each time.
    rows = [function(observation) for observation in observations[:1]]
    if sparse.issparse(rows[0]):
        return sparse.vstack([function(o).reshape(1, -1).copy() for o in observations], "csr")
    rows = [np.array(rows[0]), *(np.array(function(o)) for o in observations[1:])]
    if len(shapes := {row.shape for row in rows}) > 1 or rows[0].ndim > 1:
        raise ValueError(f"features must return vectors of one length, not shapes {sorted(shapes)}")
    return validation.floats("features", rows).reshape(len(rows), -1)


def as_matrix(features: Any, n_states: int) -> Any:
    """A checked float64 array or CSR array with one row per state. Not always a copy."""
    if sparse.issparse(features) and features.ndim == 2:
        matrix = sparse.csr_array(features, copy=True)
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        matrix.data = validation.finite("features", matrix.data)
    else:
        matrix = validation.finite("features", features)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.shape[0] != n_states or matrix.shape[1] == 0:
        raise ValueError(
            f"features must have one row per state, shape ({n_states}, n_features), "
            f"not {matrix.shape}"
        )
    validation.fits_in_memory(f"{matrix.shape[1]:,} features", 64 * matrix.shape[1])
    return matrix


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _binary(active: np.ndarray, n_features: int) -> Any:
    offsets = np.arange(len(active) + 1) * active.shape[1]
    return sparse.csr_array(
        (np.ones(active.size), active.ravel(), offsets), (len(active), n_features)
    )
