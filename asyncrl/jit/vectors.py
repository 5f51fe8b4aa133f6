"""Feature vectors and eligibility traces, dense or sparse behind the same methods.

`times` only changes a vector's `scale`, so a rule can be written as its formula at no cost.
Sparse vectors cost what their active entries cost.
"""

from typing import Any, NamedTuple

import numpy as np

from asyncrl.jit import rows
from asyncrl.jit.compiler import Records, compiled, inline
from asyncrl.jit.lanes import WIDEST, add_product, if_at_least, load, store
from asyncrl.jit.primitives import NEGLIGIBLE, flush

type Vector = Any  # Dense or Sparse, whichever the features are
_NARROW = 128  # features; beyond, compiling for each width gains nothing
_FADED = 1e-18  # of its feature's size; a sparse trace drops an entry that is lost in rounding


@inline
def add(target: np.ndarray, x: Vector, y: Vector) -> None:
    """target += x + y, in one pass if they are dense."""
    x.add_along_with(target, y)


@compiled
class Dense(NamedTuple):
    values: np.ndarray  # padded with zeros to whole blocks
    scale: float

    def times(self, factor: float) -> Dense:
        return Dense(self.values, self.scale * factor)

    def dot(self, weights: np.ndarray) -> float:
        return self.scale * rows.dot(self.values, weights)

    def add_to(self, target: np.ndarray) -> None:
        scale = flush(self.scale)
        for i in range(0, len(self.values), WIDEST):
            store(target, i, add_product(load(target, i), scale, load(self.values, i)))

    def add_along_with(self, target: np.ndarray, other: Dense) -> None:
        scale, other_scale = flush(self.scale), flush(other.scale)
        for i in range(0, len(self.values), WIDEST):
            partial = add_product(load(target, i), other_scale, load(other.values, i))
            store(target, i, add_product(partial, scale, load(self.values, i)))

    def entry(self, k: int) -> tuple[int, float]:
        """The index and value of the k-th of `len(values)` entries."""
        return k, self.scale * self.values[k]


@compiled
class Sparse(NamedTuple):
    indices: np.ndarray
    values: np.ndarray
    scale: float

    def times(self, factor: float) -> Sparse:
        return Sparse(self.indices, self.values, self.scale * factor)

    def dot(self, weights: np.ndarray) -> float:
        total = 0.0
        for k in range(len(self.values)):
            total += self.values[k] * weights[self.indices[k]]
        return self.scale * total

    def add_to(self, target: np.ndarray) -> None:
        scale = flush(self.scale)
        for k in range(len(self.values)):
            target[self.indices[k]] += scale * self.values[k]

    def add_along_with(self, target: np.ndarray, other: Sparse) -> None:
        self.add_to(target)
        other.add_to(target)

    def entry(self, k: int) -> tuple[int, float]:
        return self.indices[k], self.scale * self.values[k]


@compiled
class DenseMatrix(NamedTuple):
    values: np.ndarray

    def vector(self, row: int) -> Dense:
        return Dense(self.values[np.uint64(row)], 1.0)


@compiled
class NarrowMatrix(NamedTuple):
    """A DenseMatrix whose width is in its type, so that the loops over blocks are unrolled."""

    rows: Records

    def vector(self, row: int) -> Dense:
        return Dense(self.rows[np.uint64(row)].features, 1.0)

    @property
    def values(self) -> np.ndarray:
        return self.rows["features"]


def dense_matrix(values: np.ndarray) -> DenseMatrix | NarrowMatrix:
    if values.shape[1] > _NARROW:
        return DenseMatrix(values)
    row = np.dtype([("features", np.float64, values.shape[1])], align=True)
    return NarrowMatrix(values.view(row)[:, 0])


@compiled
class SparseMatrix(NamedTuple):
    spans: np.ndarray  # where each row begins and ends
    indices: np.ndarray
    values: np.ndarray

    def vector(self, row: int) -> Sparse:
        begin, end = self.spans[np.uint64(row), 0], self.spans[np.uint64(row), 1]
        return Sparse(self.indices[begin:end], self.values[begin:end], 1.0)


type FeatureMatrix = DenseMatrix | NarrowMatrix | SparseMatrix


@compiled
class NoTraces(NamedTuple):
    """λ = 0. Like the others, `accumulate` returns ρ·(decay·e + φ) and keeps it as the new e."""

    unused: int = 0

    def accumulate(self, stream: int, decay: float, phi: Vector, rho: float) -> Vector:
        return phi.times(rho)


@compiled
class DenseTraces(NamedTuple):
    values: np.ndarray  # one row per stream

    def accumulate(self, stream: int, decay: float, phi: Dense, rho: float) -> Dense:
        trace = self.values[np.uint64(stream)]
        for i in range(0, len(phi.values), WIDEST):
            new = add_product(rho * decay * load(trace, i), rho * phi.scale, load(phi.values, i))
            negative = if_at_least(-NEGLIGIBLE, new, new, 0.0)
            store(trace, i, if_at_least(new, NEGLIGIBLE, new, negative))
        return Dense(trace, 1.0)


@compiled
class SparseTraces(NamedTuple):
    """Each stream lists its live entries. `places[i]` is where feature i would be in the list."""

    counts: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    floors: np.ndarray  # the size at which each entry is dropped
    places: np.ndarray

    def accumulate(self, stream: int, decay: float, phi: Sparse, rho: float) -> Sparse:
        indices, values, floors = self.indices[stream], self.values[stream], self.floors[stream]
        places, count = self.places[stream], np.uint64(0)
        for k in range(self.counts[stream]):
            value = rho * decay * values[k]
            if abs(value) > floors[k]:
                indices[count], values[count], floors[count] = indices[k], value, floors[k]
                places[indices[count]] = count
                count += np.uint64(1)
        for k in range(len(phi.values)):
            index, value = phi.entry(k)
            place = np.uint64(places[index])
            if place >= count or indices[place] != index:
                place, places[index], indices[count], values[count] = count, count, index, 0.0
                count += np.uint64(1)
            values[place] += rho * value
            floors[place] = _FADED * abs(phi.values[k])
        self.counts[stream] = count
        return Sparse(indices[:count], values[:count], 1.0)
