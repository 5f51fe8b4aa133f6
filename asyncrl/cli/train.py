"""`asyncrl train`: a run that logs, keeps a checkpoint, and can be resumed."""

import hashlib
import importlib.util
import json
import shlex
import signal
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import click

from asyncrl.agents import LEARNERS, Agent
from asyncrl.cli import options, recipes
from asyncrl.files import archive, is_table, replace_atomically, write_table

CHECKPOINT, RECIPE = "checkpoint.npz", "train.json"
_LATEST = "latest"
_WHEN_TO_STOP = ("steps", "until_converged")
_DEFAULT_STEPS = 10**7
_SAVE_SECONDS = 1.0


@click.command(epilog=f"LEARNER is one of {', '.join(LEARNERS)}.")
@click.argument("learner", required=False)
@options.env
@click.option(
    "--steps", type=options.Count(), help="In all, counting a resumed run's.  [default: 1e7]"
)
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--logdir", default="runs", type=click.Path(path_type=Path), help="For TensorBoard.")
@click.option(
    "--resume", is_flag=False, flag_value=_LATEST, metavar="[RUN]",
    help="Go on with the run in this folder, or with the latest one of the same command.",
)  # fmt: skip
@click.option("--until-converged", is_flag=True, help="Stop before --steps, once it has converged.")
@click.option(
    "--policy-output", type=click.Path(path_type=Path), metavar="FILE",
    help="Write each state's action and value to this table, such as policy.csv.",
)  # fmt: skip
@options.learner
def train(
    steps: int | None, logdir: Path, resume: str | None, until_converged: bool,
    policy_output: Path | None, **words: Any,
) -> None:  # fmt: skip
    """Train LEARNER, and say how far it is from the exact answer."""
    given = {key: value for key, value in words.items() if value not in (None, ())}
    if "learner" in given:
        given["learner"] = recipes.find_learner(given["learner"]).__name__
    given = json.loads(json.dumps(given))
    folder = _find_run(resume, logdir, given) if resume else None
    recipe = _read_recipe(folder, given) if folder else {"seed": 0, **given}
    recipe["steps"] = recipe.get("steps", _DEFAULT_STEPS) if steps is None else steps
    recipe["until_converged"] = until_converged or (steps is None and recipe.get("until_converged"))
    before, recipe["files"] = recipe.get("files", {}), _checksums(recipe)
    for path in (path for path, old in before.items() if recipe["files"].get(path, old) != old):
        warnings.warn(f"{path} has changed since {folder} learned from it", stacklevel=1)
    agent = _make_agent(recipe, folder.parent if folder else logdir, folder)
    if policy_output:
        _check_policy_output(policy_output, agent, recipe)
    run = Path(agent.log_dir or "")
    checkpoint = agent.save(run / CHECKPOINT)
    with replace_atomically(run / RECIPE) as file:
        file.write(json.dumps(recipe, indent=2).encode())
    stopped = _learn(agent, recipe, checkpoint)
    click.echo(agent.summary())
    click.echo(f"engine:     {agent.engine} ({agent.engine_reason})")
    click.echo(f"logs:       {run}  (tensorboard --logdir {run.parent})")
    click.echo(f"checkpoint: {checkpoint}")
    if stopped:
        words_left = ["--policy-output", str(policy_output)] if policy_output else []
        command = shlex.join(["asyncrl", "train", "--resume", str(run), *words_left])
        click.echo(f"asyncrl: interrupted; go on with: {command}", err=True)
        sys.exit(128 + stopped)
    if policy_output:
        write_table(policy_output, agent.to_dataframe())
        click.echo(f"policy:     {policy_output}")


def _check_policy_output(path: Path, agent: Agent, recipe: dict[str, Any]) -> None:
    """Before any time goes into training."""
    if not is_table(path):
        raise click.UsageError(f"--policy-output writes a table, such as a .csv, and not {path}")
    if not agent.frame.has_states:
        raise click.UsageError("--policy-output needs states that can be listed, and not a Box")
    recipes.refuse_overwrite(path, *recipe.values())


def _make_agent(recipe: dict[str, Any], logdir: Path, folder: Path | None) -> Agent:
    words = {key: value for key, value in recipe.items() if key not in (*_WHEN_TO_STOP, "files")}
    if "learner" not in words:
        raise click.UsageError(f"name a learner: one of {', '.join(LEARNERS)}")
    name, gamma, seed = words.pop("learner"), words.pop("gamma", None), words.pop("seed")
    env_args = recipes.key_values(words.pop("env_args", ()))
    env = recipes.make_env(words.pop("env", None), env_args, gamma)
    fresh = recipes.make_agent(name, env, gamma, words, seed=seed, tensorboard_log=logdir)
    if folder is None:
        return fresh
    return type(fresh).load(folder / CHECKPOINT, env, tensorboard_log=logdir, **fresh.functions())


def _learn(agent: Agent, recipe: dict[str, Any], checkpoint: Path) -> int:
    """Train, saving now and then and at the end. Returns the signal that stopped it, or 0."""
    due, received = time.monotonic() + _SAVE_SECONDS, signal.SIGINT

    def save_if_due(agent: Agent) -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            agent.save(checkpoint)
            due = time.monotonic() + max(_SAVE_SECONDS, 20 * (time.monotonic() - began))

    def interrupt(number: int, frame: object) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        left, until = max(0, recipe["steps"] - agent.num_timesteps), bool(recipe["until_converged"])
        agent.learn(left, save_if_due, sys.stderr.isatty(), until_converged=until)
        return 0
    except KeyboardInterrupt:
        return received
    except FloatingPointError:
        due = -1  # keep the last checkpoint from before the divergence
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)
        if due >= 0:
            agent.save(checkpoint)


def _find_run(resume: str, logdir: Path, given: dict[str, Any]) -> Path | None:
    if resume != _LATEST:
        return Path(resume).parent if Path(resume).is_file() else Path(resume)
    found = logdir.glob(f"{given.get('learner', '*')}_*/{RECIPE}")
    runs = sorted(found, key=lambda path: path.stat().st_mtime)
    if {"learner", "env"} <= given.keys():  # a whole command, so what it leaves out counts too
        wanted = _meaning({"seed": 0, **given, "files": _checksums(given)})
        if same := [path for path in runs if _meaning(_load(path)) == wanted]:
            return same[-1].parent
        click.echo(f"asyncrl: no run of this command in {logdir}, so starting one", err=True)
        return None
    if not runs:
        raise ValueError(f"there is no run to resume in {logdir}")
    matching = [path for path in runs if not _conflicts(_load(path), given)]
    return (matching or runs)[-1].parent


def _read_recipe(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    recipe = _load(folder / RECIPE)
    if conflicts := _conflicts(recipe, given):
        key, stored = conflicts[0], recipe.get(conflicts[0], "unset")
        raise ValueError(f"{folder} was started with {key} {stored}, not {given[key]}")
    if "env" not in given:
        recipes.refuse_imports(recipe.get("env"), folder / RECIPE)
    return recipe


def _load(path: Path) -> dict[str, Any]:
    with archive.blame(path):
        return {"seed": 0, **json.loads(path.read_bytes())}


def _conflicts(recipe: dict[str, Any], given: dict[str, Any]) -> list[str]:
    stored, wanted = _meaning(recipe), _meaning(given)
    return [key for key in given if stored.get(key) != wanted[key]]


def _meaning(recipe: dict[str, Any]) -> dict[str, Any]:
    """What makes two runs the same, apart from their length."""
    env_args = recipes.key_values(recipe.get("env_args", ()))
    return {"files": {}} | recipe | {"env_args": env_args} | dict.fromkeys(_WHEN_TO_STOP)


def _checksums(recipe: dict[str, Any]) -> dict[str, str]:
    """An edited model, policy or module makes another experiment, under the same command."""
    files, env = [*recipes.input_files(recipe.values())], str(recipe.get("env"))
    if ":" in env and not recipes.is_model_file(env):
        module = importlib.util.find_spec(env.partition(":")[0])
        files += [Path(module.origin)] if module and module.origin and module.has_location else []
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
