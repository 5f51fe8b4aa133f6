"""A user's features, as a checked matrix."""

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Element, Features, Matrix
from asyncrl.features.box import BoxFeatures
from asyncrl.features.tabular import one_hot
from asyncrl.spaces import Numbering


def tabulate(features: Features, states: Numbering) -> Matrix:
    """A row per state, from a matrix, a function, or None for one-hot."""
    if callable(features):
        return evaluate(features, states.all_elements())
    return as_matrix(one_hot(states.size) if features is None else features, states.size)


def evaluate(function: Features, observations: Element) -> Matrix:
    """The checked matrix of a feature function at some observations."""
    if isinstance(function, BoxFeatures):
        return as_matrix(function.matrix(observations), len(observations))
    # Copied, since a function may fill and return the same buffer each time.
    rows = [_copy(function(observation)) for observation in observations]
    if sparse.issparse(rows[0]):
        return as_matrix(sparse.vstack([row.reshape(1, -1) for row in rows], "csr"), len(rows))
    if len(shapes := {row.shape for row in rows}) > 1 or rows[0].ndim > 1:
        raise ValueError(f"features must return vectors of one length, not shapes {sorted(shapes)}")
    return as_matrix(np.array(rows), len(rows))


def as_matrix(features: Matrix, n_states: int) -> Matrix:
    """A checked float64 array or CSR array with one row per state. Not always a copy."""
    if sparse.issparse(features) and features.ndim == 2:
        matrix = sparse.csr_array(features, copy=True)
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        matrix.data = validation.finite("features", matrix.data)
    else:
        matrix = validation.finite("features", features)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.shape[0] != n_states or matrix.shape[1] == 0:
        raise ValueError(
            f"features must have one row per state, shape ({n_states}, n_features), "
            f"not {matrix.shape}"
        )
    validation.fits_in_memory(f"{matrix.shape[1]:,} features", 64 * matrix.shape[1])
    return matrix


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _copy(row: Matrix) -> Matrix:
    return row.copy() if sparse.issparse(row) else np.array(row)
