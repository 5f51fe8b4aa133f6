"""A linear learner's features, in the layout that its compiled code reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse

from asyncrl import features as feature_maps
from asyncrl import validation
from asyncrl.aliases import Element, Features, Matrix
from asyncrl.frames.fields import State
from asyncrl.frames.recent import RecentObservations
from asyncrl.frames.run import Learner
from asyncrl.jit import aligned_zeros
from asyncrl.jit.lanes import WIDEST
from asyncrl.jit.vectors import SparseMatrix, dense_matrix
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering, is_finite

_MAX_TABULATED = 10**6  # states; past this a feature function is called as observations come


class Encoding:
    """`rows` holds every state's features, or for a Box those of the recent observations.

    With `balance`, a feature far smaller than the others is multiplied by a power of two, its
    entry in `units`, since one step size could not serve both. Weights are then kept divided by it.
    """

    def __init__(
        self,
        features: Features,
        problem: Problem,
        balance: bool,
        describe: Callable[[slice, Any], None],
        is_small: bool = False,
    ) -> None:
        space = problem.observation_space
        self.function = features if callable(features) else None
        self.matrix: Matrix = None
        self._describe = describe
        numbering = problem.states or (Numbering(space, "obs") if is_finite(space) else None)
        if numbering and (self.function is None or numbering.size <= _MAX_TABULATED):
            self.observations: Any = numbering
            self._tabulate(features, numbering, balance)
        elif self.function is None:
            raise TypeError(
                f"observations from {space} need features: pass a function of the observation, "
                "such as asyncrl.features.TileCoding(env.observation_space)"
            )
        elif isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
            self._make_ring(space, problem.adapter.n_envs)
        else:
            raise TypeError(f"{space} is not supported: flatten it with FlattenObservation")

    def feeding(self, learner: Learner, state: State) -> Learner:
        """`learner`, with the features of each row ready before it reads them."""
        return learner

    def zeros(self, *leading: int) -> np.ndarray:
        """Weights, padded to whole blocks."""
        validation.fits_in_memory("the weights", 8 * np.prod(leading, dtype=float) * self.width)
        return aligned_zeros((*leading, self.width))

    def to_user(self, weights: np.ndarray) -> np.ndarray:
        return weights[..., : self.n_features] * self.units

    def predict(self, weights: np.ndarray, observations: Element) -> np.ndarray:
        """Φ·weights for one observation or a batch. `weights` may have a column per action."""
        if self.matrix is not None:
            states = self.observations.indices(observations)
            values, batch_shape = self.matrix[states.ravel()] @ weights, states.shape
        else:
            batch, batch_shape = self.observations.as_batch(observations)
            if type(self.function) is feature_maps.TileCoding:
                values = weights[self.function.active(batch)].sum(axis=1)
            else:
                values = self._evaluate(batch) @ weights
        return values.reshape(batch_shape + weights.shape[1:])

    def _set_size(self, n_features: int) -> None:
        self.n_features, self.width = n_features, -(-n_features // WIDEST) * WIDEST
        self.units = np.ones(n_features)

    def _tabulate(self, features: Features, numbering: Numbering, balance: bool) -> None:
        matrix = feature_maps.tabulate(features, numbering)
        self._set_size(matrix.shape[1])
        self.matrix = matrix if sparse.issparse(matrix) else validation.frozen(matrix.copy())
        if balance:
            sizes = feature_maps.dense(abs(matrix).max(axis=0)).ravel()
            ratios = np.divide(sizes.max(), sizes, out=np.ones(len(sizes)), where=sizes > 0)
            # Beyond 10^12, a column is more likely rounding error than a feature.
            is_small = (ratios > 4.5) & (ratios < 1e12)
            self.units = np.where(is_small, 2.0 ** np.log2(ratios).round(), 1)
        if not sparse.issparse(matrix) and 32 * np.count_nonzero(matrix) <= matrix.size:
            matrix = sparse.csr_array(matrix)
        if sparse.issparse(matrix):
            spans = np.column_stack([matrix.indptr[:-1], matrix.indptr[1:]]).astype(np.uint32)
            values = matrix.data * self.units[matrix.indices]
            self.rows: Any = SparseMatrix(spans, matrix.indices.astype(np.uint32), values)
            self.norms = matrix.power(2) @ self.units**2
        else:
            self.rows = dense_matrix(self.zeros(numbering.size))
            np.multiply(matrix, self.units, out=self.rows.values[:, : self.n_features])
            self.norms = np.einsum("sd,sd->s", self.rows.values, self.rows.values)

    def _make_ring(self, space: Any, n_envs: int) -> None:
        if isinstance(space, spaces.Box):
            probe = np.clip(np.zeros(space.shape, space.dtype), space.low, space.high)
        else:
            probe = np.zeros(space.shape, space.dtype) + getattr(space, "start", 0)
        sample = feature_maps.evaluate(self.function, probe[None])
        self._set_size(sample.shape[1])
        self._room = getattr(self.function, "n_tilings", self.width)
        size = 8 * max(n_envs, int(np.clip(2**17 // self._room, 2, 512)))
        self.observations = RecentObservations(space, size, self._write)
        self.norms = np.zeros(size)
        if sparse.issparse(sample):
            validation.fits_in_memory("the recent features", 12 * size * self._room)
            spans = (self._room * (np.arange(size)[:, None] + [0, 1])).astype(np.uint32)
            slots = size * self._room
            self.rows = SparseMatrix(spans, np.zeros(slots, np.uint32), np.ones(slots))
        else:
            self.rows = dense_matrix(self.zeros(size))

    def _evaluate(self, observations: np.ndarray) -> Matrix:
        if len(observations) == 0:
            return np.zeros((0, self.n_features))
        matrix = feature_maps.evaluate(self.function, observations)
        return validation.shaped("features", matrix, (len(observations), self.n_features))

    def _write(self, rows: slice, observations: np.ndarray) -> None:
        if type(self.function) is feature_maps.TileCoding:  # spares building a sparse matrix
            active = self.function.active(observations)
            self.rows.indices.reshape(-1, self._room)[rows], self.norms[rows] = active, self._room
        elif not isinstance(self.rows, SparseMatrix):
            matrix = feature_maps.dense(self._evaluate(observations))
            self.rows.values[rows, : self.n_features] = matrix
            self.norms[rows] = np.einsum("sd,sd->s", matrix, matrix)
        else:
            matrix = sparse.csr_array(self._evaluate(observations))
            counts, begins = np.diff(matrix.indptr), self.rows.spans[rows, 0]
            slots = np.arange(matrix.nnz) + np.repeat(begins - matrix.indptr[:-1], counts)
            self.rows.indices[slots], self.rows.values[slots] = matrix.indices, matrix.data
            self.rows.spans[rows, 1] = begins + counts
            self.norms[rows] = matrix.power(2).sum(axis=1)
        self._describe(rows, observations)
