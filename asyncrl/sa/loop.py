"""The loop of a general recursion, which runs the phases of one or two iterates in order."""

import functools
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from asyncrl.jit import Kernel
from asyncrl.sa import phases
from asyncrl.sa.faults import SECOND
from asyncrl.sa.phases import Plan, committer, mover, proposer, viewer
from asyncrl.sa.scheme import Function


@intrinsic
def _borrowed(typing_context: Any, work: Any) -> Any:
    """The same arrays with no owner, so that passing them around counts no references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = arguments[0]
        for position, kind in enumerate(work):
            if isinstance(kind, types.Array):
                field = builder.extract_value(fields, position)
                array = context.make_array(kind)(context, builder, field)
                array.meminfo = array.meminfo.type(None)
                fields = builder.insert_value(fields, array._getvalue(), position)
        context.nrt.incref(builder, work, fields)
        return fields

    return work(work), generate


@functools.lru_cache(maxsize=256)
def _compiled(function: Function) -> Function:
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(forceinline=True, error_model="numpy", **wrappers)(function)


@functools.lru_cache(maxsize=64)
def build(plans: tuple[Plan, ...], shares_process: bool, is_compiled: bool) -> Function:
    """`advance(works, states, rng, marks, begin, end)` → (fault, step, states)."""
    jit: Any = _compiled if is_compiled else lambda f: f
    first, last, is_pair = plans[0], plans[-1], len(plans) == 2
    propose_x, propose_y = proposer(first, jit), proposer(last, jit)
    commit_x, commit_y = committer(first, jit, is_compiled), committer(last, jit, is_compiled)
    move_x, move_y = mover(first, jit), mover(last, jit)
    if shares_process:
        move_y = jit(lambda work, iterates, z, rng, row, moved: (0, moved))
    see_x, see_y = viewer(first, jit), viewer(last, jit)
    see = jit((lambda x, y: (see_x(x), see_y(y))) if is_pair else (lambda x, y: (see_x(x),)))
    borrow, record = _borrowed if is_compiled else lambda work: work, jit(phases.record)

    def advance(works: Any, states: Any, rng: Any, marks: Any, begin: int, end: int) -> Any:
        one, other, (z, other_z) = borrow(works[0]), borrow(works[1]), states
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
                fault = fault or commit_y(other, other_count, n)
                fault += SECOND * (fault > 0)
            fault = fault or commit_x(one, count, n)
            if fault:
                break
            if n == record_steps[next_record]:
                record(one, next_record)
                record(other, next_record)
                next_record += 1
        return fault, n, (z, other_z)

    return Kernel(advance, allocates=True) if is_compiled else advance
