"""Signals, full disks, forks and the compile cache, in real processes."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, one_state

import asyncrl
from asyncrl import TDC, ActorCritic, PowerLaw, SweepResult, envs, read_log


def start(arguments, folder, **variables):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    out, err = process.communicate(timeout=200)
    assert process.returncode == 0, err
    return out, err


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def _ctrl_c_is_heard():
    """A job that a shell starts in the background inherits an order to ignore it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_ctrl_c_stops_within_a_second_and_leaves_a_usable_agent(engine, tmp_path):
    agent = ActorCritic("FrozenLake-v1", seed=0, engine=engine, tensorboard_log=tmp_path).learn(10)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**9 if engine == "compiled" else 10**7)  # half a minute or so
    assert time.monotonic() - began < 1.5
    assert read_log(agent.log_dir)["Q/tensor"].steps[-1] == agent.num_timesteps
    assert agent.learn(100).visits.sum() == agent.num_timesteps


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_resumed_run_equals_an_unbroken_one(number, tmp_path):
    command, run = (
        ["-m", "asyncrl", "train", "actor-critic", "--env", "Taxi-v4"],
        tmp_path / "runs/ActorCritic_1",
    )
    process = start([*command, "--steps", "1e13"], tmp_path)
    wait_until(
        lambda: (run / "train.json").exists() and asyncrl.load(run / "checkpoint.npz").num_timesteps
    )
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    total = asyncrl.load(run / "checkpoint.npz").num_timesteps + 10**6
    finish(start([*command, "--steps", str(total), "--resume"], tmp_path))
    assert_same(asyncrl.load(run / "checkpoint.npz"), ActorCritic("Taxi-v4", seed=0).learn(total))
    steps = read_log(run)["eval/policy_return"].steps
    assert (steps[0], steps[-1], (np.diff(steps) > 0).all()) == (0, total, True)


def test_a_kill_during_a_save_leaves_the_last_checkpoint(tmp_path):
    code = """import asyncrl
agent = asyncrl.ActorCritic(asyncrl.envs.garnet(10**5))
while True:
    agent.learn(9).save("a")"""
    process = start(["-c", code], tmp_path)
    wait_until(lambda: (tmp_path / "a.npz").exists() and any(tmp_path.glob(".*.partial")))
    process.kill()
    process.communicate()
    agent = ActorCritic.load(tmp_path / "a")
    assert agent.visits.sum() == agent.num_timesteps > 0


def test_a_killed_sweep_resumes(tmp_path):
    words = "-m asyncrl sweep --learner tdc --env asyncrl/Boyan-v0 --seeds 16 --steps 4e6 -o out"
    process = start(words.split(), tmp_path)
    wait_until(lambda: any(tmp_path.glob("out/runs-*.npz")))
    process.kill()
    process.communicate()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs-*.npz")}
    finish(start(words.split(), tmp_path))
    assert len(kept) < 16
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    unbroken = asyncrl.sweep(TDC, "asyncrl/Boyan-v0", {}, 16, 4 * 10**6)
    np.testing.assert_array_equal(
        SweepResult.load(tmp_path / "out").curves["rmsve"], unbroken.curves["rmsve"]
    )


def test_a_full_disk_keeps_the_agent_and_the_last_files(tmp_path):
    agent = ActorCritic("Taxi-v4", seed=0, tensorboard_log=tmp_path).learn(100)
    agent.save(tmp_path / "agent")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (50_000, limits[1])
    )  # writes now fail, as on a full disk
    try:
        with pytest.raises(OSError, match="could not log to"):
            agent.learn(10**5)
        with pytest.raises(OSError, match=r"could not write .*agent"):
            agent.save(tmp_path / "agent")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ActorCritic.load(tmp_path / "agent").num_timesteps == 100
    assert not any(tmp_path.glob(".*"))
    assert_same(agent.learn(100), ActorCritic("Taxi-v4", seed=0).learn(agent.num_timesteps))
    assert read_log(agent.log_dir)["eval/policy_return"].steps[-1] == agent.num_timesteps


def test_clocks_pass_32_bits_and_pi_stays_on_the_simplex():
    agent = ActorCritic(one_state(3, 0), critic_step=PowerLaw(1, 1))
    agent.frame.state["visits"][:] = agent.frame.run.tally["steps"] = 2**32 - 1
    assert (agent.learn(2).num_timesteps, agent.visits.item()) == (2**32 + 1, 2**32 + 1)
    assert agent.Q.item() == pytest.approx(6 / (2**32 + 1))
    pi = ActorCritic(envs.garnet(5), seed=0).learn(5 * 10**7).pi
    np.testing.assert_allclose(pi.sum(axis=1), 1, atol=1e-10)
    assert ((pi == 0) | (pi > 1e-300)).all()


def train_briefly(folder):
    return ActorCritic("FrozenLake-v1", seed=0, tensorboard_log=folder).learn(10**4).Q


def test_workers_forked_after_a_compiled_run(tmp_path):
    expected = train_briefly(tmp_path)
    asyncrl.exact.solve(envs.garnet(50_000))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(
            pool.map_async(train_briefly, [tmp_path] * 2).get(60), [expected] * 2
        )
    assert len(list(tmp_path.iterdir())) == 3


RULE = """
from typing import NamedTuple
import numpy as np
import asyncrl, constants
from asyncrl.agents import PredictionAgent
from asyncrl.jit import compiled

@compiled
class Rule(NamedTuple):
    theta: np.ndarray
    def update(self, x):
        self.theta[0] += constants.increment()

class Counter(PredictionAgent):
    def make_rule(self, theta, w):
        return Rule(theta)
"""
CONSTANTS = (
    "from asyncrl.jit import inline\nSIZE = {}\n@inline\ndef increment():\n    return SIZE\n"
)
COUNT = ["-B", "-c", "import rule; print(rule.Counter('asyncrl/Boyan-v0').learn(10).theta[0])"]


def test_a_cold_cache_is_shared_safely_and_never_goes_stale(tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    (tmp_path / "constants.py").write_text(CONSTANTS.format(1.0))
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    racing = [finish(process) for process in [start(COUNT, tmp_path, **cache) for _ in range(3)]]
    assert {out for out, _ in racing} == {"10.0\n"}
    assert any("compiling" in err for _, err in racing)
    assert finish(start(COUNT, tmp_path, **cache)) == ("10.0\n", "")
    (tmp_path / "constants.py").write_text(CONSTANTS.format(2.0))
    assert finish(start(COUNT, tmp_path, **cache))[0] == "20.0\n"


def test_an_install_with_no_writable_cache_runs(tmp_path):
    """Files stand where the cache folders would go, which stops the superuser too."""
    source, skipped = Path(asyncrl.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, tmp_path / "asyncrl", ignore=skipped)
    for package in (tmp_path / "asyncrl").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    code = "import asyncrl; print(asyncrl.ActorCritic('FrozenLake-v1').learn(10).num_timesteps)"
    out, err = finish(start(["-c", code], tmp_path, **nowhere))
    assert (out, "compiling" in err) == ("10\n", True)


def test_compiled_methods_leave_other_peoples_fields_alone():
    from collections import namedtuple

    import numba

    theirs = namedtuple("Theirs", "step update")(1, 2)
    assert numba.njit(lambda x: x.step + x.update)(theirs) == 3
