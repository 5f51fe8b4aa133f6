import gymnasium as gym
import numpy as np
import pytest
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

from asyncrl import FiniteMDP, envs, exact


@given(seeds, st.integers(1, 12), st.sampled_from([0.9, 0.99, 1.0]))
def test_the_deep_sea_pays_for_going_right_all_the_way(seed, size, gamma):
    mdp, discounts = envs.deep_sea(size, gamma, seed), gamma ** np.arange(size)
    fare = 0.01 / size * discounts.sum()
    assert mdp.initial @ exact.solve(mdp).V == pytest.approx(discounts[-1] - fare, abs=1e-6)
    by_chance = mdp.initial @ exact.evaluate(mdp, mdp.uniform_policy)
    assert by_chance == pytest.approx(discounts[-1] / 2**size - fare / 2, abs=1e-9)


def test_no_fixed_action_crosses_the_deep_sea():
    env = gym.make("asyncrl/DeepSea-v0")
    for action in (0, 1):
        env.reset(seed=0)
        _, rewards, terminated, *_ = zip(*(env.step(action) for _ in range(20)), strict=True)
        assert sum(rewards) <= 0
        assert terminated == (False,) * 19 + (True,)


def test_the_engine_is_replaced_at_the_best_threshold():
    """By renewal: V(0) is the discounted cost of one engine's life, over 1 − its discount."""

    def value(threshold):
        cost, discount = np.full(92, -10.075), np.ones(92)
        for mileage in reversed(range(threshold)):
            ahead = 0.99 * np.array([0.5953, 0.0128]) / (1 - 0.99 * 0.3919)
            later = slice(mileage + 1, mileage + 3)
            cost[mileage] = -0.004586 * mileage / (1 - 0.99 * 0.3919) + ahead @ cost[later]
            discount[mileage] = ahead @ discount[later]
        return cost[0] / (1 - discount[0])

    solution = exact.solve(FiniteMDP.from_env("asyncrl/Engine-v0"))
    best = max(range(1, 89), key=value)
    assert solution.V[0] == pytest.approx(value(best), abs=1e-5)
    assert solution.V[0] == pytest.approx(-17.505, abs=1e-3)
    assert list(solution.policy.values()) == ["keep"] * best + ["replace"] * (90 - best)
