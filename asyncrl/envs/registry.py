"""The library of environments, and its registration with Gymnasium."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym

from asyncrl.envs import control, prediction
from asyncrl.envs.finite import FiniteMDPEnv
from asyncrl.envs.grid import grid_world
from asyncrl.envs.vector import FiniteMDPVectorEnv

TIME_LIMIT = 1000  # changes no published value, and lets evaluate_policy return


class Entry(NamedTuple):
    build: Callable[..., Any]
    task: str
    shows: str


_CONTROL = {
    "Garnet": (control.garnet, "a random model of any size, with no structure to exploit"),
    "RiverSwim": (control.river_swim, "a small sure reward hides a large distant one"),
    "DeepSea": (control.deep_sea, "random actions never find the reward"),
    "Engine": (control.engine, "the decision that matters lies where random actions never lead"),
    "Forest": (control.forest, "waiting for a larger reward, at the risk of losing it"),
    "Gambler": (control.gambler, "no discount, and many equally good actions"),
    "GridWorld": (grid_world, "slipping makes the short way round the risky one"),
    "Inventory": (control.inventory, "the legal actions depend on the state"),
}
_PREDICTION = {
    "Baird": (prediction.baird, "off-policy TD diverges; a small MSPBE is not convergence"),
    "ThetaTwoTheta": (prediction.theta_two_theta, "the smallest problem on which TD diverges"),
    "Boyan": (prediction.boyan, "on-policy learning with features that fit exactly"),
    "RandomWalk": (prediction.random_walk, "how the features change the speed of learning"),
    "Collision": (prediction.collision, "products of importance weights, with poor features"),
}
_TASKS: dict[str, Any] = {"control": _CONTROL, "prediction": _PREDICTION}
LIBRARY = {
    f"asyncrl/{name}-v0": Entry(build, task, shows)
    for task, entries in _TASKS.items()
    for name, (build, shows) in entries.items()
}


def make(name: str, render_mode: str | None = None, **parameters: Any) -> FiniteMDPEnv:
    return FiniteMDPEnv(LIBRARY[name].build(**parameters), render_mode=render_mode)


vars(make)["metadata"] = FiniteMDPEnv.metadata  # Gymnasium derives the other render modes from it


def make_vec(name: str, num_envs: int, **parameters: Any) -> FiniteMDPVectorEnv:
    ours = ("max_episode_steps", "autoreset_mode", "render_mode")
    options = {key: parameters.pop(key) for key in ours if key in parameters}
    return FiniteMDPVectorEnv(LIBRARY[name].build(**parameters), num_envs, **options)


for _name in LIBRARY:
    gym.register(
        _name,
        entry_point=f"{__name__}:make",
        vector_entry_point=f"{__name__}:make_vec",
        max_episode_steps=TIME_LIMIT,
        kwargs={"name": _name},
    )
