"""The environment that is learned is the user's: every kind of space in every kind of container."""

import functools
import warnings
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as vector_wrappers
from helpers import assert_same
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

import asyncrl
from asyncrl import ActorCritic, FiniteMDP, QLearning
from asyncrl.agents import per_pair
from asyncrl.frames import seen
from asyncrl.jit import compiled
from asyncrl.schedules import StepSizes

# Each space, and its element for the numbers 0 to 3.
OBSERVATIONS = {
    "Discrete": (Discrete(4), lambda n: n),
    "shifted": (Discrete(4, start=-2), lambda n: n - 2),
    "int32": (Discrete(4, dtype=np.int32), np.int32),
    "MultiDiscrete": (MultiDiscrete([2, 2]), lambda n: np.array(divmod(n, 2))),
    "MultiBinary": (MultiBinary(2), lambda n: np.array(divmod(n, 2), np.int8)),
    "Tuple": (Tuple([Discrete(2), Discrete(2)]), lambda n: divmod(n, 2)),
    "Dict": (Dict(a=Discrete(2), b=Discrete(2)), lambda n: {"a": n // 2, "b": n % 2}),
    "integer Box": (Box(0, 9, (2,), np.int64), lambda n: np.array([n, 7])),
    "picture": (Box(0, 255, (4, 4, 3), np.uint8), lambda n: np.full((4, 4, 3), n, np.uint8)),
    "Dict with a Box": (
        Dict(place=Box(0, 9, (1,), np.int32), key=Discrete(2)),
        lambda n: {"place": np.array([n], np.int32), "key": 1},
    ),
    "too large to list": (MultiDiscrete([1000] * 5), lambda n: np.array([n, 5, 999, 0, n])),
}
ACTIONS = dict(list(OBSERVATIONS.items())[:7])


class Stairs(gym.Env):
    """Odd actions climb, and the top ends the episode. The reward names the state and action."""

    def __init__(self, observations="Discrete", actions="Discrete"):
        self.observation_space, self.encode = OBSERVATIONS[observations]
        self.action_space, encode = ACTIONS[actions]
        self.known_actions = [self.flat(encode(n)) for n in range(4)]

    def flat(self, action):
        return gym.spaces.flatten(self.action_space, action).tolist()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return self.encode(0), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        number, before = self.known_actions.index(self.flat(action)), self.height
        self.height += number % 2
        return (
            self.encode(self.height),
            10.0 * before + number,
            self.height == 3,
            False,
            self.info(),
        )

    def info(self):
        return {}


@compiled
class TallyRule(NamedTuple):
    step: StepSizes

    def update(self, x):
        x.here.rewards[x.action] += x.reward
        x.here.arrivals[x.action] += x.next_state
        x.here.endings[x.action] += x.discount == 0
        return 0.0


class Tally(QLearning):
    """Adds up what it is shown, so that one false transition in a run is seen."""

    rule = TallyRule
    fields = dict.fromkeys(("rewards", "arrivals", "endings"), per_pair(logged=True))


def assert_only_true_transitions(agent):
    heights, numbers = np.indices((3, 4))
    visits, reached = agent.visits[:3], heights + numbers % 2
    assert visits.sum() == agent.num_timesteps > 0
    np.testing.assert_array_equal(agent.rewards[:3], visits * (10 * heights + numbers))
    np.testing.assert_array_equal(agent.arrivals[:3], visits * reached)
    np.testing.assert_array_equal(agent.endings[:3], visits * (reached == 3))


def sync(mode, **options):
    return lambda build: SyncVectorEnv([build] * 2, autoreset_mode=mode, **options)


CONTAINERS = {
    "single": lambda build: build(),
    "Monitor": lambda build: Monitor(gym.wrappers.RecordEpisodeStatistics(build())),
    **{mode.value: sync(mode) for mode in AutoresetMode},
    **{f"{mode.value}, no copy": sync(mode, copy=False) for mode in AutoresetMode},
    **{
        f"{mode.value}, list of infos": lambda build, mode=mode: vector_wrappers.DictInfoToList(
            sync(mode)(build)
        )
        for mode in AutoresetMode
    },
    "statistics": lambda build: vector_wrappers.RecordEpisodeStatistics(SyncVectorEnv([build] * 2)),
    "async": lambda build: AsyncVectorEnv([build] * 2),
    "DummyVecEnv": lambda build: DummyVecEnv([build] * 2),
    "VecMonitor": lambda build: VecMonitor(DummyVecEnv([build] * 2)),
    "SubprocVecEnv": lambda build: SubprocVecEnv([build] * 2, "fork"),
}


@pytest.fixture(params=CONTAINERS)
def contain(request):
    made = []

    def make(build):
        made.append(CONTAINERS[request.param](lambda: gym.wrappers.TimeLimit(build(), 5)))
        return made[-1]

    yield make
    for env in made:
        env.close()


@pytest.mark.parametrize(
    "kinds",
    [*((name, "Discrete") for name in OBSERVATIONS), *(("Tuple", name) for name in ACTIONS)],
)
def test_every_space_in_every_container(kinds, contain):
    agent = Tally(contain(lambda: Stairs(*kinds)), epsilon=1, seed=0).learn(300)
    assert_only_true_transitions(agent)
    assert agent.visits[:3].all()


class Reporting(Stairs):
    """Its info forbids action 0."""

    def __init__(self, form=np.array):
        super().__init__()
        self.form = form

    def info(self):
        return {"action_mask": self.form([0, 1, 1, 1])}


class Stricter(gym.Wrapper):
    def action_masks(self):
        return [False, True, False, True]


class Reversed(gym.Wrapper):
    """Numbers the actions backwards, and mends the info but not the method inside."""

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs, {"action_mask": info["action_mask"][::-1]}

    def step(self, action):
        *outcome, info = self.env.step(3 - action)
        return *outcome, {"action_mask": info["action_mask"][::-1]}


class WithMethod(Reporting):
    def action_masks(self):
        return self.info()["action_mask"]


class ByParts(Stairs):
    def action_masks(self):
        return np.array([1, 0, 0, 1], bool)


class ByTuple(Stairs):
    def info(self):
        return {"action_mask": (np.array([1, 0], np.int8), np.array([0, 1], np.int8))}


@pytest.mark.parametrize(
    ("build", "taken"),
    [
        (Reporting, [1, 2, 3]),
        (lambda: Reporting(list), [1, 2, 3]),
        (lambda: Stricter(Reporting()), [1, 3]),
        (lambda: Reversed(WithMethod()), [0, 1, 2]),
        (lambda: ByParts(actions="MultiDiscrete"), [1]),
        (lambda: ByParts(actions="MultiBinary"), [1]),
        (lambda: ByTuple(actions="Tuple"), [1]),
    ],
)
def test_every_mask_in_every_container(build, taken, contain):
    agent = Tally(contain(build), epsilon=1, seed=0).learn(200)
    assert np.flatnonzero(agent.visits.sum(axis=0)).tolist() == taken


def test_a_mask_by_parts_in_predict_update_and_record():
    env = ByParts(actions="MultiDiscrete")
    agent = QLearning(env, seed=0)
    actions, _ = agent.predict(np.zeros(50, int), action_masks=np.tile([1, 0, 0, 1], (50, 1)))
    assert (actions == [0, 1]).all()
    with pytest.raises(ValueError, match="illegal"):
        agent.update(0, [0, 0], 0.0, 0, action_mask=[1, 0, 0, 1])
    log = asyncrl.record(env, None, 30, seed=0)
    assert agent.learn_from(log).visits.sum(axis=0).tolist() == [0, 30, 0, 0]


def test_each_copy_of_a_vec_env_gets_its_own_tuple_from_predict():
    env = DummyVecEnv([lambda: Stairs(actions="Tuple")] * 2)
    Q0 = np.eye(4)[[1, 3, 0, 0]]
    assert QLearning(env, Q0=Q0).predict(np.array([0, 1]), deterministic=True)[0] == [
        (0, 1),
        (1, 1),
    ]
    alone = QLearning(Stairs(actions="Tuple"), Q0=Q0)
    assert alone.predict(np.array([0, 1]), None, [True, True], True)[0] == [(0, 1), (1, 1)]


class Listener(BaseCallback):
    def __init__(self):
        super().__init__()
        self.rewards, self.endings = 0.0, []

    def _on_step(self):
        self.rewards += self.locals["rewards"].sum()
        assert isinstance(self.locals["infos"], list)
        for done, info in zip(self.locals["dones"], self.locals["infos"], strict=True):
            if done:
                self.endings.append((info["terminal_observation"], info["TimeLimit.truncated"]))
        return True


def test_a_callback_sees_every_step_and_ending(contain):
    agent, listener = Tally(contain(Stairs), epsilon=1, seed=0), Listener()
    agent.learn(200, listener)
    assert listener.rewards == agent.rewards.sum()
    assert len(listener.endings) == len(agent.ep_info_buffer)
    assert all(is_cut == (height < 3) for height, is_cut in listener.endings)


@pytest.mark.parametrize("name", ["single", "DummyVecEnv", "VecMonitor", "SubprocVecEnv"])
@pytest.mark.filterwarnings("ignore")
def test_evaluating_on_the_training_environment_teaches_nothing_false(name):
    env = CONTAINERS[name](lambda: gym.wrappers.TimeLimit(Stairs(), 5))
    callbacks = [EvalCallback(env, n_eval_episodes=2, eval_freq=7, verbose=0), Listener()]
    assert_only_true_transitions(Tally(env, epsilon=1, seed=0).learn(300, callbacks))
    env.close()


def test_a_callback_that_costs_the_speed_says_so_once():
    agent = QLearning("FrozenLake-v1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        agent.learn(5, Listener()).learn(5, Listener())
    [notice] = caught
    assert ("To keep the speed" in str(notice.message), notice.filename) == (True, __file__)


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_models_discount_is_found_through_any_container(name):
    env = CONTAINERS[name](lambda: gym.make("asyncrl:asyncrl/Forest-v0"))
    assert QLearning(env).gamma == 0.9
    env.close()


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def double_the_prize(env):
    env.unwrapped.P[14][2][0] = (1.0, 15, 2.0, True)


def doubled(step):
    @functools.wraps(step)
    def patched(*arguments):
        obs, reward, *rest = step(*arguments)
        return obs, 2 * reward, *rest

    return patched


@pytest.mark.parametrize("when", ["before the agent is made", "before learn", "between calls"])
@pytest.mark.parametrize("what", ["table", "instance", "class", "wrapper class"])
def test_each_call_learns_the_environment_as_it_is_then(what, when, monkeypatch):
    env = lake()
    edit = {
        "table": lambda: double_the_prize(env),
        "instance": lambda: setattr(env.unwrapped, "step", doubled(env.unwrapped.step)),
        "class": lambda: monkeypatch.setattr(FrozenLakeEnv, "step", doubled(FrozenLakeEnv.step)),
        "wrapper class": lambda: monkeypatch.setattr(type(env), "step", doubled(type(env).step)),
    }[what]
    if when == "before the agent is made":
        edit()
    agent = QLearning(env, 0.9, 1.0, 1.0, seed=0)
    if when == "between calls":
        assert agent.learn(20_000).verdict()[0]
    if when != "before the agent is made":
        edit()
        assert not agent.verdict()[0]
    assert agent.learn(20_000).value[0] == pytest.approx(2 * 0.9**5)
    assert agent.verdict()[0] is (True if what == "table" else None)


def test_a_wrapper_that_moves_the_start_has_no_table():
    class LateStart(gym.Wrapper):
        def reset(self, **options):
            self.env.reset(**options)
            self.unwrapped.s = 14
            return 14, {}

    with pytest.raises(ValueError, match="where episodes start"):
        FiniteMDP.from_env(LateStart(lake()))


def test_gymnasiums_derived_render_modes_work_on_our_ids():
    env = gym.make("asyncrl/GridWorld-v0", render_mode="rgb_array_list")
    QLearning(env, seed=0).learn(3)
    assert len(env.render()) == 4


def test_a_reward_in_an_array_of_one_is_that_reward():
    env = gym.wrappers.TransformReward(gym.wrappers.TimeLimit(Stairs(), 5), np.atleast_1d)
    assert_only_true_transitions(Tally(env, epsilon=1, seed=0).learn(100))
    with pytest.raises(ValueError, match="one number"):
        QLearning(gym.wrappers.TransformReward(Stairs(), lambda r: np.ones(2))).learn(1)


@pytest.mark.parametrize("name", ["Discrete", "Tuple", "Dict", "picture"])
def test_the_result_of_reset_is_not_an_observation(name):
    with pytest.raises(ValueError, match=r"obs, info = env\.reset"):
        QLearning(Stairs(name)).predict(Stairs(name).reset())


@pytest.mark.parametrize("name", list(OBSERVATIONS)[7:])
def test_a_table_that_grows_is_the_listed_one_and_keeps_its_states(name, tmp_path):
    envs = [gym.wrappers.TimeLimit(Stairs(kind), 5) for kind in (name, "Discrete")]
    grown, listed = (ActorCritic(env, 0.5, 0.5, seed=0).learn(400) for env in envs)
    assert_same(grown, listed)
    loaded, encode = ActorCritic.load(grown.save(tmp_path / "agent")), OBSERVATIONS[name][1]
    actions = [loaded.predict(encode(n), deterministic=True)[0] for n in range(3)]
    assert actions == listed.pi[:3].argmax(axis=1).tolist() == list(loaded.policy.values())
    np.testing.assert_array_equal(loaded.action_probabilities(encode(9)), [0.25] * 4)
    assert len(loaded.Q) == 4
    logs = [asyncrl.record(env, None, 200, seed=0) for env in envs]
    assert_same(loaded.learn_from(logs[0]), listed.learn_from(logs[1]))


class Clock(gym.Env):
    observation_space = Dict(time=Box(0, np.inf, (1,)), note=Text(9))
    action_space, time = Discrete(2), 0

    def reset(self, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        self.time += 1
        return {"time": np.array([self.time], np.float32), "note": "tick"}, 0.0, False, False, {}


def test_states_that_never_repeat_meet_a_limit(monkeypatch):
    monkeypatch.setattr(seen, "MOST_STATES", 50)
    agent = QLearning(Clock())
    with pytest.raises(ValueError, match=r"keeps producing new states.*LinearActorCritic"):
        agent.learn(100)
    assert (agent.num_timesteps, next(iter(agent.policy))) == (49, ((1.0,), "tick"))


def test_the_log_of_a_table_that_grows_reads_back(tmp_path):
    agent = QLearning(Clock(), seed=0, tensorboard_log=tmp_path).learn(30)
    tables = asyncrl.read_log(agent.log_dir)["Q/tensor"].values
    assert np.isnan(tables[0]).all()
    np.testing.assert_array_equal(tables[-1], agent.Q)
