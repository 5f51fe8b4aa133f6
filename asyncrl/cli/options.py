"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from asyncrl import validation
from asyncrl.cli.recipes import FEATURE_KINDS, literal

type Decorator = Callable[[Any], Any]
_STEPS = ("critic", "actor", "theta", "w")
_STEP_HELP = "A number, or a power law as INITIAL,EXPONENT[,OFFSET]."
_POLICY_HELP = "'optimal', 'uniform', a checkpoint, a .npy table, or a .csv as `solve` writes."


class Count(click.ParamType):
    name = "count"

    def convert(
        self, value: Any, parameter: click.Parameter | None, context: click.Context | None
    ) -> int:
        try:
            return validation.count("it", float(value))
        except ValueError:
            self.fail(f"{value!r} is not a whole number, such as 1e7", parameter, context)


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def output(text: str, required: bool = False) -> Decorator:
    path = click.Path(path_type=Path)
    return click.option("--output", "--out", "-o", type=path, required=required, help=text)


def columns(text: str) -> Decorator:
    return click.option(
        "--column", "--columns", "columns", multiple=True, metavar="OURS=YOURS", help=text
    )


env_args = click.option(
    "--env-arg", "env_args", multiple=True, metavar="KEY=VALUE", help="For gym.make."
)
env = together(
    click.option("--env", help="A Gymnasium id, or a model in a .npz or .csv file."),
    env_args,
    click.option("--gamma", type=float, help="By default the model's own, or else 0.99."),
)


learner = together(
    click.option(
        "--epsilon",
        type=literal,
        metavar="TEXT",
        help=f"The chance of a uniform action. {_STEP_HELP}",
    ),
    *(click.option(f"--{name}-step", help=_STEP_HELP) for name in _STEPS),
    click.option("--lam", type=float, help="The lambda of eligibility traces."),
    click.option("--features", help=f"{FEATURE_KINDS}."),
    click.option(
        "--target", "target_policy", help=f"{_POLICY_HELP} By default the problem's, or optimal."
    ),
    click.option(
        "--behavior", "behavior_policy", help="As --target. By default the problem's, or uniform."
    ),
    click.option("--engine", type=click.Choice(["auto", "compiled", "python"])),
)
log = together(
    click.argument("log", type=click.Path(path_type=Path)),
    click.option(
        "--episode", metavar="COLUMN", help="Says whose row it is, as a customer's id does."
    ),
    click.option("--time", metavar="COLUMN", help="Orders an episode's rows: numbers or dates."),
    columns("Such as reward=margin. Give state= twice for a state of two columns."),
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
