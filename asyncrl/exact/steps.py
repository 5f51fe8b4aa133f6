"""What the discounted solvers do to V between two backups, and how the default chooses.

None of it needs to be right, only useful: the next backup bounds the error whatever V is.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asyncrl.exact.backups import Backups
from asyncrl.exact.graphs import Predecessors
from asyncrl.exact.jumps import Jumps
from asyncrl.exact.linear import System
from asyncrl.exact.relaxation import Relaxation

_SWEEPS = 10  # of one policy, over which their rate is measured
_TRIAL_SWEEPS = 400  # in all, before that rate is trusted
_SOLVING_SWEEPS = 600  # cost about as much as the linear solves that would replace them
_SET_UP = 3_000_000  # entries swept in the time that Python takes to set those solves up
_SAMPLE = 997  # states; a prime seldom falls in step with the rows of a grid


class Progress(NamedTuple):
    """What the last backup showed."""

    spread: float  # of its changes
    target: float  # the spread that would do
    turnover: float  # the share of states whose action changed
    noise: float  # the rounding error of a value


def sweep(backups: Backups, progress: Progress) -> tuple[float, float]:
    """Evaluate the policy by sweeps, the more closely the less it changes.

    Returns the spread that is left, and the factor by which more sweeps would each shrink it.
    """
    enough = max(progress.target, progress.spread * min(0.2, progress.turnover))
    for _ in range(2 if progress.turnover > 1e-3 else 8):
        spread, rate = backups.follow(_SWEEPS, enough)
        if spread <= enough:
            return spread, 0.0
    return spread, min(rate, backups.mdp.gamma)


def evaluate(backups: Backups, enough: float = 0.0) -> None:
    """Evaluate the policy by a linear solve, to a residual of `enough`.

    Solving for the correction also refines away the rounding of the last solve.
    """
    mdp, V = backups.mdp, backups.V
    pairs = np.arange(0, mdp.R.size, mdp.n_actions) + backups.actions
    jumps = Jumps.of(
        backups.tables.policy.rows, pairs, mdp.end_probability.ravel()[pairs], mdp.gamma
    )
    rewards = np.where(mdp.terminal, 0.0, mdp.R.ravel()[pairs] - backups.offset)
    residual = jumps.leaving * jumps.residual(rewards / jumps.leaving, V)
    if not backups.episodic:
        backups.offset += (level := float(residual.mean()))
        residual -= level * ~mdp.terminal
    system = System(jumps)
    V += system.solve_roughly(residual, enough) if enough else system.solve(residual)
    backups.centre()


class Automatic:
    """Sweeps while they look cheapest, and then policy iteration with rough linear solves.

    A backup carries news of a reward one step. Where that is what holds things up, the policy
    first heads for the best state, and Gauss–Seidel sweeps along that way carry the news on.
    """

    def __init__(self, backups: Backups) -> None:
        self.backups, self.mdp, self.method = backups, backups.mdp, "modified_policy_iteration"
        policy_size = len(self.mdp.transitions.rewards) / self.mdp.n_actions
        self._affordable = _SOLVING_SWEEPS + _SET_UP / max(policy_size, 1)
        self._next_review = self._affordable / 4
        self._least_spread, self._turnover, self._slack = math.inf, math.inf, 0.1
        self._awaits_news, self._n_slow = False, 0

    def advance(self, progress: Progress) -> None:
        if self.method == "policy_iteration":
            self._solve(progress)
        elif not self._sweep(progress):
            self.method = "policy_iteration"
            if (level := self._flat_level(0.05, progress.noise)) is not None:
                self._awaits_news = True
                self._head_for_best(level >= self.backups.V)
            slack = 1e-3 if self._awaits_news else self._slack
            evaluate(self.backups, max(progress.target, slack * progress.spread))
            if self._awaits_news:
                self._relax(progress.noise)

    def _sweep(self, progress: Progress) -> bool:
        """Sweep, and say whether to go on so."""
        (spread, rate), spent = sweep(self.backups, progress), self.backups.n_sweeps
        if spent < self._next_review:
            return True
        self._next_review = 1.3 * spent
        is_slow = spent > _TRIAL_SWEEPS and spread * rate**self._affordable > progress.target
        is_flat = self._flat_level(0.3, progress.noise) is not None and spread > progress.target
        return not (is_slow or is_flat or spent > 1.5 * self._affordable)

    def _solve(self, progress: Progress) -> None:
        # Rough solves can go round in circles, so they grow exact while they fail to gain.
        if progress.spread >= self._least_spread:
            self._slack = max(0.7 * self._slack, 1e-12)
        self._least_spread = min(self._least_spread, progress.spread)
        slack = min(self._slack, 10 * progress.turnover + 1e-4)
        evaluate(self.backups, max(progress.target, slack * self._least_spread))
        # Once the policy is nearly right, far fewer actions change each time.
        self._n_slow += progress.turnover > 0.6 * self._turnover
        is_news = progress.turnover > 0 and progress.spread > 8 * progress.noise
        if is_news and (self._awaits_news or self._n_slow >= 2):
            self._relax(progress.noise)
        self._turnover = progress.turnover

    def _flat_level(self, share: float, noise: float) -> float | None:
        """Just above the value that `share` of the states have, if that many have the same."""
        values, blur = np.sort(self.backups.V[:: 1 + self.mdp.n_states // _SAMPLE]), 1e6 * noise
        n = int(share * len(values)) + 1
        gaps = values[n:] - values[:-n]
        return values[n + gaps.argmin()] + blur if gaps.min(initial=np.inf) <= blur else None

    def _head_for_best(self, states: np.ndarray) -> None:
        mdp, (_, steps) = self.mdp, self._ways
        nearness = np.where(steps < 0, 0.0, steps.max() + 1.0 - steps)
        expected = (mdp.continuation @ nearness).reshape(mdp.R.shape)
        heading = np.where(mdp.action_mask, expected, -1).argmax(axis=1)
        self.backups.actions = np.where(states & (steps > 0), heading, self.backups.actions)

    def _relax(self, noise: float) -> None:
        backups, (order, _), actions = self.backups, self._ways, self.backups.actions
        for way in (order[::-1].copy(), order):
            self._relaxation.sweep(way, backups.V, actions, noise, backups.offset)
        backups.actions = actions

    @cached_property
    def _ways(self) -> tuple[np.ndarray, np.ndarray]:
        """The non-terminal states by their distance from the best so far, and those distances."""
        mdp = self.mdp
        V = np.where(mdp.terminal, -np.inf, self.backups.V)
        [best] = np.nonzero(np.isclose(V, V.max(), rtol=1e-12, atol=0))
        near, steps = Predecessors(mdp).search(best, mdp.action_mask)
        return np.concatenate([near, np.flatnonzero((steps < 0) & ~mdp.terminal)]), steps

    @cached_property
    def _relaxation(self) -> Relaxation:
        return Relaxation.of(self.mdp, self.mdp.action_mask, np.zeros(self.mdp.n_states, bool))
