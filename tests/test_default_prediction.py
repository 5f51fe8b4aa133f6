"""What a prediction learner does when no step is given."""

import copy
import re

import numpy as np
import pytest
from helpers import assert_same, random_mdp, random_policy, seeds, spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from asyncrl import (
    GTD2,
    TD,
    TDC,
    ActorCritic,
    DivergenceError,
    FiniteMDP,
    PowerLaw,
    ScaledPowerLaw,
    check,
    envs,
    exact,
    features,
    sa,
)
from asyncrl.diagnostics import follow, limit
from asyncrl.frames.prediction import basis

LAKE, BAIRD = "FrozenLake-v1", "asyncrl/Baird-v0"
GARNET = envs.garnet()
SMALL = random_mdp(0, n_actions=4)
TILES = sparse.hstack([features.aggregation(100, np.arange(100) % n) for n in (7, 11, 13)])
KINDS = {"one-hot": None, "dense": features.random(100, 24), "tiles": TILES}


def of_the_optimum(env, Phi=None, learner=TDC, **options):
    mdp = env if isinstance(env, FiniteMDP) else FiniteMDP.from_env(env, 0.99)
    return learner(env, Phi, exact.solve(mdp).pi, gamma=mdp.gamma, seed=0, **options)


def distance(agent):
    return agent.errors()["relative_distance"]


def queue(size=20):
    rows = [
        (length, action, min(max(length + came - left, 0), size - 1), p * q, -length - cost)
        for length in range(size)
        for action, (rate, cost) in enumerate([(0.3, 0), (0.4, 1), (0.6, 3), (0.7, 6)])
        for came, p in enumerate((0.55, 0.45))
        for left, q in enumerate((1 - rate, rate))
    ]
    return FiniteMDP.from_transitions(rows, 0.99, initial=0)


@pytest.mark.parametrize("env", [GARNET, envs.garnet(1000), LAKE, "Taxi-v4", queue()])
def test_one_hot_tdc_comes_within_two_percent(env):
    assert distance(of_the_optimum(env).learn(10**7)) < 0.02


@pytest.mark.parametrize("kind", ["dense", "tiles"])
def test_overlapping_features_reach_their_own_fixed_point(kind):
    agent = of_the_optimum(GARNET, KINDS[kind])
    assert agent.frame.plan.basis
    assert not agent.frame.plan.is_table
    assert distance(agent.learn(10**7)) < 0.02


def test_a_rule_that_learns_only_through_w_is_not_made_to_wait():
    assert issubclass(GTD2, TDC)
    assert GTD2(spaces(1, 1), None, [0], [0]).effective_steps["w_step"].initial > 0


def test_tdc_solves_baird_and_td_still_diverges():
    agent = TDC(BAIRD, seed=0)
    np.testing.assert_allclose(agent.theta, [1, 1, 1, 1, 1, 1, 10, 1])
    np.testing.assert_allclose(agent.learn(10**7).value, 0, atol=1e-3)
    with pytest.raises(DivergenceError):
        TD(BAIRD, seed=0).learn(10**7)


def test_gtd2_solves_baird():
    assert distance(GTD2(BAIRD, seed=0).learn(10**7)) < 0.02


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_features_that_cannot_express_a_level_are_learned(form):
    """Around a cycle with rewards 1, −1, 2, −2 at γ = 0, the fit of (1, −1, 2, −2) is exact."""
    signs = np.array([1.0, -1, 2, -2])
    cycle = FiniteMDP(np.roll(np.eye(4), 1, axis=1)[:, None], signs[:, None], 0.0)
    agent = TDC(cycle, form(signs[:, None]), cycle.uniform_policy, seed=0).learn(10**4)
    np.testing.assert_allclose(agent.theta, 1, rtol=1e-6)


@given(seeds, st.sampled_from(["groups", "rows", "level", "sparse level"]))
def test_a_basis_keeps_the_span(seed, kind):
    random = np.random.default_rng(seed)
    groups = np.eye(4)[random.permutation(np.arange(9) % 4)] * (np.arange(9) > 0)[:, None]
    build, Phi = {
        "groups": (basis.of_groups, groups),
        "rows": (basis.of_distinct_rows, groups @ random.random((4, 5))),
        "level": (basis.conditioned, random.random((9, 4))),
        "sparse level": (basis.conditioned, random.random((9, 4))),
    }[kind]
    Phi = Phi * 10.0 ** random.integers(-3, 4, Phi.shape[1])
    given = sparse.csr_array(Phi) if kind == "sparse level" else Phi
    found = build(TD(spaces(9, 1), given, np.ones((9, 1))).frame.encoding)
    working, sizes = features.dense(found.features), np.abs(Phi).max(axis=0)
    np.testing.assert_allclose(Phi @ found.to_user, working, atol=1e-8 * np.abs(working).max())
    np.testing.assert_allclose(working @ found.from_user / sizes, Phi / sizes, atol=1e-8)


def test_each_feature_steps_by_its_own_visits_and_weights():
    """The step is 1/(max ρ + visits/2H), and here H = 2."""
    agent = TDC(spaces(2, 2), None, [[1, 0], [0.5, 0.5]], np.full((2, 2), 0.5), gamma=0.5)
    for state, reward in ((0, 1.0), (0, 3.0), (1, 5.0), (1, 7.0)):
        agent.update(state, 0, reward, 0, terminated=True)
    np.testing.assert_allclose(agent.theta, [1 + 2 * 2 / (2 + 1 / 4), 5 + 2 / (1 + 1 / 4)])


def test_theta_lies_between_the_averages_that_weigh_n_steps_by_n_to_the_8th_and_the_2nd():
    agent, rewards = TD(spaces(1, 1), None, [0], [0], gamma=0), np.sqrt(np.arange(600.0))
    iterates = [0.0]
    for visits, reward in enumerate(rewards):
        agent.update(0, 0, reward, 0, terminated=True)
        iterates.append(iterates[-1] + (reward - iterates[-1]) / (1 + visits / 2))
    samples = np.array([128, 256, 384, 512, 600])
    long, short, shortest = (
        np.diff((samples / 600) ** power, prepend=0) @ np.array(iterates)[samples]
        for power in (2, 8, 32)
    )
    share = ((shortest - short) / (short - long)) ** 2 / 2
    assert 0 < share < 1 / 32
    assert agent.theta[0] == pytest.approx(short + share * (long - short), rel=1e-12)


def test_where_only_noise_is_left_the_average_wastes_little_data():
    """A plain mean has the variance 1/visits, and the long average at most 4/3 of that."""
    n, n_steps = 400, 10**6
    coins = FiniteMDP(np.full((n, 2, n), 1 / n), np.tile([1.0, 3.0], (n, 1)), 0.0)
    agent = TD(coins, None, coins.uniform_policy, seed=0).learn(n_steps)
    assert np.mean((agent.value - 2) ** 2) * n_steps / n < 4 / 3 * (1 + 3 * np.sqrt(2 / n))


@pytest.mark.parametrize(
    ("ends", "theta0", "n_states", "is_set"),
    [(False, 0, 4, True), (True, 0, 4, False), (False, 1, 4, False), (False, 0, 8, False)],
)
def test_the_level_is_set_if_the_run_has_been_everywhere_and_never_ended(
    ends, theta0, n_states, is_set
):
    policy = np.ones((n_states, 1))
    agent = TDC(spaces(n_states, 1), None, policy, policy, gamma=0.999, theta0=theta0)
    for n in range(128):
        agent.update(n % 4, 0, 2.0, (n + 1) % 4, terminated=ends and n == 0)
    level = agent.value[:4].mean()
    assert level == pytest.approx(2000) if is_set else level < 1 + 2 * 128


def test_the_level_is_not_set_by_a_run_that_drifted_through_the_states():
    policy = np.ones((4, 1))
    agent = TDC(spaces(4, 1), None, policy, policy, gamma=0.999)
    for n in range(128):
        agent.update(min(n, 3), 0, 2.0, min(n + 1, 3))
    assert agent.value.max() <= 2 * 128


def test_w_waits_until_the_values_settle_and_again_when_they_stray():
    policy = np.ones((2, 1))
    tdc, td = (learner(spaces(2, 1), None, policy, policy, gamma=0.5) for learner in (TDC, TD))

    def feed(n_steps, reward):
        for n in range(n_steps):
            for agent in (tdc, td):
                agent.update(n % 2, 0, reward + 0.01 * np.sin(n), (n + 1) % 2)

    feed(100, 1.0)
    assert (tdc.effective_steps["w_step"].initial, tdc.w.any()) == (0, False)
    np.testing.assert_array_equal(tdc.theta, td.theta)
    feed(2000, 1.0)
    assert tdc.w.all()
    np.testing.assert_allclose(tdc.value, 2, rtol=1e-3)
    feed(200, 5.0)
    assert not tdc.w.any()


@pytest.mark.parametrize("kind", KINDS)
def test_pauses_and_checkpoints_change_no_bit(kind, tmp_path):
    whole, parts = (of_the_optimum(GARNET, KINDS[kind]) for _ in range(2))
    parts = TDC.load(parts.learn(77).save(tmp_path / "agent.npz"), GARNET)
    assert_same(copy.deepcopy(parts.learn(5000)).learn(4923), whole.learn(10_000))


@pytest.mark.parametrize("env", [BAIRD, *KINDS])
def test_weights_carry_over_between_default_and_given_steps(env, tmp_path):
    agent = TDC(BAIRD, seed=0) if env == BAIRD else of_the_optimum(GARNET, KINDS[env])
    path = agent.learn(5000).save(tmp_path / "agent.npz")
    by_hand = TDC.load(path, agent.env, theta_step=0.01, w_step=0.02)
    np.testing.assert_allclose(by_hand.theta, agent.theta)
    again = TDC.load(by_hand.learn(1000).save(path), agent.env, theta_step=None, w_step=None)
    np.testing.assert_allclose(again.value, by_hand.value)
    agent.set_parameters(by_hand.get_parameters())
    np.testing.assert_allclose(agent.value, by_hand.value)


@pytest.mark.parametrize(
    ("env", "kind", "n_steps"),
    [("asyncrl/Inventory-v0", None, 10**5), (BAIRD, None, 3 * 10**4), (GARNET, "dense", 10**4)],
)
def test_the_forecast_of_a_default_run_comes_true(env, kind, n_steps):
    agent = TDC(BAIRD, seed=0) if env == BAIRD else of_the_optimum(env, KINDS.get(kind))
    figure = check(agent, n_steps)["enough steps"].figure
    forecast = float(re.search(r"([\d.]+)%", figure)[1]) / 100
    assert forecast > 0.1
    assert distance(agent.learn(n_steps)) == pytest.approx(forecast, rel=0.3)


def test_the_forecast_knows_that_the_level_will_be_set():
    agent = of_the_optimum(envs.garnet(300))
    assert check(agent, 10**5)["enough steps"].holds
    assert distance(agent.learn(10**5)) < 0.02


def test_the_usual_noise_is_that_of_a_weighted_mean():
    """Rewards of 1 and 3 at γ = 0: a deviation of 1 about a value of 2."""
    coin = FiniteMDP([[[1.0], [1.0]]], [[1.0, 3.0]], 0.0)
    path = TD(coin, None, coin.uniform_policy).objective._mean_path()
    assert path.noise(100) == pytest.approx(np.sqrt(4 / 3 / 100) / 2)


def test_a_default_run_follows_its_limit():
    agent = TDC(SMALL, None, random_policy(1, SMALL), theta0=50, seed=0)
    theory, (slow, _) = limit(agent), follow(agent, 10**4)
    times, path = sa.limit_from(slow, theory.field, 1, 100)
    assert np.abs(slow.at(times) - path).max() < 0.25 * np.abs(path[-1] - path[0]).max()
    descent = [theory.lyapunov(theta) for theta in path]
    assert np.diff(descent).max() <= 0 < descent[0] - descent[-1]


def lake_critic(**steps):
    """The README's example."""
    actor = ActorCritic(LAKE, gamma=0.99, seed=0).learn(10**6)
    return TDC(LAKE, None, actor.pi, actor, gamma=0.99, seed=0, **steps)


@pytest.mark.parametrize(
    ("steps", "n_steps"),
    [
        ({}, 10**4),
        ({"theta_step": ScaledPowerLaw(0.6, 1, 2e6)}, 10**7),  # mostly noise
        ({"theta_step": PowerLaw(0.01, 1, 1e4)}, 10**7),  # mostly the start
        ({"theta_step": 0.1, "w_step": 0.1}, 10**7),  # noise that never dies down
    ],
)
def test_advice_helps_when_followed(steps, n_steps):
    critic = lake_critic(**steps).learn(n_steps)
    finding, before = check(critic, n_steps)["enough steps"], distance(critic)
    assert finding.fails
    more = re.search(r"learn for ([\d,]+) more steps", finding.advice)
    assert more or steps
    if more and (n_more := int(more[1].replace(",", ""))) <= 10**8:
        assert distance(critic.learn(n_more)) < before / 2
    assert ("no step sizes given" in finding.advice) == bool(steps)
    if steps:
        assert lake_critic().learn(n_steps).verdict()[0]
