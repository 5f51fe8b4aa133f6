"""Lines with bands, on scales that keep every line in sight, and labels that do not collide."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import textwrap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_ROUNDING = 1e-12  # an error this small beside a line's first is drawn as 0
_MOST_DECADES = 5  # above a linear stretch around 0


class Line(NamedTuple):
    label: str
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    learner: str


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 4), dpi=150, layout="constrained")[1]


def lines(
    ax: Axes, drawn: list[Line], is_error: bool, ceiling: float = np.inf, marker: str = ""
) -> None:
    """An infinite mean is a cross on the edge, in a row of its own for each line."""
    n_lost, shade = 0, min(0.18, 0.7 / len(drawn))  # many bands would hide the lines
    for line, (colour, dashes) in zip(drawn, _styles(drawn), strict=True):
        is_finite = np.isfinite(line.mean)
        mean, low, high = (np.where(np.isfinite(y), y, np.nan) for y in line[2:5])
        is_alone = is_finite & (np.convolve(is_finite, [1, 0, 1])[1:-1] == 0)
        label = plain(line.label) + " [not measured]" * bool(np.isnan(line.mean).all())
        ax.plot(
            line.x, mean, color=colour, linestyle=dashes, label=label,
            marker=marker or "o" * bool(is_alone.any()), markersize=3.5,
            markevery=None if marker else is_alone.tolist(),
        )  # fmt: skip
        ax.fill_between(line.x, low, high, color=colour, alpha=shade, linewidth=0)
        if (is_lost := np.isinf(line.mean)).any():
            inset, n_lost = 0.02 + 0.03 * (n_lost % 10), n_lost + 1
            heights = np.where(line.mean[is_lost] > 0, 1 - inset, inset)
            place = ax.get_xaxis_transform()
            ax.plot(line.x[is_lost], heights, "x", color=colour, markersize=4, transform=place)
    if n_lost:
        ax.plot([], [], "x", color="grey", markersize=4, label="infinite, as when a seed diverged")
    ax.update_datalim([(x, 0) for line in drawn for x in line.x[[0, -1]]], updatey=False)
    _scale_heights(ax, drawn, is_error, ceiling)


def _styles(drawn: list[Line]) -> list[tuple[str, str]]:
    """A colour for each learner and dashes for its settings, if that tells all the lines apart."""
    owners = [line.learner for line in drawn]
    learners = list(dict.fromkeys(owners))
    ranks = [owners[:i].count(owner) for i, owner in enumerate(owners)]
    if 1 < len(learners) <= len(COLOURS) and 0 < max(ranks) < len(_DASHES):
        pairs = zip(owners, ranks, strict=True)
        return [(COLOURS[learners.index(owner)], _DASHES[rank]) for owner, rank in pairs]
    return [(COLOURS[i % len(COLOURS)], _DASHES[i % len(_DASHES)]) for i in range(len(drawn))]


def _scale_heights(ax: Axes, drawn: list[Line], is_error: bool, ceiling: float) -> None:
    """Errors that span decades get a log scale, with a linear stretch if some are 0."""
    means = np.concatenate([line.mean for line in drawn])
    means = means[np.isfinite(means)]
    if not len(means):
        ax.set_yticks([])
    if not is_error or not len(means) or means.max() <= 0:
        return
    top, noise = min(means.max(), ceiling), _ROUNDING * min(means.max(), 1)
    least = means[means > noise].min()
    if means.min() >= -noise and top > 30 * least:
        highs = np.concatenate([line.high for line in drawn])
        reach = np.clip(highs[np.isfinite(highs)].max(initial=0), top, 2 * top)
        if means.min() > noise:
            ax.set_yscale("log")
            margin = (reach / least) ** 0.08
            ax.set_ylim(least / margin, reach * margin)
        else:
            floor = 10 ** np.floor(np.log10(max(least, min(top, 1) / 10**_MOST_DECADES)))
            ax.set_yscale("symlog", linthresh=floor, linscale=0.5)
            ax.set_ylim(-0.3 * floor, reach * (reach / floor) ** 0.08)
    elif top < means.max():
        ax.set_ylim(means.min() - 0.05 * (top - means.min()), top)


def scale_if_geometric(ax: Axes, x: np.ndarray) -> bool:
    """Give the axis a log scale if the sorted `x` are spaced more by ratios than by differences."""
    positive = x[x > 0]
    if (
        x[0] < 0
        or len(positive) < 2
        or positive[-1] < (4 if len(positive) > 2 else 10) * positive[0]
    ):
        return False
    by_ratio, by_difference = (
        gaps.std() / gaps.mean() for gaps in np.diff([np.log(positive), positive])
    )
    if by_ratio > by_difference:
        return False
    from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter, StrMethodFormatter

    if x[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])), linscale=0.5)
    ax.autoscale(axis="x")
    if x[0] > 0 and positive[-1] < 100 * positive[0]:  # too few powers of ten to read it by
        ax.xaxis.set_major_locator(
            FixedLocator(x.tolist()) if len(x) <= 5 else LogLocator(subs=(1, 2, 5))
        )
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return True


def name_ticks(ax: Axes, names: list[str]) -> None:
    room = max(int(_characters_across(ax) / 1.2 / len(names)) - 1, 1)
    broken = [name if len(name) <= room else name.replace("(", "\n(", 1) for name in names]
    fits = all(len(part) <= room for name in broken for part in name.split("\n"))
    labels = [plain(name) for name in (broken if fits else names)]
    ax.set_xticks(range(len(names)), labels, rotation=0 if fits else 90)


def finish(ax: Axes) -> Axes:
    """The legend goes below, where it hides no curve."""
    from matplotlib.transforms import offset_copy

    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    handles, labels = ax.get_legend_handles_labels()
    across = _characters_across(ax)
    labels = [textwrap.fill(label, max(across, 30), break_long_words=False) for label in labels]
    n_columns = int(np.clip(across // (max(map(len, labels)) + 7), 1, 4))
    figure: Any = ax.figure.figure  # a subfigure's own
    extent = ax.xaxis.get_tightbbox()
    drop = (ax.bbox.y0 - extent.y0) / figure.dpi if extent else 0
    below = offset_copy(ax.transAxes, figure, y=-drop)
    legend = ax.legend(
        handles, labels, frameon=False, fontsize="small", ncols=n_columns, handlelength=3,
        loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below,
    )  # fmt: skip
    spare = legend.get_window_extent().height / figure.dpi + drop - figure.get_figheight() / 3
    if spare > 0 and len(figure.axes) == 1:  # a long legend would leave the curves no room
        figure.set_figheight(figure.get_figheight() + spare)
    return ax


def plain(label: object) -> str:
    """Matplotlib would read what lies between two dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _characters_across(ax: Axes) -> int:
    return int(17 * ax.bbox.width / ax.figure.dpi)
