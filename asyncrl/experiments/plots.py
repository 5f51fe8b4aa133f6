"""Figures for papers. Each function draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from asyncrl import exact, sa, validation
from asyncrl.aliases import Environment, Policy
from asyncrl.envs import FiniteMDPEnv
from asyncrl.envs.grid import MOVES
from asyncrl.exact.chains import policy_table
from asyncrl.experiments import drawing
from asyncrl.experiments.drawing import COLOURS, Line, axes, plain
from asyncrl.experiments.results import SweepResult
from asyncrl.mdp import FiniteMDP
from asyncrl.sa.limit import Field

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {
    "rmspbe": "RMSPBE",
    "rmsve": "RMSVE",
    "theta_step": "step size of θ",
    "w_step": "step size of w",
    "lam": "λ",
    "epsilon": "ε",
}
_MOST_ARROWS = 2500
_SYMBOLS: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold"}


def learning_curves(
    result: SweepResult,
    metric: str | None = None,
    best_only: bool = True,
    by: str = "area",
    ax: Axes | None = None,
) -> Axes:
    """Means over seeds with 95% bands, for each learner's best setting or for all settings."""
    metric, n_steps = result.metric(metric), len(result.steps)
    curves, lines = result.mean_curves(metric), []
    shown = sorted(result.best(_judge(result, metric), by).index) if best_only else None
    labels = _describe(result.settings)
    for setting in range(len(labels)) if shown is None else shown:
        label = labels[setting]
        if n_diverged := result.diverged[setting].sum():
            label += f" [{n_diverged} of {len(result.seeds)} diverged]"
        rows = curves.iloc[setting * n_steps : (setting + 1) * n_steps]
        mean, low, high = rows[["mean", "low", "high"]].to_numpy().T
        lines.append(
            Line(label, result.steps, mean, low, high, result.settings[setting]["learner"])
        )
    ax = axes(ax)
    drawing.lines(ax, lines, _is_error(result, metric))
    if not drawing.scale_if_geometric(ax, result.steps):
        ax.locator_params(axis="x", nbins=5)
        ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    ax.set(xlabel="steps", ylabel=_name(metric))
    return drawing.finish(ax)


def sensitivity(
    result: SweepResult,
    parameter: str,
    metric: str | None = None,
    by: str = "area",
    ax: Axes | None = None,
    *,
    per: str | None = None,
) -> Axes:
    """Each learner's score against one setting, with the others at their best.

    With `per`, there is one line for each value of that second setting.
    """
    metric, summary = result.metric(metric), result.summary(metric, by)
    swept = dict.fromkeys(key for setting in result.settings for key in [*setting][1:])
    for name in (parameter, per or parameter):
        if name not in swept:
            raise ValueError(f"the sweep has no setting {name!r}: it has {', '.join(swept)}")
    values = list(dict.fromkeys(s[parameter] for s in result.settings if parameter in s))
    is_numeric = all(type(value) in (int, float) for value in values)
    groups: dict[tuple[Any, ...], dict[Any, int]] = {}
    for number, setting in enumerate(result.settings):
        if parameter in setting:
            key = tuple((name, setting[name]) for name in ("learner", per) if name in setting)
            groups.setdefault(key, {})[number] = setting[parameter]
    judge, is_error, lines = _judge(result, metric), _is_error(result, metric), []
    summary["loss"] = result.summary(judge, by)["mean"] * (-1 if result.is_gain(judge) else 1)
    for label, group in zip(_describe([*map(dict, groups)]), groups.values(), strict=True):
        x = [value if is_numeric else values.index(value) for value in group.values()]
        rows = summary.loc[list(group), ["mean", "low", "high", "loss"]].assign(x=x)
        rows = rows.sort_values(["x", "loss"]).drop_duplicates("x")
        at, mean, low, high = rows[["x", "mean", "low", "high"]].to_numpy().T
        lines.append(Line(label, at, mean, low, high, result.settings[min(group)]["learner"]))
    ax = axes(ax)
    drawing.lines(ax, lines, is_error, ceiling=_ceiling(lines) if is_error else np.inf, marker="o")
    if is_numeric:
        drawing.scale_if_geometric(ax, np.sort(values))
    else:
        drawing.name_ticks(ax, [re.sub(r"(initial|exponent|offset)=", "", str(v)) for v in values])
    ax.set(xlabel=_name(parameter), ylabel=f"{'mean' if by == 'area' else 'final'} {_name(metric)}")
    return drawing.finish(ax)


def grid_policy(
    env: Environment,
    policy: Policy = None,
    values: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Arrows for `policy` over `values`, by default the optimal ones.

    The environment is a grid world, FrozenLake or CliffWalking.
    """
    from matplotlib.patheffects import withStroke

    if not isinstance(env, gym.Env):
        env = gym.make(env) if isinstance(env, str) else FiniteMDPEnv(env)
    (cells, moves), mdp = _map(env.unwrapped), FiniteMDP.from_env(env)
    policy = exact.solve(mdp).pi if policy is None else policy
    table = policy_table(mdp, policy)
    values = exact.evaluate(mdp, table) if values is None else values
    values = validation.floats("values", values)
    validation.shaped("values", values, (mdp.n_states,))
    ax, (rows, columns) = axes(ax), np.nonzero(cells != "#")
    is_cliff = np.isin(cells[rows, columns], ["C", "G"]) & hasattr(env.unwrapped, "_cliff")
    is_blank, picture = mdp.terminal | is_cliff, np.full(cells.shape, np.nan)
    picture[rows, columns] = np.where(is_blank, np.nan, values)  # −∞, in a trap, is blank too
    ax.imshow(cells == "#", cmap="Greys", vmin=-0.15, vmax=1.3)
    side: Any = "bottom" if cells.shape[1] > 2 * cells.shape[0] else "right"
    image = ax.imshow(picture, cmap="YlGnBu_r")
    ax.figure.colorbar(image, ax=ax, label="value", shrink=0.8, location=side)
    stride = int(np.ceil(np.sqrt(cells.size / _MOST_ARROWS)))
    drawn = ~is_blank & (rows % stride == 0) & (columns % stride == 0)
    for action, (down, right) in enumerate(moves):
        used = drawn & (table[:, action] > 0.05)
        length = 0.42 * stride * np.sqrt(table[used, action])
        ax.quiver(
            columns[used], rows[used], right * length, down * length, angles="xy",
            units="xy", scale=1, width=0.07 * stride, headwidth=3, headlength=3, headaxislength=3,
            color="white", edgecolor="black", linewidth=0.5,
        )  # fmt: skip
    halo = [withStroke(linewidth=2, foreground="white")]
    for row, column in np.argwhere(~np.isin(cells, list("#.F")))[:_MOST_ARROWS]:
        corner = 0.33 * (cells[row, column] == "S")
        symbol, size = plain(cells[row, column]), "x-small" if corner else "medium"
        ax.text(column - corner, row - corner, symbol, size=size, path_effects=halo, **_SYMBOLS)
    ax.set(xlabel="column", ylabel="row")
    ax.locator_params(integer=True)
    return ax


def path_and_limit(
    path: sa.Path,
    field: Field,
    step: int = 0,
    window: float | None = None,
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The components that move most, on the algorithm's time, beside the limit from `step` on."""
    left = path.times[-1] - path.times[np.searchsorted(path.steps, step, side="right") - 1]
    window = left if window is None else window
    n_points = int(np.clip(20 * window, 2000, 200_000))
    times, limit = sa.limit_from(path, field, step, window, n_points)
    ax, run = axes(ax), path.at(times)
    moving = sorted(np.argsort(-np.ptp(limit, axis=0), kind="stable")[: len(COLOURS) - 1])
    for component, colour in zip(moving, COLOURS, strict=False):
        label = f"component {component}" if labels is None else plain(labels[component])
        ax.plot(times, run[:, component], color=colour, linewidth=1.2, label=label)
    ax.plot(times, limit[:, moving], "k--", linewidth=0.9)[0].set_label("limit")
    ax.set(xlabel="time (sum of step sizes)", ylabel="iterate")
    return drawing.finish(ax)


def _map(core: Any) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """The map's characters, and each action's move down and to the right."""
    if getattr(core, "grid", None) is not None:
        return core.grid.cells, [*MOVES.values()]
    if hasattr(core, "nrow") and hasattr(core, "desc"):
        return core.desc.astype(str), [*MOVES.values()]
    if hasattr(core, "_cliff"):
        cells = np.where(core._cliff, "C", ".")
        cells.flat[[core.start_state_index, -1]] = ["S", "G"]
        return cells, [MOVES[name] for name in ("up", "right", "down", "left")]
    raise ValueError(f"{type(core).__name__} is not a grid world, FrozenLake or CliffWalking")


def _judge(result: SweepResult, metric: str) -> str:
    """What picks the best setting. We cannot know whether more of a user's metric is better."""
    return result.metric() if metric in result.own_metrics else metric


def _is_error(result: SweepResult, metric: str) -> bool:
    return not result.is_gain(metric) and metric not in result.own_metrics


def _ceiling(lines: list[Line]) -> float:
    """High enough for each line's best score, but not so that one wild score flattens the rest."""
    finite = [means for line in lines if len(means := line.mean[np.isfinite(line.mean)])]
    typical = max(np.median(np.concatenate(finite)), *map(np.min, finite)) if finite else 0
    return 5 * typical if typical > 0 else np.inf


def _describe(settings: list[dict[str, Any]]) -> list[str]:
    """Labels with the fewest digits that tell the settings apart."""

    def label(setting: dict[str, Any], digits: int) -> str:
        values = [
            f"{k}={v:.{digits}g}" if isinstance(v, float) else f"{k}={v}"
            for k, v in setting.items()
            if k != "learner"
        ]
        return setting["learner"] + (f" ({', '.join(values)})" if values else "")

    attempts = ([label(setting, digits) for setting in settings] for digits in range(3, 18))
    return max(attempts, key=lambda labels: len(set(labels)))


def _name(key: str) -> str:
    return _NAMES.get(key, plain(key.replace("_", " ")))
