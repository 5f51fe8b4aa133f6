"""Reading a log, and finding a better policy in it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import asyncrl
from asyncrl import Trajectory, envs, improve


def recording(n_rows):
    return asyncrl.record(envs.FiniteMDPEnv(envs.garnet(700, 25, 20, 0.9, 1), 20), None, n_rows, 0)


def customers(log):
    """As a company would keep it: text, in order of time, and with no next state."""
    rows = np.arange(len(log))
    columns = {
        "customer": rows // 20,
        "date": pd.date_range("2024-01-01", periods=20).strftime("%Y-%m-%d")[rows % 20],
        "state": np.char.add("segment ", log.obs.astype(str)),
        "action": np.char.add("offer ", log.action.astype(str)),
        "reward": log.reward.round(2),
        "done": rows % 20 == 19,
    }
    return pd.DataFrame(columns).sort_values("date", kind="stable")


def reading(n=2 * 10**6):
    log = recording(n)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, frame in (("as saved", log.to_dataframe()), ("customers", customers(log))):
            frame.to_csv(path, index=False)
            ours, peer = (lambda: Trajectory.load(path), n), (lambda: pd.read_csv(path), n)
            yield f"Trajectory.load, 2·10⁶ rows, {name}", ours, "pandas.read_csv", peer, 0.5


def improving(n=10**6):
    log = recording(n)
    ours = (lambda: improve(log, 0.9, seed=0), n)
    peer = (lambda: asyncrl.evaluate(log, "logged", 0.9, seed=0), n)
    yield "improve, 10⁶ rows", ours, "evaluate", peer, None


WORKLOADS = (reading, improving)
