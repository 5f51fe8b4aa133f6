"""Logs as companies keep them."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import random_mdp, seeds
from hypothesis import given

import asyncrl
from asyncrl import FiniteMDP, Trajectory, envs, exact

TIERS, OFFERS = (
    np.array(["new", "gold", "risky", "lapsed", "gone"]),
    np.array(["none", "mail", "call"]),
)
MODEL = random_mdp(3, episodic=True)
CLEAN = """customer,date,state,action,reward,done
ann,2024-01-31,new,mail,0.25,0
bob,2024-01-31,new,none,-3,0
ann,2024-02-13,café,none,1200.25,1
bob,2024-03-01,new,mail,2,1
"""


def steps(log):
    names, moves = log.state_labels, log.action_labels
    columns = (log.obs, log.action, log.reward, log.next_obs, log.terminated)
    return [
        (names[s], moves[a], r, None if end else names[z])
        for s, a, r, z, end in zip(*columns, strict=True)
    ]


def load_text(folder, text, **options):
    (folder / "log.csv").write_text(text, encoding="utf-8")
    return Trajectory.load(folder / "log.csv", **options)


def customers(n_rows, seed, limit=None, model=MODEL):
    """A frame in order of time, and the log that it was made from."""
    log = asyncrl.record(envs.FiniteMDPEnv(model, limit), None, n_rows, seed)
    log = log[: np.flatnonzero(log.episode_start)[-1]]
    who = np.cumsum(log.episode_start)
    frame = pd.DataFrame(
        {
            "account": who,
            "visit": np.arange(len(log)) - np.flatnonzero(log.episode_start)[who - 1],
            "s": TIERS[log.obs],
            "a": OFFERS[log.action],
            "r": log.reward,
            "sp": TIERS[log.next_obs],
            "done": log.terminated,
            "propensity": log.behavior_prob,
        }
    )
    return frame.sort_values(["visit", "account"], ignore_index=True), log


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("1200.25", '"1,200.25"').replace(",-3", ",(3)"),
        CLEAN.replace("1200.25", '"$1,200.25"').replace(",-3", ",($3.00)"),
        CLEAN.replace(",", ";").replace("0.25;0", "0,25;0").replace("1200.25", "1.200,25"),
        CLEAN.replace("café", "cafe\u0301"),
        CLEAN.replace("2024-01-31", "31/01/2024")
        .replace("2024-02-13", "13/02/2024")
        .replace("2024-03-01", "01/03/2024"),
        CLEAN.replace("2024-01-31", "1/31/24")
        .replace("2024-02-13", "2/13/24")
        .replace("2024-03-01", "3/1/24"),
        CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-13", '"February 13, 2024"'),
        "Export\n\n" + CLEAN.replace("customer,date,state", "Customer ID,Date,STATE") + ",,,,,\n",
        "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    ],
)
def test_a_log_as_a_spreadsheet_means_it(tmp_path, text):
    assert steps(load_text(tmp_path, text)) == [
        ("new", "mail", 0.25, "café"),
        ("café", "none", 1200.25, None),
        ("new", "none", -3, "new"),
        ("new", "mail", 2, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("customer", "who"), "line 3: another row has the same date.*episode="),
        (
            CLEAN.replace("2024-01-31", "02/01/2024")
            .replace("2024-02-13", "01/02/2024")
            .replace("2024-03-01", "03/03/2024"),
            "day or the month first",
        ),
        (CLEAN.replace("2024-03-01", "soon"), "line 5: date must be a number or a date"),
        (CLEAN.replace("bob,2024-03", ",2024-03"), "line 5: customer is missing"),
        (CLEAN.replace("01,new", "01,New"), "differ only in case"),
        (CLEAN.replace("01,new", "01,new."), "differ only in how they are typed"),
        ("s,a,r,sp,done\n0,0,0,1,0\nNA,0,0,1,1\n", "line 3: obs is missing"),
        (CLEAN.replace("done", "left"), "'terminated': 'left'"),
        (CLEAN.replace("done", "s").replace("state", "observation"), "could be the obs column"),
        (CLEAN.replace("reward", "margin"), r"lacks 'reward'.*columns="),
        (CLEAN.replace(",-3", ",€3").replace(",2,", ",$2,"), "mixes currencies"),
        ("customer,s,a,r,done\n1,x,u,0,1\n1,y,u,0,0\n", "line 3: .* after its episode has ended"),
        ("customer,month,s,a,r\n1,2,x,u,0\n1,1,y,u,0\n", "line 3: month goes back.*time="),
        ("s,a,r\nx,u,0\ny,u,0\n", "nothing shows where its episodes end"),
    ],
)
def test_what_is_ambiguous_says_what_to_pass(tmp_path, text, message):
    text += "cy,2024-05-01,new,mail,2,1\n" * ("left" in text)
    with pytest.raises(ValueError, match=message):
        load_text(tmp_path, text)


@given(seeds)
def test_the_order_of_the_rows_and_next_obs_make_no_difference(seed):
    frame, log = customers(100, seed)
    expected = steps(log.replace(state_labels=TIERS, action_labels=OFFERS))
    for table in (frame, frame.drop(columns="sp"), frame.assign(sp=frame.sp.mask(frame.done))):
        found = Trajectory.from_dataframe(
            table.sample(frac=1, random_state=seed), "account", "visit"
        )
        assert steps(found) == expected
        np.testing.assert_array_equal(found.episode_start, log.episode_start)


def test_interleaved_rows_give_the_truth_or_ask_for_the_episode():
    frame, _ = customers(20_000, 0)
    policy = dict.fromkeys(TIERS[:4], "mail")
    with pytest.raises(ValueError, match=r"interleaved.*episode="):
        asyncrl.evaluate(Trajectory.from_dataframe(frame), policy, 0.9)
    with pytest.raises(ValueError, match="episode='account'"):
        Trajectory.from_dataframe(frame.drop(columns="sp"))
    with pytest.raises(ValueError, match="time="):
        Trajectory.from_dataframe(frame.sample(frac=1, random_state=0), "account")
    result = asyncrl.evaluate(
        Trajectory.from_dataframe(frame, "account"), policy, 0.9, confidence=0.999
    )
    assert (
        result.low < MODEL.initial @ exact.evaluate(MODEL, [1] * 5) < result.high < result.low + 0.5
    )


def test_cutting_episodes_off_does_not_make_terminations_more_frequent():
    frame, log = customers(60_000, 0, limit=2)
    found = Trajectory.from_dataframe(frame.drop(columns="sp"), "account", "visit")
    assert found.terminated.mean() == pytest.approx(log.terminated[log.episode_start].mean())


def test_a_last_row_may_hold_only_the_final_state(tmp_path):
    text = "user,s,a,r\n" + "".join(f"{i},new,mail,1\n{i},gone,,\n" for i in range(5))
    log = load_text(tmp_path, text + "9,new,none,2\n9,new,,\n")
    assert steps(log) == [("new", "mail", 1, None)] * 5 + [("new", "none", 2, "new")]


def test_last_row_says_how_episodes_end(tmp_path):
    text = "user,s,a,r\n1,x,u,1\n1,y,u,2\n2,x,u,3\n"
    over = [("x", "u", 1, "y"), ("y", "u", 2, None), ("x", "u", 3, None)]
    assert steps(load_text(tmp_path, text, last_row="terminated")) == over
    assert steps(load_text(tmp_path, text, last_row="truncated")) == over[:1]


def test_a_state_may_be_several_columns():
    frame = pd.read_csv(io.StringIO("tier,age,a,r,done\ngold,1,u,1,0\ngold,2,u,2,1\n"))
    log = Trajectory.from_dataframe(frame, columns={"state": ["tier", "age"]})
    assert steps(log) == [(("gold", 1), "u", 1, ("gold", 2)), (("gold", 2), "u", 2, None)]


@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_blank_next_obs_is_ignored_only_where_a_row_terminates(blank):
    assert Trajectory([0, 1], [0, 0], [0, 1], [1, blank], [False, True]).obs.dtype.kind == "i"
    frame = pd.DataFrame({"s": [0, 1], "a": 0, "r": 0, "sp": [blank, 1], "done": [False, True]})
    with pytest.raises(ValueError, match="row 0: next_obs is missing"):
        Trajectory.from_dataframe(frame)


def test_a_typed_number_far_down_a_long_file(tmp_path):
    text = "s,a,r,sp,done\n" + "0,0,0.25,0,0\n" * 3000 + '0,0,"1,200.25",0,0\n0,0,(3),top,1\n'
    log = load_text(tmp_path, text)
    assert (log.reward[-3:].tolist(), log.state_labels) == ([0.25, 1200.25, -3], (0, "top"))


def test_streams_with_no_end_flags_each_have_a_start():
    stay = 0.9 * np.eye(4) + [0.1, 0, 0, 0]
    model = FiniteMDP(stay[:, None], [0, 1, 2, 3], 0.9, initial=[0.5, 0.1, 0.2, 0.2], terminal=[])
    log = asyncrl.record(envs.FiniteMDPEnv(model, 10), None, 40_000, 0)
    bare = log.replace(truncated=None, episode_start=None)
    truth = model.initial @ exact.evaluate(model, [0] * 4)
    assert asyncrl.evaluate(bare, [0] * 4, 0.9).estimate == pytest.approx(truth, rel=0.1)


def test_levels_are_labels_in_the_model_the_policy_and_the_log(cli):
    base = random_mdp(2, n_states=4)
    levels = FiniteMDP(
        base.P, base.R + 5, 0.9, 0, state_labels=[1, 2, 3, 4], action_labels=[1, 2, 3]
    )
    levels.save("model.csv")
    log = asyncrl.record(envs.FiniteMDPEnv(base, 20), None, 30_000, 0)
    frame = pd.DataFrame(
        {"s": log.obs + 1, "a": log.action + 1, "r": log.reward + 5, "sp": log.next_obs + 1}
    )
    frame.assign(episode=np.cumsum(log.episode_start)).to_csv("log.csv", index=False)
    pd.DataFrame({"state": [1, 2, 3, 4], "action": [3, 1, 1, 2]}).to_csv("policy.csv", index=False)
    truth = exact.evaluate(levels, [2, 0, 0, 1])
    for words in ("--env model.csv", "--gamma 0.9"):
        status, out, _ = cli(f"evaluate log.csv --target policy.csv --start 2 {words}")
        assert (status, float(out.split()[1].strip(","))) == (0, pytest.approx(truth[1], abs=0.3))
    policy = {1: 3, 2: 1, 3: 1, 4: 2}
    found = Trajectory.load("log.csv").with_estimated_behavior()
    for same in (policy, policy.get, [2, 0, 0, 1]):
        result = asyncrl.evaluate(found, same, 0.9, env=levels)
        assert result.values == pytest.approx(dict(zip(policy, truth, strict=True)), abs=0.3)


def test_an_array_is_not_matched_to_text_by_guess():
    log = Trajectory.from_dataframe(customers(3000, 0)[0], "account")
    with pytest.raises(ValueError, match="dict by label, or pass the model as env"):
        asyncrl.evaluate(log, MODEL.uniform_policy, 0.9)
    named = FiniteMDP(MODEL.P, MODEL.R, 0.9, terminal=[4], state_labels=TIERS, action_labels=OFFERS)
    best = exact.solve(named)
    by_array = asyncrl.evaluate(log, best.pi, 0.9, start="gold", env=named).estimate
    for same in (best.policy, best.policy.get):
        assert asyncrl.evaluate(log, same, 0.9, start="gold").estimate == pytest.approx(by_array)
    assert by_array == pytest.approx(best.values["gold"], abs=0.5)


def test_a_decimal_level_is_one_state_beside_text(tmp_path):
    log = load_text(tmp_path, "s,a,r,sp,done\n0.25,u,0,0.50,0\n0.50,u,1,gone,1\n")
    assert steps(log) == [(0.25, "u", 0, 0.5), (0.5, "u", 1, None)]
