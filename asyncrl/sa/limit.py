"""The limiting ODE or differential inclusion, beside the run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.sa.path import Path

type Field = Callable[[Any], Any]  # returns a vector, or the extreme points of a set as rows
_Timed = Callable[[np.ndarray, float], np.ndarray]  # of x and the time
_MOST_POINTS = 10**7
_MOST_EVALUATIONS = 200_000  # of the field, by the ODE solver


def integrate(
    field: Field, start: ArrayLike, duration: float, n_points: int = 2000, inclusion: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Times from 0 to `duration`, and the solution of ẋ = field(x) at each.

    An `inclusion` may jump or be set-valued. It is followed by `n_points` Euler steps through
    the centre of the set, which slide along a discontinuity where an adaptive solver would stall.
    """
    n_points = validation.count("n_points", n_points, 1, _MOST_POINTS)
    times = np.linspace(0, validation.positive("duration", duration), n_points + 1)
    point = validation.finite("start", start)
    velocity = _checked(field, point.ndim == 0)
    if inclusion:
        return times, _euler(velocity, np.atleast_1d(point), np.diff(times))
    from scipy.integrate import solve_ivp

    def derivative(time: float, x: np.ndarray) -> np.ndarray:
        if next(budget, None) is None:
            raise ValueError("the field is too rough for an ODE solver: pass inclusion=True")
        return velocity(x, time)

    budget = iter(range(_MOST_EVALUATIONS))
    span, first = (0, times[-1]), np.atleast_1d(point)
    solution = solve_ivp(derivative, span, first, "LSODA", times, rtol=1e-9, atol=1e-12)
    if not solution.success:
        raise ValueError(f"the ODE could not be integrated: {solution.message}")
    return times, solution.y.T


def limit_from(
    path: Path, field: Field, step: int, window: float, n_points: int = 2000
) -> tuple[np.ndarray, np.ndarray]:
    """The solution of ẋ ∈ Ω·field(x) from where the path was at `step`, for `window` of its time.

    Ω holds the run's own relative step sizes, and is the identity for a synchronous run. A
    projected run's limit is projected too.
    """
    step = validation.count("step", step, int(path.steps[0]), int(path.steps[-1]))
    record = np.searchsorted(path.steps, step, side="right") - 1
    begin, left = path.times[record], path.times[-1] - path.times[record]
    if validation.positive("window", window) > left:
        raise ValueError(f"the path has only {left:.3g} of time left after step {step:,}")
    n_points = validation.count("n_points", n_points, 1, _MOST_POINTS)
    times = np.linspace(begin, min(begin + window, path.times[-1]), n_points + 1)
    own = np.column_stack([np.interp(times, path.times, each) for each in path.component_times.T])
    velocity = _checked(field, path.is_scalar)
    project = _checked(path.project, path.is_scalar) if path.project else None
    return times, _euler(velocity, path.x[record], np.diff(own, axis=0), project)


def pseudo_trajectory_gap(
    path: Path, field: Field, step: int, window: float, n_points: int = 2000
) -> float:
    """The greatest distance between the path and `limit_from` it, which should shrink with `step`.

    Where the inclusion has many solutions, this bounds the distance to the nearest from above.
    """
    times, limit = limit_from(path, field, step, window, n_points)
    return float(np.linalg.norm(path.at(times) - limit, axis=1).max())


def tracking_error(slow: Path, fast: Path, equilibrium: Field) -> np.ndarray:
    """At each record, the distance of the fast iterate from `equilibrium` of the slow one."""
    targets = [np.ravel(equilibrium(slow.as_given(x))) for x in slow.x]
    return np.linalg.norm(fast.x - validation.finite("equilibrium", targets, fast.x.shape), axis=1)


def _checked(field: Field, is_scalar: bool) -> _Timed:
    def velocity(x: np.ndarray, time: float) -> np.ndarray:
        value = np.asarray(field(float(x[0]) if is_scalar else x), np.float64)
        value = np.atleast_1d(value.mean(axis=0) if value.ndim > (0 if is_scalar else 1) else value)
        if value.shape != x.shape or not np.isfinite(value).all():
            name = getattr(field, "__name__", field)
            raise ValueError(f"the field {name} returned {value} at time {time:g}, for x = {x}")
        return value

    return velocity


def _euler(
    velocity: _Timed, start: np.ndarray, durations: np.ndarray, project: _Timed | None = None
) -> np.ndarray:
    points, time = [start], 0.0
    for duration in durations:
        moved = points[-1] + duration * velocity(points[-1], time)
        points.append(project(moved, time) if project else moved)
        time += duration.max()
    return np.array(points)
