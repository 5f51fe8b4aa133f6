"""`asyncrl envs`: the built-in environments."""

import click

from asyncrl.envs import LIBRARY


@click.command()
def envs() -> None:
    """List the built-in environments, and what each one shows."""
    for name, entry in LIBRARY.items():
        click.echo(f"{name:<26}{entry.task:<12}{entry.shows}")
