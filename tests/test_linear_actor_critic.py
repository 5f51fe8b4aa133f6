import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

from asyncrl import (
    LSTD,
    TD,
    TDC,
    ActorCritic,
    FiniteMDP,
    GreedyGQ,
    LinearActorCritic,
    PowerLaw,
    exact,
    features,
)
from asyncrl.evaluation import record
from asyncrl.loops.trials import Trials

POLE = "CartPole-v1"
PLAIN = {"actor_step": 0.5, "critic_step": 0.25, "gamma": 0.5}
pytestmark = pytest.mark.filterwarnings("ignore::asyncrl.assumptions.AssumptionWarning")


class Spaces:
    def __init__(self, observation_space, n_actions):
        self.observation_space, self.action_space = observation_space, Discrete(n_actions)


def coin(obs):
    return [0.5, 0.5]


def make(kind, env=POLE, **options):
    policies = {} if kind in (LinearActorCritic, GreedyGQ) else {"target_policy": coin}
    return kind(env, seed=0, **policies, **options)


def assert_same(one, other):
    ours, theirs = (agent.get_parameters()["policy"] for agent in (one, other))
    np.testing.assert_equal(ours, theirs)
    assert one.num_timesteps == other.num_timesteps


def rows(log, begin, end):
    names = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "behavior_prob")
    return zip(*(getattr(log, name)[begin:end] for name in names), strict=True)


def greedy_return(agent, env):
    log = record(env, lambda obs: agent.predict(obs, deterministic=True)[0], 2000, seed=0)
    ends = np.flatnonzero(log.terminated | log.truncated)
    return log.reward[: ends[-1] + 1].sum() / len(ends)


def test_two_steps_by_hand():
    agent = LinearActorCritic(Spaces(Discrete(2), 2), np.eye(2), lam=0.5, **PLAIN)
    agent.update(0, 1, 4.0, 1)  # δ = 4
    agent.update(1, 0, 1.0, 0)  # δ = 1 + 0.5·1, and the first step's traces count a quarter
    np.testing.assert_allclose(agent.w, [1 + 0.375 / 4, 0.375])
    np.testing.assert_allclose(agent.theta[1], [1 + 0.375 / 4, -0.375])
    np.testing.assert_allclose(agent.theta[0], -agent.theta[1])


@pytest.mark.parametrize(("n_actions", "is_sparse"), [(2, False), (9, True)])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32 - 1), lam=st.sampled_from([0, 0.9, 1]))
def test_it_follows_the_recursion(seed, n_actions, lam, is_sparse):
    random = np.random.default_rng(seed)
    Phi = random.normal(size=(6, 5)) * (random.random((6, 5)) < 0.5)
    Phi[0, 0] = 1
    steps = {"actor_step": PowerLaw(0.1, 0.9), "critic_step": PowerLaw(0.1, 0.6)}
    matrix = sparse.csr_array(Phi) if is_sparse else Phi
    agent = LinearActorCritic(Spaces(Discrete(6), n_actions), matrix, 0.9, lam=lam, **steps)
    theta, w, z, e, state = np.zeros((n_actions, 5)), np.zeros(5), 0, 0, 0
    for n in range(1, 30):
        action, after, reward = random.integers(n_actions), random.integers(6), random.normal()
        ends, cut, chance = *(random.random(2) < 0.1), random.uniform(0.05, 1)
        agent.update(state, action, reward, after, ends, cut, chance)
        pi = special.softmax(theta @ Phi[state])
        rho = min(pi[action] / chance, 1)
        delta = reward + 0.9 * (not ends) * w @ Phi[after] - w @ Phi[state]
        z = rho * (0.9 * lam * z + np.outer(np.eye(n_actions)[action] - pi, Phi[state]))
        e = rho * (0.9 * lam * e + Phi[state])
        theta += steps["actor_step"](n) * delta * z
        w += steps["critic_step"](n) * delta * e
        state, z, e = (after, 0, 0) if ends or cut else (after, z, e)
    np.testing.assert_allclose(agent.theta, theta, atol=1e-12)
    np.testing.assert_allclose(agent.w, w, atol=1e-12)


def test_a_long_trace_loses_only_what_has_faded():
    states = np.random.default_rng(0).integers(300, size=1001)
    agent = LinearActorCritic(Spaces(Discrete(300), 2), None, 1, 0, 1, lam=0.9)
    for n in range(1000):
        agent.update(states[n], 0, float(n == 999), states[n + 1])
    trace = np.bincount(states[:-1], 0.9 ** np.arange(999, -1, -1), 300)
    np.testing.assert_allclose(agent.w, trace, atol=2e-3)


@pytest.mark.parametrize(("gamma", "lam"), [(0.8, 0), (0.8, 0.7), (1, 0.7)])
def test_the_mean_update_is_the_policy_gradient(gamma, lam):
    random, n_steps, tiny = np.random.default_rng(0), 2 * 10**6, 1e-10
    P, R = random.dirichlet(np.ones(5), (5, 3)), random.normal(size=(5, 3))
    mdp = FiniteMDP(P, R, gamma, initial=0, terminal=[4] if gamma == 1 else None)
    Phi, theta = np.eye(5) + 0.2 * random.normal(size=(5, 5)), random.normal(size=(3, 5)) / 2
    critic_step = PowerLaw(0.05, 0.7, 100)
    agent = LinearActorCritic(mdp, Phi, None, tiny, critic_step, lam, theta, seed=0).learn(n_steps)
    assert agent.engine == "compiled"

    def policy(theta):
        return special.softmax(Phi @ theta.T, axis=1)

    # Per step: an episode's return over its length, or the values where π spends its time.
    d = exact.stationary_distribution(mdp, policy(theta))
    lengths = exact.evaluate(FiniteMDP(P, R * 0 + 1, gamma, terminal=mdp.terminal), policy(theta))
    weights = mdp.initial / lengths[0] if gamma == 1 else (1 - gamma) * d
    gradient = [
        weights @ (exact.evaluate(mdp, policy(theta + h)) - exact.evaluate(mdp, policy(theta - h)))
        for h in 1e-5 * np.eye(15).reshape(15, 3, 5)
    ] / np.float64(2e-5)
    mean_update = (agent.theta - theta).ravel() / (tiny * n_steps)
    assert np.linalg.norm(mean_update - gradient) < 0.02 * np.linalg.norm(gradient)


@pytest.mark.parametrize(("name", "target"), [(POLE, 475), ("MountainCar-v0", -110)])
def test_it_solves_classic_control_untuned(name, target):
    assert greedy_return(LinearActorCritic(name, seed=0).learn(100_000), gym.make(name)) >= target


def test_units_change_nothing():
    units, space = np.array([2.0**-20, 1, 2.0**30, 8], np.float32), Box(-np.inf, np.inf, (4,))
    env = gym.wrappers.TransformObservation(gym.make(POLE), lambda obs: obs * units, space)
    env = gym.wrappers.TransformReward(env, lambda reward: reward / 1024)
    scaled = make(LinearActorCritic, env).learn(5000)
    plain = make(LinearActorCritic).learn(5000)
    np.testing.assert_array_equal(scaled.theta, plain.theta)
    np.testing.assert_array_equal(scaled.w * 1024, plain.w)


@pytest.mark.parametrize("kind", [LinearActorCritic, GreedyGQ, TDC, LSTD])
def test_chunks_and_checkpoints_change_nothing(kind, tmp_path):
    whole, pieces = make(kind).learn(2500), make(kind)
    for n_steps in (1, 700, 1500, 299):
        pieces.learn(n_steps).predict(np.ones(4))
    assert_same(whole, pieces)

    log = record(gym.make(POLE), coin, 2500, seed=0)
    replayed, resumed = make(kind).learn_from(log), make(kind)
    for begin, end in (0, 333), (333, 2200), (2200, 2500):  # the first is in the warm-up
        for row in rows(log, begin, end):
            resumed.update(*row)
        resumed = kind.load(resumed.save(tmp_path / "agent"), **resumed.functions())
    assert_same(replayed, resumed)
    assert replayed.theta.any()


@pytest.mark.parametrize("kind", [features.TileCoding, features.RandomFourier])
def test_built_in_maps_are_saved_and_compute_what_python_does(kind, tmp_path):
    built_in = kind(Box(-2, 2, (4,)), 2)
    agent = make(LinearActorCritic, features=built_in).learn(300)
    by_python = make(LinearActorCritic, features=lambda obs: built_in.matrix([obs]).reshape(-1))
    by_python.learn(300)
    np.testing.assert_allclose(agent.theta, by_python.theta, rtol=1e-6, atol=1e-12)
    points = np.random.default_rng(0).normal(size=(2000, 4)).astype(np.float32)
    loaded = LinearActorCritic.load(agent.save(tmp_path / "agent"))
    np.testing.assert_allclose(loaded.value_of(points), built_in.matrix(points) @ agent.w)


BAD = [[0, np.nan, 0, 0], [np.inf, 0, 0, 0], [1e60, 0, 0, 0], [0, 0, 0], [[0] * 4] * 2, 0.0]


@pytest.mark.parametrize("kind", [LinearActorCritic, GreedyGQ, TD])
@pytest.mark.parametrize("bad", BAD)
def test_a_bad_observation_leaves_the_agent_as_it_was(kind, bad):
    agent, untouched, good = make(kind), make(kind), np.eye(4, dtype=np.float32)
    for each in agent, untouched:
        each.update(good[0], 0, 1.0, good[1], behavior_prob=0.5)
    for obs, next_obs in (good[1], bad), (good[3], bad), (bad, good[3]):
        with pytest.raises(ValueError, match="obs"):
            agent.update(obs, 0, 1.0, np.array(next_obs), behavior_prob=0.5)
    for each in agent, untouched:
        each.update(good[1], 1, 1.0, good[2], behavior_prob=0.5)
    assert_same(agent, untouched)


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:overflow")
def test_so_does_one_from_the_environment(bad, dtype):
    class Failing(gym.ObservationWrapper):
        calls = 0

        def observation(self, obs):
            self.calls += 1
            return np.array(bad if self.calls == 6 else obs, dtype)

    agent = make(LinearActorCritic, Failing(gym.make(POLE)))
    with pytest.raises(ValueError, match="obs"):
        agent.learn(100)
    assert_same(agent, make(LinearActorCritic).learn(4))


class Doors(gym.Env):
    """The last door pays best, but is shut while the observation is positive."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.obs, {"action_mask": [1, 1, 0]} if self.obs[0] > 0 else {}

    def step(self, action):
        assert action < 2 or self.obs[0] <= 0
        obs, info = self.reset()
        return obs, float(action), False, self.np_random.random() < 0.1, info


@pytest.mark.parametrize("kind", [LinearActorCritic, GreedyGQ])
@pytest.mark.parametrize("env", [Doors, lambda: gym.vector.SyncVectorEnv([Doors] * 3)])
def test_masks_and_vectors(kind, env):
    agent = make(kind, env(), gamma=0).learn(6000)
    masks = [[1, 1, 1], [1, 1, 0]]
    assert agent.predict([[-0.5], [0.5]], None, None, True, masks)[0].tolist() == [2, 1]


def test_it_serves_as_a_target_and_stays_as_it_was_given():
    actor = make(LinearActorCritic).learn(3000)
    before, obs = actor.action_probabilities(np.full(4, 0.01)), np.full(4, 0.01)
    critic = TDC(POLE, target_policy=actor, behavior_policy=actor, seed=0).learn(1000)
    actor.learn(1000)
    np.testing.assert_array_equal(critic.action_probabilities(obs), before)
    assert critic.value_of(obs) > 1


def test_given_tiles_are_not_scaled_by_the_agent():
    tiles = features.HashedTiles(gym.make(POLE).observation_space, 8)
    agent = make(LinearActorCritic, features=tiles).learn(100)
    assert agent.features(np.zeros(4)).sum() == 8
    assert not tiles.encoder.scales["count"].any()


def test_errors_point_the_way():
    with pytest.raises(TypeError, match="LinearActorCritic"):
        ActorCritic(POLE)
    with pytest.raises(ValueError, match="images"):
        LinearActorCritic(Spaces(Box(0, 255, (84, 84, 3), np.uint8), 2))


def test_trials_play_the_greedy_policy_in_a_copy():
    agent, untouched = (make(LinearActorCritic, "MountainCar-v0").learn(50) for _ in range(2))
    assert Trials(agent.frame).scalars(50, False) == {"eval/policy_return": -200}
    assert_same(agent.learn(50), untouched.learn(50))
    assert Trials(make(LinearActorCritic, Doors()).frame).scalars(50, True) == {}


@pytest.mark.parametrize("kind", [LinearActorCritic, GreedyGQ])
def test_an_action_never_taken_is_not_recommended(kind):
    agent, points = make(kind, "MountainCar-v0"), np.random.default_rng(0).normal(size=(500, 2))
    for n in range(499):
        agent.update(points[n], 1 + n % 2, -1.0, points[n + 1])
    assert agent.predict(points, deterministic=True)[0].min() > 0
