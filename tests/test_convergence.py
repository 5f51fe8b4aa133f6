"""Untuned defaults reach the answers that `exact` computes."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import make, random_mdp

import asyncrl
from asyncrl import (
    GTD2,
    LSTD,
    TD,
    TDC,
    TDRC,
    ActorCritic,
    EmphaticTD,
    ExpectedSarsa,
    FiniteMDP,
    GreedyGQ,
    QLearning,
    envs,
    exact,
    features,
)


def policy_loss(mdp, pi):
    best, ours, even = (
        mdp.initial @ exact.evaluate(mdp, p) for p in (exact.solve(mdp).pi, pi, mdp.uniform_policy)
    )
    return (best - ours) / (best - even)


@pytest.mark.parametrize(
    "name",
    ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"]
    + [
        f"asyncrl/{name}-v0" for name in ("Garnet", "RiverSwim", "Forest", "GridWorld", "Inventory")
    ],
)
def test_the_actor_critic_finds_the_optimum(name):
    env = gym.make(name)
    agent = ActorCritic(env, gamma=0.99, seed=0).learn(10**7)
    loss = policy_loss(FiniteMDP.from_env(env, 0.99), agent.pi)
    assert loss <= 0.02
    assert agent.errors()["policy_loss"] == pytest.approx(loss, abs=1e-6)


@pytest.mark.parametrize("learner", [ActorCritic, QLearning, GreedyGQ])
def test_control_learns_the_optimal_values_despite_exploring(learner):
    mdp = random_mdp(0, masked=True)
    agent = learner(mdp, seed=0).learn(4 * 10**6)
    np.testing.assert_allclose(agent.value, exact.solve(mdp).V, atol=0.25)
    assert not agent.visits[~mdp.action_mask].any()


def test_expected_sarsa_values_its_exploration():
    bandit = FiniteMDP([[[1], [1]]], [[1, 0]], 0.5)
    agent = ExpectedSarsa(bandit, epsilon=0.4, seed=0).learn(10**5)
    assert agent.value == pytest.approx([0.8 / 0.5], abs=1e-3)
    assert agent.verdict()[0]


def test_tdc_tames_baird_and_td_does_not():
    assert TDC("asyncrl/Baird-v0", seed=0).learn(10**7).errors()["rmspbe"] < 8.22141 / 100
    with pytest.raises(asyncrl.DivergenceError, match=r"by step [\d,]+; .*use TDC"):
        TD("asyncrl/Baird-v0", theta_step=0.1, seed=0).learn(10**7)
    assert abs(TDC("asyncrl/ThetaTwoTheta-v0", seed=0).learn(10**6).theta[0]) < 0.01


@pytest.mark.parametrize("gamma", [0.9, 0.99])
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("units", "pay"), [(1, 1), (1e4, 1e-6), (np.logspace(-3, 3, 8), 1e5)])
def test_tdc_comes_within_two_percent_at_any_scale(gamma, constant, units, pay):
    garnet = envs.garnet(gamma=gamma, seed=7)
    mdp, Phi = (
        FiniteMDP(garnet.P, garnet.R * pay, gamma),
        features.random(100, 8, 7, constant) * units,
    )
    target = np.random.default_rng(7).dirichlet(np.ones(4), 100)
    limit = Phi @ exact.td_fixed_point(mdp, Phi, target, mdp.uniform_policy).theta
    agent = TDC(mdp, Phi, target, seed=0).learn(10**7)
    assert np.linalg.norm(agent.value - limit) < 0.02 * np.linalg.norm(limit)


@pytest.mark.parametrize("learner", [TD, TDC, GTD2, TDRC, EmphaticTD, LSTD])
@pytest.mark.parametrize(("lam", "limit"), [(0, None), (0.4, 3)])
def test_each_predictor_reaches_its_own_fixed_point(learner, lam, limit):
    base = random_mdp(3, gamma=0.7)
    mdp = FiniteMDP(base.P, base.R + np.arange(5)[:, None], 0.7, initial=0)
    agent = make(learner, envs.FiniteMDPEnv(mdp, limit), mdp, lam=lam).learn(5 * 10**6)
    problem = (mdp, agent.features, agent.target_policy, agent.behavior_policy, limit)
    point = exact.td_fixed_point(*problem, lam=lam, emphatic=learner is EmphaticTD)
    np.testing.assert_allclose(agent.value, agent.features @ point.theta, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("trap_reward", [0, -1])
def test_a_model_with_a_trap_and_no_time_limit_still_trains(trap_reward):
    rows = [(s, "on", s + 1, 1, -0.1) for s in range(4)] + [
        (s, "off", "trap", 1, -1) for s in range(4)
    ]
    rows += [(4, "on", 4, 1, 0), ("trap", "on", "trap", 1, trap_reward)]
    mdp = FiniteMDP.from_transitions(rows, 0.9, initial=0)
    agent = ActorCritic(mdp, seed=0).learn(10**6)
    np.testing.assert_allclose(agent.value, exact.solve(mdp).V, atol=0.01)
