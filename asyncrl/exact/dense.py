"""Questions about dense, square matrices, each answered by the cheapest factorisation that can."""

import numpy as np
from scipy import linalg, sparse

_SMALL = 200  # rows, up to which any method is quick
_WELL_CONDITIONED = 1e-10  # the reciprocal of the condition number


def is_diagonal(matrix: np.ndarray) -> bool:
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def least_squares(matrix: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The solution of matrix·x = b, or if the matrix is singular the shortest best fit."""
    factors = _factors(matrix)
    return np.linalg.lstsq(matrix, b)[0] if factors is None else linalg.lu_solve(factors, b)


def rank_and_least(matrix: np.ndarray, negligible: float) -> tuple[int, float]:
    """The rank, and the least singular value to a few digits.

    A singular value counts if it exceeds both `negligible` and that share of the largest.
    """
    if is_diagonal(matrix):
        values = np.abs(matrix.diagonal())
    elif (least := _least_singular_value(matrix)) > negligible * np.linalg.norm(matrix).clip(1):
        return len(matrix), least
    else:
        values = np.linalg.svd(matrix, compute_uv=False, hermitian=(matrix == matrix.T).all())
    return int((values > negligible * max(values.max(), 1)).sum()), float(values.min())


def _least_singular_value(matrix: np.ndarray) -> float:
    """From the largest eigenvalue of (AᵀA)⁻¹; 0 if the decomposition is the better way."""
    if (factors := _factors(matrix)) is None:
        return 0.0

    def apply(x: np.ndarray) -> np.ndarray:
        halfway = linalg.lu_solve(factors, x, trans=1, check_finite=False)
        return linalg.lu_solve(factors, halfway, check_finite=False)

    inverse = sparse.linalg.LinearOperator(matrix.shape, apply, dtype=np.float64)
    start = np.random.default_rng(0).random(len(matrix))
    [largest] = sparse.linalg.eigsh(inverse, 1, v0=start, tol=1e-3, return_eigenvectors=False)
    return float(largest**-0.5)


def _factors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """LU factors, if the matrix is large and far from singular."""
    if len(matrix) <= _SMALL:
        return None
    factors, pivots, n_zero_pivot = linalg.lapack.dgetrf(matrix)
    if n_zero_pivot or linalg.lapack.dgecon(factors, linalg.norm(matrix, 1))[0] < _WELL_CONDITIONED:
        return None
    return factors, pivots
