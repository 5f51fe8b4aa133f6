"""`asyncrl evaluate`: a policy's value from a log."""

import warnings
from pathlib import Path
from typing import Any

import click

from asyncrl import evaluation
from asyncrl.cli import recipes
from asyncrl.files import is_table
from asyncrl.loops.world import World
from asyncrl.trajectory import Trajectory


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
