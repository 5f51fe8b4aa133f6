"""The right answers, from the model. Nothing here shares arithmetic with the learners."""

from asyncrl.exact.average_reward import AverageRewardSolution, solve_average_reward
from asyncrl.exact.chains import communicating_classes, period, reachable
from asyncrl.exact.finite_horizon import FiniteHorizonSolution, solve_finite_horizon
from asyncrl.exact.fixed_point import FixedPoint, td_fixed_point
from asyncrl.exact.occupancy import episode_return, stationary_distribution
from asyncrl.exact.solution import NotConvergedError, Solution
from asyncrl.exact.solvers import METHODS, solve
from asyncrl.exact.values import action_values, evaluate

__all__ = [
    "METHODS",
    "AverageRewardSolution",
    "FiniteHorizonSolution",
    "FixedPoint",
    "NotConvergedError",
    "Solution",
    "action_values",
    "communicating_classes",
    "episode_return",
    "evaluate",
    "period",
    "reachable",
    "solve",
    "solve_average_reward",
    "solve_finite_horizon",
    "stationary_distribution",
    "td_fixed_point",
]
