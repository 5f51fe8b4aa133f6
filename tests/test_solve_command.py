from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from asyncrl import envs


@pytest.mark.parametrize("output", ["model", "model.npz", "./model", "link.npz", "link"])
def test_the_model_is_never_overwritten(cli, output):
    envs.forest().save("model.npz")
    Path("link.npz").symlink_to("model.npz")
    before = Path("model.npz").read_bytes()
    status, _, error = cli(f"solve model.npz -o {output}")
    assert (status, "overwrite" in error) == (2, True)
    assert Path("model.npz").read_bytes() == before


@pytest.mark.parametrize("output", ["best.pdf", "best.npy", "best.0"])
def test_a_format_that_cannot_be_written_is_refused(cli, output):
    status, _, error = cli(f"solve asyncrl/Forest-v0 -o {output}")
    assert (status, Path(output).suffix in error) == (2, True)
    assert not list(Path().iterdir())


def test_a_mistyped_next_state_is_named(cli):
    Path("model.csv").write_text(
        "state,action,next_state,probability,reward\nlow,wait,hihg,1,0\nhigh,sell,low,1,5\n"
    )
    assert "terminal for want of rows: 'hihg'\n" in cli("solve model.csv --gamma 0.9")[1]
    assert "want of rows" not in cli("solve FrozenLake-v1")[1]


def test_a_workbook_is_a_workbook(cli):
    assert cli("solve asyncrl/Forest-v0 -o best.xlsx")[0] == 0
    np.testing.assert_allclose(pd.read_excel("best.xlsx")["value"], [26.244, 29.484, 33.484])


SHUTTLE = "state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,4\nb,stay,b,1,2\n"


def test_a_model_that_never_ends_has_a_horizon_or_an_average(cli):
    Path("shuttle.csv").write_text(SHUTTLE)
    status, _, error = cli("solve shuttle.csv --gamma 1")
    assert (status, "--horizon" in error, "--average-reward" in error) == (1, True, True)
    assert "gain per step: 2.5\n" in cli("solve shuttle.csv --average-reward -o best.npz")[1]
    np.testing.assert_allclose(np.load("best.npz")["bias"], [-0.75, 0.75])
    assert "over 2 steps: 5.5\n" in cli("solve shuttle.csv --gamma 1 --horizon 2 -o best.csv")[1]
    assert pd.read_csv("best.csv")["action"].tolist() == ["go", "stay", "go", "go"]
    assert cli("solve shuttle.csv --horizon 2 --average-reward")[0] == 2


def test_a_trap_leaves_the_start_its_value(cli):
    Path("trap.csv").write_text(
        "state,action,next_state,probability,reward,initial\n"
        "a,go,end,1,3,1\na,fall,pit,1,9,1\npit,fall,pit,1,-1,0\n"
    )
    assert "value at the start: 3\n" in cli("solve trap.csv --gamma 1")[1]
