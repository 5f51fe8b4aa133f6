"""Finite MDPs as Gymnasium environments. Importing this registers the `asyncrl/` library."""

from asyncrl.envs.control import deep_sea, engine, forest, gambler, garnet, inventory, river_swim
from asyncrl.envs.finite import FiniteMDPEnv, PredictionProblem
from asyncrl.envs.grid import GridMap, grid_world
from asyncrl.envs.registry import LIBRARY
from asyncrl.envs.vector import FiniteMDPVectorEnv

__all__ = [
    "LIBRARY",
    "FiniteMDPEnv",
    "FiniteMDPVectorEnv",
    "GridMap",
    "PredictionProblem",
    "deep_sea",
    "engine",
    "forest",
    "gambler",
    "garnet",
    "grid_world",
    "inventory",
    "river_swim",
]
