import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import Tape, random_mdp, spaces

import asyncrl
from asyncrl import Dyna, FiniteMDP, envs, exact


def slow_river(length, advance):
    """A small sure reward at the start, and a large one after many unlikely advances."""

    def outcomes(place, action):
        if action == "back":
            return [(0, 1.0, 0.01 * (place == 0))]
        return [(min(place + 1, length), advance, float(place == length)), (place, 1 - advance, 0)]

    return FiniteMDP.from_function(outcomes, ("back", "on"), 0, 0.99)


def many_models():
    for seed in range(16):
        yield envs.garnet(
            5 + 2 * seed, (2, 4)[seed % 4 > 0], 3, 0.9, reward_std=seed % 3, seed=seed
        )
        yield random_mdp(seed, 6, 4, gamma=(0.95, 1.0)[seed % 2], episodic=True, masked=seed < 8)
        yield slow_river(2 + seed // 2, (0.15, 0.3)[seed % 2])


def test_claims_bounds_and_intervals_hold_in_95_of_100_cases():
    claims, bounds, intervals = [], [], []
    for seed, mdp in enumerate(many_models()):
        agent = Dyna(gym.wrappers.TimeLimit(envs.FiniteMDPEnv(mdp), 50), seed=seed)
        for n_steps in (300, 700, 4000, 6000, 19_000):
            found, errors = agent.learn(n_steps).assess(), agent.errors()
            value = mdp.initial @ exact.evaluate(mdp, agent.pi.argmax(axis=1))
            claims += [errors["relative_regret"] <= 0.02] * found.converged
            bounds.append(errors["regret"] <= found.regret_bound + 1e-9)
            intervals.append(found.low <= value <= found.high)
    assert len(claims) >= 40
    assert min(map(np.mean, (claims, bounds, intervals))) >= 0.95


@pytest.mark.parametrize(
    "env",
    [
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
        "CliffWalking-v1",
        "Taxi-v4",
        "asyncrl/Garnet-v0",
        "asyncrl/RiverSwim-v0",
        "asyncrl/DeepSea-v0",
        "asyncrl/Inventory-v0",
    ],
)
def test_small_problems_are_recognised(env):
    agent = Dyna(env, seed=0)
    assert not agent.learn(30).verdict()[0]
    assert any(agent.learn(29_997).assess().converged for _ in range(10))
    assert agent.errors()["relative_regret"] <= 0.02


def test_a_run_without_a_model_stops_when_it_has_converged():
    agent = Dyna(Tape(gym.make("FrozenLake-v1")), seed=0).learn(300_000, until_converged=True)
    converged, words = agent.verdict()
    assert converged
    assert agent.num_timesteps < 300_000
    assert "11 states seen" in words
    assert "an environment that changes" in words
    lake = FiniteMDP.from_env("FrozenLake-v1")
    assert exact.evaluate(lake, agent.pi)[0] >= 0.98 * exact.solve(lake).V[0]


def test_the_interval_of_a_mean_is_the_textbook_one():
    agent, rewards = Dyna(spaces(1, 2), 0.9), np.random.default_rng(0).normal(5, 2, 1600)
    for reward in rewards:
        agent.update(0, 0, reward, 0, True)
        agent.update(0, 1, reward - 10, 0, True)
    found = agent.assess()
    assert found.value == pytest.approx(rewards.mean())
    # The range of 39 normal draws is 4.3 deviations, give or take 0.67.
    assert (found.high - found.low) / (2 / 40) == pytest.approx(4.3, abs=3 * 0.67)
    assert found.converged
    assert found == agent.assess()


def test_an_action_never_tried_leaves_the_regret_unbounded():
    agent = Dyna(spaces(1, 3), 0.9)
    for action in [0, 1] * 500:
        agent.update(0, action, float(action), 0, True)
    assert agent.assess().regret_bound == math.inf
    assert agent.verdict()[0] is False
    assert "never tried" in agent.verdict()[1]


def test_without_any_reward_nothing_is_known():
    agent = Dyna(spaces(2, 2), 0.9)
    assert agent.verdict()[0] is None
    for action in [0, 1] * 500:
        agent.update(0, action, 0.0, 0)
    assert agent.verdict()[0] is None


def test_a_small_model_is_not_certified_before_a_rare_prize_has_had_its_chance():
    """The second action pays 200 one time in 50, which makes it four times as good."""
    rows = [(0, 0, 1, 1, 1), (0, 1, 1, 0.02, 200), (0, 1, 1, 0.98, 0)]
    env = gym.Wrapper(asyncrl.envs.FiniteMDPEnv(asyncrl.FiniteMDP.from_transitions(rows, 0.9)))
    for seed in range(20):
        agent = Dyna(env, seed=seed).learn(30_000, until_converged=True)
        assert agent.policy == {0: 1} or not agent.verdict()[0]
