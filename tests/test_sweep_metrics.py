"""What a sweep measures: the two returns, a user's own metrics, and the final parameters."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncrl import TD, FiniteMDP, GreedyGQ, QLearning, SweepResult, exact, features, plots, sweep


class Corridor(gym.Env):
    """Three steps. Action a pays a, and action 2 is legal only in the last: the best earns 4."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def action_masks(self):
        return np.array([True, True, self.place >= 2])

    def step(self, action):
        assert self.action_masks()[action]
        self.place += 1
        return self.place, float(action), self.place == 3, False, {}


def corridor_model():
    rows = [(s, a, s + 1, 1, a) for s in range(3) for a in range(3) if a < 2 or s == 2]
    return FiniteMDP.from_transitions(rows, 0.9, initial=0)


def sb3_vector():
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([Corridor] * 2)


CORRIDORS = {
    "model": corridor_model(),
    "single": Corridor,
    "sb3": sb3_vector,
    **{
        mode.name: lambda mode=mode: SyncVectorEnv([Corridor] * 2, autoreset_mode=mode)
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("kind", CORRIDORS)
def test_the_policy_return_leaves_exploration_out(kind):
    result = sweep(QLearning, CORRIDORS[kind], {"epsilon": [1.0]}, 2, 600, points=2, n_jobs=1)
    np.testing.assert_allclose(result.curves["policy_return"][..., -1], 4)
    # Uniform play earns 1/2 + 1/2 + 1, and the mean of 100 episodes has a deviation of 0.11.
    np.testing.assert_allclose(result.curves["episode_return"][..., -1], 2, atol=0.4)
    assert result.metric() == ("relative_regret" if kind == "model" else "policy_return")


@pytest.mark.parametrize(("name", "limit"), [("FrozenLake-v1", 100), ("CliffWalking-v1", 1000)])
def test_a_known_models_policy_return_is_exact(name, limit):
    def earned(agent):
        actions = agent.predict(np.arange(mdp.n_states), deterministic=True)[0]
        return exact.episode_return(mdp, actions, limit)

    mdp = FiniteMDP.from_env(gym.make(name))
    curves = sweep(QLearning, name, {}, 2, 20_000, metrics={"earned": earned}, n_jobs=1).curves
    np.testing.assert_allclose(curves["policy_return"], curves["earned"])


def test_epsilon_is_ranked_by_what_is_learned():
    grid = {"epsilon": [0.0, 1.0]}
    result = sweep(QLearning, Corridor, grid, 5, 300, critic_step=0.5, Q0=0, n_jobs=1)
    assert result.best(by="final")[["epsilon", "mean"]].to_numpy().tolist() == [[1, 4]]


def test_a_prediction_learners_return_is_its_targets():
    target = np.tile([0.25, 0.75, 0], (4, 1))
    for env, tolerance in ((corridor_model(), 1e-12), (Corridor, 0.1)):
        result = sweep(TD, env, {}, 1, 30, target_policy=target, eval_episodes=1000)
        np.testing.assert_allclose(result.curves["policy_return"], 2.25, atol=tolerance)


def test_a_greedy_policy_that_never_ends_is_cut_off():
    def endless():
        return gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda reward: reward)

    result = sweep(QLearning, endless, {}, 1, 1, points=[0], eval_episodes=1)
    assert result.curves["policy_return"].item() == -1000


def test_test_episodes_see_observations_on_the_scale_of_training():
    class Bet(gym.Env):
        """One step, which pays 1 for saying whether the observation is above 100."""

        observation_space, action_space = gym.spaces.Box(0, 200, (1,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.is_high = self.np_random.random() < 0.5
            return np.float32([99 + 2 * self.is_high]), {}

        def step(self, action):
            return np.float32([100]), float(action == self.is_high), True, False, {}

    def make():
        return gym.wrappers.NormalizeObservation(Bet())

    tiles = features.TileCoding(gym.spaces.Box(-3, 3, (1,)), 4)
    result = sweep(GreedyGQ, make, {}, 8, 500, points=[500], features=tiles, eval_episodes=1)
    assert (result.curves["policy_return"] == 1).all()


@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(1, 5), st.sampled_from(["FrozenLake-v1", "Blackjack-v1"]))
def test_measuring_changes_nothing_in_a_run(seed, points, env):
    metrics = {"total": lambda agent: agent.Q.sum(), "steps": lambda agent: agent.num_timesteps}
    result = sweep(
        QLearning, env, {}, [seed], 500, points=points, metrics=metrics, keep_parameters=True
    )
    alone, table = QLearning(env, seed=seed).learn(500), result.to_dataframe()
    np.testing.assert_array_equal(result.parameters[0][0]["Q"], alone.Q)
    assert table["total"].iloc[-1] == alone.Q.sum()
    assert table["steps"].tolist() == table["step"].tolist()


def test_metrics_and_parameters_of_any_name_and_shape_are_stored(tmp_path):
    grid = {"features": {"one": np.ones((4, 1)), "four": np.eye(4)}}
    metrics = {"runs": lambda agent: len(agent.theta), "a/b": lambda agent: True}
    made = sweep(
        TD, corridor_model(), grid, [5, 3], 50, metrics=metrics, keep_parameters=True,
        target_policy=[0, 0, 1, 0], output=tmp_path,
    )  # fmt: skip
    loaded = SweepResult.load(tmp_path)
    assert loaded.to_dataframe().equals(made.to_dataframe())
    np.testing.assert_equal(loaded.parameters, made.parameters)
    assert [row[1]["theta"].shape for row in loaded.parameters] == [(1,), (4,)]
    assert [loaded.best("runs", maximize=x)["mean"].item() for x in (False, True)] == [1, 4]
    with pytest.warns(UserWarning, match="maximize"):
        loaded.best("runs")
    assert set(plots.sensitivity(loaded, "features", "runs").lines[0].get_ydata()) == {1, 4}


def test_a_diverged_run_scores_no_better_in_any_metric():
    metrics = {"one": lambda agent: 1}
    result = sweep(TD, "asyncrl/Baird-v0", {"theta_step": [0.1]}, 1, 10**5, metrics=metrics)
    scores = [result.summary(name)["mean"].item() for name in ("rmspbe", "policy_return", "one")]
    np.testing.assert_equal(scores, [np.inf, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"regret": len}, "column 'regret' already"),
        ({"epsilon": len}, "column 'epsilon' already"),
        ({"Q": lambda agent: agent.Q}, "'Q' must return one number"),
        ({"nothing": lambda agent: None}, "'nothing' must return one number"),
        ({"x": 3}, "function of the agent"),
        ([len], "must be a dict"),
    ],
)
def test_a_faulty_metric_is_refused_before_anything_is_written(metrics, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        sweep(QLearning, "FrozenLake-v1", {"epsilon": [1]}, metrics=metrics, output=tmp_path)
    assert not any(tmp_path.iterdir())


def test_vec_normalize_does_not_rescale_the_policy_return():
    from stable_baselines3.common.vec_env import VecNormalize

    result = sweep(
        QLearning, lambda: VecNormalize(sb3_vector(), norm_obs=False), {}, 1, 600, points=1
    )
    assert result.curves["policy_return"][0, 0, -1] == 4
