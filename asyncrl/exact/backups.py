"""Compiled Bellman backups.

They run on one core. Most of the work is skipped rather than shared out, and threads that wait
for each other after every sweep crawl as soon as another process wants a core.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.aliases import Matrix
from asyncrl.exact.jumps import Jumps
from asyncrl.exact.krylov import EPSILON
from asyncrl.exact.rows import WORK_PER_CALL, Rows, dot, entries
from asyncrl.jit import Kernel, inline
from asyncrl.jit.primitives import choose
from asyncrl.mdp import FiniteMDP

_WORTH_SCREENING = 3.5  # successors per action; with fewer, the test costs as much as the backup


class _Model(NamedTuple):
    rows: Rows
    rewards: np.ndarray  # −inf for illegal actions
    terminal: np.ndarray
    gamma: float
    episodic: bool


class _Screen(NamedTuple):
    """Hastings's (1976) test: no Q can have risen by more than γ times the greatest rise in V.

    So `ceilings + drift` bounds Q from above, and an action whose bound is too low is skipped.
    """

    ceilings: np.ndarray  # empty if every action is backed up
    drift: np.ndarray  # one number
    last: np.ndarray  # V at the last backup


class Backups:
    """Updates `V` and `actions`, with `offset` taken off every reward."""

    def __init__(
        self, mdp: FiniteMDP, allowed: np.ndarray | None = None, moves: Matrix = None
    ) -> None:
        """`allowed` and `moves` replace the model's action mask and continuation."""
        allowed = mdp.action_mask if allowed is None else allowed
        rows, size = Rows.of(mdp.continuation if moves is None else moves), mdp.n_states
        rewards = np.where(allowed, mdp.R, -np.inf)
        self.mdp, self.episodic = mdp, bool(mdp.can_end.any())
        self._model = _Model(rows, rewards, mdp.terminal, mdp.gamma, self.episodic)
        screens = len(rows.weights) >= _WORTH_SCREENING * np.count_nonzero(allowed)
        ceilings = rewards.copy() if screens else np.zeros((0, 0))
        self._screen = _Screen(ceilings, np.zeros(1), np.zeros(size))
        self.V, self._spare, self.offset = np.zeros(size), np.empty(size), 0.0
        self.actions = rewards.argmax(axis=1)
        self._policy: tuple[Rows, np.ndarray, np.ndarray] | None = None

    def improve(self, margin: float) -> tuple[float, float]:
        """V ← max Q, and the least and the greatest change. A new action must win by `margin`."""
        old, self.V, self._spare = self.V, self._spare, self.V
        return _improve(self._model, self._screen, self.offset, margin, old, self.V, self.actions)

    def improve_first(self) -> tuple[float, float]:
        """`improve` from V = 0, where Q is the reward."""
        self.V = self._model.rewards[np.arange(len(self.V)), self.actions]
        live = self.V[~self.mdp.terminal]
        return live.min(), live.max()

    def relax(
        self, order: np.ndarray, margin: float, floor: np.ndarray, in_place: bool = True
    ) -> float:
        """Back up each state in `order` as if repeating its action until it moves on.

        `floor` is the value of one more action. In place, each backup sees those before it
        (Gauss–Seidel). Returns the greatest change.
        """
        seen, ending = self.V if in_place else self.V.copy(), self.mdp.end_probability
        return _relax(
            self._model, ending, floor, order, self.offset, margin, seen, self.V, self.actions
        )

    def fix_policy(self) -> int:
        """Copy the rows of `actions` side by side for `follow`, and say how many are new."""
        if self._policy is None:
            size, room = len(self.V), len(self._model.rows.weights)
            self._policy = Rows.empty(size, room), np.empty(size), np.full(size, -1)
        return _select(self._model, self.actions, *self._policy)

    def follow(self, n_sweeps: int, enough: float) -> tuple[float, float]:
        """V ← r + γ·P·V under the fixed policy, until the changes spread by at most `enough`.

        Returns their last spread, and the factor by which a sweep has lately shrunk it.
        """
        assert self._policy is not None
        rows, rewards, _ = self._policy
        taken, spread, rate = _follow(
            self._model, rows, rewards, self.offset, self.V, self._spare, n_sweeps, enough
        )
        if taken % 2:
            self.V, self._spare = self._spare, self.V
        return spread, rate

    def chain(self) -> tuple[Jumps, np.ndarray]:
        """The jumps under `actions`, and each state's reward per step."""
        pairs = np.arange(0, self.mdp.R.size, self.mdp.n_actions) + self.actions
        ending = self.mdp.end_probability.ravel()[pairs]
        rewards = np.where(self.mdp.terminal, 0.0, self.mdp.R.ravel()[pairs] - self.offset)
        return Jumps.of(self._model.rows, pairs, ending, self.mdp.gamma), rewards

    def induct(self, V: np.ndarray, actions: np.ndarray) -> None:
        """Fill in a row of `V` and of `actions` for each period, backwards from the last of `V`."""
        batch = 1 + WORK_PER_CALL // (len(self._model.rows.weights) + self.mdp.R.size)
        for end in range(len(actions), 0, -batch):
            _induct(self._model, self._screen, V, actions, self.actions, max(end - batch, 0), end)


@inline
def _best_of_all(model: _Model, state: int, own: int, V: np.ndarray) -> tuple[float, int, float]:
    """The best value, the first action that has it, and the value of the action `own`."""
    n_actions = model.rewards.shape[1]
    best, choice, kept = -np.inf, 0, -np.inf
    for action in range(n_actions):
        ahead = dot(model.rows, state * n_actions + action, V)
        value = model.rewards[state, action] + model.gamma * ahead
        choice, best = choose(value > best, action, choice), max(best, value)
        kept = choose(action == own, value, kept)
    return best, choice, kept


@inline
def _best_of_screened(
    model: _Model, screen: _Screen, state: int, own: int, V: np.ndarray
) -> tuple[float, int, float]:
    n_actions, ceilings, drift = model.rewards.shape[1], screen.ceilings[state], screen.drift[0]
    kept = model.rewards[state, own] + model.gamma * dot(model.rows, state * n_actions + own, V)
    best, choice, ceilings[own] = kept, own, -np.inf
    for action in range(n_actions):
        if ceilings[action] + drift >= best:
            ahead = dot(model.rows, state * n_actions + action, V)
            value = model.rewards[state, action] + model.gamma * ahead
            ceilings[action] = value - drift
            wins = (value > best) | ((value == best) & (action < choice))
            choice, best = choose(wins, action, choice), max(best, value)
    ceilings[own] = kept - drift
    return best, choice, kept


@inline
def _sweep(
    model: _Model,
    screen: _Screen,
    offset: float,
    margin: float,
    V: np.ndarray,
    out: np.ndarray,
    actions: np.ndarray,
) -> tuple[float, float]:
    if len(screen.ceilings):
        rise, size = 0.0 if model.episodic else -np.inf, 0.0
        for state in range(len(V)):
            rise, size = max(rise, V[state] - screen.last[state]), max(size, abs(V[state]))
            screen.last[state] = V[state]
        screen.drift[0] += model.gamma * rise + 4 * EPSILON * (abs(screen.drift[0]) + size)
    low, high = np.inf, -np.inf
    for state in range(len(V)):
        if model.terminal[state]:
            out[state] = model.gamma * V[state]
            continue
        if len(screen.ceilings):
            best, choice, kept = _best_of_screened(model, screen, state, actions[state], V)
        else:
            best, choice, kept = _best_of_all(model, state, actions[state], V)
        out[state], actions[state] = (
            best - offset,
            choose(best > kept + margin, choice, actions[state]),
        )
        low, high = min(low, out[state] - V[state]), max(high, out[state] - V[state])
    return low, high


@Kernel
def _improve(
    model: _Model,
    screen: _Screen,
    offset: float,
    margin: float,
    V: np.ndarray,
    out: np.ndarray,
    actions: np.ndarray,
) -> tuple[float, float]:
    return _sweep(model, screen, offset, margin, V, out, actions)


@Kernel
def _induct(
    model: _Model,
    screen: _Screen,
    V: np.ndarray,
    actions: np.ndarray,
    latest: np.ndarray,
    begin: int,
    end: int,
) -> None:
    for t in range(end - 1, begin - 1, -1):
        _sweep(model, screen, 0.0, -np.inf, V[t + 1], V[t], latest)
        for state in range(len(latest)):
            actions[t, state] = latest[state]


@Kernel
def _relax(
    model: _Model,
    ending: np.ndarray,
    floor: np.ndarray,
    order: np.ndarray,
    offset: float,
    margin: float,
    V: np.ndarray,
    out: np.ndarray,
    actions: np.ndarray,
) -> float:
    rows, gamma, n_actions, change = model.rows, model.gamma, model.rewards.shape[1], 0.0
    for state in order:
        best, choice, kept = floor[state], n_actions, floor[state]
        for action in range(n_actions):
            ahead, leaving = 0.0, ending[state, action]
            for k in entries(rows, state * n_actions + action):
                chance = choose(rows.targets[k] != state, rows.weights[k], 0.0)
                ahead, leaving = ahead + chance * V[rows.targets[k]], leaving + chance
            gained = model.rewards[state, action] - offset + gamma * ahead
            value = gained / (1 - gamma + gamma * leaving)  # NaN, and never best, if both are 0
            choice, best = choose(value > best, action, choice), choose(value > best, value, best)
            kept = choose(action == actions[state], value, kept)
        change = max(change, abs(best - V[state]))
        out[state], actions[state] = best, choose(best > kept + margin, choice, actions[state])
    return change


@Kernel
def _select(
    model: _Model, actions: np.ndarray, policy: Rows, rewards: np.ndarray, fixed: np.ndarray
) -> int:
    n_changed, filled, has_moved = 0, np.uint64(0), False
    for state in range(len(actions)):
        n_changed += actions[state] != fixed[state]
        if actions[state] == fixed[state] and not has_moved:
            filled = np.uint64(policy.offsets[state + 1])
            continue
        for k in entries(model.rows, state * model.rewards.shape[1] + actions[state]):
            policy.targets[filled] = model.rows.targets[k]
            policy.weights[filled] = model.gamma * model.rows.weights[k]
            filled += np.uint64(1)
        has_moved = filled != policy.offsets[state + 1]
        policy.offsets[state + 1], fixed[state] = filled, actions[state]
        rewards[state] = model.rewards[state, actions[state]]
    return n_changed


@Kernel
def _follow(
    model: _Model,
    policy: Rows,
    rewards: np.ndarray,
    offset: float,
    V: np.ndarray,
    out: np.ndarray,
    n_sweeps: int,
    enough: float,
) -> tuple[int, float, float]:
    taken, spread, before, earlier = 0, np.inf, np.inf, np.inf
    while taken < n_sweeps and spread > enough:
        low, high = np.inf, -np.inf
        for state in range(len(V)):
            if model.terminal[state]:
                out[state] = V[state]
                continue
            out[state] = value = rewards[state] - offset + dot(policy, state, V)
            low, high = min(low, value - V[state]), max(high, value - V[state])
        earlier, before = before, spread
        spread = max(-low, high) if model.episodic else (high - low) / 2
        V, out, taken = out, V, taken + 1
    return taken, spread, np.sqrt(spread / earlier)
