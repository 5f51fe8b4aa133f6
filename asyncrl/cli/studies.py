"""The commands for studies: sweep and plot."""

import sys
from pathlib import Path
from typing import Any

import click

from asyncrl import agents, diagnostics, exact, experiments
from asyncrl.cli import recipes
from asyncrl.experiments import SweepResult, plots
from asyncrl.files import archive, replace_atomically
from asyncrl.mdp import FiniteMDP

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_KEYS = (
    "learners",
    "env",
    "env_args",
    "gamma",
    "seeds",
    "steps",
    "points",
    "output",
    "logdir",
    "grid",
    "fixed",
)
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
    study = _read_study(file) if file else {}
    flags["grid"] = {
        key: _values(value) for key, value in recipes.key_values(flags["grid"]).items()
    }
    for key in ("env_args", "fixed"):
        flags[key] = {**study.get(key, {}), **recipes.key_values(flags[key])}
    study |= {key: value for key, value in flags.items() if value not in (None, (), {})}
    if not study.get("learners"):
        raise click.UsageError("name a learner, with --learner or `learners` in the file")
    learners, gamma = (
        list(map(recipes.find_learner, _listed(study["learners"]))),
        study.get("gamma"),
    )
    env = recipes.make_env(study.get("env"), study.get("env_args", {}), gamma)
    grids = [
        {key: _axis(key, values, env, gamma) for key, values in dict(grid).items()}
        for grid in _listed(study.get("grid", {}))
    ]
    fixed: dict[str, Any] = {
        k: v for learner in learners for k, v in recipes.default_target(learner, env).items()
    }
    fixed = {
        k: recipes.interpret(k, v, env, gamma) for k, v in (fixed | study.get("fixed", {})).items()
    }
    fixed.setdefault("gamma", gamma)
    result = experiments.sweep(
        learners, env, grids, study.get("seeds", 10), study.get("steps", 10**5),
        points=study.get("points", 20), output=study.get("output"),
        tensorboard_log=study.get("logdir"), n_jobs=jobs, client=scheduler, **fixed,
    )  # fmt: skip
    if study.get("output"):
        from asyncrl.files import tables

        tables.write(Path(study["output"], "results.csv"), result.to_dataframe())
    click.echo(f"{result.diverged.size:,} runs, {result.diverged.sum():,} diverged")
    click.echo(
        f"best setting of each learner, by {by} of {result.metric(metric)}, with a 95% interval:"
    )
    click.echo(result.best(metric, by).to_string(index=False, na_rep="-"))


def _read_study(file: Path) -> dict[str, Any]:
    with archive.blame(file):
        stored = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        spelled = {key.lower().replace("-", "_"): value for key, value in stored.items()}
        study = {_SYNONYMS.get(key, key): value for key, value in spelled.items()}
        if stray := sorted(study.keys() - _KEYS):
            raise ValueError(f"unknown key {stray[0]!r}: expected {', '.join(_KEYS)}")
    recipes.refuse_imports(study.get("env"), file)
    if stray := sorted(
        study.get("fixed", {}).keys() & {"client", "output", "tensorboard_log", "n_jobs"}
    ):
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


@click.group()
def plot() -> None:
    """Draw a figure into a .png, .pdf or .svg."""


_output = click.option("--output", "--out", "-o", required=True, type=click.Path(path_type=Path))
_sweep_options = recipes.options(
    click.argument("folder", type=click.Path(path_type=Path)),
    click.option("--metric"),
    click.option("--by", default="area", type=click.Choice(["area", "final"])),
    _output,
)


@plot.command()
@_sweep_options
@click.option("--all", "every", is_flag=True, help="Every setting, not only each learner's best.")
def curves(folder: Path, metric: Any, by: str, output: Path, every: bool) -> None:
    """Learning curves of the sweep in FOLDER."""
    _save(output, plots.learning_curves, SweepResult.load(folder), metric, not every, by)


@plot.command()
@_sweep_options
@click.option("--parameter", default="theta_step")
def sensitivity(folder: Path, metric: Any, by: str, output: Path, parameter: str) -> None:
    """The score against one setting, from the sweep in FOLDER."""
    _save(output, plots.sensitivity, SweepResult.load(folder), parameter, metric, by)


@plot.command()
@recipes.env_options
@click.option("--checkpoint", help="Draw this agent's policy and values, not the optimal ones.")
@_output
def grid(env: Any, env_args: Any, gamma: Any, checkpoint: str | None, output: Path) -> None:
    """A grid world's policy over its values."""
    problem = recipes.make_env(env, recipes.key_values(env_args), gamma)
    if checkpoint:
        agent = agents.load(checkpoint, problem)
        table, values = agent.core.policy(agent.core.parameters()), agent.value
    else:
        solution = exact.solve(FiniteMDP.from_env(problem, gamma))
        table, values = solution.pi, solution.V
    _save(output, plots.grid_policy, problem, table, values)


@plot.command()
@click.argument("learner")
@recipes.env_options
@click.option("--steps", default=10**5, type=recipes.Count())
@click.option("--from-step", default=0, type=recipes.Count(), help="Where the limit starts.")
@click.option("--window", type=float, help="How long to follow it, as a sum of step sizes.")
@click.option("--seed", default=0)
@recipes.learner_options
@_output
def path(
    learner: str, env: Any, env_args: Any, gamma: Any, steps: int, from_step: int, window: Any,
    seed: int, output: Path, **words: Any,
) -> None:  # fmt: skip
    """Train LEARNER, and draw its slow iterate beside the limit ODE."""
    problem = recipes.make_env(env, recipes.key_values(env_args), gamma)
    agent = recipes.make_agent(learner, problem, gamma, words, seed=seed)
    field, (slow, _) = diagnostics.limit(agent).field, diagnostics.follow(agent, steps, 2000)
    mdp = agent.core.truth.mdp if isinstance(agent, agents.ActorCritic) else None
    labels = [f"θ[{i}]" for i in range(slow.x.shape[1])]
    if mdp is not None:
        labels = [f"π({a} | {s})" for s in mdp.state_labels for a in mdp.action_labels]
    _save(output, plots.path_and_limit, slow, field, from_step, window, labels)


def _save(output: Path, draw: Any, *arguments: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=200, layout="constrained")
    draw(*arguments, ax=figure.subplots())
    with replace_atomically(output) as file:
        figure.savefig(file, format=output.suffix[1:].lower() or "png")
    click.echo(f"wrote {output}")
