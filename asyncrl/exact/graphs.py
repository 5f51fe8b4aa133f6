"""Searching a model's graph backwards, from where one wants to be."""

import numpy as np
from scipy import sparse

from asyncrl.exact.rows import Rows, entries
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP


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
