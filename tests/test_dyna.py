import copy
import math

import gymnasium as gym
import numpy as np
import pytest
from helpers import Tape, assert_same, random_mdp, seeds, spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncrl import Dyna, FiniteMDP, Trajectory, envs, exact
from asyncrl.frames.tabular import counts


def regret(agent):
    return agent.errors()["relative_regret"]


def rescaled(mdp, scale, shift=0.0):
    lists = mdp.transitions._replace(rewards=scale * mdp.transitions.rewards + shift)
    return FiniteMDP(lists, None, mdp.gamma, mdp.initial, mdp.terminal, mdp.action_mask)


def test_the_values_are_those_of_the_frequencies():
    agent = Dyna(spaces(2, 1), gamma=0.5)
    agent.update(0, 0, 1.0, 0)
    agent.update(0, 0, 3.0, 0)
    agent.update(0, 0, 5.0, 1, truncated=True)
    agent.update(1, 0, 8.0, 1, terminated=True)
    # Q(0) = 3 + 0.5·(2/3·Q(0) + 1/3·8)
    np.testing.assert_allclose(agent.plan().Q, [[6.5], [8]])


def test_one_lucky_try_does_not_beat_a_proven_action():
    agent = Dyna(spaces(1, 2), gamma=0.9)
    for reward in [0.0, 2.0] * 50:
        agent.update(0, 0, reward, 0, terminated=True)
    agent.update(0, 1, 1.1, 0, terminated=True)
    assert agent.Q[0] == pytest.approx([1, 1.1])
    assert agent.policy == {0: 0}
    for _ in range(100):
        agent.update(0, 1, 1.1, 0, terminated=True)
    assert agent.policy == {0: 1}


@given(st.lists(st.tuples(*(st.integers(0, top) for top in (1, 1, 3, 70)), st.booleans())))
def test_there_is_one_record_for_each_distinct_transition(moves):
    agent, rewards = Dyna(spaces(71, 2), gamma=0.9), {}
    for state, action, reward, next_state, ends in moves:
        agent.update(state, action, reward, next_state, ends)
        rewards.setdefault((2 * state + action, -1 if ends else next_state), []).append(reward)
    pairs, outcomes = counts.listed(counts.held_in(agent.frame.state), agent.visits > 0)
    assert len(pairs) == len(rewards)
    for pair, outcome in zip(pairs, outcomes, strict=True):
        own = rewards[pair, outcome["next_state"]]
        assert (outcome["count"], outcome["reward"]) == pytest.approx((len(own), np.mean(own)))


@settings(max_examples=10)
@given(seeds, st.booleans(), st.sampled_from([0.0, 0.9, 1.0]))
def test_Q_tends_to_the_optimal_values(seed, masked, gamma):
    mdp = random_mdp(seed, 5, 4, gamma=gamma, episodic=gamma == 1, masked=masked)
    agent, V = Dyna(mdp, seed=seed).learn(100_000), exact.solve(mdp).V
    live = mdp.action_mask & ~mdp.terminal[:, None]
    if gamma:  # with no future, nothing draws it to other states
        np.testing.assert_allclose(agent.Q[live], exact.action_values(mdp, V)[live], atol=0.25)
    assert regret(agent) < 0.02
    assert not agent.visits[~mdp.action_mask].any()


@pytest.mark.parametrize(
    ("env", "n_steps"),
    [
        ("FrozenLake-v1", 3200),
        ("CliffWalking-v1", 600),
        ("Taxi-v4", 10_000),
        (envs.garnet(), 1800),
        (envs.river_swim(20), 600),
        (rescaled(envs.river_swim(20), 1e-6, -1e-3), 600),
        (envs.deep_sea(), 3200),
        (envs.inventory(), 3200),
        (envs.engine(), 600),
    ],
)
def test_few_steps_are_enough(env, n_steps):
    n_seeds = 101 if env == "FrozenLake-v1" else 11  # there a third of the runs need more
    regrets = [regret(Dyna(env, seed=seed).learn(n_steps)) for seed in range(n_seeds)]
    assert np.median(regrets) < 0.05


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**60])
def test_the_unit_of_the_rewards_changes_nothing(scale):
    mdp = random_mdp(3, 12, 4, episodic=True)
    one, other = (Dyna(each, seed=1).learn(5000) for each in (mdp, rescaled(mdp, scale)))
    np.testing.assert_array_equal(one.visits, other.visits)
    np.testing.assert_array_equal(one.Q * scale, other.Q)


def test_chunks_and_checkpoints_change_nothing(tmp_path):
    mdp = envs.garnet(300, 4, 20)
    whole, parts = Dyna(mdp, seed=5).learn(9000), Dyna(mdp, seed=5)
    for n_steps in (0, 1, 999, 5000):
        parts = Dyna.load(parts.learn(n_steps).save(tmp_path / "dyna"), mdp)
    assert_same(whole, copy.deepcopy(parts).learn(3000))


def test_stepping_replaying_and_updating_agree():
    env = Tape(gym.make("FrozenLake-v1"))
    stepped, updated = Dyna(env, seed=0).learn(3000), Dyna(spaces(16, 4), 0.99)
    for row in env.rows:
        updated.update(*row)
    assert_same(stepped, updated)
    assert_same(stepped, Dyna(spaces(16, 4), 0.99).learn_from(env.trajectory()))


def test_greedy_episodes_measure_the_policy_but_a_log_does_not():
    env = Tape(gym.make("CliffWalking-v1"))
    returns = Dyna(env, seed=0).learn(20_000).frame.greedy_returns()
    assert len(returns) > 5
    assert (returns == -13).all()
    assert not len(Dyna(spaces(48, 4), 0.99).learn_from(env.trajectory()).frame.greedy_returns())


def test_a_vector_of_environments_is_learned_from():
    vector = gym.make_vec("CliffWalking-v1", 8, "sync", wrappers=[Tape])
    agent = Dyna(vector, seed=0).learn(5000)
    assert agent.value[36] == pytest.approx(-(1 - 0.99**13) / 0.01)


def test_a_log_recommends_neither_an_untried_action_nor_a_state_never_left():
    rows = [(0, 1, -5.0, 0, True, False), (0, 2, -4.9, 1, False, True)]
    agent = Dyna(spaces(2, 3), 0.9).learn_from(Trajectory(*map(list, zip(*rows, strict=True))))
    assert agent.plan().policy[0] == 1
    assert agent.value[0] == -5


def test_a_mask_that_changes_is_obeyed():
    agent = Dyna(spaces(1, 3), 0.9, seed=0)
    for action in range(3):
        agent.update(0, action, float(action), 0, True)
    agent.update(0, 0, 0.0, 0, True, action_mask=[True, True, False])
    assert agent.policy == {0: 1}
    assert 2 not in agent.predict(np.zeros(50, int))[0]


def test_predict_draws_from_the_behaviour():
    agent = Dyna(spaces(1, 4), 0.9, seed=0)
    agent.update(0, 1, 0.0, 0)
    np.testing.assert_allclose(agent.action_probabilities(0, True), [1 / 3, 0, 1 / 3, 1 / 3])
    shares = np.bincount(agent.predict(np.zeros(9000, int))[0]) / 9000
    np.testing.assert_allclose(shares, [1 / 3, 0, 1 / 3, 1 / 3], atol=4 * math.sqrt(2 / 9 / 9000))


def test_at_gamma_one_the_policy_does_not_stand_still():
    lake = FiniteMDP.from_env(gym.make("FrozenLake8x8-v1", is_slippery=False), 1.0)
    assert regret(Dyna(lake, seed=0).learn(5000)) == 0


def test_states_that_are_numbered_as_they_are_met(tmp_path):
    space = gym.spaces.Box(0, 10**6, (2,), np.int64)
    env = gym.wrappers.TransformObservation(
        gym.make("CliffWalking-v1"), lambda state: np.array(divmod(state, 12)), space
    )
    agent = Dyna.load(Dyna(env, seed=0).learn(30).save(tmp_path / "dyna"), env).learn(3000)
    assert agent.assess().value == pytest.approx(-(1 - 0.99**13) / 0.01)


@pytest.mark.parametrize(
    ("name", "part", "value"),
    [
        ("outcomes", "older", 3),
        ("outcomes", "branches", 0),
        ("outcomes", "branches", 10**6),
        ("outcomes", "next_state", 5),
        ("outcomes", "count", 0),
        ("lists", "newest", -1),
        ("values", "nth_met", 5),
        ("values", "is_met", 0),
        ("plan", "cursor", 6),
    ],
)
def test_damaged_links_are_refused_and_nothing_is_lost(name, part, value):
    agent, twin = (Dyna(random_mdp(0, 5, 4), seed=0).learn(500) for _ in range(2))
    damaged = agent.get_parameters()
    damaged["policy"][name][part] = value
    with pytest.raises(ValueError, match=r"out of (range|order)|does not fit"):
        agent.set_parameters(damaged)
    assert_same(agent.learn(500), twin.learn(500))
