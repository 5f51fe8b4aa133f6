"""The value of a given policy."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Policy
from asyncrl.exact import chains
from asyncrl.exact.linear import sum_of_powers
from asyncrl.mdp import FiniteMDP

_DENSE_UP_TO = 2**16  # entries of P; below this, sparse bookkeeping costs more than it saves


def evaluate(mdp: FiniteMDP, policy: Policy) -> np.ndarray:
    """V of a policy: an (S, A) table of probabilities, or one action per state.

    At γ = 1 a loop that never ends is worth 0 if it pays nothing, and is otherwise an error.
    """
    table = chains.policy_table(mdp, policy)
    if mdp.gamma < 1 and mdp.R.size * mdp.n_states <= _DENSE_UP_TO:  # logs and sweeps ask often
        moves = (table[:, None] @ mdp.continuation.toarray().reshape(*table.shape, -1))[:, 0]
        return np.linalg.solve(np.eye(len(moves)) - mdp.gamma * moves, (table * mdp.R).sum(axis=1))
    chain = chains.of_table(mdp, table)
    moves = chain.moves
    if mdp.gamma == 1 and (endless := chains.closed_classes(chain) >= 0).any():
        if (paid := endless & (chain.rewards != 0)).any():
            raise ValueError(
                f"from state {mdp.state_labels[int(np.argmax(paid))]!r} the policy never ends the "
                "episode and keeps being paid, so at gamma = 1 it has no finite value"
            )
        moves = sparse.diags_array(~endless * 1.0) @ moves
    moves.data *= mdp.gamma  # in place, since this can be the largest array there is
    return sum_of_powers(moves, chain.rewards)


def action_values(mdp: FiniteMDP, V: ArrayLike) -> np.ndarray:
    """Q = R + γ·P·V, with −inf for illegal actions."""
    chains.require_model(mdp)
    ahead = mdp.continuation @ validation.shaped("V", validation.floats("V", V), (mdp.n_states,))
    return np.where(mdp.action_mask, mdp.R + mdp.gamma * ahead.reshape(mdp.R.shape), -np.inf)
