"""Estimate a PPO policy's value from a random policy's trajectory. Needs the `sb3` extra."""

import gymnasium as gym
from stable_baselines3 import PPO

import asyncrl

GAMMA = 0.95
env = gym.make("FrozenLake-v1")
model = PPO("MlpPolicy", env, seed=0).learn(8192)

log = asyncrl.record(env, policy=None, n_steps=2_000_000, seed=0)
critic = asyncrl.TDC(env, target_policy=model, gamma=GAMMA).learn_from(log)
result = asyncrl.evaluate(log, model, GAMMA, seed=0)

truth = asyncrl.exact.evaluate(asyncrl.FiniteMDP.from_env(env, GAMMA), critic.target_policy)[0]
print(result)
print(f"least squares {result.estimate:.5f}, TDC {critic.value[0]:.5f}, exact {truth:.5f}")
