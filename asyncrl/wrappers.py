"""What an environment's class and wrappers say about whether its table is the truth.

Classes are matched by exact name, so a subclass never passes and nothing has to be imported.
"""

import itertools
import sys
from typing import Any

import gymnasium as gym

from asyncrl.aliases import Environment

_TOY_TEXT = "gymnasium.envs.toy_text"
_TAXI = f"{_TOY_TEXT}.taxi.TaxiEnv"
_TABULAR = {
    "asyncrl.envs.finite.FiniteMDPEnv",
    f"{_TOY_TEXT}.cliffwalking.CliffWalkingEnv",
    f"{_TOY_TEXT}.frozen_lake.FrozenLakeEnv",
    _TAXI,
}
_MONITOR = "stable_baselines3.common.monitor.Monitor"
_SKIPPABLE = {
    "gymnasium.wrappers.common.OrderEnforcing",
    "gymnasium.wrappers.common.PassiveEnvChecker",
    "gymnasium.wrappers.common.TimeLimit",
    _MONITOR,
}
_OBSERVERS = _SKIPPABLE | {
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
}
_METHODS = ("step", "reset", "action_masks")
_SETTINGS = (
    *_METHODS, "mdp", "max_episode_steps", "_max_episode_steps", "render_mode", "fickle_passenger",
)  # fmt: skip


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def inherits(value: object, name: str) -> bool:
    return name in map(class_name, type(value).__mro__)


def layers(env: Environment) -> list[Any]:
    """The wrappers from the outside in, then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def is_stock_table(env: Environment) -> bool:
    return class_name(type(layers(env)[-1])) in _TABULAR


def time_limit(env: Environment) -> int | None:
    *wrappers, core = layers(env)
    limits = [w._max_episode_steps for w in wrappers if isinstance(w, gym.wrappers.TimeLimit)]
    if is_stock_table(core):
        limits.append(getattr(core, "max_episode_steps", 0))
    return min((int(limit) for limit in limits if limit), default=None)


def may_change_steps(wrapper: Any) -> bool:
    return _overrides(wrapper, "step")


def why_table_is_wrong(env: Environment) -> str | None:
    """What makes stepping `env` differ from the table inside it, if anything visibly does."""
    *wrappers, core = layers(env)
    for wrapper in wrappers:
        if may_change_steps(wrapper):
            return f"the {type(wrapper).__name__} wrapper may change what a step returns"
        if _overrides(wrapper, "reset"):
            return f"the {type(wrapper).__name__} wrapper may change where episodes start"
    for layer, name in itertools.product((*wrappers, core), _METHODS):
        if name in vars(layer):
            return f"{name} of this {type(layer).__name__} has been replaced"
        for base in type(layer).__mro__:
            is_trusted = class_name(base) in _TABULAR | _OBSERVERS
            if is_trusted and not _is_original(type(layer), base, name):
                return f"{type(layer).__name__} overrides the {name} of {base.__name__}"
    if getattr(core, "fickle_passenger", False):
        return "Taxi's table leaves out the fickle passenger"
    return None


def _overrides(wrapper: Any, name: str) -> bool:
    is_own = getattr(type(wrapper), name) is not getattr(gym.Wrapper, name)
    return is_own and class_name(type(wrapper)) not in _OBSERVERS


def _is_original(kind: type, base: type, name: str) -> bool:
    """Whether the method is as written in `base`, or inherited: a patch comes from another file."""
    if (method := getattr(kind, name, None)) is None:
        return True
    file = getattr(getattr(method, "__code__", None), "co_filename", None)
    return any(
        file == getattr(sys.modules[each.__module__], "__file__", "") for each in base.__mro__
    )


def settings(layers: list[Any]) -> list[Any]:
    """What the functions here go by, cheaply, to notice that a user has changed it."""
    found: list[Any] = []
    for layer in layers:
        found += type(layer).step, type(layer).reset, *map(layer.__dict__.get, _SETTINGS)
    return found


def why_model_is_unknown(env: Environment) -> str | None:
    """Stricter than `why_table_is_wrong`: only classes that we have read are trusted."""
    *wrappers, core = layers(env)
    if not is_stock_table(core):
        return f"{type(core).__name__} is neither a FiniteMDPEnv nor a stock toy-text table"
    for wrapper in wrappers:
        if class_name(type(wrapper)) not in _OBSERVERS:
            return f"the {type(wrapper).__name__} wrapper may change the problem"
    return why_table_is_wrong(env)


def why_steps_are_watched(env: Environment) -> str | None:
    """Who would miss the steps if they were simulated instead."""
    *wrappers, core = layers(env)
    for wrapper in wrappers:
        name = class_name(type(wrapper))
        if name not in _SKIPPABLE:
            return f"the {type(wrapper).__name__} wrapper must see every step"
        if name == _MONITOR and wrapper.results_writer is not None:
            return "the Monitor wrapper writes every episode to a file"
    # make_vec_env asks for rgb_array, which draws nothing unless someone calls render.
    return "the environment renders" if getattr(core, "render_mode", None) == "human" else None
