"""Models given as arrays: our layout, pymdptoolbox's and QuantEcon's."""

from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix
from asyncrl.mdp.transitions import Transitions, check_size


def to_transitions(P: Matrix, R: Matrix) -> tuple[Transitions, tuple[int, int]]:
    """The successor lists and (S, A). The lists share no memory with the arguments."""
    matrix = _pair_matrix(P)
    n_states = matrix.shape[1]
    shape = (n_states, matrix.shape[0] // n_states)
    never = np.zeros(matrix.nnz, bool)
    unpaid = Transitions(matrix.indptr, matrix.indices, matrix.data, never, never)
    return unpaid._replace(rewards=_reward_per_outcome(R, unpaid, shape)), shape


def _pair_matrix(P: Matrix) -> Matrix:
    if not sparse.issparse(P):
        P = validation.floats("P", P)
        if P.ndim != 3 or P.shape[0] != P.shape[2] or P.size == 0:
            hint = "; for (A, S, S) use FiniteMDP.from_mdptoolbox" if P.ndim == 3 else ""
            raise ValueError(f"a dense P must have shape (S, A, S), not {P.shape}{hint}")
        P = P.reshape(-1, P.shape[2])
    elif P.ndim != 2 or 0 in P.shape or P.shape[0] % P.shape[1]:
        raise ValueError(f"a sparse P must have shape (S*A, S), not {P.shape}")
    check_size(P.shape[0], P.nnz if sparse.issparse(P) else int(np.count_nonzero(P)))
    return sparse.csr_array(P, copy=True)


def _reward_per_outcome(R: Matrix, transitions: Transitions, shape: tuple[int, int]) -> np.ndarray:
    n_states, n_actions = shape
    n_pairs = n_states * n_actions
    if sparse.issparse(R) and R.shape == (n_pairs, n_states):
        by_successor = sparse.csr_array(R)
    else:
        R = validation.floats("R", R.toarray() if sparse.issparse(R) and R.shape == shape else R)
        if R.shape in ((n_states,), shape):
            return transitions.spread(np.broadcast_to(R.reshape(n_states, -1), shape))
        if R.shape != (*shape, n_states):
            raise ValueError(
                f"R must have shape (S,), (S, A) or (S, A, S) with S = {n_states} and "
                f"A = {n_actions}, not {R.shape}"
            )
        by_successor = R.reshape(n_pairs, n_states)
    return np.ravel(by_successor[transitions.spread(np.arange(n_pairs)), transitions.next_states])


def from_mdptoolbox(P: Matrix, R: Matrix) -> dict[str, Any]:
    """P is one S×S matrix per action; R is (S,), (S, A) or one matrix per action."""
    pairs = _interleave("P", P)
    if sparse.issparse(R):
        R = R.toarray()
    shape = (pairs.shape[1], pairs.shape[0] // pairs.shape[1])
    if np.iterable(R) and np.ndim(next(iter(R), 0)) == 2 and not isinstance(R, np.matrix):
        R = _interleave("R", R)
        if R.shape != pairs.shape:
            raise ValueError(f"R must be {shape[1]} matrices of shape {(shape[0],) * 2}, as P is")
        barred = sparse.csr_array((np.isneginf(R.data), R.indices, R.indptr), shape=R.shape)
        possible = pairs != 0
        # −inf on a transition that cannot happen bars nothing, unless the pair has no other.
        illegal = np.where(
            possible.sum(axis=1), (barred * possible).sum(axis=1), barred.sum(axis=1)
        )
        return {"P": pairs, "R": R, "action_mask": illegal.reshape(shape) == 0}
    R = validation.floats("R", R)
    return {"P": pairs, "R": R, "action_mask": ~np.isneginf(R) if R.shape == shape else None}


def with_options(arguments: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """A user's mask narrows the one that the rewards imply."""
    legal, given = arguments["action_mask"], options.get("action_mask")
    if given is not None:
        legal = (
            given if legal is None else legal & validation.flags("action_mask", given, legal.shape)
        )
    return arguments | options | {"action_mask": legal}


def _interleave(name: str, per_action: Any) -> Matrix:
    shapes = {np.shape(matrix) for matrix in per_action}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be one square matrix per action, that is (A, S, S)")
    stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in per_action], format="csr")
    return stacked[np.arange(stacked.shape[0]).reshape(len(per_action), -1).T.ravel()]


def from_quantecon(ddp: Any) -> dict[str, Any]:
    """A DiscreteDP in product or state-action-pair form; a reward of −inf marks an illegal pair."""
    if ddp.s_indices is None:
        return {"P": ddp.Q, "R": ddp.R, "gamma": ddp.beta, "action_mask": ~np.isneginf(ddp.R)}
    n_states, n_actions = ddp.num_states, int(np.max(ddp.a_indices)) + 1
    rows = sparse.coo_array(ddp.Q)
    check_size(n_states * n_actions, rows.nnz)
    pairs = np.asarray(ddp.s_indices, np.int64) * n_actions + ddp.a_indices
    R = np.full((n_states, n_actions), -np.inf)
    R.flat[pairs] = ddp.R
    P = sparse.csr_array((rows.data, (pairs[rows.row], rows.col)), shape=(R.size, n_states))
    return {"P": P, "R": R, "gamma": ddp.beta, "action_mask": ~np.isneginf(R)}
