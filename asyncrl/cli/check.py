"""`asyncrl check`: the assumptions of the theorems, tested on one run."""

import warnings
from pathlib import Path
from typing import Any

import click

from asyncrl import agents, diagnostics
from asyncrl.assumptions import AssumptionWarning
from asyncrl.cli import options, recipes


@click.command()
@click.argument("learner")
@options.env
@click.option("--steps", type=options.Count(), help="The steps planned in all.  [default: 1e7]")
@options.learner
def check(
    learner: str,
    env: str | None,
    env_args: tuple[str, ...],
    gamma: float | None,
    steps: int | None,
    **words: Any,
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
