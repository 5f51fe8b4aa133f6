"""What an environment's class and wrappers say about whether its table is the truth.

Classes are matched by exact name, so a subclass never passes and nothing has to be imported.
"""

from typing import Any

import gymnasium as gym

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


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def inherits(value: Any, name: str) -> bool:
    return name in map(class_name, type(value).__mro__)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def is_taxi(env: Any) -> bool:
    return inherits(layers(env)[-1], _TAXI)


def time_limit(env: Any) -> int | None:
    *wrappers, core = layers(env)
    limits = [w._max_episode_steps for w in wrappers if isinstance(w, gym.wrappers.TimeLimit)]
    if class_name(type(core)) in _TABULAR:
        limits.append(getattr(core, "max_episode_steps", 0))
    return min((int(limit) for limit in limits if limit), default=None)


def why_table_is_wrong(env: Any) -> str | None:
    """What makes stepping `env` differ from the table inside it, if anything visibly does."""
    *wrappers, core = layers(env)
    for wrapper in wrappers:
        has_own_step = type(wrapper).step is not gym.Wrapper.step
        if has_own_step and class_name(type(wrapper)) not in _OBSERVERS:
            return f"the {type(wrapper).__name__} wrapper may change what a step returns"
    for layer in (*wrappers, core):
        if "step" in vars(layer) or "reset" in vars(layer):
            return f"step or reset of this {type(layer).__name__} has been replaced"
    for base in type(core).__mro__:
        if class_name(base) in _TABULAR and type(core).step is not vars(base)["step"]:
            return f"{type(core).__name__} overrides the step of {base.__name__}"
    if getattr(core, "fickle_passenger", False):
        return "Taxi's table leaves out the fickle passenger"
    return None


def why_model_is_unknown(env: Any) -> str | None:
    """Stricter than `why_table_is_wrong`: only classes that we have read are trusted."""
    *wrappers, core = layers(env)
    if class_name(type(core)) not in _TABULAR:
        return f"{type(core).__name__} is neither a FiniteMDPEnv nor a stock toy-text table"
    for wrapper in wrappers:
        if class_name(type(wrapper)) not in _OBSERVERS:
            return f"the {type(wrapper).__name__} wrapper may change the problem"
    return why_table_is_wrong(env)


def why_steps_are_watched(env: Any) -> str | None:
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
