import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure

from asyncrl import SweepResult, envs, plots
from asyncrl.experiments.plan import Batch

INF = np.inf


def result(curves, steps=None, settings=None, metric="rmspbe"):
    """One seed for each curve."""
    curves = np.array(curves, float)
    description = {
        "settings": settings or [{"learner": f"L{i}"} for i in range(len(curves))],
        "seeds": [0],
        "steps": list(range(curves.shape[1])) if steps is None else steps,
    }
    batch = Batch(np.arange(len(curves)), np.isinf(curves).any(axis=1), {metric: curves})
    return SweepResult(description, [batch])


@pytest.fixture
def ax():
    return Figure(figsize=(6, 4), layout="constrained").subplots()


@pytest.mark.parametrize(
    ("curves", "metric"),
    [
        ([[1, 1e-3, 0, 0], [1, 0, 1e-17, 0], [0, 0, 0, 0]], "rmspbe"),
        ([[1, INF, INF], [1, 0.1, 1e-4], [INF, INF, INF]], "rmspbe"),
        ([[INF, INF], [INF, INF]], "rmspbe"),
        ([[0, 0]], "rmspbe"),
        ([[-5, -INF], [-5, 0]], "episode_return"),
    ],
)
def test_every_mean_is_drawn_inside_the_axes(curves, metric, ax):
    plots.learning_curves(result(curves, metric=metric), ax=ax).figure.draw_without_rendering()
    points = np.concatenate([x.get_transform().transform(x.get_xydata()) for x in ax.lines])
    assert sum(ax.bbox.contains(*point) for point in points) == np.size(curves)


@pytest.mark.parametrize(
    ("steps", "scale"),
    [
        ([0, 100, 200, 300], "linear"),
        (list(range(1, 3000, 100)), "linear"),
        ([10, 100, 1000], "log"),
        ([1, 2, 4, 8], "log"),
        ([0, 10, 30, 100, 300], "symlog"),
    ],
)
def test_the_axis_is_spaced_as_the_points_are(steps, scale, ax):
    plots.learning_curves(result([np.ones(len(steps))], steps), ax=ax)
    assert ax.get_xscale() == scale
    assert ax.get_xlim()[0] <= steps[0] < steps[-1] <= ax.get_xlim()[1]


def test_sensitivity_has_a_line_for_each_value_of_a_second_setting(ax):
    settings = [
        {"learner": "TD", "a": a, "b": b, "c": c}
        for a, b, c in itertools.product([1, 2], [0.1001, 0.1002], [0, 1])
    ]
    study = result([[s["a"] + s["b"] + s["c"]] for s in settings], settings=settings)
    lines = plots.sensitivity(study, "a", per="b", ax=ax).lines
    assert {line.get_label(): line.get_ydata().tolist() for line in lines} == {
        f"TD (b={b})": [1 + b, 2 + b] for b in (0.1001, 0.1002)
    }
    with pytest.raises(ValueError, match="no setting 'd': it has a, b, c"):
        plots.sensitivity(study, "a", per="d")


def test_labels_neither_collide_nor_leave_the_figure(ax):
    names = [f"a rather long name, number {i}" for i in range(8)]
    settings = [{"learner": f"L{i}", "features": name} for i in range(20) for name in names]
    plots.sensitivity(result(np.ones((160, 1)), settings=settings), "features", ax=ax)
    ax.figure.draw_without_rendering()
    labels = [*ax.get_xticklabels(), ax.xaxis.label, ax.get_legend()]
    boxes = [label.get_window_extent() for label in labels]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert min(box.y0 for box in boxes) >= 0


def test_the_cliffs_best_path_runs_along_its_edge(ax):
    plots.grid_policy("CliffWalking-v1", ax=ax)
    arrows = {
        (y, x): (np.sign(dy), np.sign(dx))
        for quiver in ax.collections
        for x, y, dx, dy in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True)
    }
    path = [(3, 0)]
    while path[-1] in arrows and len(path) < 48:
        path.append(tuple(np.add(path[-1], arrows[path[-1]])))
    assert path == [(3, 0), *((2, column) for column in range(12)), (3, 11)]
    assert len(arrows) == 37


def test_the_map_takes_a_policy_by_label():
    ax = Figure().subplots()
    plots.grid_policy(envs.grid_world("S.G"), {(0, 0): "right", (0, 1): "left"}, ax=ax)
    arrows = {x: np.sign(u) for q in ax.collections for x, u in zip(q.X, q.U, strict=True)}
    assert arrows == {0: 1, 1: -1}


def test_a_colour_is_a_learner_and_dashes_are_a_second_setting(ax):
    grid = itertools.product("AB", (0.1, 0.2, 0.5), (0.03, 0.1, 0.5))
    settings = [dict(zip(("learner", "epsilon", "step"), row, strict=True)) for row in grid]
    plots.sensitivity(result([[1]] * 18, settings=settings), "step", per="epsilon", ax=ax)
    colours = np.reshape([line.get_color() for line in ax.lines], (2, 3))
    dashes = np.reshape([line.get_linestyle() for line in ax.lines], (2, 3))
    assert (colours == colours[:, :1]).all()
    assert (dashes == dashes[0]).all()
    assert len({*zip(colours.flat, dashes.flat, strict=True)}) == 6
    assert ax.get_xticks().tolist() == [0.03, 0.1, 0.5]
