"""A folder is resumed by the same experiment, and by no other."""

import functools
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from asyncrl import TD, QLearning, SweepResult, features, sweep
from asyncrl.experiments import workers

BONUS = 0


class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, self.pay * action + BONUS, True, False, {}


def waves(f):
    return lambda state: [1, f(state)]


def lake(scale):
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: scale * r)


def predicting(**given):
    return {"agent_class": TD, "env": "asyncrl/RandomWalk-v0", **given}


def on_a_car(bins):
    env = gym.make("MountainCar-v0")
    tiles = features.TileCoding(env.observation_space, bins)
    return predicting(env=env, features=tiles, target_policy=lambda obs: np.full(3, 1 / 3))


STUDIES = {
    "an attribute": lambda k: {"env": Coin(pay=k + 1)},
    "a factory": lambda k: {"env": lambda: Coin(k + 1)},
    "a partial": lambda k: {"env": functools.partial(Coin, k + 1)},
    "a wrapper": lambda k: {"env": lake(k + 1)},
    "a vector": lambda k: {"env": gym.vector.SyncVectorEnv([Coin, lambda: Coin(k)])},
    "workers": lambda k: {"env": lambda: gym.vector.AsyncVectorEnv([lambda: Coin(k)])},
    "a table": lambda k: {"env": gym.make("FrozenLake-v1", is_slippery=bool(k))},
    "a metric": lambda k: {"env": Coin, "metrics": {"mine": lambda agent: k}},
    "the test episodes": lambda k: {"env": Coin, "eval_episodes": k + 1},
    "a ufunc": lambda k: predicting(features=waves([np.sin, np.cos][k])),
    "a feature map": lambda k: on_a_car(2 + k),
    "an agent": lambda k: predicting(
        env="FrozenLake-v1", target_policy=QLearning("FrozenLake-v1", seed=0).learn(5000 * k)
    ),
}


def run(folder, agent_class=QLearning, **study):
    return sweep(agent_class, seeds=2, total_timesteps=20, output=folder, n_jobs=1, **study)


@pytest.mark.parametrize("difference", STUDIES)
def test_only_the_same_experiment_resumes(difference, tmp_path, monkeypatch):
    study = STUDIES[difference](0)
    run(tmp_path, **study)
    monkeypatch.setattr(workers, "run_batch", None)
    run(tmp_path, **study)
    run(tmp_path, **STUDIES[difference](0))
    with pytest.raises(ValueError, match="different experiment"):
        run(tmp_path, **STUDIES[difference](1))


def test_an_edit_to_the_code_or_its_globals_is_another_experiment(tmp_path, monkeypatch):
    run(tmp_path, env=Coin)
    for edit in ((sys.modules[__name__], "BONUS", 1), (Coin, "reset", lambda self, **_: (1, {}))):
        with monkeypatch.context() as patch:
            patch.setattr(*edit)
            with pytest.raises(ValueError, match="different experiment"):
                run(tmp_path, env=Coin)


@pytest.mark.parametrize("unknown", [threading.Lock, lambda: np.random.default_rng().random()])
def test_what_cannot_be_compared_is_saved_but_never_resumed(unknown, tmp_path):
    def make():
        env = Coin()
        env.handle = unknown()
        return env

    with pytest.warns(UserWarning, match="cannot be resumed"):
        run(tmp_path, env=make)
    with pytest.warns(UserWarning, match="resumed"), pytest.raises(ValueError, match="different"):
        run(tmp_path, env=make)
    assert SweepResult.load(tmp_path).seeds == [0, 1]


def test_another_process_resumes(tmp_path):
    code = "import test_sweep_folders as t\nfor k, f in t.STUDIES.items(): t.run(k, **f(0))"
    for name, study in STUDIES.items():
        run(tmp_path / name, **study(0))
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    variables = os.environ | {"PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=variables, check=True)


def test_a_folder_from_version_1_is_read_and_left_alone(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored/v1/sweep", tmp_path / "old")
    before = SweepResult.load(folder).to_dataframe()
    with pytest.raises(ValueError, match="different experiment"):
        run(folder, env=Coin)
    assert SweepResult.load(folder).to_dataframe().equals(before)


def test_a_cancelled_future_is_an_error(monkeypatch):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        submit = client.submit

        def submit_and_cancel(*arguments, **keywords):
            future = submit(*arguments, **keywords)
            if len(arguments) > 1:
                future.cancel()
            return future

        monkeypatch.setattr(client, "submit", submit_and_cancel)
        with pytest.raises(ConnectionAbortedError, match="cancelled"):
            run(None, env="FrozenLake-v1", client=client)


class AnnotatedCoin(Coin):
    pay: int


def test_a_class_with_annotations_resumes(tmp_path, recwarn):
    first, again = (sweep(QLearning, AnnotatedCoin, {}, 1, 20, output=tmp_path) for _ in range(2))
    assert first.to_dataframe().equals(again.to_dataframe())
    assert not [warning for warning in recwarn if "resumed" in str(warning.message)]
