"""Feature functions on a bounded Box."""

import abc
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix
from asyncrl.features.tabular import binary
from asyncrl.jit import Kernel

_AS_GOOD_AS_INFINITE = 1e15  # where float64 stops telling whole numbers apart, roughly
_LARGEST_OF_A_TYPE = (2**31 - 1, 2**31, 2**32 - 1, 65504)  # int32, uint32 and float16


def has_bounds(space: spaces.Box) -> bool:
    """False if a bound is infinite, or only stands in for that, as float32's maximum does."""
    sizes = np.abs(np.array([space.low, space.high], np.float64))
    return bool(sizes.max() < _AS_GOOD_AS_INFINITE and not np.isin(sizes, _LARGEST_OF_A_TYPE).any())


class BoxFeatures(abc.ABC):
    """A function of an observation from a bounded Box. Points outside are clipped to it."""

    n_features: int

    def __init__(self, space: spaces.Box) -> None:
        if not isinstance(space, spaces.Box) or not has_bounds(space):
            raise ValueError(
                f"{type(self).__name__} needs a Box with finite bounds, not {space} "
                "(a bound such as float32's maximum counts as infinite): "
                "pass gymnasium.spaces.Box(low, high) with the range that matters"
            )
        self._low = validation.finite("low", space.low).flatten()
        extent = validation.finite("high", space.high).ravel() - self._low
        self._extent = np.where(extent > 0, extent, 1.0)

    def __call__(self, observation: ArrayLike) -> np.ndarray:
        row = self.matrix(np.asarray(observation)[None])
        return (row.toarray() if sparse.issparse(row) else row)[0]

    @abc.abstractmethod
    def matrix(self, observations: ArrayLike) -> Matrix:
        """One row per observation."""

    def _points(self, observations: ArrayLike) -> np.ndarray:
        points, n_axes = validation.finite("obs", observations), len(self._low)
        if points.ndim == 0 or points.size != len(points) * n_axes:
            raise ValueError(f"expected {n_axes} numbers per observation, not shape {points.shape}")
        return points.reshape(-1, n_axes)

    def _in_unit_cube(self, observations: ArrayLike) -> np.ndarray:
        shares = (self._points(observations) - self._low) / self._extent
        return np.minimum(np.maximum(shares, 0.0), 1.0)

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
        # Shifts in the ratio 1 : 3 : 5 … avoid artefacts along the diagonal.
        shifts = np.outer(np.arange(self.n_tilings), 2 * np.arange(n_axes) + 1)
        self._shifts = shifts / self.n_tilings % 1

    def active(self, observations: ArrayLike) -> np.ndarray:
        """The features that are 1, with one row per observation."""
        points = np.ascontiguousarray(self._points(observations))
        active = np.empty((len(points), self.n_tilings), np.int64)
        _tile_finder()(points, self._low, self._extent, self._shifts, self._n_tiles, active)
        return active

    def matrix(self, observations: ArrayLike) -> Matrix:
        return binary(self.active(observations), self.n_features)


@Kernel
def _find_tiles(
    points: np.ndarray,
    low: np.ndarray,
    extent: np.ndarray,
    shifts: np.ndarray,
    n_tiles: int,
    active: np.ndarray,
) -> None:
    for row in range(len(points)):
        for tiling in range(len(shifts)):
            tile = tiling
            for axis in range(len(low) - 1, -1, -1):
                share = min(max((points[row, axis] - low[axis]) / extent[axis], 0.0), 1.0)
                tile = tile * (n_tiles + 1) + int(share * n_tiles + shifts[tiling, axis])
            active[row, tiling] = tile


@functools.cache
def _tile_finder() -> Callable[..., None]:
    table, row = np.zeros((1, 1)), np.zeros(1)
    return _find_tiles.bind(table, row, row, table, 0, table.astype(np.int64))


class Fourier(BoxFeatures):
    """cos(π·c·x) for every whole vector c with entries up to `order`, on the unit cube."""

    def __init__(self, space: spaces.Box, order: int = 3) -> None:
        super().__init__(space)
        n_terms, n_axes = validation.count("order", order) + 1, len(self._low)
        self._set_size(n_terms**n_axes)
        self._frequencies = np.pi * np.array([*itertools.product(range(n_terms), repeat=n_axes)])

    def matrix(self, observations: ArrayLike) -> np.ndarray:
        return np.cos(self._in_unit_cube(observations) @ self._frequencies.T)


class RandomFourier(BoxFeatures):
    """Random waves that approximate a Gaussian kernel; `bandwidth` is a share of each side."""

    def __init__(
        self, space: spaces.Box, n_features: int = 100, bandwidth: float = 0.2, seed: Any = 0
    ) -> None:
        super().__init__(space)
        self._set_size(validation.count("n_features", n_features, low=1))
        spread = 1 / validation.positive("bandwidth", bandwidth)
        generator = np.random.default_rng(seed)
        self._frequencies = generator.normal(0, spread, (len(self._low), self.n_features))
        self._phases = generator.uniform(0, 2 * np.pi, self.n_features)

    def matrix(self, observations: ArrayLike) -> np.ndarray:
        angles = self._in_unit_cube(observations) @ self._frequencies + self._phases
        return np.sqrt(2 / self.n_features) * np.cos(angles)
