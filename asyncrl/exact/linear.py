"""Solving x = b + M·x for a sparse, substochastic M, or for its transpose.

A small system is eliminated without subtraction, which is accurate however rarely episodes end.
A large one goes to a Krylov method, until that has cost as much as a factorisation would. Either
answer is refined until it is right to rounding, or else refused.
"""

import contextlib
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import linalg, sparse

from asyncrl.aliases import Matrix
from asyncrl.exact.interrupts import interruptibly
from asyncrl.exact.jumps import Jumps
from asyncrl.exact.krylov import Krylov
from asyncrl.exact.rows import EPSILON, Rows
from asyncrl.jit import Kernel

# Takes b, a residual that is small enough, and whether to transpose.
type Inverse = Callable[[np.ndarray, float, bool], np.ndarray]

_ELIMINATED_UP_TO = 150  # states
_FACTORISED_UP_TO = 600
_DENSE_UP_TO = 3000
_SHORT = 1e6  # jumps in an episode; the error can be this many times the residual
_ENDLESS = 1e14
_NEARLY = 1e-8  # of the first residual; from there it is better to go on than to start again
_FIRST_STEPS, _PATIENCE = 16, 400  # of the Krylov method


class TooRareError(ValueError):
    def __str__(self) -> str:
        return "episodes end too rarely for floating point to tell their value"


class _StalledError(Exception):
    """The Krylov method is not worth going on with."""


def sum_of_powers(M: Matrix, b: np.ndarray) -> np.ndarray:
    """(I − M)⁻¹·b to rounding error; `b` may have columns."""
    M = sparse.csr_array(M)
    transposed = bool(M.sum(axis=1).max(initial=0) > max(M.sum(axis=0).max(initial=0), 1 + 1e-9))
    M = M.T.tocsr() if transposed else M
    return System.of(M, 1 - M.sum(axis=1), transposed=transposed).solve(b)


class System:
    """For values, or with `transposed` for expected visits."""

    def __init__(self, jumps: Jumps, transposed: bool = False) -> None:
        if not jumps.leaving.all():
            raise TooRareError
        self.jumps, self.transposed, self.size = jumps, transposed, len(jumps.leaving)
        # At least the longest expected number of jumps in an episode; `solve` tightens it.
        least = float(jumps.ending.min(initial=1))
        self.duration = 1 / least if least > 0 else np.inf

    @classmethod
    def of(
        cls, moves: Matrix, ending: np.ndarray, gamma: float = 1.0, transposed: bool = False
    ) -> System:
        """`ending` is what each row of the CSR array `moves` falls short of 1 by."""
        return cls(Jumps.of(Rows.of(moves), np.arange(len(ending)), ending, gamma), transposed)

    def solve(self, b: np.ndarray) -> np.ndarray:
        if not b.size:
            return np.zeros(b.shape)
        leaving, columns = self.jumps.leaving, np.asarray(b, np.float64).reshape(self.size, -1).T
        columns = np.ascontiguousarray(columns if self.transposed else columns / leaving)
        with np.errstate(all="ignore"):  # a breakdown shows in the checks
            solved = self._solve_columns(columns)
            solved = solved / leaving if self.transposed else solved
        if not np.isfinite(solved).all():
            raise TooRareError
        return solved.T.reshape(b.shape)

    def solve_roughly(self, b: np.ndarray, enough: float) -> np.ndarray:
        """Values whose residual is about `enough`, unchecked."""
        if self.size > _ELIMINATED_UP_TO:
            with contextlib.suppress(_StalledError):
                return self._by_krylov(b / self.jumps.leaving, enough, False)
        return self.solve(b)

    def _solve_columns(self, columns: np.ndarray) -> np.ndarray:
        if self.size <= _ELIMINATED_UP_TO:
            return self._by_elimination(columns)
        if self.size <= min(_DENSE_UP_TO, 10 * len(columns)) and self.duration <= _SHORT:
            matrix = self._matrix.toarray()
            return np.linalg.solve(matrix.T if self.transposed else matrix, columns.T).T
        if self.size > _FACTORISED_UP_TO:
            with contextlib.suppress(_StalledError, TooRareError):
                return self._checked(self._by_krylov, columns)
        try:
            return interruptibly(partial(self._by_factors, columns))
        except TooRareError:
            if self.size > _DENSE_UP_TO:
                raise
        return interruptibly(partial(self._by_elimination, columns))

    def _by_elimination(self, columns: np.ndarray) -> np.ndarray:
        factors = -self.jumps.rows.square().toarray()
        _eliminate(factors, self.jumps.ending.copy())
        solve = partial(
            linalg.lu_solve, (np.asfortranarray(factors), np.arange(self.size)), check_finite=False
        )
        self.duration = float(solve(np.ones(self.size)).max())
        return solve(columns.T, int(self.transposed)).T

    def _by_factors(self, columns: np.ndarray) -> np.ndarray:
        matrix = self._matrix.tocsc()
        # Minimum degree fills in less, but takes quadratic time if one state neighbours many.
        has_hub = max(np.diff(matrix.indptr).max(), np.bincount(matrix.indices).max()) > 100
        try:
            factors = sparse.linalg.splu(
                matrix,
                "COLAMD" if has_hub else "MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
        except RuntimeError:
            raise TooRareError from None
        return self._checked(lambda b, _, transposed: factors.solve(b, "NT"[transposed]), columns)

    def _by_krylov(self, b: np.ndarray, enough: float, transposed: bool) -> np.ndarray:
        krylov = self._krylov
        krylov.start(b, transposed)
        began = improved = krylov.n_steps
        least = np.inf
        while left := krylov.advance(_FIRST_STEPS // 2, enough):
            if left < least / 2:
                least, improved = left, krylov.n_steps
            if np.isnan(left) or krylov.n_steps - improved > _PATIENCE:
                raise _StalledError
            is_long = krylov.n_steps - began >= _FIRST_STEPS and left > _NEARLY * np.abs(b).max()
            if is_long and krylov.n_steps * krylov.work > self._factorising_work:
                raise _StalledError
        return krylov.solution()

    def _checked(self, inverse: Inverse, columns: np.ndarray) -> np.ndarray:
        if self.duration > _SHORT:
            # If no residual is above a half, the true durations are at most twice these.
            ones = np.ones(self.size)
            durations = inverse(ones, 0.05, False)
            is_close = np.abs(self.jumps.residual(ones, durations)).max() < 0.5
            if not (is_close and durations.max() < _ENDLESS):
                raise TooRareError
            self.duration = 2 * float(np.abs(durations).max())
        return np.array([self._refined(inverse, b) for b in columns])

    def _refined(self, inverse: Inverse, b: np.ndarray) -> np.ndarray:
        """Iterative refinement. In long episodes a small residual can hide a large error."""
        is_long = self.duration > _SHORT
        x, last = inverse(b, 0.0, self.transposed), np.inf
        while True:
            left = self.jumps.residual(b, x, self.transposed)
            size, residual = np.abs(x).max(), np.abs(left).max()
            if residual <= 16 * EPSILON * size * (not is_long):
                return x
            step = inverse(left, 1e-3 * residual if is_long else EPSILON * size, self.transposed)
            x, change = x + step, np.abs(step).max() if is_long else residual
            if change <= 1e-11 * size:
                return x
            if not change < last / 2:
                raise TooRareError
            last = change

    @cached_property
    def _matrix(self) -> Matrix:
        return sparse.eye_array(self.size, format="csr") - self.jumps.rows.square()

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self.jumps)

    @cached_property
    def _factorising_work(self) -> float:
        """A guess, from the dense block that the widest cut across the graph turns into."""
        links = self.jumps.rows.square()
        depths = sparse.csgraph.dijkstra(links, False, self.size // 2, unweighted=True)
        width = np.bincount(depths[np.isfinite(depths)].astype(np.int64)).max()
        return 600.0 * self.size + 2.0 * float(width) ** 3


@Kernel
def _eliminate(matrix: np.ndarray, ending: np.ndarray) -> None:
    """LU factors in place, with each pivot a sum of ways out (Grassmann, Taksar, Heyman 1985)."""
    for k in range(len(matrix)):
        onward, pivot = matrix[k, k + 1 :], ending[k]
        for j in range(len(onward)):
            pivot -= onward[j]
        matrix[k, k] = pivot
        for i in range(k + 1, len(matrix)):
            if matrix[i, k] != 0:
                matrix[i, k] = share = matrix[i, k] / pivot
                ending[i] -= share * ending[k]
                row = matrix[i, k + 1 :]
                for j in range(len(row)):
                    row[j] -= share * onward[j]
