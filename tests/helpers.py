from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from hypothesis import strategies as st

from asyncrl import FiniteMDP, Trajectory
from asyncrl.agents import LEARNERS, PredictionAgent

seeds = st.integers(0, 10**6)
ALL = list(LEARNERS.values())


def spaces(n_states, n_actions):
    return SimpleNamespace(observation_space=Discrete(n_states), action_space=Discrete(n_actions))


def random_mdp(seed, n_states=5, n_actions=3, gamma=0.9, episodic=False, masked=False):
    random = np.random.default_rng(seed)
    P = random.dirichlet(np.ones(n_states), (n_states, n_actions))
    legal = random.random((n_states, n_actions)) < (0.6 if masked else 2)
    legal[np.arange(n_states), random.integers(n_actions, size=n_states)] = True
    terminal = [n_states - 1] if episodic else []
    return FiniteMDP(P, random.normal(size=P.shape), gamma, terminal=terminal, action_mask=legal)


def random_policy(seed, mdp):
    table = (0.2 + np.random.default_rng(seed).random(mdp.R.shape)) * mdp.action_mask
    return table / table.sum(axis=1, keepdims=True)


def one_state(reward=1.0, gamma=0.9):
    return FiniteMDP([[[1.0]]], [reward], gamma)


def make(learner, env, mdp, **options):
    """Any learner on `env`, with policies and features that suit `mdp` if it needs them."""
    if issubclass(learner, PredictionAgent):
        options = {
            "features": np.random.default_rng(0).random((mdp.n_states, 3)),
            "target_policy": random_policy(1, mdp),
            "behavior_policy": random_policy(2, mdp),
        } | options
    return learner(env, **{"gamma": mdp.gamma, "seed": 0} | options)


def assert_same(one, other):
    ours, theirs = one.parameters(), other.parameters()
    assert one.num_timesteps == other.num_timesteps
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name])


class Tape(gym.Wrapper):
    """Keeps every transition. As an unknown wrapper, it also forces stepping."""

    def __init__(self, env):
        super().__init__(env)
        self.rows = []

    def reset(self, **keywords):
        self.obs, info = self.env.reset(**keywords)
        return self.obs, info

    def step(self, action):
        outcome = self.env.step(action)
        self.rows.append((self.obs, action, outcome[1], outcome[0], outcome[2], outcome[3]))
        self.obs = outcome[0]
        return outcome

    def trajectory(self):
        return Trajectory(*map(list, zip(*self.rows, strict=True)))
