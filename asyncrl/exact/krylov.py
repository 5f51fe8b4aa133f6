"""BiCGSTAB (van der Vorst 1992) for a chain's linear system, with an incomplete factorisation.

With the states ordered along their likeliest jumps, the matrix is I − L − U, and the
preconditioner (D − L)·D⁻¹·(D − U) differs from it only by what elimination would fill in. It is
exact on a corridor, and by Eisenstat's trick it costs no more than a product with the matrix.
"""

import functools
from typing import NamedTuple

import numpy as np

from asyncrl.exact.jumps import Jumps
from asyncrl.exact.rows import WORK_PER_CALL, Rows, dot, entries
from asyncrl.jit import Kernel, flush, inline

EPSILON = float(np.finfo(np.float64).eps)
_LUMPED = 0.9  # of the dropped fill goes to the diagonal, which speeds up diffusion
_SHORT_ROW = 16


class _Factors(NamedTuple):
    lower: Rows
    upper: Rows
    pivots: np.ndarray
    inverses: np.ndarray  # of the pivots


class Krylov:
    """Solves x = b + J·x for the jumps J, or with `transposed` x = b + Jᵀ·x."""

    def __init__(self, jumps: Jumps, transposed: bool = False) -> None:
        size, room = len(jumps.leaving), int(jumps.rows.offsets[-1])
        self._order, self._places = np.empty(size, np.int64), np.full(size, -1)
        _order_along(jumps.likeliest, self._order, self._places)
        factors = _Factors(Rows.empty(size, room), Rows.empty(size, room), *np.empty((2, size)))
        _factorise(jumps.rows, self._order, self._places, factors, np.empty(size))
        lower, upper = factors.lower.frozen(), factors.upper.frozen()
        if transposed:
            lower, upper = (Rows.of(part.square().T.tocsr()) for part in (upper, lower))
        self._factors = factors._replace(lower=lower, upper=upper)
        self.work = 2 * room + 20 * size  # of one step, in entries read
        self.n_steps = 0

    def start(self, b: np.ndarray) -> None:
        self._scale = np.abs(b).max() or 1.0
        self._vectors = np.zeros((7, len(b)))
        self._scalars = np.array([1.0, 1.0, 1.0])
        _substitute(
            self._factors.lower,
            self._factors,
            b[self._order] / self._scale,
            self._vectors[1],
            False,
        )

    def advance(self, n_steps: int, enough: float) -> float:
        """Return the residual's size, or 0 once that is `enough` or mere rounding."""
        n_steps = min(n_steps, 1 + WORK_PER_CALL // self.work)
        shadow = _shadow(len(self._order))
        taken, left = _iterate(
            self._factors, self._vectors, shadow, self._scalars, n_steps, enough / self._scale / 2
        )
        self.n_steps += taken
        return left * self._scale

    def solution(self) -> np.ndarray:
        x = np.empty(len(self._order))
        _substitute(
            self._factors.upper, self._factors, self._vectors[0] * self._factors.pivots, x, True
        )
        return x[self._places] * self._scale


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
    rows: Rows, order: np.ndarray, places: np.ndarray, factors: _Factors, onward: np.ndarray
) -> None:
    lower, upper, pivots, inverses = factors
    n_lower = n_upper = np.uint64(0)
    for place in range(len(order)):
        pivot, onward[place] = 1.0, 0.0
        for k in entries(rows, order[place]):
            other, chance = places[rows.targets[k]], rows.weights[k]
            if other > place:
                upper.targets[n_upper], upper.weights[n_upper] = other, chance
                n_upper += np.uint64(1)
                onward[place] += chance
                continue
            lower.targets[n_lower], lower.weights[n_lower] = other, chance
            n_lower += np.uint64(1)
            back = 0.0
            if upper.offsets[other + 1] - upper.offsets[other] <= _SHORT_ROW:
                for j in entries(upper, other):
                    back += upper.weights[j] * (upper.targets[j] == place)
            pivot -= chance * inverses[other] * (back + _LUMPED * (onward[other] - back))
        lower.offsets[place + 1], upper.offsets[place + 1] = n_lower, n_upper
        pivots[place] = max(pivot, EPSILON)
        inverses[place] = 1 / pivots[place]


@Kernel
def _substitute(
    part: Rows, factors: _Factors, b: np.ndarray, x: np.ndarray, backwards: bool
) -> None:
    """x ← (D − `part`)⁻¹·b."""
    for position in range(len(b)):
        i = len(b) - 1 - position if backwards else position
        x[i] = flush((b[i] + dot(part, i, x)) * factors.inverses[i])


@inline
def _multiply(
    factors: _Factors, v: np.ndarray, out: np.ndarray, t: np.ndarray, u: np.ndarray
) -> None:
    """out ← (D − L)⁻¹·(I − L − U)·(D − U)⁻¹·D·v."""
    lower, upper, _, inverses = factors
    for position in range(len(v)):
        i = np.uint64(len(v) - 1 - position)
        t[i] = flush(v[i] + inverses[i] * dot(upper, i, t))
    for j in range(len(v)):
        u[j] = flush(v[j] - 2 * t[j] + inverses[j] * (t[j] + dot(lower, j, u)))
        out[j] = t[j] + u[j]


@Kernel
def _iterate(
    factors: _Factors,
    vectors: np.ndarray,
    shadow: np.ndarray,
    scalars: np.ndarray,
    n_steps: int,
    enough: float,
) -> tuple[int, float]:
    y, r, p, v, t = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    last_rho, alpha, omega = scalars[0], scalars[1], scalars[2]
    rho, left = 0.0, np.inf
    for i in range(len(y)):
        rho += shadow[i] * r[i]
    for step in range(n_steps):
        beta = rho / last_rho * alpha / omega
        for i in range(len(y)):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
        _multiply(factors, p, v, vectors[5], vectors[6])
        overlap = 0.0
        for i in range(len(y)):
            overlap += shadow[i] * v[i]
        alpha, last_rho = rho / overlap if rho else 0.0, rho
        for i in range(len(y)):
            r[i] -= alpha * v[i]
        _multiply(factors, r, t, vectors[5], vectors[6])
        overlap, square = 0.0, 0.0
        for i in range(len(y)):
            overlap += t[i] * r[i]
            square += t[i] * t[i]
        omega = overlap / square if square else 0.0
        rho, left, size = 0.0, 0.0, 0.0
        for i in range(len(y)):
            y[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * t[i]
            rho += shadow[i] * r[i]
            left, size = max(left, abs(r[i])), max(size, abs(y[i]))
        if not np.isfinite(rho):
            return step + 1, np.nan
        if left <= max(enough, EPSILON * size):
            return step + 1, 0.0
    scalars[0], scalars[1], scalars[2] = last_rho, alpha, omega
    return n_steps, left
