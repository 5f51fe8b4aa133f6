"""The loop of a general recursion, assembled from closures that run compiled or as they are.

A fault is returned as a code, since a `raise` in the loop would slow its compiled form.
Arguments are joined by adding tuples, since Numba cannot compile a star beside other arguments.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, overload

Function = Callable[..., Any]
ROLES = ("drift", "noise", "bias", "active", "step", "move", "control", "iterate")
DRIFT, NOISE, BIAS, ACTIVE, STEP, MOVE, CONTROL, ITERATE = range(2, 2 * len(ROLES) + 2, 2)
MISSHAPEN, NOT_FINITE = 0, 1  # added to a role
SECOND = 100  # added for the fast iterate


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


class Book(NamedTuple):
    """The numbers of one iterate."""

    x: np.ndarray
    clocks: np.ndarray
    component_times: np.ndarray
    time: np.ndarray
    where: np.ndarray  # this step's active components
    change: np.ndarray  # and their directions
    records: np.ndarray  # x, clocks, component times and time, side by side
    visited: np.ndarray
    n_state_entries: int
    schedule: Any
    deviation: float


def entries(value: Any) -> Any:
    """A number or a vector as a sequence; anything else as an empty one."""
    array = np.atleast_1d(value)
    return array.tolist() if array.ndim == 1 and array.dtype.kind in "biuf" else ()


@overload(entries, strict=False)
def _compiled_entries(value: Any) -> Any:
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: (value,)
    if isinstance(value, types.UniTuple | types.List) or getattr(value, "ndim", None) == 1:
        return lambda value: value
    if isinstance(value, types.Tuple):
        return lambda value: np.array(value, np.float64)
    return lambda value: np.zeros(0)


def components(value: Any, size: int) -> Any:
    """Indices, from one, several or a mask. What is none of these gives the index −1."""
    array = np.atleast_1d(value)
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array).tolist()
    return (
        array.tolist()
        if array.ndim == 1 and (array.dtype.kind in "iu" or not array.size)
        else (-1,)
    )


@overload(components, strict=False)
def _compiled_components(value: Any, size: Any) -> Any:
    kind = getattr(value, "dtype", value)
    if isinstance(kind, types.Boolean) and getattr(value, "ndim", 1) == 1:
        return lambda value, size: (
            np.flatnonzero(np.asarray(entries(value)))
            if len(entries(value)) == size
            else np.full(1, -1)
        )
    if isinstance(kind, types.Integer) and getattr(value, "ndim", 1) == 1:
        return lambda value, size: entries(value)
    return lambda value, size: (-1,)


@intrinsic
def _borrowed(typing_context: Any, book: Any) -> Any:
    """The same arrays with no owner, so that passing them around counts no references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = arguments[0]
        for position, kind in enumerate(book):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(
                    context, builder, builder.extract_value(fields, position)
                )
                array.meminfo = array.meminfo.type(None)
                fields = builder.insert_value(fields, array._getvalue(), position)
        context.nrt.incref(builder, book, fields)
        return fields

    return book(book), generate


@functools.lru_cache(maxsize=256)
def _compiled(function: Function) -> Function:
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, error_model="numpy", **wrappers)(function)


def _absent(*arguments: Any) -> float:
    return 0.0


_SELECTIONS = {
    "first": lambda points, rng: points[0],
    "mean": lambda points, rng: points.sum(axis=0) / len(points),
    "random": lambda points, rng: points[int(rng.random() * len(points))],
}
SELECTIONS = tuple(_SELECTIONS)


@functools.lru_cache(maxsize=64)
def build(plans: tuple[Plan, ...], shares_process: bool, is_compiled: bool) -> Function:
    """`advance(books, states, rng, marks, begin, end)` → (fault, step, states)."""
    jit: Any = _compiled if is_compiled else lambda f: f
    first, last, is_pair = plans[0], plans[-1], len(plans) == 2
    propose_x, propose_y = _proposer(first, jit), _proposer(last, jit)
    commit_x, commit_y = _committer(first, jit, is_compiled), _committer(last, jit, is_compiled)
    move_x, move_y = _mover(first, jit), _mover(last, jit)
    if shares_process:
        move_y = jit(lambda book, iterates, z, rng, row, moved: (0, moved))
    see_x, see_y = (jit((lambda x: x[0]) if p.is_scalar else (lambda x: x)) for p in (first, last))
    see = jit((lambda x, y: (see_x(x), see_y(y))) if is_pair else (lambda x, y: (see_x(x),)))
    borrow, record = _borrowed if is_compiled else lambda book: book, jit(_record)

    def advance(books: Any, states: Any, rng: Any, marks: Any, begin: int, end: int) -> Any:
        one, other, (z, other_z) = borrow(books[0]), borrow(books[1]), states
        record_steps, sample_steps = marks
        next_record = np.searchsorted(record_steps, begin + 1)
        next_sample = int(np.searchsorted(sample_steps, begin + 1))
        fault, n, other_count = 0, begin, 0
        while n < end:
            n += 1
            iterates, row = see(one.x, other.x), -1
            if n == sample_steps[next_sample]:
                row, next_sample = next_sample, next_sample + 1
            fault, count = propose_x(one, iterates + z, rng, n)
            if is_pair and not fault:
                fault, other_count = propose_y(other, iterates + other_z, rng, n)
                fault += SECOND * (fault > 0)
            if fault:
                break
            fault, z = move_x(one, iterates, z, rng, row, z)
            if is_pair and not fault:
                fault, other_z = move_y(other, iterates, other_z, rng, row, z)
                fault = fault or commit_y(other, other_count)
                fault += SECOND * (fault > 0)
            fault = fault or commit_x(one, count)
            if fault:
                break
            if n == record_steps[next_record]:
                record(one, next_record)
                record(other, next_record)
                next_record += 1
        return fault, n, (z, other_z)

    return numba.njit(error_model="numpy")(advance) if is_compiled else advance


def _proposer(plan: Plan, jit: Any) -> Function:
    """`propose` fills `where` and `change`, and returns a fault and how many are active."""
    field, is_gaussian, add = plan.drift, plan.is_gaussian, jit(_add)
    has_active, has_noise, has_bias = (f is not None for f in (plan.active, plan.noise, plan.bias))
    active, noise, bias = (f or jit(_absent) for f in (plan.active, plan.noise, plan.bias))
    if plan.select is None:
        drift = jit(lambda situation, rng: field(*situation))
    else:
        select = jit(_SELECTIONS[plan.select]) if isinstance(plan.select, str) else plan.select
        drift = jit(lambda situation, rng: select(np.asarray(field(*situation)), rng))

    def propose(book: Book, situation: Any, rng: Any, n: int) -> tuple[int, int]:
        count = size = len(book.x)
        if has_active:
            chosen = components(active(*situation), size)
            count = len(chosen)
            if count > size:
                return ACTIVE, 0
            for k in range(count):
                if not 0 <= chosen[k] < size:
                    return ACTIVE, 0
                book.where[k] = chosen[k]
        for k in range(count):
            book.change[k] = book.deviation * rng.standard_normal() if is_gaussian else 0.0
        fault = add(book, count, entries(drift(situation, rng)), DRIFT)
        if has_noise and not fault:
            fault = add(book, count, entries(noise(*(situation + (rng,)))), NOISE)
        if has_bias and not fault:
            fault = add(book, count, entries(bias(n)), BIAS)
        return fault, count

    return jit(propose)


def _add(book: Book, count: int, values: Any, role: int) -> int:
    is_whole, is_shared = len(values) == len(book.x), role == BIAS and len(values) == 1
    if not (is_whole or is_shared or len(values) == count):
        return role + MISSHAPEN
    is_finite = True
    for k in range(count):
        value = float(values[0 if is_shared else book.where[k] if is_whole else k])
        book.change[k] += value
        is_finite &= math.isfinite(value)
    return 0 if is_finite else role + NOT_FINITE


def _committer(plan: Plan, jit: Any, is_compiled: bool) -> Function:
    function: Any = plan.step
    if function is not None:
        step_size = jit(lambda schedule, n: float(function(n)))
    else:
        step_size = jit(
            (lambda schedule, n: schedule.at(n)) if is_compiled else lambda law, n: law(n)
        )

    def commit(book: Book, count: int) -> int:
        largest, size, clock, fault = 0.0, 0.0, 0, 0
        for k in range(count):
            i = np.uint64(book.where[k])
            book.clocks[i] += 1
            if book.clocks[i] != clock:  # components that move together share the work
                clock = book.clocks[i]
                size = step_size(book.schedule, clock)
                largest = max(largest, size)
            book.x[i] += size * book.change[k]
            book.component_times[i] += size
            if not (size >= 0 and math.isfinite(book.x[i])):
                fault = (ITERATE if 0 <= size < math.inf else STEP) + NOT_FINITE
        book.time[0] += largest
        return fault

    return jit(commit)


def _mover(plan: Plan, jit: Any) -> Function:
    """`advance` gives a fault and the next Markov state, in a tuple that is empty without one."""
    move: Any = plan.move
    control: Any = plan.control
    if move is None:
        return jit(lambda book, iterates, z, rng, row, moved: (0, z))
    decide = jit((lambda now, rng: (control(*(now + (rng,))),)) if control else lambda now, rng: ())
    unpack = jit((lambda u: entries(u[0])) if control else lambda u: (0.0,))
    check = jit(_check)

    def advance(book: Book, iterates: Any, z: Any, rng: Any, row: int, moved: Any) -> Any:
        u, width = decide(iterates + z, rng), book.n_state_entries
        fault = check(unpack(u), max(book.visited.shape[1] - width, 1), CONTROL)
        if fault:
            return fault, z
        if row >= 0:
            for k in range(book.visited.shape[1]):
                book.visited[row, k] = entries(z[0])[k] if k < width else unpack(u)[k - width]
        following = move(*(iterates + z + u + (rng,)))
        return check(entries(following), width, MOVE), (following,)

    return jit(advance)


def _check(values: Any, length: int, role: int) -> int:
    is_finite = True
    for value in values:
        is_finite &= math.isfinite(float(value))
    return role + MISSHAPEN if len(values) != length else 0 if is_finite else role + NOT_FINITE


def _record(book: Book, row: int) -> None:
    size = len(book.x)
    for i in range(size):
        book.records[row, i], book.records[row, size + i] = book.x[i], book.clocks[i]
        book.records[row, 2 * size + i] = book.component_times[i]
    book.records[row, -1] = book.time[0]
