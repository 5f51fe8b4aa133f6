"""The phases of one iterate's step: propose, move the Markov state, commit, project, record.

Each is built as a closure over the user's functions, and `jit` compiles it or leaves it as it is.
Arguments are joined by adding tuples, since Numba cannot compile a star beside other arguments.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from asyncrl.sa.faults import (
    ACTIVE,
    BIAS,
    CONTROL,
    DRIFT,
    ITERATE,
    MISSHAPEN,
    MOVE,
    NOISE,
    NOT_FINITE,
    PROJECT,
    STEP,
)
from asyncrl.sa.returned import components, entries
from asyncrl.sa.scheme import Function

_SELECTIONS = {
    "first": lambda points, rng: points[0],
    "mean": lambda points, rng: points.sum(axis=0) / len(points),
    "random": lambda points, rng: points[int(rng.random() * len(points))],
}
SELECTIONS = tuple(_SELECTIONS)


class Plan(NamedTuple):
    """The functions of one iterate. Equal plans share their compiled code."""

    is_scalar: bool
    drift: Function
    step: Function | None  # None for a PowerLaw
    active: Function | None
    noise: Function | None
    is_gaussian: bool
    bias: Function | None
    select: Function | str | None
    move: Function | None
    control: Function | None
    project: Function | None


class Workspace(NamedTuple):
    """The numbers of one iterate."""

    x: np.ndarray
    clocks: np.ndarray
    component_times: np.ndarray
    # Σ (n − 1)·(the change at step n). The average is x − lag/n, and idle components cost nothing.
    lag: np.ndarray
    time: np.ndarray
    where: np.ndarray  # this step's active components
    change: np.ndarray  # and their directions
    records: np.ndarray  # x, clocks, component times, lag and time, side by side
    visited: np.ndarray
    n_state_entries: int
    schedule: Any
    deviation: float


def viewer(plan: Plan, jit: Function) -> Function:
    """`view` gives x in the form that the user's functions take."""
    return jit((lambda x: x[0]) if plan.is_scalar else (lambda x: x))


def proposer(plan: Plan, jit: Function) -> Function:
    """`propose` fills `where` and `change`, and returns a fault and how many are active."""
    field, is_gaussian, add = plan.drift, plan.is_gaussian, jit(_add)
    has_active, has_noise, has_bias = (f is not None for f in (plan.active, plan.noise, plan.bias))
    active, noise, bias = (f or jit(_absent) for f in (plan.active, plan.noise, plan.bias))
    if plan.select is None:
        drift = jit(lambda situation, rng: field(*situation))
    else:
        select = jit(_SELECTIONS[plan.select]) if isinstance(plan.select, str) else plan.select
        drift = jit(lambda situation, rng: select(np.asarray(field(*situation)), rng))

    def propose(work: Workspace, situation: Any, rng: Any, n: int) -> tuple[int, int]:
        count = size = len(work.x)
        if has_active:
            chosen = components(active(*situation), size)
            count = len(chosen)
            if count > size:
                return ACTIVE, 0
            for k in range(count):
                if not 0 <= chosen[k] < size:
                    return ACTIVE, 0
                work.where[k] = chosen[k]
        for k in range(count):
            work.change[k] = work.deviation * rng.standard_normal() if is_gaussian else 0.0
        fault = add(work, count, entries(drift(situation, rng)), DRIFT)
        if has_noise and not fault:
            fault = add(work, count, entries(noise(*(situation + (rng,)))), NOISE)
        if has_bias and not fault:
            fault = add(work, count, entries(bias(n)), BIAS)
        return fault, count

    return jit(propose)


def _absent(*arguments: Any) -> float:
    return 0.0


def _add(work: Workspace, count: int, values: Any, role: int) -> int:
    is_whole, is_shared = len(values) == len(work.x), role == BIAS and len(values) == 1
    if not (is_whole or is_shared or len(values) == count):
        return role + MISSHAPEN
    is_finite = True
    for k in range(count):
        value = float(values[0 if is_shared else work.where[k] if is_whole else k])
        work.change[k] += value
        is_finite &= math.isfinite(value)
    return 0 if is_finite else role + NOT_FINITE


def committer(plan: Plan, jit: Function, is_compiled: bool) -> Function:
    """`commit` applies the proposed change, each component on its own clock."""
    function: Any = plan.step
    if function is not None:
        step_size = jit(lambda schedule, n: float(function(n)))
    elif is_compiled:
        step_size = jit(lambda schedule, n: schedule.at(n))
    else:
        step_size = jit(lambda law, n: law(n))

    has_projection, project = plan.project is not None, _projector(plan, jit)

    def commit(work: Workspace, count: int, n: int) -> int:
        largest, size, clock, fault = 0.0, 0.0, 0, 0
        for k in range(count):
            i = np.uint64(work.where[k])
            work.clocks[i] += 1
            if work.clocks[i] != clock:  # components that move together share the work
                clock = work.clocks[i]
                size = step_size(work.schedule, clock)
                largest = max(largest, size)
            move = size * work.change[k]
            work.x[i] += move
            work.lag[i] += (n - 1) * move
            work.component_times[i] += size
            if not (size >= 0 and math.isfinite(work.x[i])):
                fault = (ITERATE if 0 <= size < math.inf else STEP) + NOT_FINITE
        work.time[0] += largest
        return project(work, n) if has_projection and not fault else fault

    return jit(commit)


def _projector(plan: Plan, jit: Function) -> Function:
    function, check, view = plan.project or jit(_absent), jit(_check), viewer(plan, jit)

    def project(work: Workspace, n: int) -> int:
        size = len(work.x)
        for i in range(size):  # the user's function may write into x, or return a view of it
            work.change[i] = work.x[i]
        point = entries(function(view(work.x)))
        fault = check(point, size, PROJECT)
        if fault:
            return fault
        for i in range(size):
            work.lag[i] += (n - 1) * (point[i] - work.change[i])
            work.change[i] = point[i]
        for i in range(size):
            work.x[i] = work.change[i]
        return 0

    return jit(project)


def mover(plan: Plan, jit: Function) -> Function:
    """`advance` gives a fault and the next Markov state, in a tuple that is empty without one."""
    move: Any = plan.move
    control: Any = plan.control
    if move is None:
        return jit(lambda work, iterates, z, rng, row, moved: (0, z))
    decide = jit((lambda now, rng: (control(*(now + (rng,))),)) if control else lambda now, rng: ())
    unpack = jit((lambda u: entries(u[0])) if control else lambda u: (0.0,))
    check = jit(_check)

    def advance(work: Workspace, iterates: Any, z: Any, rng: Any, row: int, moved: Any) -> Any:
        u, width = decide(iterates + z, rng), work.n_state_entries
        fault = check(unpack(u), max(work.visited.shape[1] - width, 1), CONTROL)
        if fault:
            return fault, z
        if row >= 0:
            for k in range(work.visited.shape[1]):
                work.visited[row, k] = entries(z[0])[k] if k < width else unpack(u)[k - width]
        following = move(*(iterates + z + u + (rng,)))
        return check(entries(following), width, MOVE), (following,)

    return jit(advance)


def _check(values: Any, length: int, role: int) -> int:
    is_finite = True
    for value in values:
        is_finite &= math.isfinite(float(value))
    return role + MISSHAPEN if len(values) != length else 0 if is_finite else role + NOT_FINITE


def record(work: Workspace, row: int) -> None:
    size = len(work.x)
    for i in range(size):
        work.records[row, i], work.records[row, size + i] = work.x[i], work.clocks[i]
        work.records[row, 2 * size + i] = work.component_times[i]
        work.records[row, 3 * size + i] = work.lag[i]
    work.records[row, -1] = work.time[0]
