"""Intervals on logs that are too short, too thin or too gappy for a normal approximation."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import random_mdp, random_policy
from scipy import stats

import asyncrl
from asyncrl import FiniteMDP, Trajectory, envs, exact

pytestmark = pytest.mark.filterwarnings("ignore::asyncrl.CoverageWarning")
EPISODIC = random_mdp(7, episodic=True)


def showings(successes):
    """180 showings of each action, with that many successes."""
    rewards = np.concatenate([np.arange(180) < k for k in successes])
    actions, zeros = np.repeat(range(len(successes)), 180), np.zeros(len(rewards), int)
    log = Trajectory(zeros, actions, rewards, zeros, zeros + 1).with_estimated_behavior()
    return log[np.random.default_rng(0).permutation(len(log))]


@pytest.mark.parametrize("successes", [(0,), (0, 9), (1, 9), (5, 9), (90, 9), (180, 9)])
def test_a_proportion_gets_about_clopper_and_pearsons_interval(successes):
    result = asyncrl.evaluate(showings(successes), {0: 0}, 1, seed=0)
    low, high = stats.binomtest(successes[0], 180).proportion_ci()
    assert result.high == pytest.approx(high, abs=0.25 * (high - low))
    if any(successes):
        assert result.low == pytest.approx(low, abs=0.25 * (high - low))


@pytest.mark.parametrize(
    ("name", "gamma", "n_steps"),
    [
        ("FrozenLake8x8-v1", 0.99, 30_000),
        ("FrozenLake-v1", 0.9, 2000),
        ("asyncrl/RiverSwim-v0", 0.99, 1000),
        ("asyncrl/Forest-v0", 0.9, 300),
        ("asyncrl/Gambler-v0", 1, 3000),
    ],
)
def test_short_logs_are_covered(name, gamma, n_steps):
    env, misses = gym.make(name), 0
    mdp = FiniteMDP.from_env(env, gamma)
    best = exact.solve(mdp)
    for seed in range(30):
        log = asyncrl.record(env, None, n_steps, seed)
        result = asyncrl.evaluate(log, best.pi, gamma, start=mdp.initial, seed=seed)
        misses += not result.low <= mdp.initial @ best.V <= result.high
    assert misses <= 4  # more has a chance under 2% at a rate of 1 in 20


def test_a_policy_on_its_own_log_does_as_well_as_the_mean_return():
    """Its many rare actions are mostly untried, which is no gap."""
    random = np.random.default_rng(0)
    P = random.dirichlet(np.r_[np.full(200, 0.05), 1, 1], (202, 20))
    mdp = FiniteMDP(P, np.broadcast_to(np.arange(202) == 201, P.shape), 1, terminal=[200, 201])
    policy = random.dirichlet(np.full(20, 0.3), 202)
    log = asyncrl.record(mdp, policy, 10_000, 0)
    returns = log.reward[log.terminated]
    for same in (policy, "logged"):
        result = asyncrl.evaluate(log, same, 1, seed=0)
        assert result.estimate == pytest.approx(returns.mean(), abs=0.005)
        assert result.high - result.low < 1.15 * 2 * 1.96 * stats.sem(returns)


def test_a_gap_leaves_the_bounds_that_still_hold():
    """The untried action is taken 3 times in 10, and the other pays 1 half of the time."""
    result = asyncrl.evaluate(showings((90,)), {0: {0: 0.7, 1: 0.3}}, 1, seed=0)
    assert np.isnan(result.estimate)
    margin = 0.7 * 1.96 * 0.5 / np.sqrt(180)
    assert (result.low, result.high) == pytest.approx((0.35 - margin, 0.65 + margin), abs=0.02)
    stated = asyncrl.evaluate(showings((90,)), {0: {0: 0.7, 1: 0.3}}, 1, reward_range=(0, 10))
    assert 3.35 < stated.high < 3.6
    with pytest.raises(ValueError, match="rewards run from 0 to 1"):
        asyncrl.evaluate(showings((90,)), {0: 0}, 1, reward_range=(0, 0.5))


def test_a_reward_that_the_log_may_not_have_found_is_not_ruled_out():
    river = envs.river_swim()
    log = asyncrl.record(river, np.tile([0.7, 0.3], (6, 1)), 1000, 0)
    assert log.reward.max() < 1
    result = asyncrl.evaluate(log, [1] * 6, 0.99)
    assert (result.high, "reward range" in str(result)) == (np.inf, True)
    assert (
        exact.solve(river).V[0]
        < asyncrl.evaluate(log, [1] * 6, 0.99, reward_range=(0, 1)).high
        <= 100
    )


def test_a_difference_is_covered_and_gains_from_what_the_policies_share():
    target, hits = random_policy(1, EPISODIC), 0
    baseline = np.vstack([np.roll(target[0], 1), target[1:]])
    truth = EPISODIC.initial @ (
        exact.evaluate(EPISODIC, target) - exact.evaluate(EPISODIC, baseline)
    )
    for seed in range(100):
        log = asyncrl.record(EPISODIC, None, 2000, seed)
        result = asyncrl.evaluate(log, target, 0.9, seed=seed, baseline=baseline)
        hits += result.low <= truth <= result.high
    assert hits >= 90
    alone = asyncrl.evaluate(log, target, 0.9, seed=0)
    assert result.high - result.low < (alone.high - alone.low) / 2
    same = asyncrl.evaluate(log, target, 0.9, baseline=target)
    assert (same.estimate, same.low, same.high) == pytest.approx((0, 0, 0), abs=0.01)
