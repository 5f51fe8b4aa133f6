"""Where a policy spends its time."""

from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix, Policy
from asyncrl.exact import chains
from asyncrl.exact.linear import EPSILON, sum_of_powers
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP

_WORK_PER_CALL = 10**8  # keeps Ctrl-C quick


def stationary_distribution(
    mdp: FiniteMDP, policy: Policy = None, max_episode_steps: int | None = None
) -> np.ndarray:
    """The long-run share of steps in each state, restarting at every ending and time limit.

    If the chain can get trapped, this is the expectation over the traps that it may fall into.
    """
    chain = chains.induce(mdp, policy)
    if max_episode_steps is not None:
        visits = _visits_within(chain.moves, mdp.initial, max_episode_steps)
        return visits / visits.sum()
    live = chains.reached_from(chain.moves, mdp.initial > 0)
    classes = np.where(live, chains.closed_classes(chain), -1)
    passing, trapped = live & (classes < 0), classes >= 0
    visits = np.zeros(mdp.n_states)
    if passing.any():
        visits[passing] = sum_of_powers(chain.moves[passing][:, passing].T, mdp.initial[passing])
    if trapped.any():
        arrivals = (mdp.initial + visits @ chain.moves)[trapped]
        visits[:] = 0
        inside = chain.moves[trapped][:, trapped]
        visits[trapped] = _within_traps(inside, classes[trapped], arrivals)
    return np.maximum(visits, 0) / np.maximum(visits, 0).sum()


def episode_return(mdp: FiniteMDP, policy: Policy, max_episode_steps: int) -> float:
    """The expected undiscounted return of an episode that is cut off at the time limit."""
    chain = chains.induce(mdp, policy)
    return float(_visits_within(chain.moves, mdp.initial, max_episode_steps) @ chain.rewards)


def _within_traps(moves: Matrix, classes: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """Count the visits between two returns to one state of each class."""
    # A much-visited state keeps the system well conditioned.
    popularity = _visits_within(moves, np.ones(len(classes)), 200)
    order = np.lexsort((-popularity, classes))
    anchors = np.zeros(len(classes))
    anchors[order[np.unique(classes[order], return_index=True)[1]]] = 1
    visits = sum_of_powers((moves @ sparse.diags_array(1 - anchors)).T, anchors)
    return visits * np.bincount(classes, arrivals)[classes] / np.bincount(classes, visits)[classes]


def _visits_within(moves: Matrix, start: np.ndarray, n_steps: int) -> np.ndarray:
    left = validation.count("max_episode_steps", n_steps, low=1)
    history, visits = np.zeros((3, len(start))), np.zeros(len(start))
    history[0] = start
    graph = (moves.indptr.astype(np.uint32), moves.indices.astype(np.uint32), moves.data)
    batch = 3 * max(1, _WORK_PER_CALL // (3 * (moves.nnz + len(start))))
    while left:
        left = _spread(graph, history, visits, min(left, batch), left)
    return visits


@Kernel
def _spread(graph: Any, history: np.ndarray, visits: np.ndarray, n_steps: int, left: int) -> int:
    """Push the distribution `history[t % 3]` forward, and return the number of steps left."""
    offsets, targets, probabilities = graph
    for t in range(n_steps):
        now, coming, before = history[t % 3], history[(t + 1) % 3], history[(t + 2) % 3]
        coming[:] = 0.0
        for state in range(len(now)):
            if now[state] > 1e-200:
                visits[state] += now[state]
                for k in range(offsets[state], offsets[state + 1]):
                    coming[targets[k]] += now[state] * probabilities[k]
        left -= 1
        change = 0.0
        for state in range(len(now)):
            change += abs(coming[state] - before[state])
        if change <= 4 * EPSILON:  # settled, or alternating between two distributions
            for state in range(len(now)):
                visits[state] += coming[state] * ((left + 1) // 2) + now[state] * (left // 2)
            return 0
    return left
