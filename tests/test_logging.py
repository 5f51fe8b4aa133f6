import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import one_state
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from asyncrl import TDC, ActorCritic, FiniteMDP, envs, exact, read_log


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def test_the_actor_critics_log(tmp_path):
    agent = ActorCritic("CliffWalking-v1", seed=0, tensorboard_log=tmp_path).learn(2 * 10**6)
    log, stored = read_log(agent.log_dir), EventAccumulator(agent.log_dir).Reload()
    np.testing.assert_array_equal(log["Q/tensor"].values[-1], agent.Q)
    np.testing.assert_array_equal(log["pi/tensor"].values[-1], agent.pi)
    steps = log["Q/tensor"].steps
    assert (steps[0], steps[-1], len(steps) < 120, (steps < 10**4).sum() > 15) == (
        0,
        2 * 10**6,
        True,
        True,
    )
    assert log["eval/policy_return"].values[-1] == pytest.approx(-13, abs=0.01)
    assert log["rollout/ep_rew_mean"].values[-1] < -100
    assert log["train/coverage"].values[[0, -1]].tolist() == [0, 1]
    assert log["exact/policy_loss"].values[0] == pytest.approx(1)
    assert set(stored.Tags()["images"]) == {"Q/heatmap", "pi/heatmap"}
    assert stored.Histograms("Q/histogram")[-1].histogram_value.num == 37 * 4
    assert stored.PluginTagToContent("hparams")


def test_tdcs_log(tmp_path):
    agent = TDC("asyncrl/Baird-v0", seed=0, tensorboard_log=tmp_path).learn(10**4)
    log = read_log(agent.log_dir)
    np.testing.assert_array_equal(log["theta/tensor"].values[-1], agent.theta)
    np.testing.assert_array_equal(log["w/tensor"].values[-1], agent.w)
    assert log["theta/6"].values[0] == 10
    assert (log["exact/rmspbe"].values[0], log["exact/rmsve"].values[0]) == pytest.approx(
        (8.22141, 5.31843), abs=1e-5
    )


def test_every_tag_is_documented(tmp_path):
    text = (Path(__file__).parents[1] / "docs" / "tensorboard.md").read_text(encoding="utf-8")
    for learner, name in ((ActorCritic, "FrozenLake-v1"), (TDC, "asyncrl/Boyan-v0")):
        tags = (
            EventAccumulator(learner(name, tensorboard_log=tmp_path).learn(500).log_dir)
            .Reload()
            .Tags()
        )
        for tag in (
            tag for kind in ("scalars", "tensors", "images", "histograms") for tag in tags[kind]
        ):
            assert tag.startswith("_hparams_") or tag[-1].isdigit() or f"`{tag}`" in text


def test_a_big_table_makes_a_small_log_with_the_headline(tmp_path):
    mdp = envs.garnet(20_000, 8)
    agent = ActorCritic(mdp, seed=0, tensorboard_log=tmp_path).learn(10**6)
    log = read_log(agent.log_dir)
    assert size_of(agent.log_dir) < 12 * 2**20
    np.testing.assert_array_equal(log["Q/tensor"].values[-1], agent.Q)
    assert log["eval/policy_return"].values[-1] == pytest.approx(
        exact.episode_return(mdp, agent.pi, 1000), rel=0.08
    )


def test_points_stay_few_however_long_a_users_own_loop_runs(tmp_path):
    agent = ActorCritic(one_state(), tensorboard_log=tmp_path)
    for _ in range(300_000):
        agent.update(0, 0, 1.0, 0)
    agent.close()
    assert 50 < len(read_log(agent.log_dir)["Q/tensor"].steps) < 150


def test_many_short_calls_make_few_points(tmp_path):
    agent = ActorCritic(one_state(), tensorboard_log=tmp_path)
    for _ in range(5000):
        agent.learn(10)
    agent.close()
    steps = read_log(agent.log_dir)["Q/tensor"].steps
    assert (len(steps) < 500, steps[-1]) == (True, 50_000)


def test_each_agent_has_its_own_run_and_a_resume_does_not_double_back(tmp_path):
    first, second = (
        ActorCritic("FrozenLake-v1", seed=0, tensorboard_log=tmp_path).learn(1000) for _ in range(2)
    )
    assert [Path(agent.log_dir).name for agent in (first, second)] == [
        "ActorCritic_1",
        "ActorCritic_2",
    ]
    path = first.save(tmp_path / "early")
    first.learn(4000)
    resumed = ActorCritic.load(path, gym.make("FrozenLake-v1")).learn(1000)
    steps = read_log(resumed.log_dir)["Q/tensor"].steps
    assert (resumed.log_dir, steps[0], steps[-1], (np.diff(steps) > 0).all()) == (
        first.log_dir,
        0,
        2000,
        True,
    )


def test_updates_are_logged_and_exit_flushes_them(tmp_path):
    code = f"""import asyncrl
def main():
    agent = asyncrl.ActorCritic("FrozenLake-v1", tensorboard_log={str(tmp_path)!r})
    for _ in range(1234):
        agent.update(14, 2, 1.0, 15, True)
main()"""
    subprocess.run([sys.executable, "-c", code], check=True)
    tensor = read_log(tmp_path / "ActorCritic_1")["Q/tensor"]
    assert (tensor.steps[-1], tensor.values[-1, 14, 2], len(tensor.steps) < 60) == (1234, 1, True)


def test_a_callback_stops_the_run_by_returning_false(capsys):
    agent = ActorCritic(one_state()).learn(
        10**9, lambda agent: agent.num_timesteps < 500, progress_bar=True
    )
    assert 500 <= agent.num_timesteps < 1000
    assert "step" in capsys.readouterr().err


def test_a_model_with_no_finite_answer_still_trains_and_logs(tmp_path):
    mdp = FiniteMDP.from_transitions([(0, "loop", 0, 1, 1), (0, "leave", 1, 1, 0)], 1)
    agent = ActorCritic(mdp, tensorboard_log=tmp_path).learn(100)
    assert "convergence unknown" in agent.summary()


def test_the_log_is_never_behind_a_checkpoint(tmp_path):
    def save_and_read(agent):
        agent.save(tmp_path / "agent")
        lags.append(agent.num_timesteps - read_log(agent.log_dir)["eval/policy_return"].steps[-1])

    lags = []
    ActorCritic("FrozenLake-v1", seed=0, tensorboard_log=tmp_path).learn(200, save_and_read)
    assert set(lags) == {0}
