"""Sarsa, double Q-learning, a decaying ε, and what a user's own learner gets for free."""

import copy
import inspect
import pydoc
from typing import NamedTuple

import numpy as np
import pytest
from helpers import ALL, assert_same, one_state, random_mdp, seeds, spaces
from hypothesis import given
from hypothesis import strategies as st

import asyncrl
from asyncrl import (
    LSTD,
    TD,
    TDRC,
    ActorCritic,
    DoubleQLearning,
    ExpectedSarsa,
    FiniteMDP,
    PowerLaw,
    QLearning,
    Sarsa,
    exact,
    read_log,
)
from asyncrl.agents import Objective, per_run, per_state, per_stream
from asyncrl.envs import FiniteMDPEnv, FiniteMDPVectorEnv
from asyncrl.jit import compiled
from asyncrl.schedules import StepSizes

Q0 = [[1.0, 2.0], [4.0, 8.0]]


def test_sarsa_bootstraps_from_the_action_that_was_taken():
    agent = Sarsa(spaces(2, 2), 0.5, 0.2, 0.5, Q0)
    agent.update(0, 0, 3.0, 1)
    agent.update(1, 0, 6.0, 0, terminated=True)
    np.testing.assert_allclose(agent.Q, [[1 + 0.5 * (3 + 0.5 * 4 - 1), 2], [5, 8]])


def test_at_a_time_limit_sarsa_bootstraps_from_its_own_next_action():
    agent = Sarsa(spaces(2, 2), 0.5, 0.0, 0.5, Q0)
    agent.update(0, 0, 3.0, 1, truncated=True)
    assert agent.Q[0, 0] == 1 + 0.5 * (3 + 0.5 * 8 - 1)


@given(seeds, st.sampled_from([0.0, 0.6, 1.0]), st.sampled_from([0.9, 1.0]))
def test_sarsa_matches_its_formula_along_a_log(seed, lam, gamma):
    mdp, step = random_mdp(seed, gamma=gamma, episodic=True), PowerLaw(0.3, 0.7, 5)
    log = asyncrl.record(mdp, None, 300, seed)
    log = log[: np.flatnonzero(log.terminated)[-1] + 1]
    Q, e, visits = np.zeros((3, *mdp.R.shape))
    for t, (s, a, r, n) in enumerate(
        zip(log.obs, log.action, log.reward, log.next_obs, strict=True)
    ):
        e *= gamma * lam * (not log.episode_start[t])
        e[s, a] += 1
        visits[s, a] += 1
        ahead = 0 if log.terminated[t] else gamma * Q[n, log.action[t + 1]]
        Q += step(np.maximum(visits, 1)) * (r + ahead - Q[s, a]) * e
    agent = Sarsa(mdp, critic_step=step, lam=lam).learn_from(log)
    np.testing.assert_allclose(agent.Q, Q, atol=1e-9)


def test_sarsa_with_traces_resumes_bit_for_bit_on_several_streams(tmp_path):
    env = FiniteMDPVectorEnv(random_mdp(0, episodic=True), 3, 7)
    half = Sarsa(env, seed=0, lam=0.8).learn(501)
    resumed = Sarsa.load(half.save(tmp_path / "half"), env).learn(501)
    assert_same(resumed, Sarsa(env, seed=0, lam=0.8).learn(1002))


@pytest.mark.parametrize("learner", [Sarsa, ExpectedSarsa])
def test_on_policy_learners_reach_the_soft_optimum_or_with_decay_the_true_one(learner):
    bandit = FiniteMDP([[[1], [1]]], [[1, 0]], 0.5)
    for epsilon, value in ((0.4, 0.8 / 0.5), (PowerLaw(1, 0.5), 1 / 0.5)):
        agent = learner(bandit, epsilon=epsilon, seed=0).learn(10**6)
        assert agent.value == pytest.approx([value], abs=0.01)
        assert agent.verdict()[0]


def test_epsilon_decays_on_the_states_own_clock(tmp_path):
    bandit, epsilon = FiniteMDP([[[1], [1]]], [[1, 0]], 0.5), PowerLaw(1, 0.5, 100)
    agent = QLearning(bandit, epsilon=epsilon, Q0=[[2, 0]], seed=0).learn(10**6)
    assert agent.visits[0, 1] == pytest.approx(epsilon.total(10**6) / 2, rel=0.04)  # four sigma
    loaded = QLearning.load(agent.save(tmp_path / "agent"))
    assert loaded.action_probabilities(0, exploring=True)[1] == pytest.approx(
        epsilon(10**6 + 1) / 2
    )


def test_double_q_learning_judges_with_the_other_table():
    """After one reward of 6, one table holds it and the other 0. Either way round, they give 0."""
    for seed in range(10):
        agent = DoubleQLearning(spaces(2, 2), 1, critic_step=1, seed=seed)
        agent.update(1, 1, 6.0, 0, terminated=True)
        agent.update(0, 0, 2.0, 1)
        assert agent.Q.tolist() == [[1, 0], [0, 3]]


def test_double_q_learning_converges():
    mdp = random_mdp(3, masked=True)
    agent = DoubleQLearning(mdp, seed=0).learn(3 * 10**6)
    np.testing.assert_allclose(agent.value, exact.solve(mdp).V, atol=0.05)


@compiled
class ProbeRule(NamedTuple):
    step: StepSizes
    mean_draw: np.ndarray
    starts: np.ndarray
    undeclared: np.ndarray = np.zeros(1)

    def update(self, x):
        self.undeclared[0] += 1
        self.mean_draw[0] += (x.draw() - self.mean_draw[0]) / self.undeclared[0]
        self.starts[x.stream] += x.first
        x.here.number, x.here.Q[x.action] = x.state, max(x.there.Q)
        return x.reward


class Probe(QLearning):
    rule = ProbeRule
    objective_class = Objective
    fields = {  # noqa: RUF012
        "mean_draw": per_run(logged=True),
        "starts": per_stream(),
        "number": per_state(logged=True),
    }


def test_a_users_fields_are_saved_copied_and_logged(tmp_path):
    env = FiniteMDPEnv(random_mdp(0), 10)
    agent = Probe(env, Q0=-10, seed=0, tensorboard_log=tmp_path).learn(5000)
    assert (agent.Q == -10).all()  # a maximum over the padding would give 0
    assert agent.number.tolist() == [0, 1, 2, 3, 4]
    assert agent.mean_draw == pytest.approx([0.5], abs=0.02)
    log = read_log(agent.log_dir)
    assert log["train/mean_draw"].values[-1] == np.float32(agent.mean_draw[0])
    assert (agent.verdict()[0], [tag for tag in log if tag.startswith("exact")]) == (None, [])
    whole = Probe(env, Q0=-10, seed=0).learn(6000)
    for twin in (copy.deepcopy(agent), Probe.load(agent.save(tmp_path / "probe"), env)):
        assert_same(twin.learn(1000), whole)
        state = twin.get_parameters()["policy"]
        assert (state["starts"].tolist(), state["rule.undeclared"].tolist()) == ([600], [6000])


def test_logged_figures_meet_their_definitions(tmp_path):
    """One state that pays 3, at γ = 0: the n-th error is 3·∏(1 − step) over the steps before."""
    critic, actor = PowerLaw(0.01, 0.6, 20), PowerLaw(0.5, 0.9, 7)
    agent = ActorCritic(one_state(3, 0), 0, 0.5, critic, actor, tensorboard_log=tmp_path)
    log = read_log(agent.learn(200, log_interval=50).log_dir)
    errors = 3 * np.cumprod([1, *(1 - critic(np.arange(1, 200)))])
    marks = np.array([1, 50, 100, 150, 200])
    np.testing.assert_allclose(log["train/td_error"].values, errors.reshape(4, 50).mean(1), 1e-6)
    np.testing.assert_allclose(log["train/critic_step"].values, critic(marks), 1e-6)
    np.testing.assert_allclose(log["train/actor_step"].values, actor(marks), 1e-6)
    np.testing.assert_allclose(log["eval/estimated_value"].values[:-1], 3 - errors[::50], 1e-6)
    step = asyncrl.ScaledPowerLaw(0.1, 0.7, 10)
    linear = TD(one_state(), [[2.0]], [0], theta_step=step, tensorboard_log=tmp_path)
    logged = read_log(linear.learn(200, log_interval=50).log_dir)["train/theta_step"].values
    np.testing.assert_allclose(logged, step(marks) / 2**2, 1e-6)


@pytest.mark.parametrize("learner", ALL)
def test_help_shows_exactly_what_a_learner_accepts(learner):
    shown = inspect.signature(learner.__init__).parameters
    assert set(shown) - {"self", "env"} == learner.argument_names()
    assert set(inspect.signature(learner).parameters) == set(shown) - {"self"}
    assert all(p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in shown.values())


def test_help_leaves_out_the_steps_that_are_refused():
    text = {cls: pydoc.plain(pydoc.render_doc(cls.__init__)) for cls in (LSTD, TD, TDRC)}
    assert ["_step:" in text[LSTD], "w_step:" in text[TD], "beta:" in text[TDRC]] == [0, 0, 1]


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        *((ActorCritic, name) for name in ("critic_step", "engine", "epsilon", "gamma", "seed")),
        *((TDRC, name) for name in ("w_step", "beta", "lam", "features", "tensorboard_log")),
    ],
)
def test_a_setting_cannot_be_assigned_in_vain(learner, name):
    with pytest.raises(AttributeError, match=name):
        setattr(learner("asyncrl/RandomWalk-v0"), name, 0.5)


@compiled
class ScaledRule(NamedTuple):
    step: StepSizes
    scale: float

    def update(self, x):
        x.here.Q[x.action] = self.scale * x.reward
        return 0.0


class Scaled(QLearning):
    rule = ScaledRule

    def __init__(self, env, scale=1.0, **keywords):
        self.scale = scale
        super().__init__(env, **keywords)

    def arguments(self):
        return super().arguments() | {"scale": self.scale}


def test_a_users_setting_reaches_the_rule_and_can_be_overridden(tmp_path):
    path = Scaled(one_state(3), 2.0).learn(1).save(tmp_path / "agent")
    assert Scaled.load(path, one_state(3)).learn(1).Q.item() == 6
    assert Scaled.load(path, one_state(3), scale=5.0).learn(1).Q.item() == 15
    with pytest.raises(TypeError, match="scale is neither"):
        type("Lacking", (QLearning,), {"rule": ScaledRule})(one_state())


def test_on_a_box_the_summary_gives_the_greedy_return():
    """Untrained, the car never reaches the flag, and pays 1 for each of 200 steps."""
    assert "greedy return: -200 +/- 0 " in asyncrl.LinearActorCritic("MountainCar-v0").summary()
