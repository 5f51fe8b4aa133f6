"""Default exploration: the explorer, the measured horizon, and the greedy episodes."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from helpers import Tape, assert_same, random_mdp, seeds, spaces
from hypothesis import given, settings

import asyncrl
from asyncrl import ActorCritic, FiniteMDP, PowerLaw, QLearning, envs, read_log


def hidden(mdp, time_limit=None):
    """An unknown wrapper might change anything, so the model is not used."""
    return Tape(envs.FiniteMDPEnv(mdp, time_limit))


def last_iterate(agent):
    return agent.get_parameters()["policy"]["Q"]


def survival(lifetime=500):
    """Each step pays 1, and may be the last. The second action risks half as much again."""
    risks = (1 / lifetime, 1.5 / lifetime)
    rows = [(s, a, (s + 1) % 20, 1 - risk, 1) for s in range(20) for a, risk in enumerate(risks)]
    rows += [(s, a, 20, risk, 1) for s in range(20) for a, risk in enumerate(risks)]
    return FiniteMDP.from_transitions(rows, 1.0, initial=0)


def two_ways():
    """Episodes of three steps, in which the second action pays 1 and the first nothing."""
    rows = [(s, a, s + 1, 1, a) for s in range(3) for a in (0, 1)]
    return FiniteMDP.from_transitions(rows, 0.9, initial=0)


def slow_climb(with_trap):
    """Ten rungs of 50 steps each to a reward of 1, unless one gives up for 0.1."""
    rows = [
        (s, "climb", s + up, p, up * (s == 9))
        for s in range(10)
        for up, p in ((1, 0.02), (0, 0.98))
    ]
    rows += [(s, "give up", 11 if with_trap and s == 1 else 10, 1, 0.1) for s in range(10)]
    if with_trap:
        rows += [(11, "climb", 12, 1, 0), (12, "climb", 11, 1, 0)]
    return FiniteMDP.from_transitions(rows, 1.0, initial=0)


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
@pytest.mark.parametrize("build", [envs.deep_sea, envs.engine, lambda: envs.river_swim(20)])
def test_distant_rewards_are_found(learner, build):
    assert learner(build(), seed=0).learn(2 * 10**6).errors()["relative_regret"] <= 0.02


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
def test_noise_among_many_actions_is_quelled(learner):
    assert learner(envs.gambler(), seed=0).learn(10**7).errors()["relative_regret"] <= 0.05


@pytest.mark.parametrize("with_trap", [False, True])
def test_long_undiscounted_episodes_are_learned(with_trap):
    agent = ActorCritic(slow_climb(with_trap), seed=0).learn(10**7)
    assert agent.errors()["relative_regret"] <= 0.02


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
def test_the_average_ranks_actions_that_the_last_iterate_cannot(learner):
    agent = learner(survival(), seed=0).learn(2 * 10**7)
    assert agent.errors()["relative_regret"] <= 0.02
    np.testing.assert_array_equal(agent.Q[:20].argmax(axis=1), 0)
    assert last_iterate(agent)[:20].argmax(axis=1).any()


def test_an_action_that_comes_late_is_not_averaged_with_its_first_value():
    agent = QLearning(spaces(1, 2), 0.99)
    for action, reward in [(0, -1.0)] * 5000 + [(1, -2.0)]:
        agent.update(0, action, reward, 0, terminated=True)
    assert agent.Q[0, 1] == last_iterate(agent)[0, 1] < 0


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
def test_lucky_first_tries_do_not_make_a_policy_worse_than_chance(learner):
    assert learner(envs.gambler(), seed=0).learn(300_000).errors()["policy_loss"] < 1


def test_a_dawdling_young_policy_does_not_inflate_the_steps():
    mdp = envs.gambler()  # bold play ends within a few bets, and timid play takes hundreds
    agents = (QLearning(mdp, seed=seed).learn(10**5) for seed in range(30))
    assert max(agent.frame.exploration.horizon for agent in agents) < 20


def test_copies_that_choose_together_explore_as_well():
    copies = gym.make_vec("asyncrl/DeepSea-v0", 64, size=14)
    agent = QLearning(copies, seed=0, engine="python").learn(150_000)
    assert agent.errors()["relative_regret"] <= 0.02


@settings(max_examples=10)
@given(seeds)
def test_behaviour_is_legal_and_blind_to_the_scale_of_the_rewards(seed):
    mdp = random_mdp(seed, n_actions=2, masked=True)
    one, other = (
        QLearning(FiniteMDP(mdp.P, mdp.R * scale, 0.9, action_mask=mdp.action_mask), seed=seed)
        for scale in (1, 2.0**-30)
    )
    np.testing.assert_array_equal(one.learn(20_000).visits, other.learn(20_000).visits)
    np.testing.assert_array_equal(one.visits > 0, mdp.action_mask)


def test_the_run_ends_epsilon_greedy():
    agent = QLearning(FiniteMDP([[[1], [1]]], [[1, 0]], 0.5), seed=0)
    early = agent.learn(5000).visits[0, 1] / 5000
    before = agent.learn(2 * 10**7).visits[0, 1]
    late = (agent.learn(10**7).visits[0, 1] - before) / 10**7
    assert early > agent.epsilon / 2 + 0.03  # six sigma above ε-greedy
    assert late == pytest.approx(agent.epsilon / 2, abs=0.005)


def test_a_given_epsilon_is_all_the_exploration_there_is():
    agent = QLearning(FiniteMDP([[[1], [1]]], [[1, 0]], 0.5), epsilon=0, Q0=[[2, 0]], seed=0)
    assert agent.learn(5000).visits.tolist() == [[5000, 0]]


@pytest.mark.parametrize(("gamma", "length"), [(1, 500), (0.99, 100), (1, 8)])
def test_the_steps_follow_the_discounted_length_of_an_episode(gamma, length):
    rows = [(s, a, s + 1, 1, 1) for s in range(length) for a in (0, 1)]
    agent = ActorCritic(FiniteMDP.from_transitions(rows, gamma, initial=0), seed=0).learn(10**6)
    horizon = 1 / (1 - gamma * (1 - 1 / length))
    offset = 1.5 * horizon**2 / (horizon + 2)
    assert agent.effective_steps["critic_step"].offset == pytest.approx(offset, rel=0.15)


def test_the_steps_shown_are_the_steps_taken():
    agent = QLearning(envs.garnet(2, 4, gamma=0.5), seed=0).learn(1000)
    step, before = agent.effective_steps["critic_step"], last_iterate(agent)[0, 0]
    assert step.initial < 1  # four actions outnumber so short a horizon
    agent.update(0, 0, before + 1, 1, terminated=True)
    taken = last_iterate(agent)[0, 0] - before
    assert taken == pytest.approx(step(agent.visits[0, 0]), rel=2**-8)  # the table's spacing
    given = PowerLaw(1, 0.7, 5)
    assert QLearning(two_ways(), critic_step=given).learn(1000).effective_steps == {
        "critic_step": given
    }


def test_every_kind_of_stretch_survives_replay_and_checkpoints(tmp_path):
    learner, mdp = QLearning, random_mdp(1, n_actions=2, episodic=True)
    tape = hidden(mdp, 20)
    stepped = learner(tape, seed=0).learn(5000)
    assert_same(stepped, learner(spaces(5, 2), 0.9).learn_from(tape.trajectory()))
    whole, parts = learner(mdp, seed=0).learn(7 * 431), learner(mdp, seed=0)
    for _ in range(7):
        parts = learner.load(parts.learn(431).save(tmp_path / "part"), mdp)
    assert_same(whole, parts)


def test_a_checkpoint_with_epsilon_can_go_on_with_the_explorer(tmp_path):
    mdp = envs.deep_sea(16)
    path = QLearning(mdp, epsilon=0.1, seed=0).learn(1000).save(tmp_path / "plain")
    assert QLearning.load(path, mdp, epsilon=None).learn(10**6).errors()["relative_regret"] <= 0.02


@pytest.mark.parametrize(("name", "value"), [("start", 4), ("horizon", -1.0), ("width", 1e300)])
def test_a_damaged_explorer_is_refused(name, value):
    agent = QLearning(two_ways(), seed=0).learn(1000)
    parameters = agent.get_parameters()
    parameters["policy"][f"explorer.{name}"][:] = value
    with pytest.raises(ValueError, match=r"explorer|horizon|legal actions"):
        agent.set_parameters(parameters)


def test_the_greedy_return_is_known_without_a_model(tmp_path):
    agent = QLearning(hidden(two_ways()), seed=0, tensorboard_log=tmp_path).learn(10_000)
    agent.close()
    log, summary = read_log(agent.log_dir), agent.summary()
    assert log["eval/policy_return"].values[-1] == 3
    assert log["rollout/ep_rew_mean"].values[-1] < 3
    assert "convergence unknown" in summary
    assert "greedy return: 3 +/- 0 " in summary
    assert "policy: settled" in summary
    assert "acted in 3 of 4 states, and tried 6 of the 6 actions" in summary
    assert copy.deepcopy(agent).summary().splitlines()[1:] == summary.splitlines()[1:]


def test_the_greedy_return_is_within_its_error_of_the_policys():
    rows = [(s, a, s + 1, 0.6 + 0.3 * a, s == 2) for s in range(3) for a in (0, 1)]
    rows += [(s, a, 3, 0.4 - 0.3 * a, 0) for s in range(3) for a in (0, 1)]
    mdp = FiniteMDP.from_transitions(rows, 0.9, initial=0)
    agent = QLearning(mdp, seed=0).learn(10**5)
    returns, worth = agent.frame.greedy_returns(), 0.9**3
    assert len(returns) == 100
    assert returns.mean() == pytest.approx(worth, abs=4 * np.sqrt(worth * (1 - worth) / 100))


@pytest.mark.parametrize(
    ("time_limit", "earned", "kind"), [(None, 1000, "stretches"), (1500, 1500, "episodes")]
)
def test_a_continuing_task_is_measured_up_to_its_time_limit(time_limit, earned, kind):
    both_pay = FiniteMDP([[[1], [1]]], [[1, 1]], 0.9)
    agent = QLearning(hidden(both_pay, time_limit), seed=0).learn(150_000)
    assert set(agent.frame.greedy_returns()) == {earned}
    assert f"greedy return: {earned} " in agent.summary()
    assert kind in agent.summary()


def test_a_policy_that_has_just_changed_is_not_settled():
    agent = QLearning(hidden(two_ways()), seed=0).learn(10_000)
    for state in range(3):
        agent.update(state, 0, 1e6, state + 1, terminated=True)
    assert "NOT settled" in agent.summary()


def test_the_episodes_of_a_log_or_of_ones_own_loop_are_not_taken_for_greedy():
    log = asyncrl.record(two_ways(), None, 5000, seed=0)
    replayed, by_hand = QLearning(spaces(4, 2)).learn_from(log), QLearning(spaces(4, 2))
    for row in zip(log.obs, log.action, log.reward, log.next_obs, log.terminated, strict=True):
        by_hand.update(*row)
    for agent in (replayed, by_hand):
        assert "greedy return: unknown" in agent.summary()


@pytest.mark.parametrize("learner", [ActorCritic, QLearning])
@pytest.mark.parametrize("rewards", [(0.0, 66.0), (10.0, 66.0), (-5.0, -66.0), (-66.0, -5.0)])
def test_after_one_try_of_each_action_the_better_is_recommended(learner, rewards):
    agent = learner(spaces(1, 2))
    for action, reward in enumerate(rewards):
        agent.update(0, action, reward, 0, terminated=True)
    assert agent.policy == {0: np.argmax(rewards)}


def test_exact_takes_an_agent_or_a_function_as_a_policy():
    mdp = two_ways()
    for policy in (QLearning(mdp, seed=0).learn(1000), lambda state: 1):
        assert asyncrl.exact.evaluate(mdp, policy)[0] == pytest.approx(1 + 0.9 + 0.81)


def test_a_learners_field_cannot_take_the_explorers_place():
    class Curious(QLearning):
        fields = {"novelty": asyncrl.agents.per_pair()}  # noqa: RUF012

    with pytest.raises(TypeError, match="novelty"):
        Curious(two_ways())
