"""A sparse matrix, in the form that the kernels read."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl.aliases import Matrix
from asyncrl.jit import inline
from asyncrl.jit.primitives import multiply_add

EPSILON = float(np.finfo(np.float64).eps)
WORK_PER_CALL = 3 * 10**7  # entries that a kernel reads before it lets Python see a Ctrl-C


class Rows(NamedTuple):
    """Compressed rows. The indices are unsigned, which spares Numba a test for negative ones."""

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, matrix: Matrix) -> Rows:
        """A view of a CSR array."""
        indices = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
        offsets, targets = (part.view(np.uint32) for part in indices)
        return cls(offsets, targets, matrix.data.astype(np.float64, copy=False)).frozen()

    @classmethod
    def empty(cls, n_rows: int, room: int) -> Rows:
        return cls(np.zeros(n_rows + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))

    def frozen(self) -> Rows:
        """Read-only like a model's own, so that each kernel is compiled once."""
        views = [part.view() for part in self]
        for view in views:
            view.flags.writeable = False
        return Rows(*views)

    def square(self) -> Matrix:
        size, used = len(self.offsets) - 1, self.offsets[-1]
        parts = self.weights[:used], self.targets[:used].view(np.int32), self.offsets.view(np.int32)
        return sparse.csr_array(parts, shape=(size, size))


@inline
def entries(rows: Rows, row: int | np.integer) -> range:
    place = np.uint64(row)
    return range(np.uint64(rows.offsets[place]), np.uint64(rows.offsets[place + np.uint64(1)]))


@inline
def dot(rows: Rows, row: int | np.integer, x: np.ndarray) -> float:
    total = 0.0
    for k in entries(rows, row):
        total = multiply_add(rows.weights[k], x[rows.targets[k]], total)
    return total
