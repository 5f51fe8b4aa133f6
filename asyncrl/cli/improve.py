"""`asyncrl improve`: a better policy from a log."""

from pathlib import Path

import click

from asyncrl import evaluation
from asyncrl.cli import options, recipes
from asyncrl.cli.columns import advice_in_options, named_columns
from asyncrl.files import is_table, write_table
from asyncrl.trajectory import Trajectory


@click.command()
@click.option("--gamma", type=float, required=True, help="What a reward is worth one step later.")
@options.log
@options.output("A table to write the policy to.")
def improve(
    log: Path,
    gamma: float,
    episode: str | None,
    time: str | None,
    columns: tuple[str, ...],
    last_row: str | None,
    reward_range: tuple[float, float] | None,
    confidence: float,
    seed: int,
    output: Path | None,
) -> None:
    """Find a better policy than the one that made LOG, and measure it on held-out rows."""
    if output and not is_table(output):
        raise click.UsageError(
            f"cannot write a policy to {output.name}: use .csv, .xlsx or .parquet"
        )
    recipes.refuse_overwrite(output, log)
    with advice_in_options():
        trajectory = Trajectory.load(log, episode, time, named_columns(columns), last_row=last_row)
        result = evaluation.improve(trajectory, gamma, confidence, seed, reward_range=reward_range)
    click.echo(result)
    if output:
        write_table(output, result.to_dataframe())
        click.echo(f"wrote {output}")
