"""Sweeps over learners, settings and seeds, and their plots."""

from asyncrl.experiments.results import SweepResult
from asyncrl.experiments.sweeping import sweep

__all__ = ["SweepResult", "sweep"]
