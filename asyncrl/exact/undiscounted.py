"""Policy iteration at γ = 1, where a policy that never ends has no linear system to solve.

A state that can idle for ever at no reward gets one more action, STOP, worth 0. The search
starts from a policy that always ends or stops, and changes an action only for a better one.
It can then meet an endless loop only if that loop pays. States with no such policy are traps.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.exact import average_reward, chains
from asyncrl.exact.graphs import Predecessors
from asyncrl.exact.linear import TooRareError
from asyncrl.exact.relaxation import Relaxation
from asyncrl.exact.rows import EPSILON
from asyncrl.exact.solution import Solution
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic

_OTHER_CRITERIA = (
    "use gamma < 1, exact.solve_finite_horizon (--horizon) or exact.solve_average_reward "
    "(--average-reward)"
)
_LOOKAHEAD_SWEEPS = 30  # cost about as much as one linear solve
_RARE = 1e-9  # a probability whose gain in one step can hide in the rounding of V


class _Evaluated(NamedTuple):
    actions: np.ndarray
    V: np.ndarray
    duration: float  # at least the longest expected number of moves to the end


def require_episodes(mdp: FiniteMDP) -> None:
    if not mdp.can_end.any():
        start = mdp.state_labels[int(np.argmax(mdp.initial))]
        raise ValueError(
            f"gamma = 1 needs episodes that can end, and from state {start!r} none does: "
            f"mark terminal states, or {_OTHER_CRITERIA}"
        )


def solve(mdp: FiniteMDP, max_iterations: int) -> tuple[Solution, float]:
    """The solution, and the part of its bound that rounding explains."""
    graph, stop = Predecessors(mdp), mdp.n_actions
    idling = graph.closed(mdp.action_mask & (mdp.R == 0))
    can_idle = idling.sum(axis=1) > 0
    allowed, order, start = _ways_out(mdp, graph, can_idle)
    if (traps := ~allowed.any(axis=1) & ~can_idle).any():
        _check_traps(mdp, graph, traps)
    relaxation, orders = Relaxation.of(mdp, allowed, can_idle), (order, order[::-1].copy())
    current = _evaluate(mdp, start)
    for iteration in range(1, max_iterations + 1):
        actions, V, duration = current
        rewards = mdp.R[chains.taken(mdp, actions)]
        noise = 8 * EPSILON * (np.abs(V).max() + np.abs(rewards).max(initial=0))
        margin = noise * min(duration, 1e6)
        ahead, improved = V.copy(), actions.copy()
        residual = relaxation.sweep(order, ahead, improved, margin, in_place=False)
        if (improved == actions).all() or iteration == max_iterations:
            break
        suggested = improved.copy()  # by many more backups, which save most of the solves
        for sweep in range(_LOOKAHEAD_SWEEPS):
            if relaxation.sweep(orders[sweep % 2], ahead, suggested, margin) <= margin:
                break
        current = _if_better(mdp, suggested, current, margin) or _evaluate(mdp, improved)
    _check_rare_gains(mdp, allowed, current, margin)
    # Whatever follows a stop must idle too, or it might lead round a loop that pays and charges.
    if (stopped := (actions == stop) & can_idle).any():
        idle_table = deterministic(idling.argmax(axis=1), stop) * can_idle[:, None]
        stopped = chains.reached_from(chains.of_table(mdp, idle_table).moves, stopped)
        actions = np.where(stopped, idling.argmax(axis=1), actions)
    actions = np.where(traps, mdp.action_mask.argmax(axis=1), actions)
    V, bound = np.where(traps, -np.inf, V), (residual + noise) * duration
    solution = Solution(mdp, actions, V, bound, "policy_iteration", iteration)
    return solution, 2 * margin * duration + noise * duration


def _if_better(
    mdp: FiniteMDP, actions: np.ndarray, old: _Evaluated, margin: float
) -> _Evaluated | None:
    try:
        new = _evaluate(mdp, actions)
    except ValueError:  # it never ends
        return None
    gain = new.V - old.V
    return new if gain.min() >= -margin and gain.mean() > 0 and gain.max() > margin else None


def _evaluate(mdp: FiniteMDP, actions: np.ndarray) -> _Evaluated:
    table = deterministic(actions, mdp.n_actions)
    chain = chains.of_table(mdp, table)
    if (endless := chains.closed_classes(chain) >= 0).any():
        state = int(np.argmax(np.where(endless, chain.rewards, -np.inf)))
        raise ValueError(
            f"state {mdp.state_labels[state]!r} lies on a loop that pays for ever, so at "
            f"gamma = 1 its value is infinite: {_OTHER_CRITERIA}"
        )
    system = chains.system(chain.moves, chains.end_probability(mdp, table))
    return _Evaluated(actions, system.solve(chain.rewards), system.duration)


def _ways_out(
    mdp: FiniteMDP, graph: Predecessors, can_idle: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The actions that risk no trap, the states by their distance from a way out, and a policy.

    That heads for the nearest ending; failing that for a state that can idle, and stops there.
    """
    lists, shape = mdp.transitions, mdp.R.shape
    sources = lists.spread(np.repeat(np.arange(mdp.n_states, dtype=np.int32), mdp.n_actions))
    moves_on = lists.total(lists.terminated | (lists.next_states != sources)).reshape(shape)
    allowed = moves_on | (mdp.action_mask & (mdp.R > 0))  # a loop that pays must be found
    while True:
        exits = (allowed & mdp.can_end).any(axis=1)
        _, to_end = graph.search(np.flatnonzero(exits), allowed)
        stops = can_idle & (to_end < 0)
        order, steps = graph.search(np.flatnonzero(exits | stops), allowed)
        if not allowed[steps < 0].any() and (allowed == graph.closed(allowed, can_idle)).all():
            break
        allowed = graph.closed(allowed & (steps >= 0)[:, None], can_idle)
    distance = np.where(to_end < 0, mdp.n_states + steps, to_end) + 1.0
    left = np.where(lists.terminated, 0.0, distance[lists.next_states])
    advances = lists.total(left < distance[sources]).reshape(shape) & allowed
    expected = np.where(advances, lists.total(lists.probabilities * left).reshape(shape), np.inf)
    actions = np.where(stops | (steps < 0), mdp.n_actions, expected.argmin(axis=1))
    return allowed, order[~mdp.terminal[order]], actions


def _check_traps(mdp: FiniteMDP, graph: Predecessors, traps: np.ndarray) -> None:
    """They are worth −inf only if every loop among them loses on average."""
    looping = graph.closed(mdp.action_mask & ~mdp.can_end & traps[:, None])
    suspect = int(np.argmax(traps)) if (traps | mdp.terminal).all() else None
    if (mdp.R[looping] > 0).any():
        inside = FiniteMDP(mdp.transitions, None, 1, terminal=[], action_mask=looping)
        gains = np.where(inside.terminal, -np.inf, average_reward.optimise(inside).gains)
        if gains.max() >= -1e-12 * np.abs(inside.R).max():
            suspect = int(np.argmax(gains))
    if suspect is not None:
        raise ValueError(
            f"from state {mdp.state_labels[suspect]!r} no policy is sure to end the episode or "
            f"stop being paid, so at gamma = 1 it has no finite value: {_OTHER_CRITERIA}"
        )


def _check_rare_gains(mdp: FiniteMDP, allowed: np.ndarray, best: _Evaluated, margin: float) -> None:
    """Refuse if going round a loop until a rare event might pay, by too little per step to see."""
    lists, shape = mdp.transitions, mdp.R.shape
    if not (rare := lists.probabilities <= _RARE).any():
        return
    ahead = np.where(lists.terminated, 0.0, best.V[lists.next_states])
    gains = lists.rewards + ahead - lists.spread(np.repeat(best.V, mdp.n_actions))
    tied = lists.total(lists.probabilities * gains).reshape(shape) >= -margin
    often_ends = lists.total(lists.terminated & ~rare).reshape(shape)
    lingering = Predecessors(mdp, _RARE).closed(allowed & tied & ~often_ends)
    windfall = lists.total(rare * lists.probabilities * (gains - 2 * margin)).reshape(shape)
    tempting = lingering & (windfall > 0)
    if tempting.any() and (lingering & ~chains.taken(mdp, best.actions)).any():
        raise TooRareError
