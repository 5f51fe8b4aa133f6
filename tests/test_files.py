import io
import json
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import random_mdp, seeds
from hypothesis import given
from hypothesis import strategies as st

import asyncrl
from asyncrl import TDC, ActorCritic, FiniteMDP, SweepResult, Trajectory, envs, exact

STORED = Path(__file__).with_name("stored") / "v1"
CLEAN = """state,action,next_state,probability,reward
low,wait,low,0.25,1.5
low,wait,high,0.75,0
low,sell,done,1,2
high,sell,done,1,10
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def assert_same_model(one, other):
    for ours, theirs in zip(one.transitions, other.transitions, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    for name in ("gamma", "initial", "terminal", "action_mask", "reward_std"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert (one.state_labels, one.action_labels) == (other.state_labels, other.action_labels)


def load_text(folder, text, encoding="utf-8"):
    (folder / "model.csv").write_bytes(text.encode(encoding))
    return FiniteMDP.load(folder / "model.csv", 0.9)


@given(seeds, st.sampled_from([".npz", ".csv", ""]))
def test_a_model_comes_back_whole(tmp_path, seed, suffix):
    base = random_mdp(seed, episodic=True, masked=True)
    noise = np.where(base.terminal[:, None] | ~base.action_mask, 0, 0.5)
    mdp = FiniteMDP(
        base.P, base.R, 0.8, [0.1, 0.9, 0, 0, 0], base.terminal, base.action_mask, noise
    )
    mdp.save(tmp_path / f"model{suffix}")
    assert_same_model(FiniteMDP.load(tmp_path / f"model{suffix}"), mdp)


@pytest.mark.parametrize(
    "name", ["Taxi-v4", "CliffWalkingSlippery-v1", "asyncrl/Gambler-v0", "asyncrl/Collision-v0"]
)
def test_the_library_survives_a_csv(tmp_path, name):
    mdp = FiniteMDP.from_env(gym.make(name))
    mdp.save(tmp_path / "model.csv")
    assert_same_model(FiniteMDP.load(tmp_path / "model.csv"), mdp)


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        "\ufeff" + SEMICOLONS.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("state,action,next_state,probability", "State,ACTION,Next State,Probability"),
        "My model;;;;\n;;;;\n" + SEMICOLONS.replace("\nhigh", "\n;;;;\n\nhigh") + ";;;;\n",
        CLEAN.replace("0.25", "1/4").replace("0.75", "75%"),
        CLEAN.replace("0.25", '"0,25"').replace("0.75", '"0,75"').replace("1.5", '"1,5"'),
        "\n".join(",".join(line.split(",")[::-1]) + ",note" for line in CLEAN.splitlines()),
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it(tmp_path, text):
    mdp = load_text(tmp_path, text)
    assert_same_model(mdp, load_text(tmp_path, CLEAN))
    assert exact.solve(mdp).values["low"] == pytest.approx((0.375 + 6.75) / 0.775)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("0.75", "0.7"),
            "line 2: the probabilities of state low, action wait sum to 0.95",
        ),
        ("Title\n\n" + CLEAN.replace(",10", ",ten"), "line 7: reward must be a number, not 'ten'"),
        (CLEAN.replace(",2\n", ",\n"), "line 4: reward is missing"),
        (CLEAN.replace("1.5", "1,5"), "line 2: more cells than the header"),
        (CLEAN.replace(",10", ',"1,000"'), "line 5: reward '1,000' could hold a decimal mark"),
        (SEMICOLONS.replace(";10", ";1.000"), "line 5: reward '1.000' could hold a decimal mark"),
        (SEMICOLONS.replace(";10", ";10.5"), "decimal comma and line 5 a decimal point"),
        (CLEAN.replace("wait,high", "wait,High"), "line 3: 'High' and 'high' differ only in case"),
        (CLEAN.replace("reward", "pay"), "lacks 'reward'"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "no header"),
    ],
)
def test_a_bad_csv_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(ValueError, match="not UTF-8"):
        load_text(tmp_path, CLEAN, "utf-16")


def test_labels_stay_text_in_a_csv(tmp_path):
    mdp = FiniteMDP.from_transitions(
        [("=1+1", "@go", "'=x", 1, -1), ("'=x", "-", "=1+1", 1, 0)], 0.9
    )
    mdp.save(tmp_path / "model.csv")
    cells = pd.read_csv(tmp_path / "model.csv")[["state", "action", "next_state"]].stack().dropna()
    assert all(cell.startswith("'") for cell in cells)
    assert_same_model(FiniteMDP.load(tmp_path / "model.csv"), mdp)


def test_what_a_csv_cannot_hold_is_an_error_and_an_npz_keeps_it(tmp_path):
    mdp = envs.grid_world().mdp
    with pytest.raises(ValueError, match=r"cannot keep the label \(0, 0\)"):
        mdp.save(tmp_path / "grid.csv")
    assert not any(tmp_path.iterdir())
    mdp.save(tmp_path / "grid.npz")
    assert_same_model(FiniteMDP.load(tmp_path / "grid.npz"), mdp)


def test_a_users_own_npz(tmp_path):
    np.savez(tmp_path / "mine.npz", P=[[[1.0]]], R=[1.0], gamma=0.5)
    assert pytest.approx([2]) == exact.solve(FiniteMDP.load(tmp_path / "mine.npz")).V


def rewritten(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["asyncrl_header"].tobytes()) | changes.pop("header", {})
    arrays["asyncrl_header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **{k: v for k, v in (arrays | changes).items() if v is not None})
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 3}}, "newer asyncrl"),
        ({"header": {"kind": "model"}}, "holds a model"),
        ({"header": {"class": "TDC"}}, "holds a TDC"),
        (
            {"header": {"observation_space": {"Discrete": {"n": 10**8, "start": 0}}}},
            "must have shape",
        ),
        ({"Q": None}, "lacks 'Q'"),
        ({"Q": np.full((16, 4), np.nan)}, "finite"),
        ({"pi": np.ones((16, 4))}, "sum to 1"),
        ({"visits": np.full((16, 4), -1.0)}, "visit count"),
        ({"streams.state": np.array([99])}, "out of range"),
        ({"Q": np.array([print], object)}, "pickled"),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name(tmp_path, changes, message):
    path = rewritten(ActorCritic("FrozenLake-v1").save(tmp_path / "agent"), **changes)
    with pytest.raises(ValueError, match=rf"agent\.npz.*{message}"):
        ActorCritic.load(path)


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path, place, truncate):
    agent = ActorCritic("FrozenLake-v1", seed=0).learn(500)
    data = bytearray((path := agent.save(tmp_path / "agent")).read_bytes())
    data[int(place * len(data))] ^= 0x55
    path.write_bytes(data[: int(place * len(data))] if truncate else data)
    try:
        np.testing.assert_array_equal(ActorCritic.load(path).Q, agent.Q)
    except ValueError as error:
        assert "agent.npz" in str(error)  # noqa: PT017


def test_a_small_file_that_declares_a_huge_array(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w") as file:
        file.writestr("P.npy", header.getvalue())
    for load in (FiniteMDP.load, Trajectory.load, asyncrl.load):
        with pytest.raises(ValueError, match="declares shape"):
            load(tmp_path / "bomb.npz")


@pytest.mark.parametrize("name", ["model.npz", "model.csv"])
def test_stored_models_open(name):
    np.testing.assert_allclose(
        exact.solve(FiniteMDP.load(STORED / name)).V, [26.244, 29.484, 33.484]
    )


@pytest.mark.parametrize("name", ["trajectory.npz", "trajectory.csv"])
def test_stored_trajectories_open(name):
    log = Trajectory.load(STORED / name)
    assert (log.obs.tolist(), log.reward.tolist()) == ([0, 1], [0.5, -1])
    assert (log.terminated.tolist(), log.behavior_prob.tolist()) == ([False, True], [0.25, 1])


def test_stored_checkpoints_open_and_go_on():
    """Each holds one update on (0, 1, reward 1, 1) with steps of 0.5 or 1/n, from zero."""
    critic = ActorCritic.load(STORED / "actor_critic.npz")
    critic.update(0, 1, 0.0, 1, terminated=True)
    assert critic.Q.tolist() == [[0, 0.5], [0, 0]]  # the mean of 1 and 0, so the clock was kept
    for name, phi in (("tdc_dense.npz", [1, 2]), ("tdc_sparse.npz", [1, 0])):
        linear = TDC.load(STORED / name)
        assert linear.theta.tolist() == linear.w.tolist() == phi  # step·ρ·δ = 1
        assert linear.lam == 0.5


def test_a_stored_sweep_opens():
    """TD on one state that pays 1, at γ = 0, is (1 − step)ⁿ from its value."""
    result = SweepResult.load(STORED / "sweep")
    np.testing.assert_allclose(result.curves["rmsve"][:, 0], [[1, 0.5, 0.25], [1, 0.75, 0.5625]])


@pytest.mark.parametrize("name", ["actor_critic", "dyna", "sarsa", "grown"])
def test_stored_checkpoints_of_version_2_open(name):
    """Each holds one last step that paid 10, in a labelled model or on an integer Box."""
    agent = asyncrl.load(STORED.with_name("v2") / f"{name}.npz")
    assert agent.policy == ({(3, 4): 1} if name == "grown" else {"high": "sell"})
    assert agent.visits.sum() == 1
    assert 0 < agent.value.max() <= 10


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "pq"])
def test_a_table_is_limited_by_its_unpacked_size(tmp_path, monkeypatch, ending):
    path, zeros = tmp_path / f"log.{ending}", np.zeros(5000, int)
    Trajectory(zeros, zeros, zeros, zeros, zeros).save(path)
    assert len(Trajectory.load(path)) == 5000
    # Seven columns take at least 14 bytes a row, so 70,000 in all.
    monkeypatch.setattr("asyncrl.files.formats.MAX_UNPACKED", 60_000)
    if ending in ("csv", "pq"):
        monkeypatch.setattr("asyncrl.validation.MEMORY_LIMIT", 60_000)
    with pytest.raises(ValueError, match=r"log\..*limit"):
        Trajectory.load(path)
