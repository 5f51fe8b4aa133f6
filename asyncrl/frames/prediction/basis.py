"""Other features with the same span. Learning in them changes the speed, and not the limit."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from asyncrl.aliases import Matrix
from asyncrl.features import dense
from asyncrl.frames.linear.encoding import Encoding
from asyncrl.jit.vectors import SparseMatrix

_SAMPLED_ROWS = 2048
_MAX_SQUARE = 1024  # features, for a dense change of basis
_MAX_SEARCHED = 2**18  # entries of Φ
_MAX_CONDITION = 1e6
_RIDGE = 1e-2  # with less, local features spread, and common states' noise reaches rare ones


class Basis(NamedTuple):
    """The working `features` are Φ·`to_user`, and Φ is `features`·`from_user`."""

    features: Matrix
    to_user: Matrix
    from_user: Matrix


def of_groups(encoding: Encoding) -> Basis | None:
    """One-hot features, if each state has at most one feature, the same in size for its group."""
    if (encoding.matrix != 0).sum(axis=1).max() > 1:
        return None
    table = sparse.csr_array(encoding.matrix, copy=True)
    table.eliminate_zeros()
    sizes = np.ones(encoding.n_features)
    sizes[table.indices] = table.data
    if (sizes[table.indices] != table.data).any():
        return None
    table.data[:] = 1
    return Basis(table, sparse.diags_array(1 / sizes), sparse.diags_array(sizes))


def of_distinct_rows(encoding: Encoding) -> Basis | None:
    """One-hot features, if the distinct rows of Φ are independent and so can take any values.

    With many more features than rows, the user is after generalisation, which a table lacks.
    """
    n_states, n_features = encoding.matrix.shape
    if n_states * n_features > _MAX_SEARCHED:
        return None
    [used] = np.nonzero(encoding.norms)
    rows, groups = np.unique(dense(encoding.matrix)[used], axis=0, return_inverse=True)
    balanced = rows * encoding.units
    if not len(rows) <= n_features <= 2 * len(rows) or np.linalg.cond(balanced) > _MAX_CONDITION:
        return None
    table = sparse.csr_array((np.ones(len(used)), (used, groups.ravel())), (n_states, len(rows)))
    return Basis(table, encoding.units[:, None] * linalg.pinv(balanced), rows)


def conditioned(encoding: Encoding) -> Basis:
    """Features that give the level of the values, their slowest mode, as much weight as the rest.

    Sparse ones gain a feature: the nearest to a constant in their span. Dense ones are made
    nearly orthonormal over the states, since correlation slows learning, and then stretched along
    that function, which moves θ alike and keeps their number.
    """
    Phi, n_features = encoding.matrix, encoding.n_features
    units, inverse = sparse.diags_array(encoding.units), sparse.diags_array(1 / encoding.units)
    if isinstance(encoding.rows, SparseMatrix) or n_features > _MAX_SQUARE:
        weights = fit_constant(encoding)[0]
        weights *= np.sqrt(encoding.norms.max()) / (np.abs(Phi @ (units @ weights)).max() or 1)
        to_user = sparse.csr_array(
            units @ sparse.hstack([sparse.eye(n_features), weights[:, None]])
        )
        from_user = sparse.eye_array(n_features + 1, n_features) @ inverse
        return Basis(Phi @ to_user, to_user, from_user)
    Phi = Phi @ units
    spectrum, axes = linalg.eigh(Phi.T @ Phi)
    sizes = np.sqrt(spectrum + _RIDGE * spectrum.max())
    to_white, from_white = axes / sizes @ axes.T, axes * sizes @ axes.T
    Phi = Phi @ to_white
    weights = Phi.sum(axis=0)
    if np.abs(weights).max() < 1e-9:  # the features are centred, so there is no level
        return Basis(Phi, units @ to_white, from_white @ inverse)
    weights *= np.linalg.norm(Phi, axis=1).max() / np.abs(Phi @ weights).max()
    square = weights @ weights
    along, stretch = np.outer(weights, weights) / square, np.sqrt(1 + square)
    forth, back = (np.eye(n_features) + (size - 1) * along for size in (stretch, 1 / stretch))
    return Basis(Phi @ forth, units @ to_white @ forth, back @ from_white @ inverse)


def fit_constant(encoding: Encoding) -> tuple[np.ndarray, float]:
    """Weights whose values are nearest to 1 when max‖φ‖ is 1, and the mean of those values."""
    [used] = np.nonzero(encoding.norms)
    stride = 1 if sparse.issparse(encoding.matrix) else -(-len(used) // _SAMPLED_ROWS)
    units = sparse.diags_array(encoding.units / np.sqrt(encoding.norms.max()))
    Phi = encoding.matrix[used[::stride]] @ units
    weights = sparse.linalg.lsqr(Phi, np.ones(Phi.shape[0]), iter_lim=20)[0]
    return weights, min(float(np.mean(Phi @ weights)), 1.0)
