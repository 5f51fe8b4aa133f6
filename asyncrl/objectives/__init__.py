"""What a learner should reach: its errors, its verdict, its assumptions and its limit."""

from asyncrl.objectives.base import TOLERANCE, Limit, Objective
from asyncrl.objectives.control import BestResponse, OptimalPolicy, SoftOptimalPolicy
from asyncrl.objectives.prediction import TDFixedPoint

__all__ = [
    "TOLERANCE",
    "BestResponse",
    "Limit",
    "Objective",
    "OptimalPolicy",
    "SoftOptimalPolicy",
    "TDFixedPoint",
]
