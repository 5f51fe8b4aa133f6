"""`asyncrl solve`: the exact answer for a known model."""

from pathlib import Path
from typing import Any

import click

from asyncrl import exact
from asyncrl.cli import recipes
from asyncrl.files import archive, is_table
from asyncrl.mdp import FiniteMDP

_NAMED = 20  # states in one line of the summary


@click.command()
@click.argument("model", required=False)
@recipes.env_options
@click.option("--method", default="auto", type=click.Choice(exact.METHODS))
@click.option("--tol", type=float, help="The largest error in V.  [default: 1e-9]")
@click.option(
    "--output", "--out", "-o", type=click.Path(path_type=Path), help="A table or .npz to write."
)
def solve(
    model: str | None,
    env: str | None,
    env_args: Any,
    gamma: float | None,
    method: str,
    tol: Any,
    output: Any,
) -> None:
    """Print or write the optimal policy and values of MODEL, which is the same as --env."""
    name = model or env
    output = output and _destination(output, name)
    mdp = FiniteMDP.from_env(recipes.make_env(name, recipes.key_values(env_args), gamma), gamma)
    solution = exact.solve(mdp, tol, method)
    if output is None:
        frame = solution.to_dataframe().fillna({"action": "(terminal)"})
        click.echo(frame.to_string(index=False, max_rows=120, min_rows=40))
    elif is_table(output):
        from asyncrl.files import tables

        tables.write(output, solution.to_dataframe())
    else:
        arrays = {"V": solution.V, "Q": solution.Q, "pi": solution.pi}
        archive.write(output, "solution", {}, arrays)
    click.echo(mdp)
    if unlisted := mdp.unlisted_states:
        more = f" and {len(unlisted) - _NAMED:,} more" * (len(unlisted) > _NAMED)
        click.echo(f"terminal for want of rows: {', '.join(map(repr, unlisted[:_NAMED]))}{more}")
    starts = mdp.initial > 0
    click.echo(f"value at the start: {mdp.initial[starts] @ solution.V[starts]:.9g}")
    click.echo(f"error at most {solution.error_bound:.1e}, by {solution.method.replace('_', ' ')}")
    if output is not None:
        click.echo(f"wrote {output}")


def _destination(output: Path, model: str | None) -> Path:
    """The file to write, checked before any time goes into solving."""
    output = archive.with_suffix(output)
    if not is_table(output) and output.suffix.lower() != ".npz":
        raise click.UsageError(f"cannot write a {output.suffix} file: use a .csv or a .npz")
    if model and Path(model).exists() and output.exists() and output.samefile(model):
        raise click.UsageError(f"--output would overwrite the model, {model}")
    return output
