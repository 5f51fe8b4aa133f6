"""Optimal values and policies, with a bound on their error."""

import numpy as np

from asyncrl import validation
from asyncrl.exact import chains, discounted, undiscounted
from asyncrl.exact.solution import NotConvergedError, Solution
from asyncrl.mdp import FiniteMDP

METHODS = (
    "auto",
    "value_iteration",
    "policy_iteration",
    "modified_policy_iteration",
    "linear_program",
)
_MOST_ROUNDING = 1e-3  # of the largest value; a looser bound is no answer


def solve(
    mdp: FiniteMDP, tol: float | None = None, method: str = "auto", max_iterations: int = 10**6
) -> Solution:
    """The optimal values, to within `tol`, and a policy that attains them.

    The default `tol` is 1e-9, less for small rewards, or what rounding allows if that is more.
    "auto" runs modified policy iteration, and goes over to policy iteration if that is slow.
    At γ = 1 a state is worth −inf if every policy risks a loop that costs for ever.
    Raises NotConvergedError rather than return a larger error.
    """
    chains.require_model(mdp)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    max_iterations = validation.count("max_iterations", max_iterations, low=1)
    goal = 1e-9 * min(1, np.abs(mdp.R).max()) if tol is None else validation.positive("tol", tol)
    if mdp.gamma < 1:
        solution, rounding = discounted.solve(mdp, goal, method, max_iterations)
    else:
        undiscounted.require_episodes(mdp)
        if method not in ("auto", "policy_iteration"):
            raise ValueError(f"at gamma = 1 only policy_iteration bounds its error, not {method}")
        solution, rounding = undiscounted.solve(mdp, max_iterations)
    if tol is None:
        largest = np.abs(solution.V[np.isfinite(solution.V)]).max()
        goal = max(goal, min(rounding, _MOST_ROUNDING * largest))
    if not solution.error_bound <= goal:
        remedy = "rounding allows no less" if solution.error_bound <= rounding else "allow more"
        raise NotConvergedError(
            f"{solution.method} bounds its error by {solution.error_bound:.3g}, not {goal:.3g}, "
            f"after {solution.iterations:,} iterations; {remedy}"
        )
    return solution
