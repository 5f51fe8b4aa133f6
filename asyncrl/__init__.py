"""Reinforcement learners that provably converge, compiled, for Gymnasium."""

from asyncrl import envs, exact, features
from asyncrl.agents import (
    GTD2,
    LSTD,
    TD,
    TDC,
    TDRC,
    ActorCritic,
    DivergenceError,
    EmphaticTD,
    ExpectedSarsa,
    GreedyGQ,
    QLearning,
)
from asyncrl.logging import read_log
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw, ScaledPowerLaw
from asyncrl.trajectory import Trajectory
