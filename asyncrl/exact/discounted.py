"""Optimal values at γ < 1. Every method proposes a V, and the same backup then certifies it.

If one backup changes V by between `low` and `high`, then V* exceeds the result by between
those times γ/(1 − γ) (MacQueen 1966). The end of an episode is a state whose change is 0.
"""

import math
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from asyncrl.exact.backups import Backups
from asyncrl.exact.graphs import Predecessors
from asyncrl.exact.interrupts import interruptibly
from asyncrl.exact.linear import EPSILON, System
from asyncrl.exact.solution import NotConvergedError, Solution
from asyncrl.mdp import FiniteMDP

_MAX_PROGRAM_SIZE = 200_000  # state-action pairs
_SWEEPS = 12  # of one policy, before their progress is measured
_SOLVING_SWEEPS = 200  # cost about as much as the linear solves that would replace them
_SET_UP = 500_000  # entries swept in the time that Python takes to set those solves up


def solve(mdp: FiniteMDP, goal: float, method: str, max_iterations: int) -> tuple[Solution, float]:
    """The solution, and the part of its bound that rounding explains."""
    return _Search(mdp, goal, method).run(max_iterations)


class _Search:
    """Without episodes V is kept near 0, where it rounds least, and its level in the offset."""

    def __init__(self, mdp: FiniteMDP, goal: float, method: str) -> None:
        self.mdp, self.goal, self.backups = mdp, goal, Backups(mdp)
        self.is_free, self.horizon = method == "auto", 1 / (1 - mdp.gamma)
        self.method = "modified_policy_iteration" if self.is_free else method
        self.reach = mdp.gamma * self.horizon
        self.noise, self.n_sweeps = 0.0, 0
        self.least, self.slack = math.inf, 0.1

    def run(self, max_iterations: int) -> tuple[Solution, float]:
        backups = self.backups
        if self.method == "linear_program":
            backups.V = _linear_program(self.mdp)
            low, high = backups.improve(0.0)
        else:
            low, high = backups.improve_first()
        for iteration in range(1, max_iterations + 1):
            middle = 0.0 if backups.episodic else (low + high) / 2
            spread = max(high - middle, middle - low)
            shift = backups.offset * self.horizon + self.reach * middle
            size = max(-backups.V.min(), backups.V.max()) + max(-low, high) + abs(backups.offset)
            rounding = EPSILON * (2 * size * self.horizon + abs(shift))
            bound, self.noise = self.reach * spread, 4 * EPSILON * size
            if bound + rounding <= self.goal or bound <= rounding or iteration == max_iterations:
                break
            backups.offset += self.mdp.gamma * middle
            self._advance(spread, max(self.goal - rounding, rounding) / self.reach / 2)
            self._centre()
            low, high = backups.improve(self.noise)
        V = np.where(self.mdp.terminal, 0.0, backups.V + shift)
        solution = Solution(self.mdp, backups.actions, V, bound + rounding, self.method, iteration)
        return solution, 2 * rounding

    def _advance(self, spread: float, target: float) -> None:
        """Bring the spread of the next backup's changes down towards `target`."""
        if self.method == "modified_policy_iteration":
            if not self._sweep(spread, target) and self.is_free:
                self.method = "policy_iteration"
                self._head_for_rewards()
                self._evaluate(max(target, 1e-3 * spread))
                self._relax()
        elif self.method == "policy_iteration" and self.is_free:
            # Inexact policy iteration can cycle, so it grows more exact whenever it fails to gain.
            if spread >= self.least:
                self.slack *= 0.7
            self.least = min(self.least, spread)
            self._evaluate(max(target, self.slack * self.least))
            self._relax()
        elif self.method == "policy_iteration":
            self._evaluate(0.0)

    def _sweep(self, spread: float, target: float) -> bool:
        """Evaluate the policy roughly, and say whether sweeps still look the cheapest way."""
        mdp, backups = self.mdp, self.backups
        n_new = backups.fix_policy()
        enough = max(target, spread * min(0.1, max(n_new / mdp.n_states, 1e-4)))
        affordable = _SOLVING_SWEEPS + _SET_UP * mdp.n_actions / len(mdp.transitions.rewards)
        for _ in range(4):
            spread, rate = backups.follow(_SWEEPS, enough)
            self.n_sweeps += _SWEEPS
            if spread <= enough:
                break
            if self.is_free and spread * min(rate, mdp.gamma) ** affordable > target:
                return False
        return self.n_sweeps < 4 * affordable

    def _evaluate(self, enough: float) -> None:
        """Solving for the correction also refines away the rounding of the last solve."""
        backups, (jumps, rewards) = self.backups, self.backups.chain()
        residual = jumps.leaving * jumps.residual(rewards / jumps.leaving, backups.V)
        if not backups.episodic:
            backups.offset += (level := float(residual.mean()))
            residual -= level
        system = System(jumps)
        backups.V += system.solve_roughly(residual, enough) if enough else system.solve(residual)
        self._centre()

    def _centre(self) -> None:
        backups = self.backups
        if not backups.episodic:
            level = float(backups.V.min() + backups.V.max()) / 2
            backups.V -= level
            backups.V[self.mdp.terminal] = 0
            backups.offset += level * (1 - self.mdp.gamma)

    def _head_for_rewards(self) -> None:
        """Where no news of a reward has arrived, all actions tie: head for the best state."""
        mdp, backups = self.mdp, self.backups
        V = np.where(mdp.terminal, -np.inf, backups.V)
        goals = np.flatnonzero(V.max() - self.noise <= V)
        near, steps = Predecessors(mdp).search(goals, mdp.action_mask)
        order = np.concatenate([near, np.flatnonzero((steps < 0) & ~mdp.terminal)])
        self._orders = order[::-1].copy(), order
        nearness = np.where(steps < 0, 0.0, steps.max() + 1.0 - steps)
        expected = (mdp.continuation @ nearness).reshape(mdp.R.shape)
        backups.actions = np.where(mdp.action_mask, expected, -1).argmax(axis=1)
        backups.improve(4 * self.noise)

    def _relax(self) -> None:
        """Carry news of a better action away from the rewards, and towards them."""
        for order in self._orders:
            self.backups.relax(order, self.noise, self._no_floor)

    @cached_property
    def _no_floor(self) -> np.ndarray:
        return np.full(self.mdp.n_states, -np.inf)


def _linear_program(mdp: FiniteMDP) -> np.ndarray:
    """The least V with V ≥ R + γ·P·V. Backups then polish off the program's own tolerance."""
    from scipy.optimize import linprog

    if mdp.R.size > _MAX_PROGRAM_SIZE:
        raise ValueError(
            f"the linear program takes up to {_MAX_PROGRAM_SIZE:,} state-action pairs, "
            f"not {mdp.R.size:,}: use another method"
        )
    legal, scale = mdp.action_mask.ravel(), np.abs(mdp.R).max() or 1.0
    own_state = sparse.kron(sparse.eye_array(mdp.n_states), np.ones((mdp.n_actions, 1)), "csr")
    constraints = (mdp.gamma * mdp.continuation - own_state)[legal]
    bounds = -mdp.R.ravel()[legal] / scale
    result = interruptibly(
        partial(linprog, np.ones(mdp.n_states), constraints, bounds, bounds=(None, None))
    )
    if not result.success:
        raise NotConvergedError(f"the linear program failed: {result.message}")
    return result.x * scale
