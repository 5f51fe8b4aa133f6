"""Logs and policies that go by label, and the formats that they are kept in."""

import pickle
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asyncrl
from asyncrl import FiniteMDP, Trajectory, envs, exact, policies
from asyncrl.files import is_table, write_table
from asyncrl.mdp import counts, csv_format

FORMATS = ["csv", "tsv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "parquet", "xlsx"]
LEGAL = np.array([[True, True], [True, False], [True, True]])
NAMES = {"state_labels": ("new", (1, 2), "gone"), "action_labels": ("wait", "call")}
GONE = np.array([False, False, True])


def chain(states, actions, **options):
    n = len(actions)
    return Trajectory(states[:-1], actions, [1] * n, states[1:], [False] * n, **options)


def by_label(log):
    states, actions = log.state_labels, log.action_labels
    rows = zip(log.obs, log.action, log.next_obs, strict=True)
    return [(states[s], actions[a], states[z]) for s, a, z in rows]


def test_a_dict_is_a_policy():
    policy = {"new": {"wait": 0.25, "call": 0.75}, (1, 2): "wait"}
    table = policies.as_table("policy", policy, LEGAL, GONE, **NAMES)
    assert table.tolist() == [[0.25, 0.75], [1, 0], [0.5, 0.5]]
    assert policies.as_table("policy", {1: 0, 0: 1, 2: 1}, LEGAL).argmax(1).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"new": "wait"}, r"no action for state \(1, 2\)"),
        ({}, "no action for state 'new'"),
        ({"neww": "wait"}, "the state 'neww', which is not one of 'new'"),
        ({"new": "mail"}, "the action 'mail', which is not one of 'wait', 'call'"),
        ({"new": "wait", (1, 2): "call"}, r"action call in state \(1, 2\), where it is illegal"),
        ({"new": {"wait": 0.5}}, "in state 'new' must be 0 or more and sum to 1"),
        ({"new": [0.5, 0.5]}, "or to a dict of actions' probabilities"),
    ],
)
def test_a_bad_dict_is_refused_by_label(policy, message):
    with pytest.raises(ValueError, match=message):
        policies.as_table("policy", policy, LEGAL, GONE, **NAMES)


@pytest.mark.parametrize("suffix", [*FORMATS, "npz"])
def test_a_log_of_text_comes_back_whole(tmp_path, suffix):
    log = chain(["=1+1", "NA", "007", "café", "=1+1"], ["-", "true", "-", "@go"])
    log.save(tmp_path / f"log.{suffix}")
    for back in (Trajectory.load(tmp_path / f"log.{suffix}"), pickle.loads(pickle.dumps(log))):
        assert by_label(back) == by_label(log)
    assert by_label(log[1:2]) == [("NA", "true", "007")]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_model_comes_back_from_each_format(tmp_path, suffix):
    envs.forest().save(path := tmp_path / f"forest.{suffix.upper()}")
    assert is_table(path)
    np.testing.assert_allclose(exact.solve(FiniteMDP.load(path)).V, [26.244, 29.484, 33.484])


def test_a_workbook_holds_no_formula(tmp_path):
    import openpyxl

    write_table(tmp_path / "t.xlsx", pd.DataFrame({"=a": ["=1+1", (1, 2)]}))
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows()]
    assert [(c.value, c.data_type) for c in cells] == [("=a", "s"), ("=1+1", "s"), ("(1, 2)", "s")]


def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    for suffix, extra in (("xlsx", "excel"), ("parquet", "parquet")):
        with pytest.raises(ImportError, match=rf"asyncrl\[{extra}\]"):
            Trajectory.load(tmp_path / f"log.{suffix}")


def test_a_models_columns_may_have_other_names(tmp_path):
    (tmp_path / "m.csv").write_text("Tier,a,sp,p,Margin\nlow,wait,low,1,2\n")
    arguments = csv_format.read(tmp_path / "m.csv", {"state": "tier", "reward": "Margin"})
    assert exact.solve(FiniteMDP(**arguments, gamma=0.5)).values == {"low": pytest.approx(4)}
    with pytest.raises(ValueError, match=r"lacks 'reward'.*columns="):
        csv_format.read(tmp_path / "m.csv", {"state": "tier"})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
@given(st.permutations([1, 2, 3, "top", (0, 1)]), st.permutations([1, 2, 3, "top", (0, 1)]))
def test_a_recording_keeps_both_its_positions_and_its_labels(tmp_path, suffix, ours, theirs):
    log = chain([0, 4, 2, 0], [1, 0, 1], state_labels=ours, action_labels=("a", "b"))
    log.save(tmp_path / f"log.{suffix}")
    back = Trajectory.load(tmp_path / f"log.{suffix}")
    assert back.obs.tolist() == [0, 4, 2]
    assert by_label(back.renumbered(theirs, ("b", "a"))) == by_label(log)


def test_plain_numbers_are_labels_or_positions_and_never_a_guess():
    levels, moves = (1, 2, 3, 4), (1, 2)
    assert chain([1, 4, 2], [1, 1]).renumbered(levels, moves).obs.tolist() == [0, 3]
    assert chain([1, 0, 2], [1, 1]).renumbered(levels, moves).obs.tolist() == [1, 0]
    assert chain([1, 3, 2], [1, 2]).renumbered(levels, moves).obs.tolist() == [0, 2]
    assert chain([1, 3, 2], [1, 1]).renumbered(levels, ("a", "b")).obs.tolist() == [1, 3]
    doubtful = chain([1, 3, 2], [1, 1])
    with pytest.raises(ValueError, match=r"labels .* or positions"):
        doubtful.renumbered(levels, moves)
    assert doubtful.with_numbers_as_labels().renumbered(levels, moves).obs.tolist() == [0, 2]
    with pytest.raises(ValueError, match="the state 7, which is not one of 1, 2, 3, 4"):
        chain([1, 7, 2], [1, 1]).renumbered(levels, moves)


def test_renumbering_moves_the_masks():
    log = chain([0, 0], [0], action_mask=[[True, False]], action_labels=("a", "b"))
    assert log.renumbered(None, ("c", "b", "a")).action_mask.tolist() == [[False, False, True]]


def test_the_model_of_the_counts():
    states, after = ["a", "a", "a", "b"], ["a", "b", "b", None]
    log = Trajectory(states, ["x", "x", "x", "y"], [1, 2, 4, 10], after, [0, 0, 0, 1])
    model = FiniteMDP(**counts.from_trajectory(log), gamma=1)
    assert exact.solve(model).values == pytest.approx({"a": 13.5, "b": 10})  # 1/2 + 3 + 10
    assert model.action_mask.tolist() == [[True, False], [False, True]]
    log = asyncrl.record("FrozenLake-v1", None, 200_000, seed=0)
    model, truth = (
        FiniteMDP(**counts.from_trajectory(log), gamma=0.9),
        FiniteMDP.from_env("FrozenLake-v1"),
    )
    np.testing.assert_allclose(model.P.toarray(), truth.P.toarray(), atol=0.15)
    np.testing.assert_array_equal(model.initial, truth.initial)


def test_minari_keeps_its_masks():
    class Episode(SimpleNamespace):
        def __len__(self):
            return 1

    ends = {"terminations": [False], "truncations": [True]}
    masks = {"action_mask": np.array([[1, 0], [0, 1]], np.int8)}
    log = Trajectory.from_minari(
        [Episode(observations=[0, 1], actions=[0], rewards=[0], infos=masks, **ends)]
    )
    assert (log.action_mask.tolist(), log.next_action_mask.tolist()) == ([[1, 0]], [[0, 1]])


def test_a_buffer_that_hides_time_limits_is_refused():
    from stable_baselines3.common.buffers import ReplayBuffer

    space = gym.spaces.Discrete(2)
    with pytest.raises(ValueError, match="handle_timeout_termination=False"):
        Trajectory.from_replay_buffer(
            ReplayBuffer(4, space, space, handle_timeout_termination=False)
        )


def test_an_agent_goes_by_label_whatever_the_order_of_the_log_or_the_model(cli):
    rows = [
        ("b", "stay", "b", 1, 0),
        ("b", "move", "a", 1, 0),
        ("a", "stay", "a", 1, 1),
        ("a", "move", "b", 1, 0),
    ]
    model, other = (FiniteMDP.from_transitions(each, 0.5, "b") for each in (rows, rows[::-1]))
    agent = asyncrl.QLearning(model, seed=0).learn(5000)
    recorded = asyncrl.record(model, None, 500, 0)
    recorded.save("recorded.csv")
    names = [np.array(model.state_labels)[x] for x in (recorded.obs, recorded.next_obs)]
    moves = np.array(model.action_labels)[recorded.action]
    typed = Trajectory(
        names[0], moves, recorded.reward, names[1], recorded.terminated, behavior_prob=0.5
    )
    for log in (recorded, Trajectory.load("recorded.csv"), typed):
        for policy, env in (
            (agent, None),
            (agent, other),
            (agent.policy, None),
            (exact.solve(other).pi, other),
        ):
            assert asyncrl.evaluate(log, policy, 0.5, env=env).values == pytest.approx(
                {"a": 2, "b": 1}
            )
    assert asyncrl.evaluate(
        Trajectory.load("recorded.csv"), exact.solve(model).pi, 0.5
    ).estimate == pytest.approx(1)


def test_new_states_do_not_inherit_the_labels():
    log = chain([0, 1, 2], [0, 1], state_labels=("a", "b", "c"), action_labels=("x", "y"))
    merged = log.replace(obs=log.obs // 2, next_obs=log.next_obs // 2)
    assert (merged.state_labels, merged.action_labels) == (None, ("x", "y"))
