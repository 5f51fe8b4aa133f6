"""The `asyncrl` command."""

import io
import sys
import warnings
from typing import Any

import click
import gymnasium as gym

import asyncrl
from asyncrl.cli.check import check
from asyncrl.cli.envs import envs
from asyncrl.cli.evaluate import evaluate
from asyncrl.cli.improve import improve
from asyncrl.cli.plot import plot
from asyncrl.cli.solve import solve
from asyncrl.cli.sweep import sweep
from asyncrl.cli.train import train
from asyncrl.exact import NotConvergedError

_EXPECTED = (ValueError, TypeError, OSError, ImportError, MemoryError, FloatingPointError)


@click.group(
    commands=[train, solve, check, evaluate, improve, sweep, plot, envs],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(asyncrl.__version__)
def command() -> None:
    """Reinforcement learners that provably converge."""


def main(arguments: list[str] | None = None) -> None:
    """Any failure is one line on stderr and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console has Greek letters
    arguments = sys.argv[1:] if arguments is None else arguments
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status = command.main(arguments or ["--help"], "asyncrl", standalone_mode=False)
        except click.Abort:
            status = _complain("interrupted", 130)
        except click.ClickException as error:
            status = _complain(error.format_message(), error.exit_code)
        except (*_EXPECTED, NotConvergedError, gym.error.Error) as error:
            status = _complain(str(error), 1)
    sys.exit(status or 0)


def _complain(message: str, status: int) -> int:
    click.echo(f"asyncrl: {' '.join(message.split())}", err=True)
    return status


def _show_warning(message: Any, *details: Any, **more: Any) -> None:
    _complain(f"warning: {message}", 0)
