"""A linear learner's features, in the layout that its compiled code reads."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import sparse

from asyncrl import features as feature_maps
from asyncrl import validation
from asyncrl.aliases import Element, Features, Matrix
from asyncrl.features import BoxFeatures, HashedTiles, stored
from asyncrl.features.box import Encoder, multiply
from asyncrl.features.hashed import N_SLOTS, WARM_UP
from asyncrl.frames.fields import State
from asyncrl.frames.linear.encoded import Encoded
from asyncrl.frames.recent import NEW, RecentObservations
from asyncrl.frames.run import Learner
from asyncrl.jit import aligned_zeros
from asyncrl.jit.lanes import WIDEST
from asyncrl.jit.vectors import SparseMatrix, dense_matrix
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering, is_finite

_MAX_TABULATED = 10**6  # states; past this a feature function is called as observations come
_WARM_UP_PER_COPY = 100  # steps, so that many copies show more than their first moments
_SMALL_TILES = (16, 64)  # tilings, and slots in each


class Encoding:
    """`rows` holds every state's features, or for a Box those of the recent observations.

    With `balance`, a feature far smaller than the others is multiplied by a power of two, its
    entry in `units`, since one step size could not serve both. Weights are then kept divided by it.

    Args:
        describe: as for `listen`.
        is_small: keeps the default features on a Box few enough for a matrix of their products.
        seed: lays out those features.
    """

    def __init__(
        self,
        features: Features,
        problem: Problem,
        balance: bool,
        describe: Callable[[slice, np.ndarray], None] | None = None,
        is_small: bool = False,
        seed: int = 0,
    ) -> None:
        space, n_envs = problem.observation_space, problem.adapter.n_envs
        if features is None and isinstance(space, spaces.Box):
            warm_up = max(WARM_UP, _WARM_UP_PER_COPY * n_envs)
            n_tilings, n_slots = _SMALL_TILES if is_small else (None, N_SLOTS)
            features = HashedTiles(space, n_tilings, n_slots, warm_up, seed)
        elif type(features) is HashedTiles:
            features = copy.deepcopy(features)  # learning sets their scale
        self.function: Any = features if callable(features) else None
        self.matrix: Matrix = None
        self._built_in: BoxFeatures | None = None
        numbering = problem.states or (Numbering(space, "obs") if is_finite(space) else None)
        if numbering and (self.function is None or numbering.size <= _MAX_TABULATED):
            self.observations: Any = numbering
            self._tabulate(features, numbering, balance)
        elif not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
            raise TypeError(f"{space} is not supported: flatten it with FlattenObservation")
        elif self.function is None:
            raise TypeError(
                f"on {space}, features must be a function of the observation, not a table"
            )
        else:
            self._make_ring(space, n_envs)
            if describe:
                self.listen(describe)

    def listen(self, describe: Callable[[slice, np.ndarray], None]) -> None:
        """From now on, tell `describe` of each observation that borrows a row."""
        if self.matrix is None and describe not in self.observations.listeners:
            self.observations.listeners.append(describe)

    def feeding(self, learner: Learner, state: State) -> Learner:
        """`learner`, with the features of each row ready before it reads them."""
        if self.matrix is not None:
            return learner
        ring, features = self.observations, self._built_in
        ring.streams = state["streams.state"]
        if features is None:
            return learner
        if isinstance(features, HashedTiles):
            for name, array in stored.describe(features)[1].items():
                state.hold(name, array)
            stored.check(features)  # this runs again after the state is restored
        ring.versions[:] = NEW
        if isinstance(self.rows, SparseMatrix):
            rows = self.rows.indices.reshape(ring.size, -1), np.zeros((ring.size, 0))
        else:
            rows = np.zeros((ring.size, 0), np.uint32), self.rows.values
        scratch, version = np.zeros(features.n_axes), np.zeros(1, np.int64)
        return Encoded(
            learner,
            features.encoder,
            ring.points,
            ring.versions,
            version,
            scratch,
            *rows,
            self.norms,
        )

    def zeros(self, *leading: int) -> np.ndarray:
        """Weights, padded to whole blocks."""
        validation.fits_in_memory("the weights", 8 * np.prod(leading, dtype=float) * self.width)
        return aligned_zeros((*leading, self.width))

    def to_user(self, weights: np.ndarray) -> np.ndarray:
        return weights[..., : self.n_features] * self.units

    def to_view(self, weights: np.ndarray) -> np.ndarray:
        """`to_user` for a moment's use, which spares a Box's many weights a copy."""
        return weights[..., : self.n_features] if self.matrix is None else self.to_user(weights)

    def predict(self, weights: np.ndarray, observations: Element) -> np.ndarray:
        """Φ·weights for one observation or a batch. `weights` may have a column per action."""
        if self.matrix is not None:
            states = self.observations.indices(observations)
            values, batch_shape = self.matrix[states.ravel()] @ weights, states.shape
        else:
            batch, batch_shape = self.observations.as_batch(observations)
            if self._built_in is None:
                values = self._evaluate(batch) @ weights
            else:
                points = batch.reshape(len(batch), self._built_in.n_axes).astype(float, "C")
                columns = weights[:, None] if weights.ndim == 1 else weights
                values = np.zeros((len(batch), columns.shape[1]))
                self._multiply(*self._scratch(), points, columns, values)
        return values.reshape(batch_shape + weights.shape[1:])

    def _scratch(self) -> tuple[Encoder, np.ndarray, np.ndarray]:
        features = self.function
        n_values = 0 if features.n_tilings else self.n_features
        return features.encoder, np.empty(features.n_tilings, np.int64), np.empty(n_values)

    @cached_property
    def _multiply(self) -> Callable[..., None]:
        table, strided = np.zeros((2, 2)), np.zeros((4, 4))[::2, ::2]  # so that any layout will do
        return multiply.bind(*self._scratch(), table, strided, table)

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
        if stored.is_built_in(self.function):
            self._built_in = features = self.function
            features.encode(probe[None])  # refuses a map that was made for another space
            n_features, is_sparse = features.n_features, features.n_tilings > 0
        else:
            sample = feature_maps.evaluate(self.function, probe[None])
            n_features, is_sparse = sample.shape[1], sparse.issparse(sample)
        self._set_size(n_features)
        self._room = getattr(self.function, "n_tilings", 0) or self.width
        size = 8 * max(n_envs, int(np.clip(2**17 // self._room, 2, 512)))
        self.observations = RecentObservations(space, size, n_envs)
        if self._built_in is None:
            self.listen(self._write)
        self.norms = np.zeros(size)
        if is_sparse:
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
        if not isinstance(self.rows, SparseMatrix):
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
