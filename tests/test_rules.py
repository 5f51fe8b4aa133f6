"""Each rule against its formula: one step by hand, and its mean against the exact mean field."""

import numpy as np
import pytest
from helpers import random_mdp, random_policy, seeds, spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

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
    GreedyGQ,
    PowerLaw,
    QLearning,
    exact,
)

Q0 = [[1.0, 2.0], [4.0, 8.0]]
PHI = np.array([[1.0, 2.0], [3.0, 1.0]])


def test_one_actor_critic_step():
    agent = ActorCritic(spaces(2, 2), 0.5, 0.3, 0.5, 0.1, Q0, [[0.6, 0.4], [0.75, 0.25]])
    agent.update(0, 0, 3.0, 1)
    # V(1) = 5 under π. The best response is to the old Q, though the new Q prefers action 0.
    np.testing.assert_allclose(agent.Q, [[3.25, 2], [4, 8]])
    np.testing.assert_allclose(agent.pi, [[0.54, 0.46], [0.75, 0.25]])


def test_a_self_loop_uses_the_old_policy_and_ties_share():
    agent = ActorCritic(
        spaces(1, 3), 0.5, critic_step=1, actor_step=0.5, Q0=[[2, 2, 0]], pi0=[[0, 0, 1]]
    )
    agent.update(0, 2, 1.0, 0)
    assert (agent.Q.tolist(), agent.pi.tolist()) == ([[2, 2, 1]], [[0.25, 0.25, 0.5]])


def test_clocks_are_local():
    agent = ActorCritic(spaces(2, 2), critic_step=PowerLaw(1, 1), actor_step=PowerLaw(0.5, 1))
    for state, action, reward in [(0, 0, 4), (1, 1, 9), (0, 1, 1), (0, 0, 2)]:
        agent.update(state, action, reward, 0, terminated=True)
    np.testing.assert_allclose(agent.Q, [[3, 1], [0, 9]])  # sample means
    assert agent.pi[0, 1] == pytest.approx(0.5 * (1 - 1 / 4) * (1 - 1 / 6))


@pytest.mark.parametrize(("learner", "ahead"), [(QLearning, 8), (ExpectedSarsa, 0.8 * 8 + 0.2 * 6)])
def test_one_step_of_the_baselines(learner, ahead):
    agent = learner(spaces(2, 2), 0.5, 0.2, 0.5, Q0)
    agent.update(0, 0, 3.0, 1)
    assert agent.Q[0, 0] == pytest.approx(1 + 0.5 * (3 + 0.5 * ahead - 1))
    assert agent.pi[0].tolist() == [1, 0]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("learner", "theta", "w"),
    [
        # The first step has ρ = 2 and δ = 1, and leaves w = (1, 2), and θ = (0.2, 0.4) but in GTD2.
        # The second has φᵀw = 5 and δ = 2 + 0.5·1 − 1 = 1.5, or in GTD2 δ = 2.
        (TDC, [0.2 + 0.2 * (4.5 - 2.5), 0.4 + 0.2 * (1.5 - 5)], [1 - 3, 2 - 1]),
        (TDRC, [0.2 + 0.2 * (4.5 - 2.5), 0.4 + 0.2 * (1.5 - 5)], [1 - 3 - 0.5, 2 - 1 - 1]),
        (GTD2, [0.2 * 5 * 2.5, 0], [1 - 1.5, 2 - 0.5]),
    ],
)
def test_two_gradient_steps(learner, theta, w, form):
    agent = learner(spaces(2, 2), form(PHI), [1, 1], None, 0.5, 0.1, 0.5)
    agent.update(0, 1, 1.0, 1, behavior_prob=0.5)
    agent.update(1, 1, 2.0, 0, behavior_prob=0.5)
    np.testing.assert_allclose(agent.theta, theta, atol=1e-12)
    np.testing.assert_allclose(agent.w, w)


def test_a_step_with_no_weight_still_moves_w():
    agent = TDC(spaces(2, 2), PHI, [1, 1], np.full((2, 2), 0.5), 0.5, 0.1, 0.5)
    agent.update(0, 1, 1.0, 1)
    agent.update(1, 0, 7.0, 0)
    np.testing.assert_allclose(agent.theta, [0.2, 0.4])
    np.testing.assert_allclose(agent.w, [1 - 7.5, 2 - 2.5])


@pytest.mark.parametrize("features", [None, np.eye(2)])
@pytest.mark.parametrize(
    ("between", "moved"),
    [({}, [0.05, 0.05]), ({"truncated": True}, [0, 0.05]), ({"terminated": True}, [0, 0.05])],
)
def test_rho_enters_a_trace_once_and_any_ending_cuts_it(features, between, moved):
    agent = TD(spaces(2, 2), features, np.full((2, 2), 0.5), gamma=1, theta_step=0.1, lam=0.5)
    agent.update(0, 0, 0.0, 1, behavior_prob=0.25, **between)
    agent.update(1, 0, 1.0, 0, terminated=True, behavior_prob=1.0)
    np.testing.assert_allclose(agent.theta, moved)


def test_emphasis_follows_on():
    agent = EmphaticTD(spaces(2, 2), None, [0, 0], gamma=0.5, theta_step=0.1)
    agent.update(0, 0, 0.0, 1, behavior_prob=0.25)
    agent.update(1, 0, 1.0, 0, terminated=True, behavior_prob=0.5)
    np.testing.assert_allclose(agent.theta, [0, 0.1 * 2 * (1 + 0.5 * 4)])


def test_lstd_solves_its_sums():
    agent = LSTD(spaces(2, 1), PHI, [0, 0], [0, 0], 0.5)
    agent.update(0, 0, 1.0, 1)
    agent.update(1, 0, 4.0, 0)
    np.testing.assert_allclose(agent.value, [4, 6])


def test_two_greedy_gq_steps():
    agent = GreedyGQ(
        spaces(2, 2), np.eye(2), 0.5, theta_step=0.1, w_step=0.5, theta0=[[0, 2], [0, 4]]
    )
    agent.update(0, 0, 1.0, 1)  # δ = 3
    agent.update(0, 0, 1.0, 1)  # δ = 2.7, and w predicts 1.5
    np.testing.assert_allclose(agent.theta, [[0.57, 2], [0, 4 - 0.1 * 0.5 * 1.5]])
    np.testing.assert_allclose(agent.w, [[1.5 + 0.5 * 1.2, 0], [0, 0]])


@given(seeds, st.integers(1, 150))
def test_a_dense_step_is_right_for_any_number_of_features(seed, n_features):
    *Phi, theta = np.random.default_rng(seed).normal(size=(3, n_features))
    agent = TD(spaces(2, 1), Phi, [0, 0], [0, 0], 0.5, 0.1, theta0=theta)
    agent.update(0, 0, 1.0, 1)
    delta = 1 + 0.5 * Phi[1] @ theta - Phi[0] @ theta
    np.testing.assert_allclose(agent.theta, theta + 0.1 * delta * Phi[0], atol=1e-12)


def outcomes(mdp, behavior):
    """Every transition, with its probability in the long run."""
    d, lists = exact.stationary_distribution(mdp, behavior), mdp.transitions
    for k, pair in enumerate(lists.spread(np.arange(mdp.R.size))):
        s, a = divmod(pair, mdp.n_actions)
        step = (s, a, lists.rewards[k], lists.next_states[k], lists.terminated[k])
        yield d[s] * behavior[s, a] * lists.probabilities[k], step


@given(seeds, st.booleans())
def test_tdcs_mean_update_is_the_mean_field(seed, episodic):
    mdp, random = random_mdp(seed, 3, 2, episodic=episodic), np.random.default_rng(seed)
    problem = (random.normal(size=(3, 2)), random_policy(1, mdp), random_policy(2, mdp))
    theta, w, mean = random.normal(size=2), random.normal(size=2), np.zeros((2, 2))
    for probability, step in outcomes(mdp, problem[2]):
        agent = TDC(mdp, *problem, theta_step=1, w_step=1, theta0=theta)
        agent.frame.rule.w[:2] = w
        agent.update(*step)
        mean += probability * np.array([agent.theta - theta, agent.w - w])
    point = exact.td_fixed_point(mdp, *problem)
    residual = point.b - point.A @ theta
    np.testing.assert_allclose(
        mean, [residual - (point.C - point.A).T @ w, residual - point.C @ w], atol=1e-10
    )


@given(seeds)
def test_the_critic_rests_at_the_policys_values(seed):
    mdp = random_mdp(seed, 3, 2, episodic=True)
    pi = random_policy(seed, mdp)
    Q, mean = exact.action_values(mdp, exact.evaluate(mdp, pi)), 0
    for probability, step in outcomes(mdp, mdp.uniform_policy):
        agent = ActorCritic(mdp, critic_step=1, Q0=Q, pi0=pi)
        agent.update(*step)
        mean = mean + probability * (agent.Q - Q)
    np.testing.assert_allclose(mean, 0, atol=1e-10)


@given(seeds, st.sampled_from([TD, TDC, GTD2, TDRC]), st.sampled_from([0.0, 0.7]), st.booleans())
def test_linear_rules_match_their_formulas_along_a_trajectory(seed, learner, lam, is_sparse):
    mdp, random = random_mdp(seed, episodic=True), np.random.default_rng(seed)
    Phi, target = random.random((5, 11)) * (random.random((5, 11)) < 0.4), random_policy(1, mdp)
    log, (theta, w, e) = asyncrl.record(mdp, None, 200, seed), np.zeros((3, 11))
    for s, a, r, n, end, first in zip(
        log.obs,
        log.action,
        log.reward,
        log.next_obs,
        log.terminated,
        log.episode_start,
        strict=True,
    ):
        rho, phi, ahead = 3 * target[s, a], Phi[s], 0.9 * Phi[n] * (not end)
        e = rho * (0.9 * lam * e * (not first) + phi)
        delta, correction = r + (ahead - phi) @ theta, (1 - lam) * (e @ w) * ahead
        main = rho * (phi @ w) * phi if learner is GTD2 else delta * e
        theta = theta + 0.02 * (main - correction * (learner is not TD))
        w = w + 0.05 * (delta * e - (phi @ w) * phi - w * (learner is TDRC))
    steps = {"theta_step": 0.02} | ({} if learner is TD else {"w_step": 0.05})
    agent = learner(mdp, sparse.csr_array(Phi) if is_sparse else Phi, target, lam=lam, **steps)
    np.testing.assert_allclose(agent.learn_from(log).theta, theta, atol=1e-10)


@given(seeds, st.sampled_from([2, 3, 7, 19]))
def test_the_actor_critic_matches_its_formula_for_any_number_of_actions(seed, n_actions):
    mdp = random_mdp(seed, 4, n_actions, masked=True)
    log, agent = (
        asyncrl.record(mdp, None, 300, seed),
        ActorCritic(
            mdp, epsilon=0.5, critic_step=PowerLaw(1, 0.8, 3), actor_step=PowerLaw(0.5, 0.9, 3)
        ),
    )
    Q, pi, visits = np.zeros(mdp.R.shape), mdp.uniform_policy, np.zeros(mdp.R.shape)
    critic, actor = agent.step_sizes.values()
    for s, a, r, n in zip(log.obs, log.action, log.reward, log.next_obs, strict=True):
        visits[s, a] += 1
        delta, legal = r + 0.9 * pi[n] @ Q[n] - Q[s, a], mdp.action_mask[s]
        best = legal & (Q[s] == Q[s, legal].max())
        pi[s] += actor(visits[s].sum()) * (best / best.sum() - pi[s])
        Q[s, a] += critic(visits[s, a]) * delta
    agent.learn_from(log)
    np.testing.assert_allclose(agent.Q, Q, atol=1e-10)
    np.testing.assert_allclose(agent.pi, pi, atol=1e-10)
