"""Every way of feeding a learner: compiled, stepped, vector, `update` and replay."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from helpers import ALL, Tape, assert_same, make, one_state, random_mdp, spaces
from stable_baselines3.common.vec_env import DummyVecEnv

import asyncrl
from asyncrl import TD, TDC, ActorCritic, FiniteMDP, GreedyGQ, Trajectory, exact, features
from asyncrl.agents import PredictionAgent
from asyncrl.envs import FiniteMDPEnv, FiniteMDPVectorEnv

MDP = random_mdp(0, episodic=True)


def traced(learner):
    return {"lam": 0.3} if issubclass(learner, PredictionAgent) else {}


@pytest.mark.parametrize("learner", ALL)
def test_stepping_update_and_replay_agree_to_the_bit(learner):
    tape = Tape(FiniteMDPEnv(MDP, 6))
    stepped = make(learner, tape, MDP, **traced(learner)).learn(500)
    by_hand, replayed = (make(learner, spaces(5, 3), MDP, **traced(learner)) for _ in range(2))
    for row in tape.rows:
        by_hand.update(*row)
    assert_same(stepped, by_hand)
    assert_same(stepped, replayed.learn_from(tape.trajectory()))


@pytest.mark.parametrize("learner", [ActorCritic, TDC])
def test_the_compiled_loop_agrees_with_replay_of_its_transitions(learner):
    mdp = FiniteMDP(MDP.P, np.arange(15.0).reshape(5, 3), 0.9, initial=0, terminal=[4])
    agent, rows = make(learner, mdp, mdp, **traced(learner)), []
    for _ in range(200):
        before = agent.visits
        [[state, action]] = np.argwhere(agent.learn(1).visits != before)
        following = agent.frame.run.streams["state"][0]
        rows.append((state, action, mdp.R[state, action].round(), following % 5, following < 0))
    log = Trajectory(*map(list, zip(*rows, strict=True)))
    assert_same(agent, make(learner, mdp, mdp, **traced(learner)).learn_from(log))


@pytest.mark.parametrize("learner", ALL)
def test_one_seed_gives_one_result_through_chunks_logs_and_checkpoints(learner, tmp_path):
    env, options = FiniteMDPEnv(MDP, 7), traced(learner)
    whole = make(learner, env, MDP, **options).learn(1000)
    half = make(learner, env, MDP, tensorboard_log=tmp_path, **options).learn(500, log_interval=37)
    np.random.seed(1)  # noqa: NPY002
    half.predict(0)
    assert_same(copy.deepcopy(half).learn(500), whole)
    assert_same(learner.load(half.save(tmp_path / "half"), env).learn(500), whole)
    log = asyncrl.record(env, None, 1000, seed=0)
    first = make(learner, env, MDP, **options).learn_from(log[:500])
    resumed = learner.load(first.save(tmp_path / "first.zip")).learn_from(log[500:])
    assert_same(resumed, make(learner, env, MDP, **options).learn_from(log))


def test_a_stepped_run_goes_on_where_it_stopped():
    one, other = (ActorCritic("Blackjack-v1", seed=3) for _ in range(2))
    assert_same(one.learn(300).learn(301), other.learn(601))


def test_using_the_environment_between_calls_teaches_no_false_transition():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = ActorCritic(env, engine="python", seed=0).learn(1)
    for _ in range(20):
        env.reset()
        for action in (1, 1, 2, 1, 2):  # to the goal's doorstep
            env.step(action)
        agent.learn(1)
    assert not agent.Q.any()


def still_lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


@pytest.mark.parametrize(
    "build",
    [
        lambda: SyncVectorEnv([still_lake] * 2),
        lambda: AsyncVectorEnv([still_lake] * 2),
        lambda: DummyVecEnv([still_lake] * 2),
        lambda: FiniteMDPVectorEnv(FiniteMDP.from_env(still_lake()), 2),
    ],
)
@pytest.mark.parametrize("in_a_callback", [False, True])
def test_using_a_vector_meanwhile_teaches_no_false_transition(build, in_a_callback):
    def walk_to_the_doorstep(agent):
        agent.env.reset()
        for action in (1, 1, 2, 1, 2):
            agent.env.step(np.full(2, action))

    agent = ActorCritic(build(), engine="python", seed=0)
    if in_a_callback:
        agent.learn(40, walk_to_the_doorstep, log_interval=2)
    else:
        for _ in range(20):
            walk_to_the_doorstep(agent.learn(2))
    assert not agent.Q.any()
    untouched, whole = (ActorCritic(build(), engine="python", seed=0) for _ in range(2))
    assert_same(untouched.learn(100).learn(100), whole.learn(untouched.num_timesteps))
    for each in (agent, untouched, whole):
        each.env.close()


@pytest.mark.parametrize("learner", ALL)
def test_predict_draws_from_the_behaviour_singly_and_in_batches(learner):
    mdp = random_mdp(4, masked=True)
    one, other = (make(learner, mdp, mdp).learn(200) for _ in range(2))
    states = np.arange(50_000) % mdp.n_states
    actions, _ = one.predict(states)
    assert [other.predict(state)[0] for state in states[:100].tolist()] == actions[:100].tolist()
    shares = np.zeros(mdp.R.shape)
    np.add.at(shares, (states, actions), 1 / 10_000)
    expected = one.action_probabilities(np.arange(mdp.n_states), exploring=True)
    np.testing.assert_allclose(shares, expected, atol=0.025)  # five standard errors
    assert not shares[~mdp.action_mask].any()


def vector(mode):
    return lambda build: SyncVectorEnv([lambda: Tape(build())] * 3, autoreset_mode=mode)


PATHS = {
    "compiled": lambda build: build(),
    "stepped": lambda build: Tape(build()),
    "native vector": lambda build: FiniteMDPVectorEnv(build().mdp, 3, build().max_episode_steps),
    "VecEnv": lambda build: DummyVecEnv([lambda: Tape(build())] * 3),
    "replay": None,
    **{mode.value: vector(mode) for mode in AutoresetMode},
}


def trained(path, learner, mdp, limit=None, **options):
    def build():
        return FiniteMDPEnv(mdp, limit)

    if path == "replay":
        log = asyncrl.record(build(), None, 3000, seed=0)
        return learner(spaces(*mdp.R.shape), gamma=mdp.gamma, **options).learn_from(log)
    return learner(PATHS[path](build), gamma=mdp.gamma, seed=0, **options).learn(3000)


@pytest.mark.parametrize("path", PATHS)
class TestOnEveryPath:
    def test_truncation_is_not_termination(self, path):
        assert trained(path, ActorCritic, one_state(), 5, critic_step=0.5).value == pytest.approx(
            [10]
        )
        assert trained(
            path, TD, one_state(), 5, target_policy=[[1]], theta_step=0.5
        ).value == pytest.approx([10])

    def test_nothing_follows_termination(self, path):
        rows = [(0, 0, 1, 1, 1.0, True), (1, 0, 1, 1, 5.0, False)]
        mdp = FiniteMDP.from_transitions(rows, 0.9, initial={0: 0.5, 1: 0.5})
        assert trained(path, ActorCritic, mdp, 10, critic_step=0.5).value == pytest.approx([1, 50])

    def test_the_jump_to_a_new_start_is_never_learned(self, path):
        mdp = FiniteMDP([[[1, 0]], [[0, 1]]], [1, -1], 0.5)
        options = {"target_policy": [0, 0], "theta_step": 0.5, "lam": 0.5}
        assert trained(path, TD, mdp, 2, **options).value == pytest.approx([2, -2])

    def test_an_illegal_action_is_never_taken_or_maximised_over(self, path):
        mdp = FiniteMDP([[[1], [1]]], [[-1, 0]], 0.9, action_mask=[[True, False]])
        agent = trained(path, ActorCritic, mdp, 20, critic_step=0.5)
        assert agent.value == pytest.approx([-10])
        assert agent.visits[0, 1] == 0
        assert not agent.predict(np.zeros(100, int))[0].any()


class Counter(gym.Env):
    """Two steps; action 6 pays 1. `encode` turns the step count into an observation."""

    action_space = Discrete(2, start=5)

    def __init__(self, space, encode):
        self.observation_space, self.encode = space, encode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.encode(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count += 1
        return self.encode(self.count), float(action == 6), self.count == 2, False, {}


@pytest.mark.parametrize("vectorised", [False, True])
@pytest.mark.parametrize(
    ("space", "encode"),
    [
        (Discrete(3, start=-7), lambda n: n - 7),
        (Tuple([Discrete(2), Discrete(3, start=1)]), lambda n: (1, n + 1)),
        (MultiDiscrete([[2, 3], [3, 2]]), lambda n: np.array([[1, n], [2 - n, 0]])),
        (Dict(z=Discrete(3), a=MultiDiscrete([2, 2])), lambda n: {"z": n, "a": np.array([0, 1])}),
    ],
)
def test_composite_and_shifted_spaces(space, encode, vectorised, tmp_path):
    env = (
        SyncVectorEnv([lambda: Counter(space, encode)] * 2)
        if vectorised
        else Counter(space, encode)
    )
    agent = ActorCritic(env, 0.5, seed=0).learn(3000)
    agent = ActorCritic.load(agent.save(tmp_path / "agent"))
    assert sorted(agent.value[agent.value > 0]) == pytest.approx([1, 1.5], abs=0.01)
    assert agent.predict(encode(0), deterministic=True) == (6, None)
    log = asyncrl.record(Counter(space, encode), agent, 2000, seed=0)
    assert asyncrl.evaluate(log, agent, 0.5).estimate == pytest.approx(1.5, abs=0.01)
    assert ActorCritic(env, 0.5).learn_from(log).value.max() == pytest.approx(1.5, abs=0.01)


def test_masks_from_a_method():
    class Masked(Counter):
        def action_masks(self):
            return [True, self.count == 1]

    for wrap in (
        lambda build: build(),
        lambda build: DummyVecEnv([build]),
        lambda build: SyncVectorEnv([build]),
    ):
        agent = ActorCritic(wrap(lambda: Masked(Discrete(3), int)), 0.5, seed=0).learn(2000)
        assert agent.value[0] == pytest.approx(0.5, abs=0.01)


def test_every_engine_treats_all_of_taxis_actions_as_legal():
    for env in (
        Tape(gym.make("Taxi-v4")),
        gym.make_vec("Taxi-v4", 2),
        DummyVecEnv([lambda: Tape(gym.make("Taxi-v4"))]),
    ):
        assert ActorCritic(env, seed=0).learn(200).frame.legal.all()


class NoDropOff(gym.Wrapper):
    def action_masks(self):
        return np.arange(6) < 5


@pytest.mark.parametrize("kind", [lambda builds: builds[0](), SyncVectorEnv, DummyVecEnv])
def test_a_users_own_mask_counts_on_taxi_too(kind):
    agent = ActorCritic(kind([lambda: NoDropOff(gym.make("Taxi-v4"))]), seed=0).learn(200)
    assert agent.visits.sum(axis=0)[5] == 0


class Subclass(FrozenLakeEnv):
    pass


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: -r), "TransformReward"),
        (
            gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1")),
            "RecordEpisodeStatistics",
        ),
        (Subclass(), "Subclass"),
        (gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (gym.make("FrozenLake-v1", render_mode="human"), "renders"),
        (DummyVecEnv([lambda n=n: FiniteMDPEnv(MDP, n) for n in (3, 4)]), "differ"),
    ],
)
def test_what_must_be_stepped_is_never_compiled_away(env, reason):
    agent = ActorCritic(env)
    assert (agent.engine, reason in agent.engine_reason) == ("python", True)
    with pytest.raises(ValueError, match=reason):
        ActorCritic(env, engine="compiled")


def test_a_reward_wrapper_is_honoured():
    env = gym.wrappers.TransformReward(FiniteMDPEnv(one_state(), 9), lambda reward: -2 * reward)
    assert ActorCritic(env, critic_step=0.5).learn(2000).value == pytest.approx([-20])


def test_the_compiled_loop_explores_as_it_says_and_honours_the_time_limit():
    bandit = FiniteMDP([[[1]] * 4], [[0, 0, 0, 1]], 0.5)
    agent = ActorCritic(
        FiniteMDPEnv(bandit, 8), epsilon=0.4, actor_step=0, pi0=[[0, 0, 0.5, 0.5]], seed=0
    )
    np.testing.assert_allclose(
        agent.learn(10**6).visits[0] / 10**6, [0.1, 0.1, 0.4, 0.4], atol=0.003
    )
    np.testing.assert_allclose(
        np.bincount(agent.predict(np.zeros(10**5, int))[0]) / 10**5, [0.1, 0.1, 0.4, 0.4], atol=0.01
    )
    assert {episode["l"] for episode in agent.ep_info_buffer} == {8}


class Boxed(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = Box(0, 4, (1,), np.float64)

    def observation(self, state):
        return np.array([float(state)])


@pytest.mark.parametrize("kind", ["dense", "sparse", "tiles"])
def test_a_box_learns_as_the_table_of_its_features_does(kind, tmp_path):
    from scipy import sparse

    tiles = features.TileCoding(Box(0, 4, (1,)), 2, 3)
    function = {
        "tiles": tiles,
        "dense": lambda o: tiles(o),
        "sparse": lambda o: sparse.csr_array(tiles(o)[None]),
    }[kind]
    table, options = (
        exact.solve(MDP).pi,
        {"gamma": 0.9, "theta_step": 0.01, "w_step": 0.02, "lam": 0.2},
    )
    functions = {"features": function, "target_policy": lambda obs: table[int(obs[0])]}
    tape = Tape(Boxed(FiniteMDPEnv(MDP, 9)))
    stepped, log = (
        TDC(tape, **functions, **options, seed=0).learn(1200),
        tape.trajectory().replace(behavior_prob=1 / 3),
    )
    numbered = log.replace(obs=log.obs[:, 0], next_obs=log.next_obs[:, 0])
    tabular = TDC(MDP, tiles.matrix(np.arange(5)), table, **options).learn_from(numbered)
    np.testing.assert_allclose(stepped.theta, tabular.theta, atol=1e-12)
    path = TDC(tape, **functions, **options).learn_from(log[:601]).save(tmp_path / "half")
    with pytest.raises(
        ValueError, match="target_policy" if kind == "tiles" else "features and target_policy"
    ):
        TDC.load(path)
    assert_same(TDC.load(path, **functions).learn_from(log[601:]), stepped)


def test_greedy_gq_on_a_vector_of_boxes():
    env = SyncVectorEnv([lambda: Boxed(FiniteMDPEnv(MDP, 20))] * 8)
    agent = GreedyGQ(env, lambda obs: np.arange(5) == obs[0], 0.9, theta_step=0.02, seed=0).learn(
        30_000
    )
    np.testing.assert_allclose(
        agent.value_of(np.arange(4.0)[:, None]), exact.solve(MDP).V[:4], atol=0.5
    )
