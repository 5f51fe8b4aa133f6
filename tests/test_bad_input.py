"""Bad input gets an error that names its cause, and leaves the agent as it was."""

import contextlib
import copy
import inspect

import gymnasium as gym
import numpy as np
import pytest
from helpers import ALL, assert_same, make, random_mdp, spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import asyncrl
from asyncrl import TDC, ActorCritic, FiniteMDP, PowerLaw, Trajectory, envs, exact, features, sa

MDP = random_mdp(0, masked=True, episodic=True)
STEP = {"obs": 0, "action": int(MDP.action_mask[0].argmax()), "reward": 1.0, "next_obs": 1}
LOG = asyncrl.record(MDP, None, 400, seed=0)


@pytest.mark.parametrize("learner", [ActorCritic, TDC])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": 5}, "obs 5 is out of range"),
        ({"obs": -1}, "obs -1 is out of range"),
        ({"next_obs": 0.5}, "whole number"),
        ({"action": 3}, "action 3 is out of range"),
        ({"reward": np.nan}, "reward must be finite"),
        ({"reward": np.float32("inf")}, "reward must be finite"),
        ({"behavior_prob": 0}, "behavior_prob"),
        ({"behavior_prob": np.float16(0)}, "behavior_prob"),
        ({"terminated": "no"}, "booleans"),
        ({"next_action_mask": [0, 0, 0]}, "leaves no action"),
        ({"action_mask": [1, 1]}, "shape"),
    ],
)
def test_a_refused_update_changes_nothing(learner, change, message):
    agent = make(learner, MDP, MDP).learn(100)
    twin = copy.deepcopy(agent)
    with pytest.raises(ValueError, match=message):
        agent.update(**STEP | change)
    assert_same(agent.learn(100), twin.learn(100))


@pytest.mark.parametrize("masks", [None, LOG.action_mask])
@pytest.mark.parametrize(
    ("column", "message"), [("next_obs", "out of range"), ("action", "illegal|out of range")]
)
def test_a_log_with_one_bad_row_teaches_nothing(column, message, masks):
    agent, values = ActorCritic(spaces(5, 3)), getattr(LOG, column).copy()
    row = np.flatnonzero(~LOG.action_mask.all(axis=1))[-1]
    values[row] = 9 if column == "next_obs" or masks is None else LOG.action_mask[row].argmin()
    with pytest.raises(ValueError, match=message):
        agent.learn_from(LOG.replace(**{column: values}, action_mask=masks, next_action_mask=None))
    assert_same(agent, ActorCritic(spaces(5, 3)))


def test_a_feature_function_that_fails_late_teaches_nothing():
    box = gym.spaces.Box(0, 2000, (1,))
    env, points = (
        type("Spaces", (), {"observation_space": box, "action_space": gym.spaces.Discrete(1)}),
        np.arange(2001.0)[:, None] + 0.5,
    )
    agent = TDC(env, lambda o: [1.0 if o[0] < 1900 else np.nan], lambda o: 0, lambda o: 0)
    with pytest.raises(ValueError, match="features must be finite"):
        agent.learn_from(
            Trajectory(points[:-1], [0] * 2000, [1] * 2000, points[1:], [False] * 2000)
        )
    assert (agent.num_timesteps, agent.theta.tolist()) == (0, [0])


@pytest.mark.parametrize("reward", [np.nan, np.float32("inf")])
@pytest.mark.parametrize("vectorised", [False, True])
def test_an_environments_bad_reward_is_not_learned(reward, vectorised):
    env = gym.wrappers.TransformReward(envs.FiniteMDPEnv(MDP), lambda _: reward)
    agent = ActorCritic(gym.vector.SyncVectorEnv([lambda: env]) if vectorised else env)
    with pytest.raises(ValueError, match="reward must be finite"):
        agent.learn(5)
    assert agent.num_timesteps == 0


def test_weights_are_never_guessed():
    agent = TDC(spaces(5, 3), target_policy=MDP.uniform_policy)
    with pytest.raises(ValueError, match="with_estimated_behavior"):
        agent.update(**STEP)
    with pytest.raises(ValueError, match="behavior_prob"):
        agent.learn_from(LOG.replace(behavior_prob=None))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ActorCritic("MlpPolicy", "FrozenLake-v1", gamma=0.9), "drop 'MlpPolicy'"),
        (lambda: ActorCritic("CartPole-v1"), "finite observation space"),
        (lambda: ActorCritic("Pendulum-v1"), "action space must be Discrete"),
        (lambda: ActorCritic(MDP, actor_step=1.5), "simplex"),
        (lambda: ActorCritic(MDP, epsilon=2), "epsilon"),
        (lambda: ActorCritic(MDP, Q0=np.zeros((3, 5))), "Q0 must have shape"),
        (lambda: ActorCritic(MDP, pi0=np.full((5, 3), 1 / 3)), "illegal"),
        (lambda: ActorCritic(spaces(10**7, 900)), "GiB"),
        (lambda: ActorCritic(spaces(2, 2)).learn(1), "no environment"),
        (lambda: ActorCritic(MDP).learn(-1), "total_timesteps"),
        (lambda: ActorCritic(MDP).predict(0, action_masks=[0, 0, 0]), "no legal action"),
        (lambda: TDC(MDP), "target_policy is required"),
        (
            lambda: TDC(spaces(2, 2), None, [1, 1], [1, 0]),
            "action 1 in state 1, which behavior_policy never",
        ),
        (lambda: TDC(spaces(2, 2), np.ones((3, 2)), [1, 1]), "one row per state"),
        (lambda: asyncrl.TD(spaces(2, 2), None, [1, 1], w_step=0.1), "has no w_step"),
    ],
)
def test_errors_name_their_cause(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_snapshots_are_read_only_and_make_a_history():
    agent, history = ActorCritic(MDP, seed=0), []
    agent.learn(1000, lambda agent: history.append(agent.Q))
    assert not np.array_equal(history[0], history[-1])
    with pytest.raises(ValueError, match="read-only"):
        agent.pi[0, 0] = 1


junk = st.one_of(
    st.sampled_from(
        [
            None,
            True,
            "",
            "1",
            [],
            {},
            (0, 1),
            [[1], [1, 2]],
            1j,
            10**30,
            np.nan,
            np.inf,
            1e300,
            1e-320,
        ]
    ),
    st.integers(-3, 7),
    st.floats(-2, 2),
    arrays.arrays(
        st.sampled_from([float, int, bool]),
        st.sampled_from([(), (0,), (1,), (3,), (5,), (5, 3), (3, 5), (400,), (5, 3, 5)]),
    ),
)
PROBLEM = {
    "features": np.eye(5),
    "target_policy": MDP.uniform_policy,
    "behavior_policy": MDP.uniform_policy,
}
BOX = gym.spaces.Box(0, 1, (2,))
CALLS = {
    FiniteMDP: {"P": np.full((5, 3, 5), 0.2), "R": np.ones(5), "gamma": 0.9},
    FiniteMDP.from_mdptoolbox: {"P": np.full((3, 5, 5), 0.2), "R": np.ones((5, 3)), "gamma": 0.9},
    FiniteMDP.from_transitions: {"transitions": [(0, 0, 1, 1, 1), (1, 0, 0, 1, 0)], "gamma": 0.9},
    PowerLaw: {"initial": 1, "exponent": 1},
    Trajectory: {
        name: getattr(LOG, name) for name in ("obs", "action", "reward", "next_obs", "terminated")
    },
    envs.FiniteMDPEnv: {"mdp": MDP},
    envs.FiniteMDPVectorEnv: {"mdp": MDP},
    **{
        build: {}
        for build in (
            envs.garnet,
            envs.river_swim,
            envs.forest,
            envs.gambler,
            envs.inventory,
            envs.grid_world,
        )
    },
    exact.solve: {"mdp": MDP},
    exact.evaluate: {"mdp": MDP, "policy": MDP.uniform_policy},
    exact.stationary_distribution: {"mdp": MDP},
    exact.period: {"mdp": MDP},
    exact.td_fixed_point: {"mdp": MDP, **PROBLEM},
    features.aggregation: {"n_states": 5, "groups": 2},
    features.random: {"n_states": 5, "n_features": 2},
    **{
        kind: {"space": BOX}
        for kind in (features.TileCoding, features.Fourier, features.RandomFourier)
    },
    asyncrl.record: {"env": MDP, "policy": None, "n_steps": 10},
    asyncrl.evaluate: {"trajectory": LOG, "target_policy": MDP.uniform_policy, "gamma": 0.9},
    sa.Iterate: {"start": 0.0, "drift": lambda x: -x, "step": PowerLaw(1, 1)},
}
CLEAR = (ValueError, TypeError, asyncrl.DivergenceError, exact.NotConvergedError, gym.error.Error)


def use(result):
    """Whatever was accepted must work, and give finite numbers."""
    if isinstance(result, FiniteMDP):
        return ActorCritic(result, seed=0).learn(50).Q
    if isinstance(result, Trajectory):
        return ActorCritic(spaces(5, 3)).learn_from(result).Q
    if isinstance(result, sa.Iterate):
        return sa.run(result, 20).x
    if isinstance(result, asyncrl.evaluation.Evaluation):
        return result.estimate if result.is_supported else 0
    return next(
        (getattr(result, name) for name in ("V", "theta") if hasattr(result, name)),
        result if isinstance(result, np.ndarray) else 0,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
@settings(max_examples=120)
@given(st.data(), junk)
def test_any_argument_gives_a_result_or_a_clear_error(call, data, value):
    parameters = inspect.signature(call).parameters.values()
    name = data.draw(st.sampled_from([p.name for p in parameters if p.kind is not p.VAR_KEYWORD]))
    with contextlib.suppress(*CLEAR):
        assert np.isfinite(use(call(**CALLS[call] | {name: value}))).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", ALL)
@settings(max_examples=150)
@given(st.data(), junk)
def test_any_argument_of_an_agent_gives_a_result_or_a_clear_error(learner, data, value):
    defaults = {"update": STEP, "predict": {"obs": 0}, "learn": {"total_timesteps": 20}}
    method = data.draw(st.sampled_from(["__init__", *defaults]))
    names = (
        learner.argument_names()
        if method == "__init__"
        else inspect.signature(getattr(learner, method)).parameters
    )
    name = data.draw(
        st.sampled_from(sorted(set(names) - {"self", "tensorboard_log", "progress_bar", "verbose"}))
    )
    with contextlib.suppress(*CLEAR):
        agent = make(learner, MDP, MDP, **{name: value} if method == "__init__" else {})
        if method != "__init__" and not (
            name == "total_timesteps" and np.ndim(value) == 0 and np.any(np.abs(value) > 1e6)
        ):
            getattr(agent, method)(**defaults[method] | {name: value})
        assert np.isfinite(agent.learn(50).value).all()
