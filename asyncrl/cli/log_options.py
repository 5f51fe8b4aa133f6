"""The options of the commands that read a log."""

import re
from pathlib import Path
from typing import Any

import click

from asyncrl.cli import recipes
from asyncrl.trajectory import Trajectory


def column_option(text: str) -> Any:
    return click.option(
        "--column", "--columns", "columns", multiple=True, metavar="OURS=YOURS", help=text
    )


log_options = recipes.options(
    click.argument("log", type=click.Path(path_type=Path)),
    click.option(
        "--episode", metavar="COLUMN", help="Says whose row it is, as a customer's id does."
    ),
    click.option("--time", metavar="COLUMN", help="Orders an episode's rows: numbers or dates."),
    column_option("Such as reward=margin. Give state= twice for a state of two columns."),
    click.option(
        "--last-row",
        type=click.Choice(["terminated", "truncated"]),
        help="Whether an episode is over after its last row, if no column says.",
    ),
    click.option(
        "--reward-range",
        type=(float, float),
        metavar="LOW HIGH",
        help="What any one reward could be. By default what the log shows.",
    ),
    click.option("--confidence", default=0.95),
    click.option("--seed", default=0),
)


def load(
    log: Path, episode: str | None, time: str | None, columns: tuple[str, ...], last_row: str | None
) -> Trajectory:
    try:
        return Trajectory.load(log, episode, time, named_columns(columns), last_row=last_row)
    except ValueError as error:
        raise ValueError(in_options(str(error))) from None


def named_columns(columns: tuple[str, ...]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for pair in columns:
        ours, equals, theirs = pair.partition("=")
        if not equals:
            raise click.UsageError(
                f"--column takes OURS=YOURS, such as reward=margin, not {pair!r}"
            )
        named.setdefault(ours, []).extend([theirs] if theirs else [])
    return named


def in_options(message: str) -> str:
    """A message's advice, with options in place of Python's arguments."""
    message = re.sub(r"(?<=: \.\.\.), (?='\w+': )", "} columns={", message)
    message = re.sub(r"columns=\{'(\w+)': (?:None|(.*?))\}", r"--column \1=\2", message)
    message = re.sub(r"\b(episode|time)=(?=')", r"--\1 ", message)
    message = message.replace("out last_row", "out --last-row")
    return message.replace("last_row=", "--last-row ").replace("reward_range", "--reward-range")
