"""Optimal values and policies, with a bound on their error."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from asyncrl import validation
from asyncrl.exact import chains, undiscounted
from asyncrl.exact.backups import Backups
from asyncrl.exact.linear import EPSILON, sum_of_powers
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic

if TYPE_CHECKING:
    import pandas as pd

METHODS = (
    "auto",
    "value_iteration",
    "policy_iteration",
    "modified_policy_iteration",
    "linear_program",
)
_MAX_SWEEPS = 24  # of one policy, between improvements
_MAX_PROGRAM_SIZE = 200_000  # state-action pairs


class NotConvergedError(RuntimeError):
    """The solver could not bring its error bound under the tolerance."""


@dataclass(frozen=True, eq=False)
class Solution:
    """`V` and `Q` are within `error_bound` of optimal; `Q` is −inf for illegal actions."""

    mdp: FiniteMDP = field(repr=False)
    V: np.ndarray
    Q: np.ndarray
    actions: np.ndarray  # the number of a best action in each state
    error_bound: float
    method: str
    iterations: int

    @property
    def pi(self) -> np.ndarray:
        """`actions` as a table of probabilities."""
        return deterministic(self.actions, self.mdp.n_actions)

    @property
    def policy(self) -> dict[Hashable, Hashable]:
        """The action's label for each non-terminal state's label."""
        rows = zip(self.mdp.state_labels, self.actions, self.mdp.terminal, strict=True)
        return {state: self.mdp.action_labels[action] for state, action, end in rows if not end}

    @property
    def values(self) -> dict[Hashable, float]:
        """`V` by state label."""
        return dict(zip(self.mdp.state_labels, self.V.tolist(), strict=True))

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        states, policy = list(self.mdp.state_labels), self.policy
        actions = pd.Series([policy.get(state) for state in states], dtype=object)
        return pd.DataFrame({"state": states, "action": actions, "value": self.V})


def solve(
    mdp: FiniteMDP, tol: float | None = None, method: str = "auto", max_iterations: int = 10**6
) -> Solution:
    """The optimal values, to within `tol`, and a policy that attains them.

    The default `tol` is 1e-9, less for small rewards, or what rounding allows if that is more.
    "auto" runs modified policy iteration, and goes over to policy iteration if that is slow.
    Raises NotConvergedError rather than return a larger error.
    """
    chains.require_model(mdp)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    max_iterations = validation.count("max_iterations", max_iterations, low=1)
    goal = 1e-9 * min(1, np.abs(mdp.R).max()) if tol is None else validation.positive("tol", tol)
    if mdp.gamma < 1:
        solution, rounding = _Discounted(mdp, goal, method).run(max_iterations)
    elif method in ("auto", "policy_iteration"):
        V, Q, actions, bound, rounding, iterations = undiscounted.solve(mdp, max_iterations)
        solution = Solution(mdp, V, Q, actions, bound, "policy_iteration", iterations)
    else:
        raise ValueError(f"at gamma = 1 only policy_iteration bounds its error, not {method}")
    if not solution.error_bound <= (max(goal, rounding) if tol is None else goal):
        remedy = "rounding allows no less" if solution.error_bound <= rounding else "allow more"
        raise NotConvergedError(
            f"{solution.method} bounds its error by {solution.error_bound:.3g}, not {goal:.3g}, "
            f"after {solution.iterations:,} iterations; {remedy}"
        )
    return solution


class _Discounted:
    """Every method proposes a V, and the same backup then certifies it.

    If one backup changes V by between `low` and `high`, then V* exceeds the result by between
    those times γ/(1 − γ) (MacQueen 1966). The end of an episode is a state whose change is 0.
    """

    def __init__(self, mdp: FiniteMDP, goal: float, method: str) -> None:
        self.mdp, self.goal, self.method = mdp, goal, method
        self.episodic = bool(mdp.can_end.any())
        self.horizon = 1 / (1 - mdp.gamma)
        self.evaluated: np.ndarray | None = None

    def run(self, max_iterations: int) -> tuple[Solution, float]:
        method = "modified_policy_iteration" if self.method == "auto" else self.method
        patience = 10 if self.horizon > 500 else 200
        with Backups(self.mdp, self._first_guess()) as backups:
            for iteration in range(1, max_iterations + 1):
                if self.method == "auto" and iteration > patience:
                    method = "policy_iteration"
                if not self.episodic:
                    backups.V -= backups.V[0]  # smaller numbers round less
                low, high = backups.improve()
                shift, bound = self._extrapolate(low, high)
                size = max(-backups.V.min(), backups.V.max()) + max(-low, high)
                rounding = EPSILON * (2 * size * self.horizon + abs(shift))
                is_done = bound + rounding <= self.goal or bound <= rounding
                if is_done or iteration == max_iterations:
                    break
                if method == "modified_policy_iteration":
                    self._follow_roughly(backups, bound)
                elif method == "policy_iteration":
                    self._follow_exactly(backups, rounding / self.horizon)
        V, Q = backups.V + shift, backups.Q + shift
        solution = Solution(self.mdp, V, Q, backups.actions, bound + rounding, method, iteration)
        return solution, 2 * rounding

    def _first_guess(self) -> np.ndarray:
        mdp = self.mdp
        if self.method == "linear_program":
            return _linear_program(mdp)
        if not self.episodic:
            return np.zeros(mdp.n_states)
        # From below, where in-place sweeps rise monotonically.
        least = np.where(mdp.action_mask, mdp.R, -np.inf).max(axis=1).min()
        return np.where(mdp.terminal, 0.0, min(least, 0.0) * self.horizon)

    def _extrapolate(self, low: float, high: float) -> tuple[float, float]:
        """What to add to V, and the error that then remains."""
        reach = self.mdp.gamma * self.horizon
        if self.episodic:
            return 0.0, reach * max(-low, high)
        return reach * (low + high) / 2, reach * (high - low) / 2

    def _follow_roughly(self, backups: Backups, bound: float) -> None:
        if self.episodic:  # lets news of a distant reward cross the model in both directions
            backups.improve(in_place=True)
            backups.improve(in_place=True)
        settled = backups.fix_policy() < self.mdp.n_states / 100
        enough = max(self.goal / 2, bound * (1e-4 if settled else 0.05))
        for _ in range(_MAX_SWEEPS):
            if self._extrapolate(*backups.follow(in_place=self.episodic))[1] <= enough:
                break

    def _follow_exactly(self, backups: Backups, noise: float) -> None:
        mdp, actions = self.mdp, backups.actions.copy()
        if self.evaluated is not None:  # among equally good actions, stay put
            stay = backups.Q[np.arange(mdp.n_states), self.evaluated] >= backups.V - 8 * noise
            actions[stay] = self.evaluated[stay]
        self.evaluated = actions
        chain = chains.of_table(mdp, deterministic(actions, mdp.n_actions))
        # Solving for the correction also refines away the rounding of the last solve.
        residual = chain.rewards + mdp.gamma * (chain.moves @ backups.V) - backups.V
        level = 0.0 if self.episodic else residual[0]
        backups.V += sum_of_powers(mdp.gamma * chain.moves, residual - level)
        backups.improve()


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
    result = linprog(np.ones(mdp.n_states), constraints, bounds, bounds=(None, None))
    if not result.success:
        raise NotConvergedError(f"the linear program failed: {result.message}")
    return result.x * scale
