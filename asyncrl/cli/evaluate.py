"""`asyncrl evaluate`: a policy's value from a log."""

import warnings
from pathlib import Path
from typing import Any

import click

from asyncrl import evaluation
from asyncrl.aliases import Environment, Policy
from asyncrl.cli import options, recipes
from asyncrl.cli.columns import advice_in_options, named_columns
from asyncrl.evaluation.policy_rows import LOGGED
from asyncrl.files import archive, is_table
from asyncrl.problem import Problem
from asyncrl.trajectory import Trajectory


@click.command()
@click.option(
    "--target",
    required=True,
    help="A table, a checkpoint, a .npy, 'logged', or with --env 'optimal' or 'uniform'.",
)
@click.option("--baseline", help="As --target. The result is then the target's value less this.")
@click.option(
    "--behavior",
    help="As --target, or 'estimate' to count. By default the log's behavior_prob, if it has one.",
)
@click.option("--env", help="The log's environment: a Gymnasium id, or a model in a file.")
@options.env_args
@click.option("--gamma", type=float, help="Required without --env; with it, its own or else 0.99.")
@click.option("--features", help="As for `train`; the built-in ones need --env.")
@click.option("--start", help="A state. By default the logged episode starts.")
@options.log
def evaluate(
    log: Path, env: str | None, env_args: tuple[str, ...], gamma: float | None, **words: Any
) -> int:
    """Estimate a policy's value from LOG, a table or .npz. Exits with 1 if the log cannot tell."""
    if gamma is None and env is None:
        raise click.UsageError("missing option --gamma")
    problem = env and recipes.make_env(env, recipes.key_values(env_args), gamma)
    gamma = Problem.of(problem).gamma if gamma is None else gamma
    with advice_in_options():
        layout = words["episode"], words["time"], named_columns(words["columns"])
        trajectory = Trajectory.load(log, *layout, last_row=words["last_row"])
    can_only_count = trajectory.behavior_prob is None and trajectory.obs.dtype.kind == "i"
    is_counted = words["behavior"] == "estimate" or (can_only_count and not words["behavior"])
    if is_counted:
        trajectory, words["behavior"] = trajectory.with_estimated_behavior(), None
    target, baseline, behavior = (
        words[name] and _policy(words[name], trajectory, problem, gamma)
        for name in ("target", "baseline", "behavior")
    )
    space = problem and problem.observation_space
    features = words["features"] and recipes.feature_map(words["features"], space)
    start = words["start"] and recipes.literal(words["start"])
    with warnings.catch_warnings(), advice_in_options():
        warnings.simplefilter("ignore", evaluation.CoverageWarning)  # the result says it
        result = evaluation.evaluate(
            *(trajectory, target, gamma, features, start, words["confidence"], words["seed"]),
            baseline=baseline,
            behavior_policy=behavior,
            env=problem,
            reward_range=words["reward_range"],
        )
    click.echo(result)
    if is_counted:
        click.echo("the behaviour's probabilities are the frequencies of the actions in each state")
    return 0 if result.is_supported else 1


def _policy(text: str, log: Trajectory, env: Environment, gamma: float) -> Policy:
    if text.lower() == LOGGED:
        return LOGGED
    if not is_table(text):
        return recipes.policy(text, env, gamma)
    from asyncrl.cli.policy_table import PolicyTable  # pandas is slow to import

    with archive.blame(text):
        table = PolicyTable(text)
        if table.n_source_rows() == len(log):
            warnings.warn(
                f"{text} seems to have been chosen on this very log, which flatters it: trust the "
                "value that `improve` printed, or evaluate on a later log",
                stacklevel=1,
            )
        is_numbered = log.obs.ndim > 1 and all(isinstance(x, int) for x in table.by_label)
        return table.as_array(None) if is_numbered and env else table.by_label
