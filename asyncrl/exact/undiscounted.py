"""Policy iteration at γ = 1, where a policy that never ends has no linear system to solve.

A state that can idle for ever at no reward gets one more action, STOP, worth 0. The search
starts from a policy that always ends or stops, and changes an action only for a better one.
It can then meet an endless loop only if that loop pays.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from asyncrl.exact import chains
from asyncrl.exact.backups import Backups
from asyncrl.exact.linear import EPSILON, sum_of_powers
from asyncrl.exact.values import action_values
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic

_LOOKAHEAD_SWEEPS = 100  # cost about as much as one linear solve


class _Evaluated(NamedTuple):
    actions: np.ndarray
    V: np.ndarray
    duration: float  # the longest expected number of steps to the end


def solve(mdp: FiniteMDP, max_iterations: int) -> tuple[Any, Any, Any, float, float, int]:
    """V, Q, the actions, the error bound, the part that rounding explains, and the iterations."""
    if not mdp.can_end.any():
        raise ValueError("gamma = 1 needs episodes that can end, and here none does")
    idling = _idling_actions(mdp)
    can_idle, states, stop = idling.sum(axis=1) > 0, np.arange(mdp.n_states), mdp.n_actions
    stopping = np.where(can_idle, 0.0, -np.inf)
    current = _evaluate(mdp, _way_out(mdp, can_idle))
    for iteration in range(1, max_iterations + 1):
        actions, V, duration = current
        Q = np.column_stack([action_values(mdp, V), stopping])
        noise = 8 * EPSILON * max(np.abs(V).max(), np.abs(Q[states, actions]).max())
        margin = noise * min(duration, 1e6)
        improved = _improved(actions, Q, margin)
        if (improved == actions).all() or iteration == max_iterations:
            break
        current = _leap(mdp, current, stopping, margin) or _evaluate(mdp, improved)
    bound = (np.abs(Q.max(axis=1) - V).max() + noise) * duration
    # Whatever follows a stop must idle too, or it might lead round a loop that pays and charges.
    idle_table = deterministic(idling.argmax(axis=1), stop) * can_idle[:, None]
    if (actions == stop).any():
        stopped = chains.reached_from(chains.of_table(mdp, idle_table).moves, actions == stop)
        actions = np.where(stopped, idling.argmax(axis=1), actions)
    return V, Q[:, :stop], actions, bound, 2 * noise * duration * min(duration, 1e6), iteration


def _improved(actions: np.ndarray, Q: np.ndarray, margin: float) -> np.ndarray:
    better = Q.max(axis=1) > Q[np.arange(len(Q)), actions] + margin
    return np.where(better, Q.argmax(axis=1), actions)


def _leap(
    mdp: FiniteMDP, old: _Evaluated, stopping: np.ndarray, margin: float
) -> _Evaluated | None:
    """The policy that many backups suggest, if it proves better. It saves most of the solves."""
    with Backups(mdp, old.V.copy()) as backups:
        for _ in range(_LOOKAHEAD_SWEEPS):
            low, high = backups.improve(in_place=True)
            if max(-low, high) <= margin:
                break
    actions = _improved(old.actions, np.column_stack([backups.Q, stopping]), margin)
    try:
        new = _evaluate(mdp, actions)
    except ValueError:  # it never ends
        return None
    gain = new.V - old.V
    return new if gain.min() >= -margin and gain.mean() > 0 and gain.max() > margin else None


def _evaluate(mdp: FiniteMDP, actions: np.ndarray) -> _Evaluated:
    chain = chains.of_table(mdp, deterministic(actions, mdp.n_actions))
    if (endless := chains.closed_classes(chain) >= 0).any():
        state = int(np.argmax(np.where(endless, chain.rewards, -np.inf)))
        raise ValueError(
            f"state {mdp.state_labels[state]!r} lies on a loop that pays for ever, so at "
            "gamma = 1 its value is infinite: use gamma < 1"
        )
    solved = sum_of_powers(chain.moves, np.column_stack([chain.rewards, np.ones(mdp.n_states)]))
    return _Evaluated(actions, solved[:, 0].copy(), float(np.abs(solved[:, 1]).max()))


def _way_out(mdp: FiniteMDP, can_idle: np.ndarray) -> np.ndarray:
    """Head for the nearest ending; failing that for a state that can idle, and stop there."""
    graph, far = chains.induce(mdp), mdp.n_states + 1
    exits = np.where(graph.can_end, 1.0, far * can_idle)
    backwards = (graph.moves.T != 0) * 1.0
    hub = [[backwards, sparse.csr_array((mdp.n_states, 1))], [sparse.csr_array(exits[None]), None]]
    distance = sparse.csgraph.dijkstra(sparse.block_array(hub), indices=mdp.n_states)[:-1]
    if np.isinf(distance).any():
        raise ValueError(
            f"from state {mdp.state_labels[int(np.argmax(distance))]!r} no policy ends the episode "
            "or stops being paid, so at gamma = 1 it has no finite value: use gamma < 1"
        )
    lists = mdp.transitions
    left = np.where(lists.terminated, 0.0, distance[lists.next_states])
    advances = lists.total(left < lists.spread(np.repeat(distance, mdp.n_actions)))
    expected = np.where(advances, lists.total(lists.probabilities * left), np.inf)
    return np.where(distance == far, mdp.n_actions, expected.reshape(mdp.R.shape).argmin(axis=1))


def _idling_actions(mdp: FiniteMDP) -> np.ndarray:
    """The actions that pay nothing and lead only to states that have such an action."""
    idling = mdp.action_mask & (mdp.R == 0)
    incoming = mdp.continuation.tocsc()
    incoming.eliminate_zeros()
    offsets, pairs = incoming.indptr.astype(np.int64), incoming.indices.astype(np.int64)
    _prune(offsets, pairs, idling, idling.sum(axis=1), np.zeros(mdp.n_states, np.int64))
    return idling


@Kernel
def _prune(
    offsets: np.ndarray,
    pairs: np.ndarray,
    idling: np.ndarray,
    n_left: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Strike out every action that may lead to a state with none left."""
    height = 0
    for state in range(len(n_left)):
        if n_left[state] == 0:
            stack[height] = state
            height += 1
    while height:
        height -= 1
        lost = stack[height]
        for k in range(offsets[lost], offsets[lost + 1]):
            state, action = divmod(pairs[k], idling.shape[1])
            if idling[state, action]:
                idling[state, action] = False
                n_left[state] -= 1
                if n_left[state] == 0:
                    stack[height] = state
                    height += 1
