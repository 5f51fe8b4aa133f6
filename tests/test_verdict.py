"""What "converged" promises, and that no action is recommended without evidence."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import seeds, spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import asyncrl
from asyncrl import (
    ActorCritic,
    DoubleQLearning,
    ExpectedSarsa,
    FiniteMDP,
    GreedyGQ,
    PowerLaw,
    QLearning,
    Sarsa,
    Trajectory,
    envs,
    exact,
)

TABULAR = [ActorCritic, QLearning, DoubleQLearning, Sarsa, ExpectedSarsa]
AS_PUBLISHED = {"epsilon": 0.6, "critic_step": PowerLaw(1, 0.8, 33)}


def awkward_model(seed):
    """With ruinous actions, shifted and rescaled rewards, and a prize that is seldom reached."""
    random = np.random.default_rng(seed)
    P, R = random.dirichlet(np.full(6, 0.3), (6, 3)), random.random((6, 3))
    P[..., -1] *= random.choice([1, 1e-3])
    R[-1] *= random.choice([1, 300])
    R[:, -1] -= random.choice([0, 1000])
    R = (R + random.choice([0, -1, 50])) * random.choice([1e-6, 1, 1e6])
    return FiniteMDP(P / P.sum(axis=2, keepdims=True), R, 0.9, initial=0)


def relative_regret(mdp, pi):
    """From the definition, by dense linear algebra."""
    P = mdp.P.toarray().reshape(*mdp.R.shape, -1)

    def value(policy, R):
        moves = np.einsum("sa,sat->st", policy, P)
        return mdp.initial @ np.linalg.solve(
            np.eye(len(P)) - mdp.gamma * moves, (policy * R).sum(1)
        )

    best = exact.solve(mdp).pi
    regret, uniform_regret = (
        value(best, mdp.R) - value(p, mdp.R) for p in (pi, mdp.uniform_policy)
    )
    return regret / min(uniform_regret, value(best, abs(mdp.R)))


def played(agent, n_states):
    return np.eye(agent.action_space.n)[agent.predict(np.arange(n_states), deterministic=True)[0]]


@settings(max_examples=150)
@given(seeds, st.sampled_from(TABULAR[:3]), st.sampled_from([0, 30, 1000, 30_000, 300_000]))
def test_converged_is_never_said_of_a_bad_policy(seed, learner, n_steps):
    mdp = awkward_model(seed)
    agent = learner(mdp, seed=seed).learn(n_steps)
    assert agent.errors()["relative_regret"] == pytest.approx(
        relative_regret(mdp, agent.pi), rel=1e-4, abs=1e-5
    )
    if agent.verdict()[0]:
        assert max(relative_regret(mdp, pi) for pi in (agent.pi, played(agent, 6))) <= 0.02


@given(seeds)
def test_the_exact_answer_is_recognised(seed):
    mdp = awkward_model(seed)
    assert QLearning(mdp, Q0=exact.solve(mdp).Q).verdict()[0]


def test_good_runs_are_recognised():
    runs = [ActorCritic(awkward_model(seed), seed=0).learn(3 * 10**6) for seed in range(20)]
    assert sum(agent.verdict()[0] for agent in runs) >= 15


def with_a_ruinous_action(mdp):
    P = mdp.P.toarray().reshape(*mdp.R.shape, -1)
    R = np.column_stack([mdp.R, np.full(mdp.n_states, -1000)])
    return FiniteMDP(np.concatenate([P, P[:, :1]], axis=1), R, mdp.gamma, mdp.initial)


@pytest.mark.parametrize(
    "run",
    [
        lambda: ActorCritic("CliffWalking-v1", seed=0, **AS_PUBLISHED).learn(1000),
        lambda: ExpectedSarsa("Taxi-v4", seed=0),
        lambda: ExpectedSarsa("Taxi-v4", seed=0).learn(1000),
        lambda: Sarsa("Taxi-v4", seed=0).learn(1000),
        lambda: QLearning(with_a_ruinous_action(envs.river_swim(20)), **AS_PUBLISHED).learn(10**5),
        lambda: ActorCritic("asyncrl/Engine-v0", seed=0, **AS_PUBLISHED).learn(10**6),
    ],
)
def test_ruinous_random_play_hides_nothing(run):
    assert run().verdict()[0] is False


def test_where_the_best_policy_meets_no_reward_the_least_one_is_the_scale():
    mdp = FiniteMDP([[[1]] * 3], [[0, -1, -1e6]], 0.5, terminal=[])
    agent = ActorCritic(mdp, pi0=[[0.5, 0.5, 0]])
    assert agent.errors()["relative_regret"] == pytest.approx(0.5 / (1 - 0.5))


def test_the_policy_that_predict_plays_is_judged_too():
    """π leaves in the end, and is optimal. Its most likely action waits for ever."""
    mdp = FiniteMDP.from_transitions([(0, "wait", 0, 1, 0), (0, "leave", 1, 1, 1)], 1)
    agent = ActorCritic(mdp, Q0=1, pi0=[[0.6, 0.4]] * 2)
    assert (agent.errors()["relative_regret"], agent.verdict()[0]) == (0, False)


def test_a_trap_that_costs_for_ever_is_judged():
    rows = [(0, "go", 1, 1, 1), (0, "fall", 2, 1, 0), (2, "go", 2, 1, -1)]
    mdp = FiniteMDP.from_transitions(rows, 1, initial=0)
    assert ActorCritic(mdp).errors()["relative_regret"] == np.inf
    assert QLearning(mdp, seed=0).learn(10**4).verdict()[0]


def test_a_model_that_never_ends_is_refused_without_discount():
    with pytest.raises(ValueError, match="episodes that can end"):
        QLearning(envs.garnet(5), gamma=1)


@pytest.mark.parametrize("learner", TABULAR[:3])
@pytest.mark.parametrize("n_steps", [10**5, 10**7])
def test_without_discount_predict_makes_progress_among_ties(learner, n_steps):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = learner(env, gamma=1, seed=0).learn(n_steps)
    assert exact.episode_return(FiniteMDP.from_env(env), played(agent, 16), 100) == 1


def test_learning_can_stop_at_convergence():
    agent = ActorCritic("FrozenLake-v1", seed=0).learn(10**8, until_converged=True)
    assert (agent.verdict()[0], agent.num_timesteps < 10**7) == (True, True)
    with pytest.raises(ValueError, match="cannot tell when it has converged"):
        GreedyGQ("Blackjack-v1").learn(10, until_converged=True)


def test_a_share_of_updates_that_the_run_cannot_meet_fails():
    report = asyncrl.check(ActorCritic("asyncrl/Engine-v0", epsilon=0.6))
    assert (report.ok, report["least update share"].holds) == (False, False)
    assert str(report).isascii()


# In state 0, action 0 costs 1 and leads on to a cost of 10; action 1 costs 5. None logs action 2.
ROWS = [(0, 0, -1.0, 1, False), (1, 0, -10.0, 0, True), (0, 1, -5.0, 0, True)]
LOG = Trajectory(*map(list, zip(*ROWS * 300, strict=True)))


@pytest.mark.parametrize("learner", TABULAR)
def test_the_best_logged_action_is_recommended(learner):
    agent = learner(spaces(2, 3), gamma=0.9, seed=0).learn_from(LOG)
    assert agent.policy == {0: 1, 1: 0}
    assert not agent.pi[:, 2].any()
    assert agent.Q[0, 0] == pytest.approx(-10, abs=0.5)
    assert agent.value == pytest.approx([-5, -10], abs=0.3)


@pytest.mark.parametrize("learner", [*TABULAR, GreedyGQ])
def test_whatever_the_settings_predict_takes_a_logged_action(learner):
    agent = learner(spaces(2, 3), gamma=0.9, epsilon=0.2, seed=0).learn_from(LOG)
    assert not agent.action_probabilities([0, 1])[:, 2].any()
    assert agent.value[1] == pytest.approx(-10, abs=0.01)


def test_the_published_recursion_warns_when_an_action_never_logged_looks_best():
    with pytest.warns(UserWarning, match="never shows some actions"):
        QLearning(spaces(2, 3), epsilon=0.2).learn_from(LOG)
