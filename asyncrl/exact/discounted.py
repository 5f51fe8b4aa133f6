"""Optimal values at γ < 1. Every method proposes a V, and the same backup then certifies it.

If one backup changes V by between `low` and `high`, then V* exceeds the result by between
those times γ/(1 − γ) (MacQueen 1966). The end of an episode is a state whose change is 0.
"""

from functools import partial

import numpy as np
from scipy import sparse

from asyncrl.exact import steps
from asyncrl.exact.backups import Backups
from asyncrl.exact.interrupts import interruptibly
from asyncrl.exact.rows import EPSILON
from asyncrl.exact.solution import NotConvergedError, Solution
from asyncrl.mdp import FiniteMDP

_MAX_PROGRAM_SIZE = 200_000  # state-action pairs
_PATIENCE = 15  # iterations


def solve(mdp: FiniteMDP, goal: float, method: str, max_iterations: int) -> tuple[Solution, float]:
    """The solution, and the part of its bound that rounding explains."""
    backups, horizon = Backups(mdp), 1 / (1 - mdp.gamma)
    reach, automatic = mdp.gamma * horizon, steps.Automatic(backups)
    if method == "linear_program":
        backups.V[:] = _linear_program(mdp)
        low, high, n_new = backups.improve(0.0)
    else:
        low, high, n_new = backups.improve_first()
    # Near the rounding error the bound can wander without falling, so it gets only so long there.
    patience = _PATIENCE + (0 if method in ("auto", "policy_iteration") else 3 * horizon)
    for iteration in range(1, max_iterations + 1):
        middle = 0.0 if backups.episodic else (low + high) / 2
        spread, shift = max(high - middle, middle - low), backups.offset * horizon + reach * middle
        size = max(-backups.V.min(), backups.V.max()) + max(-low, high) + abs(backups.offset)
        bound, rounding = reach * spread, EPSILON * (2 * size * horizon + abs(shift))
        patience -= bound <= 8 * rounding
        is_stuck = max(goal, bound) <= rounding or patience < 0
        if bound + rounding <= goal or is_stuck or iteration == max_iterations:
            break
        backups.offset += mdp.gamma * middle
        target = max(goal - rounding, rounding / 4) / reach / 2
        progress = steps.Progress(spread, target, n_new / mdp.n_states, 4 * EPSILON * size)
        if method == "auto":
            automatic.advance(progress)
        elif method == "modified_policy_iteration":
            steps.sweep(backups, progress)
        elif method == "policy_iteration":
            steps.evaluate(backups)
        backups.centre()
        low, high, n_new = backups.improve(min(progress.noise, spread / 8))
    V = np.where(mdp.terminal, 0.0, backups.V + shift)
    used = automatic.method if method == "auto" else method
    solution = Solution(mdp, backups.actions, V, float(bound + rounding), used, iteration)
    return solution, rounding + (max(bound, rounding) if is_stuck else rounding)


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
