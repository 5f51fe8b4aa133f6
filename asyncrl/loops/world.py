"""Whatever a user passed as `env`, and whether it can be simulated instead of stepped."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from asyncrl import wrappers
from asyncrl.aliases import Environment
from asyncrl.envs import FiniteMDPEnv, FiniteMDPVectorEnv, GridMap, PredictionProblem
from asyncrl.exact.chains import is_irreducible
from asyncrl.mdp import FiniteMDP

_VEC_ENV = "stable_baselines3.common.vec_env.base_vec_env.VecEnv"
_DUMMY_VEC_ENV = "stable_baselines3.common.vec_env.dummy_vec_env.DummyVecEnv"
_VEC_MONITOR = "stable_baselines3.common.vec_env.vec_monitor.VecMonitor"
_SYNC_VECTOR_ENV = "gymnasium.vector.sync_vector_env.SyncVectorEnv"
_VECTOR_STATISTICS = "gymnasium.wrappers.vector.common.RecordEpisodeStatistics"


class World:
    """`mdp` is the model, if it is known; `obstacle` is why it may not be simulated, if so."""

    def __init__(self, env: Environment) -> None:
        if isinstance(env, str):
            env = gym.make(env)
        elif isinstance(env, FiniteMDP | PredictionProblem | GridMap):
            env = FiniteMDPEnv(env)
        if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
            raise TypeError(
                "env must be an id, an environment, a FiniteMDP, or an object with "
                f"observation_space and action_space, not {type(env).__name__}"
            )
        self.env = env
        self.is_vec_env = wrappers.inherits(env, _VEC_ENV)
        self.is_vector = self.is_vec_env or isinstance(env, gym.vector.VectorEnv)
        self.n_envs: int = env.num_envs if self.is_vector else 1
        self.observation_space = getattr(env, "single_observation_space", env.observation_space)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self.mdp: FiniteMDP | None = None
        self.time_limit: int | None = None
        copies, self.obstacle = _copies(env) if self.is_vector else ([env], None)
        core = wrappers.layers(copies[0])[-1] if copies else None
        self.problem = core.problem if isinstance(core, FiniteMDPEnv) else None
        self.gamma = core.mdp.gamma if isinstance(core, FiniteMDPEnv) else 0.99
        if not self.can_step:
            self.obstacle = "there is no environment to act in"
        elif copies:
            self.obstacle = self._read_model(copies) or self.obstacle

    @property
    def can_step(self) -> bool:
        return hasattr(self.env, "step")

    def horizon(self, behavior: np.ndarray | None = None) -> int | None:
        """The time limit. A model that has none, but has traps, is given one."""
        if self.time_limit or self.mdp is None or is_irreducible(self.mdp, behavior):
            return self.time_limit
        return max(100, 4 * self.mdp.n_states)

    @cached_property
    def name(self) -> str:
        spec = getattr(self.env, "spec", None)
        return spec.id if spec else type(wrappers.layers(self.env)[-1]).__name__

    def _read_model(self, copies: list[Any]) -> str | None:
        if reason := next(filter(None, map(wrappers.why_model_is_unknown, copies)), None):
            return reason
        first, limit = FiniteMDP.from_env(copies[0]), wrappers.time_limit(copies[0])
        for other in copies[1:]:
            if wrappers.time_limit(other) != limit or not _same(FiniteMDP.from_env(other), first):
                return "the vector's environments differ from each other"
        self.mdp, self.time_limit = first, limit
        return next(filter(None, map(wrappers.why_steps_are_watched, copies)), None)


def _copies(env: Any) -> tuple[list[Any], str | None]:
    """The environments inside a vector, if they can be seen, and why it must be stepped."""
    name = wrappers.class_name(type(env))
    if type(env) is FiniteMDPVectorEnv:
        return [env.single], None
    if name == _DUMMY_VEC_ENV:
        return env.envs, None
    if name in (_VEC_MONITOR, _VECTOR_STATISTICS):
        copies, _ = _copies(env.venv if name == _VEC_MONITOR else env.env)
    else:
        copies = env.envs if name == _SYNC_VECTOR_ENV else []
    return copies, f"a {type(env).__name__} is stepped"


def _same(one: FiniteMDP, other: FiniteMDP) -> bool:
    ours, theirs = ((*m.transitions, m.initial, m.reward_std) for m in (one, other))
    return one is other or all(map(np.array_equal, ours, theirs))
