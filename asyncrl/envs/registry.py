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


LIBRARY = {
    f"asyncrl/{name}-v0": Entry(*entry)
    for name, *entry in [
        ("Garnet", control.garnet, "control", "a random model of any size, with no structure to exploit"),
        ("RiverSwim", control.river_swim, "control", "a small sure reward hides a large distant one"),
        ("Forest", control.forest, "control", "waiting for a larger reward, at the risk of losing it"),
        ("Gambler", control.gambler, "control", "no discount, and many equally good actions"),
        ("GridWorld", grid_world, "control", "slipping makes the short way round the risky one"),
        ("Inventory", control.inventory, "control", "the legal actions depend on the state"),
        ("Baird", prediction.baird, "prediction", "off-policy TD diverges; a small MSPBE is not convergence"),
        ("ThetaTwoTheta", prediction.theta_two_theta, "prediction", "the least problem on which TD diverges"),
        ("Boyan", prediction.boyan, "prediction", "on-policy learning with features that fit exactly"),
        ("RandomWalk", prediction.random_walk, "prediction", "how the features change the speed of learning"),
        ("Collision", prediction.collision, "prediction", "products of importance weights, with poor features"),
    ]
}  # fmt: skip


def make(name: str, render_mode: str | None = None, **parameters: Any) -> FiniteMDPEnv:
    return FiniteMDPEnv(LIBRARY[name].build(**parameters), render_mode=render_mode)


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
