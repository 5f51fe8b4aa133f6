"""Several weight vectors over the same features, stored side by side, and their traces.

A feature's weights share a record, so one SIMD instruction and one cache line serve them all.
Every `Row` here has an entry per column, and is padded to whole blocks with zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from asyncrl.jit.compiler import Records, compiled, inline
from asyncrl.jit.lanes import add_product, load, padded, store, width
from asyncrl.jit.rows import Row
from asyncrl.jit.vectors import Vector

FADED = 1e-3  # a trace forgets a feature once its latest visit counts for less than this
_FOR_EVER = 2**31 - 1


def row_type(n_columns: int) -> tuple[type, int]:
    return np.float64, padded(n_columns)


def weights_type(n_columns: int) -> np.dtype[np.void]:
    return np.dtype([("columns", *row_type(n_columns))], align=True)


def entry_type(n_columns: int) -> np.dtype[np.void]:
    fields = [("columns", *row_type(n_columns)), ("feature", np.uint32), ("life", np.int32)]
    return np.dtype(fields, align=True)


def lifetime(decay: float) -> int:
    """How many more steps a feature stays in a trace."""
    if decay in (0, 1):
        return int(decay) * _FOR_EVER
    return min(int(math.log(FADED) / math.log(decay)), _FOR_EVER)


@inline
def dot(weights: Records, phi: Vector, products: Row) -> None:
    """products = weightsᵀφ"""
    for i in range(0, len(products), width(products)):
        total = load(weights[0].columns, i) * 0.0
        for k in range(len(phi.values)):
            feature, value = phi.entry(k)
            total = add_product(total, value, load(weights[np.uint64(feature)].columns, i))
        store(products, i, total)


@inline
def add_outer(weights: Records, phi: Vector, row: Row) -> None:
    """weights += φ·rowᵀ"""
    for k in range(len(phi.values)):
        feature, value = phi.entry(k)
        _add(weights[np.uint64(feature)].columns, value, row)


@compiled
class ColumnTraces(NamedTuple):
    """Each stream lists its live features. `places[i]` is where feature i would be in the list."""

    counts: np.ndarray
    entries: Records
    places: np.ndarray
    lifetime: int

    def follow(
        self, stream: int, decay: float, phi: Vector, row: Row, gains: Row, weights: Records
    ) -> None:
        """e ← decay·e + φ·rowᵀ, and weights += e·diag(gains), in one pass over the trace."""
        entries, places, one = self.entries[stream], self.places[stream], np.uint64(1)
        place, count = np.uint64(0), np.uint64(self.counts[stream] if decay else 0)
        while place < count:
            entry = entries[place]
            if entry.life <= 0:
                count -= one
                entries[place] = entries[count]
                places[entry.feature] = place
                continue
            entry.life -= 1
            target = weights[entry.feature].columns
            for i in range(0, len(row), width(row)):
                faded = decay * load(entry.columns, i)
                store(entry.columns, i, faded)
                store(target, i, add_product(load(target, i), faded, load(gains, i)))
            place += one
        for k in range(len(phi.values)):
            feature, value = phi.entry(k)
            place, kept = np.uint64(places[np.uint64(feature)]), 1.0
            if place >= count or entries[place].feature != feature:
                if count == len(entries):  # only if a checkpoint had a longer lifetime
                    count -= one
                place, kept, places[np.uint64(feature)] = count, 0.0, count
                count += one
            entry, target = entries[place], weights[np.uint64(feature)].columns
            entry.feature, entry.life = feature, self.lifetime
            for i in range(0, len(row), width(row)):
                new = value * load(row, i)
                store(entry.columns, i, add_product(new, kept, load(entry.columns, i)))
                store(target, i, add_product(load(target, i), new, load(gains, i)))
        self.counts[stream] = count


@inline
def _add(target: Row, factor: float, row: Row) -> None:
    for i in range(0, len(row), width(row)):
        store(target, i, add_product(load(target, i), factor, load(row, i)))
