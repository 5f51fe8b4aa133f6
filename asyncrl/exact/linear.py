"""Solving x = b + M·x for a sparse, substochastic M (or its transpose)."""

from typing import Any

import numpy as np
from scipy import sparse

from asyncrl.aliases import Matrix

EPSILON = float(np.finfo(np.float64).eps)
_DENSE_UP_TO = 128
_DIRECT_UP_TO = 600
_KRYLOV_STEPS = 40


def sum_of_powers(M: Matrix, b: np.ndarray) -> np.ndarray:
    """(I − M)⁻¹·b to rounding error; `b` may have columns.

    A chain that mixes fast fills its LU factors in, and suits a Krylov method. One that mixes
    slowly is the other way round. So try the second, and fall back on the first if it stalls.
    """
    size = M.shape[0]
    try:
        if size <= _DENSE_UP_TO:
            return np.linalg.solve(np.eye(size) - M.toarray(), b)
        if size > _DIRECT_UP_TO and (solved := _by_krylov(M, b)) is not None:
            return solved
        return sparse.linalg.splu((sparse.eye_array(size) - M).tocsc()).solve(b)
    except (np.linalg.LinAlgError, RuntimeError):
        raise ValueError("episodes end too rarely for floating point to tell their value") from None


def _by_krylov(M: Matrix, b: np.ndarray) -> np.ndarray | None:
    system = sparse.linalg.LinearOperator(M.shape, lambda x: x - M @ x, dtype=np.float64)
    columns = []
    for column in b.reshape(len(b), -1).T:
        if (solved := _iterate(system, column)) is None:
            return None
        columns.append(solved)
    return np.stack(columns, axis=-1).reshape(b.shape)


def _iterate(system: Any, b: np.ndarray) -> np.ndarray | None:
    x, residual = np.zeros(len(b)), b
    # BiCGSTAB breaks down on a first residual with few nonzeros, which a dense guess prevents.
    guess = np.random.default_rng(0).standard_normal(len(b)) / np.sqrt(len(b))
    while (size := np.abs(residual).max()) > 8 * EPSILON * np.abs(x).max():
        with np.errstate(all="ignore"):  # a breakdown shows as no progress
            step, _ = sparse.linalg.bicgstab(
                system, residual / size, guess, rtol=1e-9, maxiter=_KRYLOV_STEPS
            )
            x += size * step
            residual = b - system @ x
        if not np.abs(residual).max() < size / 10:
            return x if np.abs(residual).max() <= 64 * EPSILON * np.abs(x).max() < np.inf else None
    return x
