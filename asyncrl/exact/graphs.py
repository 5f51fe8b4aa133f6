"""Searches of a model's graph, in which only the `allowed` state-action pairs are taken."""

import numpy as np
from scipy import sparse

from asyncrl.exact.blocks import fetch
from asyncrl.exact.rows import Rows, entries
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP

_SWEEPS = 8  # cost less than turning the graph round


def reached(mdp: FiniteMDP, allowed: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A mask of the states on some path from the mask `sources`."""
    found, queue = sources.copy(), np.empty(mdp.n_states, np.int64)
    queue[: np.count_nonzero(found)] = np.flatnonzero(found)
    n_live = mdp.n_states - int(np.count_nonzero(mdp.terminal))
    _advance(Rows.of(mdp.continuation), allowed.copy(), found, queue, int(found.sum()), n_live)
    return found


def all_lead_to(mdp: FiniteMDP, allowed: np.ndarray, states: np.ndarray, goals: np.ndarray) -> bool:
    """Whether each of `states`, a mask that no allowed action leaves, may reach one of `goals`."""
    rows, pending = Rows.of(mdp.continuation), states & ~goals
    for sweep in range(_SWEEPS):
        if not _settle(rows, allowed.copy(), pending, sweep % 2 == 1):
            return not pending.any()
    _, steps = Predecessors(mdp).search(np.flatnonzero(states & ~pending), allowed)
    return bool((steps[pending] >= 0).all())


class Predecessors:
    """For each state, the state-action pairs that may lead there without ending the episode."""

    def __init__(self, mdp: FiniteMDP, least: float = 0.0) -> None:
        """Transitions whose probability is at most `least` are left out."""
        moves = mdp.continuation
        links = sparse.csr_array((moves.data > least, moves.indices, moves.indptr), moves.shape)
        incoming = links.tocsc()
        incoming.eliminate_zeros()
        pairs = (part.view(np.uint32) for part in (incoming.indptr, incoming.indices))
        self._incoming = Rows(next(pairs), next(pairs), np.zeros(0))

    def search(self, goals: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states that may reach `goals` by `allowed` actions, nearest first, and every
        state's least number of steps, which is −1 if there is none."""
        order, steps = np.empty(len(allowed), np.int64), np.full(len(allowed), -1)
        order[: len(goals)], steps[goals] = goals, 0
        n_found = _search(self._incoming, allowed.copy(), order, len(goals), steps)
        return order[:n_found], steps

    def closed(self, allowed: np.ndarray, safe: np.ndarray | bool = False) -> np.ndarray:
        """The `allowed` actions that lead only to states that have one too, or are `safe`."""
        kept = allowed.copy()
        _prune(self._incoming, kept, kept.sum(axis=1) + safe, np.empty(len(kept), np.int64))
        return kept


@Kernel
def _advance(
    rows: Rows, allowed: np.ndarray, found: np.ndarray, queue: np.ndarray, n_found: int, most: int
) -> None:
    done, n_actions = 0, allowed.shape[1]
    while done < n_found < most:
        state = queue[done]
        fetch(rows, queue[min(done + 8, n_found - 1)] * n_actions)
        for action in range(n_actions):
            if allowed[state, action]:
                for k in entries(rows, state * n_actions + action):
                    if not found[rows.targets[k]] and rows.weights[k] > 0:
                        found[rows.targets[k]], queue[n_found] = True, rows.targets[k]
                        n_found += 1
        done += 1


@Kernel
def _settle(rows: Rows, allowed: np.ndarray, pending: np.ndarray, backwards: bool) -> bool:
    """Clear each pending state that leads to one that is not, and say whether there was any."""
    has_cleared, n_actions = False, allowed.shape[1]
    for position in range(len(pending)):
        state = len(pending) - 1 - position if backwards else position
        for action in range(n_actions):
            if pending[state] and allowed[state, action]:
                for k in entries(rows, state * n_actions + action):
                    if not pending[rows.targets[k]] and rows.weights[k] > 0:
                        pending[state], has_cleared = False, True
    return has_cleared


@Kernel
def _search(
    incoming: Rows, allowed: np.ndarray, order: np.ndarray, n_found: int, steps: np.ndarray
) -> int:
    done, n_actions = 0, np.uint32(allowed.shape[1])
    while done < n_found < len(order):
        for k in entries(incoming, order[done]):
            state, action = incoming.targets[k] // n_actions, incoming.targets[k] % n_actions
            if steps[state] < 0 and allowed[state, action]:
                steps[state], order[n_found] = steps[order[done]] + 1, state
                n_found += 1
        done += 1
    return n_found


@Kernel
def _prune(incoming: Rows, kept: np.ndarray, n_left: np.ndarray, stack: np.ndarray) -> None:
    """Strike out every action that may lead to a state with none left."""
    height = 0
    for state in range(len(n_left)):
        if n_left[state] == 0:
            stack[height] = state
            height += 1
    while height:
        height -= 1
        for k in entries(incoming, stack[height]):
            state, action = divmod(np.int64(incoming.targets[k]), kept.shape[1])
            if kept[state, action]:
                kept[state, action] = False
                n_left[state] -= 1
                if n_left[state] == 0:
                    stack[height] = state
                    height += 1
