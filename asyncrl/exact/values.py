"""The value of a given policy."""

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Policy
from asyncrl.exact import chains
from asyncrl.exact.occupancy import class_distributions
from asyncrl.mdp import FiniteMDP

_DENSE_UP_TO = 2**16  # entries of P; below this, sparse bookkeeping costs more than it saves
_DENSE_GAMMA = 0.99999  # up to which plain elimination loses few digits


def evaluate(mdp: FiniteMDP, policy: Policy) -> np.ndarray:
    """V of a policy: an (S, A) table, an action per state, a dict, a function or an agent.

    At γ = 1 a loop that never ends is worth 0 if it pays nothing and −inf if it loses. Any other
    such loop is an error, and so is a policy that leaves no state a finite value.
    """
    table = chains.policy_table(mdp, policy)
    # Logs and sweeps ask often.
    if mdp.gamma <= _DENSE_GAMMA and mdp.R.size * mdp.n_states <= _DENSE_UP_TO:
        moves = (table[:, None] @ mdp.continuation.toarray().reshape(*table.shape, -1))[:, 0]
        rewards = (table * mdp.R).sum(axis=1)
        return np.linalg.solve(np.eye(len(moves)) - mdp.gamma * moves, rewards)
    chain, ending = chains.of_table(mdp, table), chains.end_probability(mdp, table)
    if mdp.gamma < 1 or (classes := chains.closed_classes(chain)).max() < 0:
        return chains.system(chain.moves, ending, gamma=mdp.gamma).solve(chain.rewards)
    doomed = _doomed(mdp, chain, classes)
    V, passing = np.where(doomed, -np.inf, 0.0), ~doomed & (classes < 0)
    V[passing] = chains.system(chain.moves, ending, passing).solve(chain.rewards[passing])
    return V


def action_values(mdp: FiniteMDP, V: ArrayLike) -> np.ndarray:
    """Q = R + γ·P·V, with −inf for illegal actions, and for those that risk a V of −inf."""
    chains.require_model(mdp)
    values = validation.shaped("V", validation.floats("V", V), (mdp.n_states,))
    traps = np.isneginf(values)
    ahead = mdp.gamma * (mdp.continuation @ np.where(traps, 0.0, values))
    if traps.any() and mdp.gamma:
        ahead[mdp.continuation @ traps > 0] = -np.inf
    return np.where(mdp.action_mask, mdp.R + ahead.reshape(mdp.R.shape), -np.inf)


def at_start(mdp: FiniteMDP, V: np.ndarray) -> float:
    """The mean of V over the start distribution. Elsewhere V may be −inf."""
    starts = mdp.initial > 0
    return float(mdp.initial[starts] @ V[starts])


def _doomed(mdp: FiniteMDP, chain: chains.Chain, classes: np.ndarray) -> np.ndarray:
    """A mask of the states that may fall into a loop that loses for ever."""
    paid = np.isin(classes, classes[(classes >= 0) & (chain.rewards != 0)])
    if not paid.any():
        return paid
    doomed = chains.reached_from(chain.moves.T, paid)
    suspects = paid & (doomed | mdp.terminal).all()
    if (chain.rewards[paid] > 0).any():
        flows = class_distributions(chain.moves, np.where(paid, classes, -1)) * chain.rewards
        net = np.bincount(classes[paid], (flows + 1e-12 * np.abs(flows))[paid])
        suspects[paid] |= net[classes[paid]] >= 0
    if suspects.any():
        raise ValueError(
            f"from state {mdp.state_labels[int(np.argmax(suspects))]!r} the policy never ends the "
            "episode and keeps being paid, so at gamma = 1 it has no finite value"
        )
    return doomed
