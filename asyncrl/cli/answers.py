"""The commands that answer a question at once: solve, check, evaluate and envs."""

import warnings
from pathlib import Path
from typing import Any

import click

from asyncrl import agents, diagnostics, evaluation, exact
from asyncrl.assumptions import AssumptionWarning
from asyncrl.cli import recipes
from asyncrl.envs import LIBRARY
from asyncrl.files import archive, is_table
from asyncrl.loops.world import World
from asyncrl.mdp import FiniteMDP
from asyncrl.trajectory import Trajectory


@click.command()
@click.argument("model", required=False)
@recipes.env_options
@click.option("--method", default="auto", type=click.Choice(exact.METHODS))
@click.option("--tol", type=float, help="The largest error in V.  [default: 1e-9]")
@click.option(
    "--output", "--out", "-o", type=click.Path(path_type=Path), help="A .csv or .npz to write."
)
def solve(
    model: str | None,
    env: str | None,
    env_args: Any,
    gamma: float | None,
    method: str,
    tol: Any,
    output: Any,
) -> None:
    """Print or write the optimal policy and values of MODEL, which is the same as --env."""
    name = model or env
    if output and name and output.resolve() == Path(name).resolve():
        raise click.UsageError("--output would overwrite the model")
    mdp = FiniteMDP.from_env(recipes.make_env(name, recipes.key_values(env_args), gamma), gamma)
    solution = exact.solve(mdp, tol, method)
    if output is None:
        frame = solution.to_dataframe().fillna({"action": "(terminal)"})
        click.echo(frame.to_string(index=False, max_rows=120, min_rows=40))
    elif is_table(output):
        from asyncrl.files import tables

        tables.write(output, solution.to_dataframe())
    else:
        arrays = {"V": solution.V, "Q": solution.Q, "pi": solution.pi}
        output = archive.write(output, "solution", {}, arrays)
    click.echo(f"{mdp}\nvalue at the start: {mdp.initial @ solution.V:.9g}")
    click.echo(f"error at most {solution.error_bound:.1e}, by {solution.method.replace('_', ' ')}")
    if output is not None:
        click.echo(f"wrote {output}")


@click.command()
@click.argument("learner")
@recipes.env_options
@click.option("--steps", type=recipes.Count(), help="The steps planned in all.  [default: 1e7]")
@recipes.learner_options
def check(
    learner: str, env: Any, env_args: Any, gamma: Any, steps: int | None, **words: Any
) -> int:
    """Test whether LEARNER, or a checkpoint file, can converge. Exits with 1 if not."""
    problem = recipes.make_env(env, recipes.key_values(env_args), gamma)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)  # the report says it better
        if Path(learner).suffix:
            given = recipes.interpret_all(words | {"gamma": gamma}, problem, gamma)
            agent = agents.load(learner, problem, **given)
        else:
            agent = recipes.make_agent(learner, problem, gamma, words, seed=0)
    report = diagnostics.check(agent, steps)
    click.echo(report)
    return 0 if report.ok else 1


@click.command()
@click.argument("log", type=click.Path(path_type=Path))
@click.option(
    "--target",
    required=True,
    help="A checkpoint, a .npy or .csv policy, or with --env 'optimal' or 'uniform'.",
)
@click.option(
    "--behavior", help="As --target, or 'estimate' to count. By default the log's behavior_prob."
)
@recipes.env_options
@click.option("--features", help="As for `train`; the built-in ones need --env.")
@click.option("--start", help="An observation. By default the logged episode starts.")
@click.option("--confidence", default=0.95)
@click.option("--seed", default=0)
def evaluate(
    log: Path, env: Any, env_args: Any, gamma: Any, confidence: float, seed: int, **words: Any
) -> int:
    """Estimate a policy's value from LOG, a .npz or .csv. Exits with 1 if the log cannot tell."""
    if gamma is None and env is None:
        raise click.UsageError("missing option --gamma")
    problem = env and recipes.make_env(env, recipes.key_values(env_args), gamma)
    gamma = World(problem).gamma if gamma is None else gamma
    trajectory, behavior = Trajectory.load(log), None
    if words["behavior"] == "estimate":
        trajectory = trajectory.with_estimated_behavior()
    elif words["behavior"]:
        behavior = recipes.policy(words["behavior"], problem, gamma)
    target = recipes.policy(words["target"], problem, gamma)
    if problem is None and is_table(words["target"]):
        from asyncrl.cli.policy_table import widened

        target = widened(target, trajectory)
    space = problem and problem.observation_space
    features = words["features"] and recipes.feature_map(words["features"], space)
    start = words["start"] and recipes.literal(words["start"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", evaluation.CoverageWarning)  # the result says it
        arguments = (trajectory, target, gamma, features, start, confidence, seed)
        result = evaluation.evaluate(*arguments, behavior_policy=behavior, env=problem)
    click.echo(result)
    return 0 if result.is_supported else 1


@click.command()
def envs() -> None:
    """List the built-in environments, and what each one shows."""
    for name, entry in LIBRARY.items():
        click.echo(f"{name:<26}{entry.task:<12}{entry.shows}")
