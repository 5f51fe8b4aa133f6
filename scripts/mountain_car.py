"""TDC with tile coding on a Box: the value of a MountainCar policy, against Monte Carlo returns."""

import gymnasium as gym
import numpy as np

from asyncrl import TDC, features

GAMMA = 0.99
env = gym.make("MountainCar-v0", max_episode_steps=1000)


def with_the_motion(obs, noise):
    chances = np.full(3, noise / 3)
    chances[2 if obs[1] >= 0 else 0] += 1 - noise
    return chances


agent = TDC(
    env,
    features=features.TileCoding(env.observation_space, n_tilings=8, n_tiles=10),
    target_policy=lambda obs: with_the_motion(obs, noise=0.1),
    behavior_policy=lambda obs: with_the_motion(obs, noise=0.2),
    gamma=GAMMA,
    lam=0.8,
    seed=0,
).learn(200_000, progress_bar=True)

visited, returns, starts = [], [], []
for episode in range(200):
    obs, _ = env.reset(seed=episode)
    path, over = [], False
    while not over:
        path.append(obs)
        action = env.np_random.choice(3, p=agent.action_probabilities(obs))
        obs, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated
    starts.append(len(visited))
    visited += path
    returns += [-(1 - GAMMA**left) / (1 - GAMMA) for left in range(len(path), 0, -1)]

estimates, returns = agent.value_of(visited), np.array(returns)
print(
    f"start value: learned {estimates[starts].mean():.2f}, Monte Carlo {returns[starts].mean():.2f}"
)
difference = np.sqrt(np.mean((estimates - returns) ** 2))
print(f"RMS difference over {len(returns):,} visited states: {difference:.2f}")
