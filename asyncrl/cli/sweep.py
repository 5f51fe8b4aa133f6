"""`asyncrl sweep`: a study, from a TOML file or from flags."""

import sys
from pathlib import Path
from typing import Any

import click

from asyncrl import experiments
from asyncrl.cli import recipes
from asyncrl.files import archive

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TABLES = ("env_args", "fixed")
_KEYS = (
    "learners",
    "env",
    "gamma",
    "seeds",
    "steps",
    "points",
    "output",
    "logdir",
    "grid",
    *_TABLES,
)
_OF_THE_SWEEP = {"client", "output", "tensorboard_log", "n_jobs"}
_SYNONYMS = {"learner": "learners", "total_timesteps": "steps"}


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--learner", "learners", multiple=True, help="Give it once for each learner.")
@recipes.env_options
@click.option(
    "--grid", multiple=True, metavar="KEY=A,B,…", help="A power law is written (1,0.8,100)."
)
@click.option("--set", "fixed", multiple=True, metavar="KEY=VALUE", help="For every learner.")
@click.option("--seeds", type=recipes.Count(), help="[default: 10]")
@click.option("--steps", type=recipes.Count(), help="[default: 1e5]")
@click.option("--points", type=recipes.Count(), help="Measurements per run.  [default: 20]")
@click.option(
    "--output", "--out", "-o", help="A folder for the runs and results.csv; a rerun resumes."
)
@click.option("--logdir", help="For TensorBoard's hparams view.")
@click.option("--jobs", default=-1, help="Cores to use; -1 is all.")
@click.option("--scheduler", help="The address of a Dask scheduler.")
@click.option("--metric", help="By default rmspbe or policy_loss.")
@click.option("--by", default="area", type=click.Choice(["area", "final"]))
def sweep(file: Path | None, jobs: int, scheduler: Any, metric: Any, by: str, **flags: Any) -> None:
    """Run learners × settings × seeds, from a TOML FILE, from flags, or both; flags win."""
    study = _merged(_read_study(file) if file else {}, flags)
    if not study.get("learners"):
        raise click.UsageError("name a learner, with --learner or `learners` in the file")
    learners = [recipes.find_learner(name) for name in _listed(study["learners"])]
    gamma = study.get("gamma")
    env = recipes.make_env(study.get("env"), study.get("env_args", {}), gamma)
    grids = [
        {key: _axis(key, values, env, gamma) for key, values in dict(grid).items()}
        for grid in _listed(study.get("grid", {}))
    ]
    words: dict[str, Any] = {"gamma": gamma}
    for learner in learners:
        words |= recipes.default_target(learner, env)
    fixed = recipes.interpret_all(words | study.get("fixed", {}), env, gamma)
    result = experiments.sweep(
        learners, env, grids, study.get("seeds", 10), study.get("steps", 10**5),
        points=study.get("points", 20), output=study.get("output"),
        tensorboard_log=study.get("logdir"), n_jobs=jobs, client=scheduler, **fixed,
    )  # fmt: skip
    if study.get("output"):
        from asyncrl.files import tables

        tables.write(Path(study["output"], "results.csv"), result.to_dataframe())
    click.echo(f"{result.diverged.size:,} runs, {result.diverged.sum():,} diverged")
    score = f"{by} of {result.metric(metric)}"
    click.echo(f"best setting of each learner, by {score}, with a 95% interval:")
    click.echo(result.best(metric, by).to_string(index=False, na_rep="-"))


def _merged(study: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    grid = {key: _values(value) for key, value in recipes.key_values(flags["grid"]).items()}
    tables = {key: study.get(key, {}) | recipes.key_values(flags[key]) for key in _TABLES}
    given = flags | tables | {"grid": grid}
    return study | {key: value for key, value in given.items() if value not in (None, (), {})}


def _read_study(file: Path) -> dict[str, Any]:
    with archive.blame(file):
        stored = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        spelled = {key.lower().replace("-", "_"): value for key, value in stored.items()}
        study = {_SYNONYMS.get(key, key): value for key, value in spelled.items()}
        if stray := sorted(study.keys() - _KEYS):
            raise ValueError(f"unknown key {stray[0]!r}: expected {', '.join(_KEYS)}")
    recipes.refuse_imports(study.get("env"), file)
    if stray := sorted(study.get("fixed", {}).keys() & _OF_THE_SWEEP):
        raise ValueError(f"{file}: {stray[0]} is not a learner's setting")
    return study


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _values(parsed: Any) -> list[Any]:
    return parsed.split(",") if isinstance(parsed, str) else _listed(parsed)


def _axis(key: str, values: Any, env: Any, gamma: Any) -> Any:
    """Features and policies keep the words that named them as their labels."""
    meant = [recipes.interpret(key, value, env, gamma) for value in _listed(values)]
    is_named = key == "features" or key.endswith("_policy")
    return dict(zip(map(str, _listed(values)), meant, strict=True)) if is_named else meant
