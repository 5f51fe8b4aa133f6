"""`asyncrl sweep`: a study, from a TOML file or from flags."""

import inspect
from pathlib import Path
from typing import Any

import click

from asyncrl import experiments
from asyncrl.aliases import Environment
from asyncrl.cli import options, recipes, study_file
from asyncrl.experiments import store
from asyncrl.files import write_table


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--learner", "learners", multiple=True, help="Give it once for each learner.")
@options.env
@click.option(
    "--grid", multiple=True, metavar="KEY=A,B,...", help="A power law is written (1,0.8,100)."
)
@click.option("--set", "fixed", multiple=True, metavar="KEY=VALUE", help="For every learner.")
@click.option("--seeds", type=options.Count(), help="[default: 10]")
@click.option("--steps", type=options.Count(), help="[default: 1e5]")
@click.option("--points", type=options.Count(), help="Measurements per run.  [default: 20]")
@click.option(
    "--eval-episodes", type=options.Count(),
    help="Test episodes for each measurement, if the model is unknown.  [default: 10]",
)  # fmt: skip
@options.output("A folder for the runs and results.csv; a rerun resumes.")
@click.option("--logdir", help="For TensorBoard's hparams view.")
@click.option("--jobs", default=-1, help="Cores to use; -1 is all.")
@click.option("--scheduler", help="The address of a Dask scheduler.")
@click.option("--metric", help="By default rmspbe, relative_regret or policy_return.")
@click.option("--by", default="area", type=click.Choice(["area", "final"]))
def sweep(
    file: Path | None, jobs: int, scheduler: str | None, metric: str | None, by: str, **flags: Any
) -> None:
    """Run each learner, setting and seed, from a TOML FILE, from flags, or both; flags win."""
    study = _merged(study_file.read(file) if file else {}, flags)
    if not study.get("learners"):
        raise click.UsageError("name a learner, with --learner or `learners` in the file")
    learners = [recipes.find_learner(name) for name in recipes.listed(study["learners"])]
    gamma = study.get("gamma")
    env = recipes.make_env(study.get("env"), study.get("env_args", {}), gamma)
    grids = [
        {key: _axis(key, values, env, gamma) for key, values in grid.items()}
        for grid in recipes.listed(study.get("grid", {}))
    ]
    words: dict[str, Any] = {"gamma": gamma}
    for learner in learners:
        words |= recipes.default_target(learner, env)
    words |= study.get("fixed", {})
    if stray := sorted(words.keys() & inspect.signature(experiments.sweep).parameters):
        raise ValueError(f"{stray[0]} is not a learner's setting")
    fixed = recipes.interpret_all(words, env, gamma)
    table = _claim_table(study, file)
    result = experiments.sweep(
        learners, env, grids, study.get("seeds", 10), study.get("steps", 10**5),
        points=study.get("points", 20), eval_episodes=study.get("eval_episodes", 10),
        output=study.get("output"),
        tensorboard_log=study.get("logdir"), n_jobs=jobs, client=scheduler, **fixed,
    )  # fmt: skip
    if table:
        write_table(table, result.to_dataframe())
    click.echo(f"{result.diverged.size:,} runs, {result.diverged.sum():,} diverged")
    score = f"{by} of {result.metric(metric)}"
    click.echo(f"best setting of each learner, by {score}, with a 95% interval:")
    click.echo(result.best(metric, by).to_string(index=False, na_rep="-"))


def _claim_table(study: dict[str, Any], file: Path | None) -> Path | None:
    """Where results.csv goes, unless that is an input or somebody else's file."""
    if not study.get("output"):
        return None
    table = Path(study["output"], "results.csv")
    parts = [study.get("fixed", {}), *recipes.listed(study.get("grid", {}))]
    words = [word for part in parts for value in part.values() for word in recipes.listed(value)]
    recipes.refuse_overwrite(table, file, study.get("env"), *words)
    if table.exists() and not store.holds_sweep(table.parent):
        raise ValueError(f"{table} exists, and no sweep wrote it: use another folder")
    return table


def _merged(study: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    grid = {key: _values(value) for key, value in recipes.key_values(flags["grid"]).items()}
    given = flags | {"grid": grid}
    for key in ("env_args", "fixed"):
        given[key] = study.get(key, {}) | recipes.key_values(flags[key])
    return study | {key: value for key, value in given.items() if value not in (None, (), {})}


def _values(parsed: Any) -> list[Any]:
    return parsed.split(",") if isinstance(parsed, str) else recipes.listed(parsed)


def _axis(key: str, values: Any, env: Environment, gamma: float | None) -> Any:
    """Features and policies keep the words that named them as their labels."""
    meant = [recipes.interpret(key, value, env, gamma) for value in recipes.listed(values)]
    is_named = key == "features" or key.endswith("_policy")
    return dict(zip(map(str, recipes.listed(values)), meant, strict=True)) if is_named else meant
