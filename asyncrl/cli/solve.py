"""`asyncrl solve`: the exact answer for a known model."""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from asyncrl import exact
from asyncrl.aliases import Arrays
from asyncrl.cli import options, recipes
from asyncrl.cli.columns import advice_in_options, named_columns
from asyncrl.exact.values import at_start
from asyncrl.files import archive, is_table, labels, write_table
from asyncrl.mdp import FiniteMDP

_NAMED = 20  # states in one line of the summary


class _Answer(NamedTuple):
    solution: exact.Solution | exact.FiniteHorizonSolution | exact.AverageRewardSolution
    arrays: tuple[str, ...]  # the attributes that a .npz gets
    summary: str


@click.command()
@click.argument("model", required=False)
@options.env
@options.columns("A model table's own name for a column, such as probability=chance.")
@click.option("--horizon", type=options.Count(), help="Maximise the reward of this many steps.")
@click.option("--average-reward", is_flag=True, help="Maximise the long-run reward per step.")
@click.option("--method", default="auto", type=click.Choice(exact.METHODS))
@click.option("--tol", type=float, help="The largest error in V.  [default: 1e-9]")
@options.output("A table or .npz to write.")
def solve(
    model: str | None,
    env: str | None,
    env_args: tuple[str, ...],
    gamma: float | None,
    columns: tuple[str, ...],
    horizon: int | None,
    average_reward: bool,
    method: str,
    tol: float | None,
    output: Path | None,
) -> None:
    """Print or write the optimal policy and values of MODEL, which is the same as --env."""
    if (horizon is not None) + average_reward + (method != "auto" or tol is not None) > 1:
        raise click.UsageError(
            "give only one of --horizon, --average-reward, and --method or --tol"
        )
    if model and env and model != env:
        raise click.UsageError(f"give one model, not both {model} and --env {env}")
    name = model or env
    output = output and _destination(output)
    recipes.refuse_overwrite(output, name)
    gamma = 1.0 if average_reward else gamma
    mdp = _model(name, env_args, gamma, columns)
    if average_reward:
        answer = _per_step(mdp)
    else:
        answer = _in_total(mdp, tol, method) if horizon is None else _within(mdp, horizon)
    _deliver(answer, output)
    click.echo(mdp)
    if mdp.unlisted_states:
        click.echo(f"terminal for want of rows: {labels.listing(mdp.unlisted_states, _NAMED)}")
    click.echo(answer.summary)
    if output is not None:
        click.echo(f"wrote {output}")


def _model(
    name: str | None, env_args: tuple[str, ...], gamma: float | None, columns: tuple[str, ...]
) -> FiniteMDP:
    with advice_in_options():
        if not columns:
            env = recipes.make_env(name, recipes.key_values(env_args), gamma)
            return FiniteMDP.from_env(env, gamma)
        if name is None or env_args or not is_table(name):
            raise click.UsageError("--column needs a model in a table, and no --env-arg")
        return FiniteMDP.load(name, gamma, named_columns(columns))


def _in_total(mdp: FiniteMDP, tol: float | None, method: str) -> _Answer:
    solution = exact.solve(mdp, tol, method)
    summary = (
        f"value at the start: {at_start(mdp, solution.V):.9g}\n"
        f"error at most {solution.error_bound:.1e}, by {solution.method.replace('_', ' ')}"
    )
    return _Answer(solution, ("V", "Q", "pi"), summary)


def _within(mdp: FiniteMDP, horizon: int) -> _Answer:
    solution = exact.solve_finite_horizon(mdp, horizon)
    summary = f"value at the start, over {horizon:,} steps: {at_start(mdp, solution.V[0]):.9g}"
    return _Answer(solution, ("V", "actions"), summary)


def _per_step(mdp: FiniteMDP) -> _Answer:
    solution = exact.solve_average_reward(mdp)
    summary = f"gain per step: {solution.gain:.9g}\nerror at most {solution.error_bound:.1e}"
    return _Answer(solution, ("gain", "bias", "pi"), summary)


def _destination(output: Path) -> Path:
    """The file to write, checked before any time goes into solving."""
    output = archive.with_suffix(output)
    if not is_table(output) and output.suffix.lower() != ".npz":
        raise click.UsageError(f"cannot write a {output.suffix} file: use .csv, .xlsx or .npz")
    return output


def _deliver(answer: _Answer, output: Path | None) -> None:
    if output is None:
        frame = answer.solution.to_dataframe().fillna({"action": "(terminal)"})
        click.echo(frame.to_string(index=False, max_rows=120, min_rows=40))
    elif is_table(output):
        write_table(output, answer.solution.to_dataframe())
    else:
        arrays: Arrays = {
            name: np.asarray(getattr(answer.solution, name)) for name in answer.arrays
        }
        archive.write(output, "solution", {}, arrays)
