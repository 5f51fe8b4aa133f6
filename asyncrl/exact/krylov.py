"""BiCGSTAB (van der Vorst 1992) for a chain's linear system, with an incomplete factorisation.

With the states ordered along their likeliest jumps, and each row divided by its pivot, the matrix
is S − L − U and the preconditioner (I − L)·(I − U). That is exact on a corridor, and by
Eisenstat's (1981) trick it costs no more than a product with the matrix.
"""

import functools
from typing import NamedTuple

import numpy as np

from asyncrl.exact.blocks import whole_blocks, zeros
from asyncrl.exact.jumps import Jumps
from asyncrl.exact.rows import EPSILON, WORK_PER_CALL, Rows, entries
from asyncrl.jit import Kernel, inline
from asyncrl.jit.lanes import WIDEST, add_product, highest, larger, load, store, total
from asyncrl.jit.primitives import NEGLIGIBLE, multiply_add

_LUMPED = 0.9  # of the dropped fill goes to the pivots, which speeds up diffusion


class _Triangle(NamedTuple):
    """Entries in one flat list, so that no branch depends on the length of a row."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    @classmethod
    def empty(cls, room: int) -> _Triangle:
        return cls(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))


class _Factors(NamedTuple):
    lower: _Triangle  # both in the order of the states that jump
    upper: _Triangle
    scales: np.ndarray  # S


class Krylov:
    """Solves x = b + J·x for the jumps J, or x = b + Jᵀ·x, a few steps at a time."""

    def __init__(self, jumps: Jumps) -> None:
        size, room = len(jumps.leaving), int(jumps.rows.offsets[-1]) + 1
        order, self._places = np.empty(size, np.int64), np.full(size, -1)
        _order_along(jumps.likeliest, order, self._places)
        factors = _Factors(
            _Triangle.empty(room), _Triangle.empty(room), np.ones(whole_blocks(size))
        )
        n_lower, n_upper = _factorise(jumps.rows, order, self._places, factors, np.empty((2, size)))
        lower = _Triangle(*(part[:n_lower] for part in factors.lower))
        upper = _Triangle(*(part[:n_upper] for part in factors.upper))
        self._forward = _Factors(lower, upper, factors.scales)
        self.work = 2 * room + 6 * size  # of one step, in entries read
        self.n_steps = 0

    def start(self, b: np.ndarray, transposed: bool) -> None:
        lower, upper, scales = self._forward
        if transposed:
            lower, upper = (_Triangle(t.columns, t.rows, t.weights) for t in (upper, lower))
        self._factors, self._transposed = _Factors(lower, upper, scales), transposed
        self._unit = np.abs(b).max() or 1.0
        self._vectors, self._scalars = np.zeros((6, len(self._factors.scales))), np.ones(3)
        residual = self._vectors[1]
        residual[self._places] = b / self._unit + NEGLIGIBLE
        if not self._transposed:
            residual *= self._factors.scales
        _substitute(self._factors.lower, residual, False)

    def advance(self, n_steps: int, enough: float) -> float:
        """Return the residual's size, or 0 once that is `enough` or mere rounding."""
        n_steps = min(n_steps, 1 + WORK_PER_CALL // self.work)
        shadow, enough = _shadow(len(self._factors.scales)), enough / self._unit
        taken, left = _iterate(self._factors, self._vectors, shadow, self._scalars, n_steps, enough)
        self.n_steps += taken
        return left * self._unit

    def solution(self) -> np.ndarray:
        x = self._vectors[0].copy()
        _substitute(self._factors.upper, x, True)
        x[np.abs(x) < 1e50 * NEGLIGIBLE] = 0
        return (x * self._factors.scales if self._transposed else x)[self._places] * self._unit


@functools.lru_cache(maxsize=1)
def _shadow(size: int) -> np.ndarray:
    """The usual choice, the first residual, breaks down when that has few nonzeros."""
    return np.random.default_rng(0).random(size)


@Kernel
def _order_along(likeliest: np.ndarray, order: np.ndarray, places: np.ndarray) -> None:
    """Put each state before the one it most often jumps to, cycles aside."""
    free = len(order)
    for first in range(len(order)):
        state, length = first, 0
        while places[state] < 0:
            order[length], places[state] = state, 0
            state, length = likeliest[state], length + 1
        for k in range(length - 1, -1, -1):
            free -= 1
            order[free] = order[k]
            places[order[free]] = free


@Kernel
def _factorise(
    rows: Rows, order: np.ndarray, places: np.ndarray, factors: _Factors, notes: np.ndarray
) -> tuple[int, int]:
    """Eliminating a state sends its flow onward. What returns at once lowers the pivot, and the
    rest would fill the factors in."""
    lower, upper, scales = factors
    onward, chief, n_lower, n_upper = notes[0], notes[1], 0, 0
    for place in range(len(order)):
        pivot, ahead, first_lower, first_upper = 1.0, 0.0, n_lower, n_upper
        for k in entries(rows, order[place]):
            other, chance = places[rows.targets[k]], rows.weights[k]
            _put(lower, n_lower, place, other, chance)
            _put(upper, n_upper, place, other, chance)
            n_lower, n_upper = n_lower + (other < place), n_upper + (other > place)
            ahead += chance * (other > place)
        # A row waits for its neighbour's result, so let it need that last.
        _move(lower, first_lower, n_lower, place - 1, n_lower - 1)
        _move(upper, first_upper, n_upper, place + 1, first_upper)
        for i in range(first_lower, n_lower):
            other = np.int64(lower.columns[i])
            back, j = 0.0, np.int64(chief[other])
            if upper.rows[j] == other and upper.columns[j] == place:
                back = upper.weights[j]
            pivot -= lower.weights[i] * (back + _LUMPED * (onward[other] - back))
        scales[place] = scale = 1 / max(pivot, EPSILON)
        onward[place], chief[place], most = ahead * scale, first_upper, 0.0
        for i in range(first_lower, n_lower):
            lower.weights[i] *= scale
        for i in range(first_upper, n_upper):
            upper.weights[i] *= scale
            if upper.weights[i] > most:
                most, chief[place] = upper.weights[i], i
    return n_lower, n_upper


@inline
def _put(part: _Triangle, index: int, row: int, column: int, weight: float) -> None:
    k = np.uint64(index)
    part.rows[k], part.columns[k], part.weights[k] = row, column, weight


@inline
def _move(part: _Triangle, begin: int, end: int, column: int, to: int) -> None:
    for i in range(begin, end):
        if part.columns[i] == column:
            part.columns[i], part.columns[to] = part.columns[to], part.columns[i]
            part.weights[i], part.weights[to] = part.weights[to], part.weights[i]


@inline
def _solve(part: _Triangle, x: np.ndarray, backwards: bool) -> None:
    """x ← (I − `part`)⁻¹·x."""
    for position in range(len(part.weights)):
        k = np.uint64(len(part.weights) - 1 - position if backwards else position)
        x[part.rows[k]] = multiply_add(part.weights[k], x[part.columns[k]], x[part.rows[k]])


@Kernel
def _substitute(part: _Triangle, x: np.ndarray, backwards: bool) -> None:
    _solve(part, x, backwards)


@inline
def _multiply(factors: _Factors, v: np.ndarray, out: np.ndarray, t: np.ndarray) -> None:
    """out ← (I − L)⁻¹·(S − L − U)·(I − U)⁻¹·v."""
    for i in range(0, len(v), WIDEST):
        store(t, i, load(v, i) + NEGLIGIBLE)  # keeps clear of the slow, subnormal numbers
    _solve(factors.upper, t, True)
    for i in range(0, len(v), WIDEST):
        store(out, i, add_product(load(v, i), load(factors.scales, i) - 2.0, load(t, i)))
    _solve(factors.lower, out, False)
    for i in range(0, len(v), WIDEST):
        store(out, i, load(out, i) + load(t, i))


@inline
def _inner(x: np.ndarray, y: np.ndarray) -> float:
    sums = zeros()
    for i in range(0, len(x), WIDEST):
        sums = add_product(sums, load(x, i), load(y, i))
    return total(sums)


@Kernel
def _iterate(
    factors: _Factors,
    vectors: np.ndarray,
    shadow: np.ndarray,
    scalars: np.ndarray,
    n_steps: int,
    enough: float,
) -> tuple[int, float]:
    y, r, p, v, t, spare = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    rho, alpha, omega, left = scalars[0], scalars[1], scalars[2], np.inf
    for step in range(n_steps):
        last_rho, rho = rho, _inner(shadow, r)
        beta = rho / last_rho * alpha / omega
        for i in range(0, len(y), WIDEST):
            store(p, i, load(r, i) + beta * (load(p, i) - omega * load(v, i)))
        _multiply(factors, p, v, spare)
        alpha = rho / _inner(shadow, v) if rho else 0.0
        for i in range(0, len(y), WIDEST):
            store(r, i, load(r, i) - alpha * load(v, i))
        _multiply(factors, r, t, spare)
        square = _inner(t, t)
        omega = _inner(t, r) / square if square else 0.0
        if not np.isfinite(alpha + omega):
            return step + 1, np.nan
        lefts = sizes = zeros()
        for i in range(0, len(y), WIDEST):
            moved = load(y, i) + alpha * load(p, i) + omega * load(r, i)
            residual = load(r, i) - omega * load(t, i)
            store(y, i, moved)
            store(r, i, residual)
            lefts, sizes = larger(lefts, residual * residual), larger(sizes, moved * moved)
        left = np.sqrt(highest(lefts))
        if left <= max(enough, EPSILON * np.sqrt(highest(sizes))):
            return step + 1, 0.0
    scalars[0], scalars[1], scalars[2] = rho, alpha, omega
    return n_steps, left
