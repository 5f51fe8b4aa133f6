import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import Tape, random_mdp

import asyncrl
from asyncrl import Trajectory, envs


def assert_same_log(one, other):
    pd.testing.assert_frame_equal(one.to_dataframe(), other.to_dataframe(), check_exact=True)


@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", "asyncrl/Inventory-v0", "Blackjack-v1", "CartPole-v1"]
)
def test_a_recording_comes_back_whole(name, tmp_path):
    log = asyncrl.record(name, None, 300, seed=0)
    assert_same_log(log, asyncrl.record(name, None, 300, seed=0))
    assert_same_log(log, Trajectory.from_dataframe(log.to_dataframe()))
    assert (log.stream_start == log.episode_start).all()
    for suffix in ("npz", "csv"):
        log.save(tmp_path / f"log.{suffix}")
        assert_same_log(log, Trajectory.load(tmp_path / f"log.{suffix}"))


@pytest.mark.parametrize("wrap", [lambda env: env, Tape])
def test_a_recording_follows_the_policy_and_the_time_limit(wrap):
    policy = np.tile([0.2, 0.8, 0], (5, 1))
    log = asyncrl.record(wrap(envs.FiniteMDPEnv(random_mdp(0), 4)), policy, 10_000, seed=0)
    assert log.action.mean() == pytest.approx(0.8, abs=0.02)
    np.testing.assert_array_equal(log.behavior_prob, policy[log.obs, log.action])
    np.testing.assert_array_equal(log.truncated, np.arange(10_000) % 4 == 3)
    np.testing.assert_allclose(
        log.with_estimated_behavior().behavior_prob, log.behavior_prob, atol=0.05
    )


def test_a_csv_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffRun 7\n\nAction;Obs;Next Obs;Reward;Terminated;Behaviour Prob\n"
    text += "1;0;1;0,5;FALSE;0,25\n;;;;;\n0;1;0;-1;TRUE;1\n"
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    expected = Trajectory([0, 1], [1, 0], [0.5, -1], [1, 0], [False, True], behavior_prob=[0.25, 1])
    assert_same_log(Trajectory.load(tmp_path / "log.csv"), expected)
    (tmp_path / "log.csv").write_text(text.replace("TRUE;1", "TRUE;"), encoding="utf-8")
    with pytest.raises(ValueError, match="line 6: behavior_prob is missing"):
        Trajectory.load(tmp_path / "log.csv")


def test_a_jump_begins_a_stream_but_not_an_episode():
    log = Trajectory([0, 1, 5, 6], [0] * 4, [0] * 4, [1, 2, 6, 7], [False] * 4)
    assert (log.stream_start.tolist(), log.episode_start.sum()) == ([True, False, True, False], 1)


@pytest.mark.filterwarnings("ignore")
def test_from_minari(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make("Blackjack-v1")
    episode = EpisodeBuffer(
        observations=([12, 15, 22], [3, 3, 3], [0, 0, 0]),
        actions=[1, 1],
        rewards=[0, -1],
        terminations=[False, True],
        truncations=[False, False],
        infos={"behavior_prob": [1.0, 0.5, 0.25]},
    )
    log = Trajectory.from_minari(minari.create_dataset_from_buffers("cards-v0", [episode], env))
    hands = [(12, 3, 0), (15, 3, 0), (22, 3, 0)]
    expected = Trajectory(hands[:2], [1, 1], [0, -1], hands[1:], [0, 1], behavior_prob=[0.5, 0.25])
    assert_same_log(log, expected)


def test_from_a_replay_buffer_that_has_wrapped_around():
    from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer

    spaces = gym.spaces.Discrete(99), gym.spaces.Discrete(2)
    buffer = ReplayBuffer(8, *spaces, n_envs=2)
    for t in range(6):
        obs, done = np.array([t, 50 + t]), np.array([t == 3, t == 4])
        buffer.add(
            obs, obs + 1, np.zeros(2), obs * 1.0, done, [{}, {"TimeLimit.truncated": t == 4}]
        )
    log = Trajectory.from_replay_buffer(buffer)
    assert log.obs.tolist() == log.reward.tolist() == [2, 3, 4, 5, 52, 53, 54, 55]
    assert (log.obs[log.terminated].tolist(), log.obs[log.episode_start].tolist()) == ([3], [4, 55])
    assert (log.obs[log.stream_start].tolist(), log.behavior_prob) == ([2, 4, 52, 55], None)
    with pytest.raises(TypeError, match="RolloutBuffer"):
        Trajectory.from_replay_buffer(RolloutBuffer(8, *spaces))
