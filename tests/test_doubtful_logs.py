"""Tables that could be read wrongly are read rightly, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from asyncrl import Trajectory, evaluate
from asyncrl.cli.solve import solve


def customers(**columns):
    rows = {"customer": np.repeat(range(10), 3), "t": [0, 1, 2] * 10}
    return pd.DataFrame(rows | {"state": "a", "action": "x", "reward": 1.0} | columns)


def test_a_comma_that_may_group_needs_another_that_cannot(tmp_path):
    path, text = tmp_path / "log.csv", "state;action;reward;done;x\na;x;950;1;{}\na;x;1,250;1;1\n"
    path.write_text(text.format("1"))
    with pytest.raises(ValueError, match=r"line 3.*thousands"):
        Trajectory.load(path)
    path.write_text(text.format("0,25"))
    assert Trajectory.load(path).reward.tolist() == [950, 1.25]


@pytest.mark.parametrize("layout", ["%m.%Y", "%m%Y", "%d%m%Y", "%b-%y", "%b %y", "%m/%y"])
def test_dates_that_end_in_the_year(tmp_path, layout):
    dates = pd.to_datetime(["2023-11-15", "2023-12-15", "2024-01-15"]).strftime(layout)
    customers()[:3].assign(t=dates, reward=[1, 2, 3]).to_csv(path := tmp_path / "log.csv")
    if "%Y" in layout:
        assert Trajectory.load(path, last_row="terminated").reward.tolist() == [1, 2, 3]
    else:
        with pytest.raises(ValueError, match="with its year, or with its day"):
            Trajectory.load(path, last_row="terminated")


@pytest.mark.parametrize(
    ("flags", "cause"), [([1, 1, 1, 0, 0, 0], "only on the last"), ([0, 1, 0] * 2, "comes after")]
)
def test_no_row_follows_an_ending(flags, cause):
    with pytest.raises(ValueError, match=cause):
        Trajectory.from_dataframe(customers(done=flags * 5))


@pytest.mark.parametrize("last_row", [None, "terminated", "truncated"])
def test_an_unread_column_of_endings_is_named(last_row):
    with pytest.raises(ValueError, match="'terminated': 'left'"):
        Trajectory.from_dataframe(customers(left=[0, 0, 1, 0, 0, 0] * 5), last_row=last_row)


def test_closing_rows_end_only_their_own_episodes():
    frame = customers()
    closing = frame[frame.t == 2][:5].assign(t=3, state="cancelled", action=None, reward=None)
    log = Trajectory.from_dataframe(pd.concat([frame, closing]))
    assert (log.terminated.sum(), log.truncated.sum()) == (5, 5)
    for last_row in ("terminated", "truncated"):
        with pytest.raises(ValueError, match="leave out last_row"):
            Trajectory.from_dataframe(pd.concat([frame, closing]), last_row=last_row)


def test_an_array_policy_on_levels_suggests_a_dict():
    log = Trajectory([1, 2], [0, 0], [0, 0], [2, 1], [False, True], behavior_prob=[1, 1])
    with pytest.raises(ValueError, match=r"dict.*env="):
        evaluate(log, np.ones((2, 1)), 0.9)


def test_solve_takes_other_column_names(tmp_path):
    (path := tmp_path / "model.csv").write_text("state,action,to,chance,pay\na,x,a,1,3\n")
    words = [str(path), "--gamma", "0.5"]
    error = CliRunner().invoke(solve, words).exception
    assert "--column probability=... --column reward=..." in str(error)
    words += ["--column", "probability=chance", "--column", "reward=pay"]
    assert "value at the start: 6\n" in CliRunner().invoke(solve, words).output


@pytest.mark.parametrize(
    ("dates", "meaning"),
    [
        ([11.23, 12.23, 1.24], "a month and a year"),
        ([29.11, 30.11, 1.12], "a day and a month"),
        ([11.5, 11.23, 12.1], "a month and a day"),
        ([2023.9, 2023.11, 2024.1], "a year and a month"),
    ],
)
def test_decimals_that_may_be_dates_do_not_reorder_rows(dates, meaning):
    with pytest.raises(ValueError, match=meaning):
        Trajectory.from_dataframe(customers(t=dates * 10), last_row="terminated")


@pytest.mark.parametrize("times", [[13.5, 9.45, 11.23], [2.5, 0.5, 1.25], [3.0, 1.1, 2.1]])
def test_other_decimals_sort_as_numbers(times):
    frame = customers()[:3].assign(t=times, reward=[3, 1, 2])
    assert Trajectory.from_dataframe(frame, last_row="terminated").reward.tolist() == [1, 2, 3]


def test_next_states_settle_what_decimals_mean():
    frame = customers()[:3].assign(t=[11.23, 12.23, 1.24], state=[1, 2, 0], next_state=[2, 3, 1])
    assert Trajectory.from_dataframe(frame, last_row="terminated").obs.tolist() == [0, 1, 2]


def test_solve_does_not_choose_between_two_models():
    result = CliRunner().invoke(solve, ["FrozenLake-v1", "--env", "asyncrl/Forest-v0"])
    assert "give one model" in result.output
