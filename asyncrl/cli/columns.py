"""`--column`, and advice about columns in the command line's words."""

import contextlib
import re
from collections.abc import Iterator

import click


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


@contextlib.contextmanager
def advice_in_options() -> Iterator[None]:
    """Reword an error's advice, with options in place of Python's arguments."""
    try:
        yield
    except ValueError as error:
        raise ValueError(_in_options(str(error))) from None


def _in_options(message: str) -> str:
    message = re.sub(r"(?<=: \.\.\.), (?='\w+': )", "} columns={", message)
    message = re.sub(r"columns=\{'(\w+)': (?:None|(.*?))\}", r"--column \1=\2", message)
    message = re.sub(r"\b(episode|time)=(?=')", r"--\1 ", message)
    message = message.replace("out last_row", "out --last-row")
    return message.replace("last_row=", "--last-row ").replace("reward_range", "--reward-range")
