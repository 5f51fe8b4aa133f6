"""`asyncrl solve`: the exact answer for a known model."""

from pathlib import Path
from typing import Any

import click

from asyncrl import exact
from asyncrl.cli import recipes
from asyncrl.files import archive, is_table
from asyncrl.mdp import FiniteMDP


@click.command()
@click.argument("model", required=False)
@recipes.env_options
@click.option("--method", default="auto", type=click.Choice(exact.METHODS))
@click.option("--tol", type=float, help="The largest error in V.  [default: 1e-9]")
@click.option(
    "--output", "--out", "-o", type=click.Path(path_type=Path), help="A .csv or .npz to write."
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
    if output and name and output.resolve() == Path(name).resolve():
        raise click.UsageError("--output would overwrite the model")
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
        output = archive.write(output, "solution", {}, arrays)
    click.echo(f"{mdp}\nvalue at the start: {mdp.initial @ solution.V:.9g}")
    click.echo(f"error at most {solution.error_bound:.1e}, by {solution.method.replace('_', ' ')}")
    if output is not None:
        click.echo(f"wrote {output}")
