"""Where a policy spends its time."""

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix, Policy
from asyncrl.exact import chains
from asyncrl.exact.linear import TooRareError
from asyncrl.exact.rows import EPSILON, WORK_PER_CALL, Rows, entries
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP


def stationary_distribution(
    mdp: FiniteMDP, policy: Policy = None, max_episode_steps: int | None = None
) -> np.ndarray:
    """The long-run share of steps in each state, restarting at every ending and time limit.

    If the chain can get trapped, this is the expectation over the traps that it may fall into.
    """
    table = chains.policy_table(mdp, policy)
    chain = chains.of_table(mdp, table)
    if max_episode_steps is not None:
        visits = _visits_within(chain.moves, mdp.initial, max_episode_steps)
        return visits / visits.sum()
    live = chains.reached_from(chain.moves, mdp.initial > 0)
    classes = np.where(live, chains.closed_classes(chain), -1)
    passing, trapped = live & (classes < 0), classes >= 0
    if trapped.any() and np.ptp(classes[trapped]) == 0:
        return class_distributions(chain.moves, classes)
    visits, ending = np.zeros(mdp.n_states), chains.end_probability(mdp, table)
    try:
        system = chains.system(chain.moves, ending, passing, transposed=True)
        visits[passing] = np.maximum(system.solve(mdp.initial[passing]), 0)
    except TooRareError:
        if trapped.any():
            raise
        # An episode is too long to count over, so a restart is just one more step.
        restarting = chains.with_restarts(chain.moves, ending, mdp.initial)
        visits = class_distributions(restarting, np.append(live, True) - 1)[:-1]
    if trapped.any():
        arrivals = np.bincount(classes[trapped], (mdp.initial + visits @ chain.moves)[trapped])
        visits = class_distributions(chain.moves, classes) * arrivals[classes]
    return visits / visits.sum()


def episode_return(mdp: FiniteMDP, policy: Policy, max_episode_steps: int) -> float:
    """The expected undiscounted return of an episode that is cut off at the time limit."""
    chain = chains.induce(mdp, policy)
    return float(_visits_within(chain.moves, mdp.initial, max_episode_steps) @ chain.rewards)


def class_distributions(moves: Matrix, classes: np.ndarray) -> np.ndarray:
    """The stationary distribution of each closed class, and 0 where `classes` is −1."""
    shares, closed = np.zeros(len(classes)), classes >= 0
    if closed.any():
        inside, classes = moves if closed.all() else moves[closed][:, closed], classes[closed]
        # Visits are counted between two returns to one state. A rare one would be hard to solve
        # for, and most chains soon show where they gather.
        try:
            visits = _between_returns(
                inside, classes, _visits_within(inside, closed[closed] * 1.0, 20)
            )
        except TooRareError:
            ending, start = np.zeros(len(classes)), np.ones(len(classes))
            popularity = chains.system(inside, ending, gamma=1 - 1e-9, transposed=True).solve(start)
            visits = _between_returns(inside, classes, popularity)
        shares[closed] = visits / np.bincount(classes, visits)[classes]
    return shares


def most_visited(visits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A mask of one state in each class but −1."""
    most, chosen = np.full(classes.max() + 2, -np.inf), np.zeros(len(classes), bool)
    np.maximum.at(most, classes, visits)
    [tops] = np.nonzero((visits == most[classes]) & (classes >= 0))
    chosen[tops[np.unique(classes[tops], return_index=True)[1]]] = True
    return chosen


def _between_returns(moves: Matrix, classes: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    anchors = most_visited(popularity, classes)
    onward = (moves.data * ~anchors[moves.indices], moves.indices, moves.indptr)
    system = chains.system(sparse.csr_array(onward, moves.shape), moves @ anchors, transposed=True)
    return np.maximum(system.solve(anchors * 1.0), 0)


def _visits_within(moves: Matrix, start: np.ndarray, n_steps: int) -> np.ndarray:
    return follow(moves, start, validation.count("max_episode_steps", n_steps, low=1))[0]


def follow(moves: Matrix, start: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The expected visits to each state in `n_steps` from `start`, and the distribution then."""
    history, visits, rows = np.zeros((3, len(start))), np.zeros(len(start)), Rows.of(moves)
    history[0], left = start, n_steps
    batch = 3 * (1 + WORK_PER_CALL // (3 * (moves.nnz + len(start))))
    while left:
        left = _spread(rows, history, visits, min(left, batch), left)
    return visits, history[n_steps % 3]


@Kernel
def _spread(rows: Rows, history: np.ndarray, visits: np.ndarray, n_steps: int, left: int) -> int:
    """Push the distribution `history[t % 3]` forward, and return the number of steps left."""
    for t in range(n_steps):
        now, coming, before = history[t % 3], history[(t + 1) % 3], history[(t + 2) % 3]
        coming[:] = 0.0
        for state in range(len(now)):
            share = now[state]
            if share > 1e-200:
                visits[state] += share
                for k in entries(rows, state):
                    coming[rows.targets[k]] += share * rows.weights[k]
        left -= 1
        change = 0.0
        for state in range(len(now)):
            change += abs(coming[state] - before[state])
        if change <= 4 * EPSILON:  # settled, or alternating between two distributions
            for state in range(len(now)):
                visits[state] += coming[state] * ((left + 1) // 2) + now[state] * (left // 2)
                history[:, state] = now[state] if left % 2 else coming[state]
            return 0
    return left
