"""`asyncrl plot`: figures of sweeps, grid worlds and paths."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from asyncrl import agents, diagnostics, exact
from asyncrl.cli import options, recipes
from asyncrl.experiments import SweepResult, plots
from asyncrl.files import replace_atomically
from asyncrl.mdp import FiniteMDP


@click.group()
def plot() -> None:
    """Draw a figure into a .png, .pdf or .svg."""


_output = options.output("The figure's file.", required=True)
_sweep_options = options.together(
    click.argument("folder", type=click.Path(path_type=Path)),
    click.option("--metric"),
    click.option("--by", default="area", type=click.Choice(["area", "final"])),
    _output,
)


@plot.command()
@_sweep_options
@click.option("--all", "every", is_flag=True, help="Every setting, not only each learner's best.")
def curves(folder: Path, metric: str | None, by: str, output: Path, every: bool) -> None:
    """Learning curves of the sweep in FOLDER."""
    recipes.refuse_overwrite(output, *folder.glob("*.npz"))
    _save(output, plots.learning_curves, SweepResult.load(folder), metric, not every, by)


@plot.command()
@_sweep_options
@click.option("--parameter", default="theta_step")
@click.option("--per", help="A second setting, with one line for each of its values.")
def sensitivity(
    folder: Path, metric: str | None, by: str, output: Path, parameter: str, per: str | None
) -> None:
    """The score against one setting, from the sweep in FOLDER."""
    recipes.refuse_overwrite(output, *folder.glob("*.npz"))
    _save(output, plots.sensitivity, SweepResult.load(folder), parameter, metric, by, per=per)


@plot.command()
@options.env
@click.option("--checkpoint", help="Draw this agent's policy and values, not the optimal ones.")
@_output
def grid(
    env: str | None,
    env_args: tuple[str, ...],
    gamma: float | None,
    checkpoint: str | None,
    output: Path,
) -> None:
    """A grid world's policy over its values."""
    recipes.refuse_overwrite(output, env, checkpoint)
    problem = recipes.make_env(env, recipes.key_values(env_args), gamma)
    if checkpoint:
        agent = agents.load(checkpoint, problem)
        table, values = agent.frame.policy(agent.frame.snapshot()), agent.value
    else:
        solution = exact.solve(FiniteMDP.from_env(problem, gamma))
        table, values = solution.pi, solution.V
    _save(output, plots.grid_policy, problem, table, values)


@plot.command()
@click.argument("learner")
@options.env
@click.option("--steps", default=10**5, type=options.Count())
@click.option("--from-step", default=0, type=options.Count(), help="Where the limit starts.")
@click.option("--window", type=float, help="How long to follow it, as a sum of step sizes.")
@click.option("--seed", default=0)
@options.learner
@_output
def path(
    learner: str, env: str | None, env_args: tuple[str, ...], gamma: float | None, steps: int,
    from_step: int, window: float | None, seed: int, output: Path, **words: Any,
) -> None:  # fmt: skip
    """Train LEARNER, and draw its slow iterate beside the limit ODE."""
    recipes.refuse_overwrite(output, env, *words.values())
    problem = recipes.make_env(env, recipes.key_values(env_args), gamma)
    agent = recipes.make_agent(learner, problem, gamma, words, seed=seed)
    field, (slow, _) = diagnostics.limit(agent).field, diagnostics.follow(agent, steps, 2000)
    labels = agent.objective.component_names()
    _save(output, plots.path_and_limit, slow, field, from_step, window, labels)


def _save(output: Path, draw: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=200, layout="constrained")
    draw(*arguments, ax=figure.subplots(), **keywords)
    with replace_atomically(output) as file:
        figure.savefig(file, format=output.suffix[1:].lower() or "png")
    click.echo(f"wrote {output}")
