from pathlib import Path

import click
import pandas as pd
import pytest

import asyncrl
from asyncrl import envs
from asyncrl.cli import command

LAKE = "--env FrozenLake-v1"


def test_train_prints_its_verdict(cli):
    status, out, _ = cli(f"train actor-critic {LAKE} --gamma 0.99 --steps 1e7 --logdir runs")
    assert status == 0
    assert all(
        word in out
        for word in ("10,000,000 steps", "\nconverged", "0.54203", "compiled", "checkpoint.npz")
    )
    assert asyncrl.load("runs/ActorCritic_1/checkpoint.npz").num_timesteps == 10**7
    assert "NOT converged" in cli("train tdc --env asyncrl/Baird-v0 --theta-step 0.005,0.9,1e5")[1]


def test_a_model_file_is_solved_trained_on_and_evaluated(cli):
    envs.forest().save("forest.csv")
    assert "26.244" in cli("solve forest.csv")[1]
    assert cli("solve --env forest.csv --output best.csv")[0] == 0
    assert pd.read_csv("best.csv")["action"].tolist() == ["wait"] * 3
    assert "\nconverged" in cli("train tdc --env forest.csv --target best.csv --steps 3e6")[1]
    asyncrl.record(envs.forest(), None, 50_000, seed=0).save("log.csv")
    Path("numbers.csv").write_text("State;Action\n0;0\n1;0\n2;0\n")
    for words in (
        "--target best.csv --env forest.csv",
        "--target numbers.csv --gamma 0.9 --behavior estimate",
    ):
        status, out, _ = cli(f"evaluate log.csv {words}")
        assert (status, float(out.split()[1].strip(","))) == (0, pytest.approx(26.244, rel=0.05))


def test_check_exits_by_its_verdict_and_envs_lists_all(cli):
    assert cli(f"check actor-critic {LAKE}")[0] == 0
    status, out, _ = cli("check tdc --env asyncrl/Baird-v0")
    assert (status, "FAILS  A nonsingular" in out) == (1, True)
    assert [line.split()[0] for line in cli("envs")[1].splitlines()] == list(envs.LIBRARY)


def test_a_sweep_from_a_file_equals_one_from_flags_and_plots(cli):
    Path("study.toml").write_text(
        'learners = ["td", "TDC"]\nenv = "asyncrl/RandomWalk-v0"\nseeds = 3\n'
        'steps = 1e3\noutput = "one"\n'
        "[grid]\ntheta_step = [0.01, 0.1]\n[fixed]\nw_step = [0.1, 0.6]\n"
    )
    flags = "--learner td --learner tdc --env asyncrl/RandomWalk-v0 --seeds 3 --steps 1000 -o two"
    assert (
        cli("sweep study.toml")[:2]
        == cli(f"sweep {flags} --grid theta_step=0.01,0.1 --set w_step=0.1,0.6")[:2]
    )
    assert len(pd.read_csv("one/results.csv")) == 4 * 3 * 21
    for words in (
        "curves one",
        "sensitivity one",
        f"grid {LAKE}",
        "path tdc --env asyncrl/Boyan-v0 --steps 1e3",
    ):
        assert cli(f"plot {words} -o figure.png")[0] == 0
        assert Path("figure.png").read_bytes().startswith(b"\x89PNG")
        Path("figure.png").unlink()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"train salsa {LAKE}", "must be one of"),
        ("train actor-critic", "--env"),
        ("train actor-critic --env Nowhere-v0", "Nowhere"),
        ("train actor-critic --env missing.csv", "missing.csv"),
        ("train actor-critic --env CartPole-v1", "finite observation space"),
        (f"train actor-critic {LAKE} --steps lots", "whole number"),
        (f"train actor-critic {LAKE} --gamma 2", "gamma"),
        (f"train actor-critic {LAKE} --lam 0.5", "takes no lam"),
        (f"train actor-critic {LAKE} --logdir file/runs", "could not log"),
        (f"train actor-critic {LAKE} --env-arg map_name=5x5", "map_name='5x5'"),
        (f"check actor-critic {LAKE} --env-arg size=5", "argument 'size'"),
        (f"solve {LAKE} --env-arg desc=3", "desc=3"),
        ("train actor-critic --env files/robot.tra", "files/robot.tra is neither"),
        ("train actor-critic --env file", "file is neither"),
        ("train --resume", "no run to resume"),
        ("solve file.npz", "damaged"),
        ("sweep importing.toml", "imports a module"),
        ("sweep file.npz", "file.npz"),
        ("plot curves nothing -o figure.png", "nothing"),
    ],
)
def test_a_failure_is_one_line(cli, line, cause):
    Path("file").write_text("text")
    Path("file.npz").write_text("text")
    Path("importing.toml").write_text('learners = "td"\nenv = "this:Anything-v0"')
    status, out, err = cli(line)
    assert (status != 0, out, err.count("\n"), cause in err) == (True, "", 1, True)


STUDY = 'learners = ["tdc"]\nenv = "asyncrl/Boyan-v0"\nseeds = 2\n'


def test_a_study_as_people_type_it_gives_the_same_result(cli):
    Path("clean.toml").write_text(f"{STUDY}steps = 300\n[grid]\ntheta_step = [0.1]\nlam = [0.5]")
    Path("typed.toml").write_text(
        f'{STUDY}Steps = "3e2"\n[Grid]\nTheta-Step = ["0.1"]\nLAM = "0.5"'
    )
    status, out, _ = cli("sweep clean.toml")
    assert (status, out) == (0, cli("sweep typed.toml")[1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fixed = 3", "fixed must be a table"),
        ("grid = [1]", "grid must be a table"),
        ("logdir = [1]", "logdir must be text"),
        ('gamma = "0,9"', "gamma must be a number"),
        ('learner = "td"', "gives learners twice"),
        ('[fixed]\nclient = "x"', "client is not a learner's setting"),
    ],
)
def test_a_faulty_study_is_refused_with_the_key(cli, line, message):
    Path("study.toml").write_text(STUDY + line)
    status, _, err = cli("sweep study.toml")
    assert (status, message in err) == (1, True)


def test_a_bare_resume_goes_on_only_with_the_same_command(cli):
    def run_of(words):
        status, out, _ = cli(f"train q-learning --steps 100 --resume --env {words}")
        assert status == 0
        return int(out.split("QLearning_")[1].split()[0])

    options = "--env-arg is_slippery=false", "--env-arg map_name=8x8"
    assert run_of(f"FrozenLake-v1 --gamma 0.5 {options[0]} {options[1]}") == 1
    assert run_of("FrozenLake-v1") == 2
    assert run_of("FrozenLake-v1 --seed 1") == 3
    assert run_of("FrozenLake-v1 --seed 0") == 2
    assert run_of(f"FrozenLake-v1 {options[1]} {options[0]} --gamma .5") == 1
    envs.forest().save("model.csv")
    assert [run_of("model.csv"), run_of("model.csv")] == [4, 4]
    envs.forest(gamma=0.5).save("model.csv")
    assert run_of("model.csv") == 5
    assert "QLearning_5" in cli("train --resume --steps 200")[1]


@pytest.mark.parametrize(
    "line",
    [
        "sweep --learner td --env out/results.csv --steps 10 -o out",
        "sweep --learner td --env asyncrl/Forest-v0 --steps 10 -o out",
        "plot grid --env out/results.csv -o link.png",
        "plot path td --env out/results.csv -o link.png",
    ],
)
def test_no_command_writes_over_its_input_or_a_strangers_file(cli, line):
    envs.forest().save(model := Path("out/results.csv"))
    Path("link.png").symlink_to(model)
    before = model.read_bytes()
    status, _, err = cli(line)
    assert (status != 0, "results.csv" in err, model.read_bytes()) == (True, True, before)


def test_all_help_is_ascii(cli):
    def paths(group):
        for name, member in group.commands.items():
            yield name
            if isinstance(member, click.Group):
                yield from (f"{name} {rest}" for rest in paths(member))

    lines = ["--help", "envs", *(f"{path} --help" for path in paths(command))]
    assert [line for line in lines if not cli(line)[1].isascii()] == []


def test_train_writes_a_policy_that_the_other_commands_read(cli):
    envs.forest().save("forest.csv")
    train = "train q-learning --env forest.csv --epsilon 1,0.1 --until-converged --policy-output"
    status, out, _ = cli(f"{train} policy.csv")
    assert (status, "\nconverged" in out) == (0, True)
    assert asyncrl.load("runs/QLearning_1/checkpoint.npz").num_timesteps < 10**7
    assert pd.read_csv("policy.csv")["action"].tolist() == ["wait"] * 3
    assert cli("train td --env forest.csv --target policy.csv --steps 10")[0] == 0
    for line, cause in {
        f"{train} ./forest.csv": "overwrite",
        "train --resume runs/TD_1 --policy-output policy.csv": "overwrite",
        f"{train} policy.png": "a table",
        "train greedy-gq --env CartPole-v1 --features fourier:1 --policy-output x.csv": "Box",
    }.items():
        assert cause in cli(line)[2]
    assert sorted(path.name for path in Path("runs").iterdir()) == ["QLearning_1", "TD_1"]


def test_a_resume_notices_an_edited_environment(cli, monkeypatch):
    monkeypatch.syspath_prepend(".")
    code = "import gymnasium\ngymnasium.register('Own-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')"
    line = "train q-learning --env own_lake:Own-v0 --steps 100"
    Path("own_lake.py").write_text(code)
    assert cli(line)[0] == 0
    Path("own_lake.py").write_text(f"{code}\nPRIZE = 2")
    assert "starting one" in cli(f"{line} --resume")[2]
    assert "own_lake.py has changed" in cli(f"{line} --resume runs/QLearning_1")[2]
