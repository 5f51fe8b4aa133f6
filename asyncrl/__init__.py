"""Reinforcement learners that provably converge, compiled, for Gymnasium."""

from asyncrl import diagnostics, envs, exact, features, sa
from asyncrl.agents import (
    GTD2,
    LSTD,
    TD,
    TDC,
    TDRC,
    ActorCritic,
    DivergenceError,
    DoubleQLearning,
    Dyna,
    EmphaticTD,
    ExpectedSarsa,
    GreedyGQ,
    LinearActorCritic,
    QLearning,
    Sarsa,
    load,
)
from asyncrl.assumptions import AssumptionWarning
from asyncrl.diagnostics import check
from asyncrl.evaluation import CoverageWarning, evaluate, improve, record
from asyncrl.experiments import SweepResult, plots, sweep
from asyncrl.logging import read_log
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw, ScaledPowerLaw
from asyncrl.trajectory import Trajectory

__version__ = "0.1.0"
__all__ = [
    "GTD2",
    "LSTD",
    "TD",
    "TDC",
    "TDRC",
    "ActorCritic",
    "AssumptionWarning",
    "CoverageWarning",
    "DivergenceError",
    "DoubleQLearning",
    "Dyna",
    "EmphaticTD",
    "ExpectedSarsa",
    "FiniteMDP",
    "GreedyGQ",
    "LinearActorCritic",
    "PowerLaw",
    "QLearning",
    "Sarsa",
    "ScaledPowerLaw",
    "SweepResult",
    "Trajectory",
    "check",
    "diagnostics",
    "envs",
    "evaluate",
    "exact",
    "features",
    "improve",
    "load",
    "plots",
    "read_log",
    "record",
    "sa",
    "sweep",
]
