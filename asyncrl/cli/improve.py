"""`asyncrl improve`: a better policy from a log."""

from pathlib import Path

import click

from asyncrl import evaluation
from asyncrl.cli import recipes
from asyncrl.cli.log_options import in_options, load, log_options
from asyncrl.files import is_table


@click.command()
@click.option("--gamma", type=float, required=True, help="What a reward is worth one step later.")
@log_options
@click.option(
    "--output",
    "--out",
    "-o",
    type=click.Path(path_type=Path),
    help="A table to write the policy to.",
)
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
    trajectory = load(log, episode, time, columns, last_row)
    try:
        result = evaluation.improve(trajectory, gamma, confidence, seed, reward_range=reward_range)
    except ValueError as error:
        raise ValueError(in_options(str(error))) from None
    click.echo(result)
    if output:
        from asyncrl.files import tables  # pandas is slow to import

        tables.write(output, result.to_dataframe())
        click.echo(f"wrote {output}")
