"""Continuous observations: the cost of a step, and seconds beside Stable-Baselines3.

    python benchmarks/continuous.py

prints the seconds that each learner takes on CartPole for the steps that RL Zoo gives it, and the
greedy return that it ends with. One run is too long for `run.py`, which repeats each side.
"""

import time

import gymnasium as gym
import numpy as np
from workloads import learning, only_stepping

from asyncrl import TDC, LinearActorCritic

POLE, CAR = "CartPole-v1", "MountainCar-v0"


def with_the_motion(obs):
    return 2 if obs[1] >= 0 else 0


def stepping_a_box():
    n = 10_000
    agents = [(LinearActorCritic(name, seed=0), name, 0.6) for name in (POLE, CAR, "Acrobot-v1")]
    agents.append((TDC(CAR, None, with_the_motion, with_the_motion, seed=0), CAR, 0.6))
    for agent, name, goal in agents:
        env = gym.make(name)
        actions = list(np.random.default_rng(0).integers(env.action_space.n, size=n))
        bare = (lambda env=env, actions=actions: only_stepping(env, actions), n)
        title = f"{type(agent).__name__}, {name}, default features"
        yield title, learning(agent, n), "only stepping", bare, goal


WORKLOADS = (stepping_a_box,)


def contestants():
    """Each with its steps. The settings are those of rl-zoo3 2.9.2 for CartPole-v1."""
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.env_util import make_vec_env

    LinearActorCritic(POLE).learn(1000)  # compiles, or reads the cache
    yield LinearActorCritic(POLE, seed=0), 100_000
    yield PPO(
        "MlpPolicy", make_vec_env(POLE, 8, seed=0), lambda left: 0.001 * left, n_steps=32,
        batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8, clip_range=lambda left: 0.2 * left,
        seed=0,
    ), 100_000  # fmt: skip
    yield DQN(
        "MlpPolicy", POLE, 2.3e-3, buffer_size=100_000, learning_starts=1000, batch_size=64,
        train_freq=256, gradient_steps=128, target_update_interval=10, exploration_fraction=0.16,
        exploration_final_eps=0.04, policy_kwargs={"net_arch": [256, 256]}, seed=0,
    ), 50_000  # fmt: skip


def main():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    print("| learner | steps | seconds | greedy return |\n|---|--:|--:|--:|")
    for model, n_steps in contestants():
        began = time.perf_counter()
        model.learn(n_steps)
        seconds = time.perf_counter() - began
        earned, _ = evaluate_policy(model, make_vec_env(POLE, 10, seed=1), 10)
        print(
            f"| {type(model).__name__} | {n_steps:,} | {seconds:.1f} | {earned:.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
