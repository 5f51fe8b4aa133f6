"""Train the actor-critic on FrozenLake, and compare it with the exact answer."""

import gymnasium as gym

from asyncrl import ActorCritic, FiniteMDP, exact

env = gym.make("FrozenLake-v1")
agent = ActorCritic(env, gamma=0.99, seed=0, tensorboard_log="runs")
agent.learn(10_000_000, progress_bar=True)
agent.save("runs/frozen_lake.npz")
print(agent.summary())

mdp = FiniteMDP.from_env(env, gamma=0.99)
print(f"learned {exact.evaluate(mdp, agent.pi)[0]:.6f}, exact {exact.solve(mdp).V[0]:.6f}")
