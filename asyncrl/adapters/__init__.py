"""One adapter for each kind of thing that users pass as `env`."""

import gymnasium as gym

from asyncrl import wrappers
from asyncrl.adapters.base import Adapter
from asyncrl.adapters.single import SingleEnv
from asyncrl.adapters.vector import GymnasiumVector, SB3Vector, Vector
from asyncrl.aliases import Environment
from asyncrl.envs import FiniteMDPEnv, GridMap, PredictionProblem
from asyncrl.mdp import FiniteMDP

__all__ = ["Adapter", "SB3Vector", "SingleEnv", "Vector", "adapt"]


def adapt(env: Environment) -> Adapter:
    if isinstance(env, str):
        env = gym.make(env)
    elif isinstance(env, FiniteMDP | PredictionProblem | GridMap):
        env = FiniteMDPEnv(env)
    if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
        raise TypeError(
            "env must be an id, an environment, a FiniteMDP, or an object with "
            f"observation_space and action_space, not {type(env).__name__}"
        )
    if wrappers.inherits(env, "stable_baselines3.common.vec_env.base_vec_env.VecEnv"):
        return SB3Vector(env)
    if isinstance(env, gym.vector.VectorEnv):
        return GymnasiumVector(env)
    return SingleEnv(env) if hasattr(env, "step") else Adapter(env)
