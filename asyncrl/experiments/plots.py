"""Figures for papers. Each function draws on `ax`, or on a new figure, and returns the axes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import exact, policies, sa, validation
from asyncrl.aliases import Environment, Policy
from asyncrl.envs.grid import MOVES
from asyncrl.experiments.plan import RETURN
from asyncrl.experiments.results import SweepResult
from asyncrl.loops.world import World
from asyncrl.mdp import FiniteMDP
from asyncrl.wrappers import layers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_NAMES = {
    "rmspbe": "RMSPBE",
    "rmsve": "RMSVE",
    "theta_step": "step size of θ",
    "w_step": "step size of w",
}
_MOST_ARROWS = 2500
_SYMBOL_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold"}


def learning_curves(
    result: SweepResult,
    metric: str | None = None,
    best_only: bool = True,
    by: str = "area",
    ax: "Axes | None" = None,
) -> "Axes":
    """Means over seeds with 95% bands, for each learner's best setting or for all settings."""
    ax, metric = _axes(ax), result.metric(metric)
    curves, n_steps = result.mean_curves(metric), len(result.steps)
    shown = sorted(result.best(metric, by).index) if best_only else range(len(result.settings))
    for number, setting in enumerate(shown):
        label = _describe(result.settings[setting])
        if n_diverged := result.diverged[setting].sum():
            label += f" [{n_diverged} of {len(result.seeds)} diverged]"
        rows = curves.iloc[setting * n_steps : (setting + 1) * n_steps]
        _band(ax, rows["step"], rows, number, label)
    ax.set(xlabel="steps", ylabel=_name(metric))
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    return _finish(ax, metric)


def sensitivity(
    result: SweepResult,
    parameter: str,
    metric: str | None = None,
    by: str = "area",
    ax: "Axes | None" = None,
) -> "Axes":
    """Each learner's score against one numeric setting, with the others at their best."""
    metric = result.metric(metric)
    table = result.summary(metric, by).sort_values("mean", ascending=metric != RETURN)
    if parameter not in table or table[parameter].dtype.kind not in "if":
        raise ValueError(f"the sweep has no numeric setting {parameter!r}")
    ax, table = _axes(ax), table.dropna(subset=parameter).drop_duplicates(["learner", parameter])
    for number, (learner, rows) in enumerate(table.sort_index().groupby("learner", sort=False)):
        rows = rows.sort_values(parameter)
        _band(ax, rows[parameter], rows, number, learner, marker="o", markersize=3.5)
        if len(lost := rows[parameter][rows["diverged"] > 0]):
            heights, place = np.full(len(lost), 0.98 - 0.035 * number), ax.get_xaxis_transform()
            ax.plot(lost, heights, "x", color=_COLOURS[number % len(_COLOURS)], transform=place)
    if (table["diverged"] > 0).any():
        ax.plot([], [], "x", color="grey", label="some seed diverged")
    if table[parameter].min() > 0 and table[parameter].max() >= 10 * table[parameter].min():
        ax.set_xscale("log")
    ax.set(xlabel=_name(parameter), ylabel=f"{'mean' if by == 'area' else 'final'} {_name(metric)}")
    _finish(ax, metric)
    good = table["mean"][np.isfinite(table["mean"])]
    ceiling = 5 * max(good.median(), good.groupby(table["learner"]).min().max())
    if metric != RETURN and good.max() > ceiling > 0:
        ax.set_ylim(0.8 * good.min(), ceiling)  # or one wild setting flattens the rest
    return ax


def grid_policy(
    env: Environment,
    policy: Policy = None,
    values: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Arrows for `policy` over `values`, by default the optimal ones, on a grid or FrozenLake."""
    world = World(env)
    core = layers(world.env)[-1]
    is_lake = hasattr(core, "nrow") and hasattr(core, "desc")
    if getattr(core, "grid", None) is None and not is_lake:
        raise ValueError(f"{world.name} is not a grid world or a FrozenLake")
    cells = core.desc.astype(str) if is_lake else core.grid.cells
    mdp = FiniteMDP.from_env(world.env)
    policy = exact.solve(mdp).pi if policy is None else policy
    table = policies.as_table("policy", policy, mdp.action_mask, mdp.terminal)
    values = exact.evaluate(mdp, table) if values is None else values
    values = validation.finite("values", values, (mdp.n_states,))
    ax, (rows, columns) = _axes(ax), np.nonzero(cells != "#")
    picture = np.full(cells.shape, np.nan)
    picture[rows, columns] = np.where(mdp.terminal, np.nan, values)
    ax.imshow(cells == "#", cmap="Greys", vmin=-0.15, vmax=1.3)
    ax.figure.colorbar(ax.imshow(picture, cmap="YlGnBu_r"), ax=ax, label="value", shrink=0.8)
    stride = int(np.ceil(np.sqrt(cells.size / _MOST_ARROWS)))
    drawn = ~mdp.terminal & (rows % stride == 0) & (columns % stride == 0)
    for action, (down, right) in enumerate(MOVES.values()):
        used = drawn & (table[:, action] > 0.05)
        length = 0.42 * stride * np.sqrt(table[used, action])
        ax.quiver(
            columns[used], rows[used], right * length, down * length, angles="xy",
            units="xy", scale=1, width=0.07 * stride, headwidth=3, headlength=3, headaxislength=3,
            color="white", edgecolor="black", linewidth=0.5,
        )  # fmt: skip
    for row, column in np.argwhere(~np.isin(cells, list("#.F")))[:_MOST_ARROWS]:
        corner = 0.33 * (cells[row, column] == "S")
        symbol, colour = _text(cells[row, column]), _COLOURS[1] if corner else "black"
        ax.text(column - corner, row - corner, symbol, color=colour, **_SYMBOL_STYLE)
    ax.set(xlabel="column", ylabel="row")
    ax.locator_params(integer=True)
    return ax


def path_and_limit(
    path: sa.Path,
    field: Any,
    step: int = 0,
    window: float | None = None,
    labels: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The components that move most, on the algorithm's time, beside the limit from `step` on."""
    left = path.times[-1] - path.times[np.searchsorted(path.steps, step, side="right") - 1]
    window = left if window is None else window
    n_points = int(np.clip(20 * window, 2000, 200_000))
    times, limit = sa.limit_from(path, field, step, window, n_points)
    ax, run = _axes(ax), path.at(times)
    moving = sorted(np.argsort(-np.ptp(limit, axis=0), kind="stable")[: len(_COLOURS) - 1])
    for component, colour in zip(moving, _COLOURS, strict=False):
        label = f"component {component}" if labels is None else _text(labels[component])
        ax.plot(times, run[:, component], color=colour, linewidth=1.2, label=label)
    ax.plot(times, limit[:, moving], "k--", linewidth=0.9)[0].set_label("limit")
    ax.set(xlabel="time (sum of step sizes)", ylabel="iterate")
    return _finish(ax, None)


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 4), dpi=150, layout="constrained")[1]


def _band(ax: Any, x: Any, rows: Any, number: int, label: str, **style: Any) -> None:
    colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
    mean, low, high = (rows[k].where(np.isfinite(rows[k])) for k in ("mean", "low", "high"))
    ax.plot(x, mean, color=colour, linestyle=dashes, label=_text(label), **style)
    if (mean.dropna() > 0).all():
        low = low.where(low > 0, mean / 10)  # a log axis has no room below 0
    ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)


def _finish(ax: Any, metric: str | None) -> "Axes":
    from matplotlib.transforms import ScaledTranslation

    heights = np.concatenate([line.get_ydata() for line in ax.lines if line.get_label()[0] != "_"])
    heights = heights[heights > 0]
    if metric not in (None, RETURN) and len(heights) and heights.max() > 30 * heights.min():
        ax.set_yscale("log")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    longest = max(len(label) for label in ax.get_legend_handles_labels()[1])
    n_columns = int(np.clip(16 * ax.bbox.width / ax.figure.dpi // (longest + 6), 1, 4))
    below = ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)  # where it hides no curve
    place = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "bbox_transform": ax.transAxes + below,
    }
    ax.legend(frameon=False, fontsize="small", ncols=n_columns, **place)
    return ax


def _describe(setting: dict[str, Any]) -> str:
    values = [
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}"
        for k, v in setting.items()
        if k != "learner"
    ]
    return setting["learner"] + (f" ({', '.join(values)})" if values else "")


def _name(key: str) -> str:
    return _NAMES.get(key, key.replace("_", " "))


def _text(label: Any) -> str:
    """Matplotlib would read what lies between two dollar signs as mathematics."""
    return str(label).replace("$", r"\$")
