"""Evaluate a Garnet's optimal policy with TDC and eight features, while acting at random."""

import gymnasium as gym
import numpy as np

from asyncrl import TDC, check, exact, features

env = gym.make("asyncrl/Garnet-v0")
mdp, Phi = env.unwrapped.mdp, features.random(100, 8)
target = exact.solve(mdp).pi

agent = TDC(env, Phi, target, seed=0, tensorboard_log="runs")
agent.learn(10_000_000, progress_bar=True)
print(check(agent))

point = exact.td_fixed_point(mdp, Phi, target, mdp.uniform_policy, env.spec.max_episode_steps)
print(f"mean value: learned {agent.value.mean():.3f}, exact {np.mean(Phi @ point.theta):.3f}")
