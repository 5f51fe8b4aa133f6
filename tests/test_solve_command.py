from pathlib import Path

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
