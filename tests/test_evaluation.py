import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import random_mdp, random_policy

import asyncrl
from asyncrl import LSTD, CoverageWarning, FiniteMDP, envs, exact

EPISODIC, CONTINUING = random_mdp(1, episodic=True), random_mdp(2)
TARGET = random_policy(5, EPISODIC)


def sticky():
    """Slow to mix, so that one feature leaves its TD errors strongly dependent."""
    stay = 0.97 * np.eye(2) + 0.015
    return FiniteMDP(np.stack([stay] * 3, axis=1), [0, 1], 0.5)


@pytest.mark.parametrize(
    ("mdp", "limit", "features", "start", "n_steps"),
    [
        (EPISODIC, None, None, None, 2000),
        (EPISODIC.with_gamma(1), None, None, 1, 2000),
        (CONTINUING, 10, None, None, 2000),
        (CONTINUING, None, None, 3, 3000),
        (EPISODIC, None, np.random.default_rng(0).random((5, 2)), None, 2000),
        (sticky(), None, np.ones((2, 1)), 0, 40_000),
    ],
)
def test_the_interval_covers_about_95_percent(mdp, limit, features, start, n_steps):
    target, env, hits = TARGET[: mdp.n_states], envs.FiniteMDPEnv(mdp, limit), 0
    values = exact.evaluate(mdp, target)
    if features is not None:
        values = features @ exact.td_fixed_point(mdp, features, target, None, limit).theta
    truth = mdp.initial @ values if start is None else values[start]
    for seed in range(400):
        result = asyncrl.evaluate(
            asyncrl.record(env, None, n_steps, seed), target, mdp.gamma, features, start, seed=seed
        )
        hits += result.low <= truth <= result.high
    assert 0.91 <= hits / 400 <= 0.985  # 0.95, give or take over three standard errors


def test_a_large_log_gives_every_value_and_agrees_with_lstd():
    env = gym.make("FrozenLake-v1")
    mdp = FiniteMDP.from_env(env, 0.9)
    target, log = 0.8 * exact.solve(mdp).pi + 0.05, asyncrl.record(env, None, 10**6, seed=0)
    result = asyncrl.evaluate(log, target, 0.9, seed=0)
    np.testing.assert_allclose(result.value, exact.evaluate(mdp, target), atol=0.03)
    np.testing.assert_allclose(
        result.value, LSTD(env, None, target, gamma=0.9).learn_from(log).value, atol=1e-9
    )
    assert result.effective_sample_size == pytest.approx(
        10**6 / (4 * (0.85**2 + 3 * 0.05**2)), rel=0.01
    )
    for same in (lambda state: target[state], LSTD(env, None, target)):
        assert asyncrl.evaluate(
            log, same, 0.9, start=mdp.initial, env=env
        ).estimate == pytest.approx(result.estimate)


@pytest.mark.parametrize("features", [None, np.eye(5), np.ones((5, 1))])
def test_an_action_that_the_log_lacks_gives_no_number(features):
    behavior = np.full((5, 3), 1 / 3)
    behavior[2] = [0.5, 0.5, 0]
    with pytest.warns(CoverageWarning, match="action 2 in state 2"):
        result = asyncrl.evaluate(
            asyncrl.record(CONTINUING, behavior, 5000, 0), TARGET, 0.9, features
        )
    assert np.isnan(result.estimate)
    assert -np.inf < result.low < exact.evaluate(CONTINUING, TARGET).min() < result.high < np.inf
    assert "no estimate" in str(result)


@pytest.mark.parametrize("features", [None, np.eye(6)])
def test_a_start_that_the_log_lacks_gives_no_number(features):
    log = asyncrl.record(CONTINUING, None, 2000, 0)
    with pytest.warns(CoverageWarning, match="state 5"):
        assert not asyncrl.evaluate(
            log, np.full((6, 3), 1 / 3), 0.9, features, start=5
        ).is_supported


def test_missing_probabilities_are_an_error_and_can_be_supplied():
    log = asyncrl.record(EPISODIC, None, 3000, 0)
    bare, expected = log.replace(behavior_prob=None), asyncrl.evaluate(log, TARGET, 0.9).estimate
    with pytest.raises(ValueError, match="with_estimated_behavior"):
        asyncrl.evaluate(bare, TARGET, 0.9)
    assert asyncrl.evaluate(
        bare, TARGET, 0.9, behavior_policy=EPISODIC.uniform_policy
    ).estimate == pytest.approx(expected)


def test_continuous_observations_with_features():
    log = asyncrl.record(CONTINUING, None, 3000, 0)
    blurred = log.replace(obs=log.obs[:, None] + 0.5, next_obs=log.next_obs[:, None] + 0.5)
    result = asyncrl.evaluate(
        blurred, lambda obs: TARGET[int(obs[0])], 0.9, lambda obs: np.arange(5) == int(obs[0])
    )
    assert result.estimate == pytest.approx(asyncrl.evaluate(log, TARGET, 0.9).estimate)


def test_continuous_observations_get_features_by_default():
    log = asyncrl.record(CONTINUING, None, 3000, 0)
    blurred = log.replace(obs=log.obs + 0.5, next_obs=log.next_obs + 0.5)
    result = asyncrl.evaluate(blurred, lambda obs: TARGET[int(obs)], 0.9, confidence=0.999, seed=0)
    assert (
        result.low < exact.evaluate(CONTINUING, TARGET)[log.obs[0]] < result.high < result.low + 3
    )


def test_a_series_goes_by_its_index_and_a_start_may_be_a_dict():
    log, actions = asyncrl.record(CONTINUING, None, 3000, 0), [0, 1, 2, 0, 2]
    expected = asyncrl.evaluate(log, actions, 0.9).value
    result = asyncrl.evaluate(log, pd.Series(actions)[::-1], 0.9, start={0: 0.25, 3: 0.75})
    assert result.estimate == pytest.approx(0.25 * expected[0] + 0.75 * expected[3])


def test_a_stepped_recording_keeps_the_mask_of_a_state_where_it_is_cut_off():
    rows = [(0, 0, 1, 1, 0), (0, 1, 1, 1, 0), (1, 1, 0, 1, 1)]
    env = envs.FiniteMDPEnv(FiniteMDP.from_transitions(rows, 0.5, initial=0), max_episode_steps=1)
    log = asyncrl.record(gym.wrappers.TransformReward(env, float), None, 5, seed=0)
    assert log.action_mask.all()
    assert log.next_action_mask.tolist() == [[False, True]] * 5
