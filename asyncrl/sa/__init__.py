"""Stochastic approximation in general: run your own recursion, and compare it with its limit.

>>> mean = Iterate(start=0.0, drift=lambda x: 3.0 - x, step=PowerLaw(1, 1), noise=1.0)
>>> round(run(mean, 10_000, seed=0).final)
3
"""

from asyncrl.sa.limit import integrate, limit_from, pseudo_trajectory_gap, tracking_error
from asyncrl.sa.path import Path
from asyncrl.sa.runner import run, run_two_timescales
from asyncrl.sa.scheme import Iterate, Markov
from asyncrl.schedules import PowerLaw

__all__ = [
    "Iterate",
    "Markov",
    "Path",
    "PowerLaw",
    "integrate",
    "limit_from",
    "pseudo_trajectory_gap",
    "run",
    "run_two_timescales",
    "tracking_error",
]
