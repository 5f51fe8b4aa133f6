"""Running a user's recursion: compiled if all its functions are Numba's, and else in Python."""

import threading
import time
from typing import Any, overload

import numpy as np
from numba.extending import is_jitted

from asyncrl import assumptions, validation
from asyncrl.jit import aligned_zeros
from asyncrl.sa import faults, loop, repeats
from asyncrl.sa.path import Path, record_steps
from asyncrl.sa.phases import SELECTIONS, Plan, Workspace
from asyncrl.sa.repeats import Seeds
from asyncrl.sa.scheme import Iterate, Markov
from asyncrl.schedules import PowerLaw, as_schedule, compile_schedule

_SAMPLED_STATES = 100_000
_CHUNK_SECONDS = 0.1


@overload
def run(iterate: Iterate, n_steps: int, seed: int | None = ..., n_records: int = ...) -> Path: ...
@overload
def run(
    iterate: Iterate, n_steps: int, seed: int | None = ..., n_records: int = ...,
    *, seeds: Seeds, n_jobs: int = ...,
) -> list[Path]: ...  # fmt: skip
def run(
    iterate: Iterate, n_steps: int, seed: int | None = None, n_records: int = 2000,
    *, seeds: Seeds | None = None, n_jobs: int = -1,
) -> Path | list[Path]:  # fmt: skip
    """Run one iterate, keeping about `n_records` points of its path.

    Args:
        seeds: gives a list of paths, one for each of these seeds, or for 0 to `seeds` − 1.
            If `seed` is given too, it picks another, independent set of that many runs.
        n_jobs: the cores that they share; −1 is all. The paths do not depend on it.
    """
    runs = _Recursion((iterate,), n_steps, n_records).repeat(seed, seeds, n_jobs)
    return runs[0][0] if seeds is None else [path for (path,) in runs]


def run_two_timescales(
    slow: Iterate, fast: Iterate, n_steps: int, seed: int | None = None, n_records: int = 2000,
    *, seeds: Seeds | None = None, n_jobs: int = -1,
) -> Any:  # fmt: skip
    """Run two coupled iterates. Each step reads both as they were before it.

    Returns the slow and the fast path or, with `seeds` as in `run`, a list of such pairs.
    """
    runs = _Recursion((slow, fast), n_steps, n_records).repeat(seed, seeds, n_jobs)
    return runs[0] if seeds is None else runs


class _Recursion:
    """What the runs of all seeds share."""

    def __init__(self, iterates: tuple[Iterate, ...], n_steps: int, n_records: int) -> None:
        self._iterates, self._n_steps = iterates, validation.count("n_steps", n_steps, low=1)
        self._steps = record_steps(
            self._n_steps, validation.count("n_records", n_records, 1, 10**7)
        )
        self._plans = tuple(map(_plan, iterates))
        for iterate in iterates:
            faults.check_parameters(iterate, len(iterates))
        functions = [part for plan in self._plans for part in plan if callable(part)]
        self._is_compiled = all(map(is_jitted, functions))
        first, last = iterates[0].markov, iterates[-1].markov
        self._shares_process = len(iterates) == 2 and first is not None and first is last
        self._advance = loop.build(self._plans, self._shares_process, self._is_compiled)
        _warn_of_steps(iterates)
        starts, spare_rng = tuple(_start(i.start) for i in iterates), np.random.default_rng(0)
        sampled = _sample_steps(self._n_steps, spare_rng)
        self._visit_shapes = [(len(sampled), _width(i.markov, starts, spare_rng)) for i in iterates]
        self._marks = tuple(np.append(steps, self._n_steps + 1) for steps in (self._steps, sampled))

    def repeat(self, seed: int | None, seeds: Seeds | None, n_jobs: int) -> list[tuple[Path, ...]]:
        listed = [seed] if seeds is None else repeats.listed(seeds, seed)
        numbers = sum(6 * np.size(i.start) + 1 for i in self._iterates) * len(self._steps)
        numbers += sum(rows * width for rows, width in self._visit_shapes)
        what = f"{len(self._steps):,} records (n_records) of x for {len(listed):,} seeds"
        validation.fits_in_memory(what, 8 * numbers * len(listed))
        return repeats.share_out(self._run, listed, self._n_steps, self._is_compiled, n_jobs)

    def _run(self, seed: Any, stop: threading.Event | None) -> tuple[Path, ...]:
        iterates, rng = self._iterates, np.random.default_rng(seed)
        works = [
            _workspace(iterate, len(self._steps), shape, self._is_compiled)
            for iterate, shape in zip(iterates, self._visit_shapes, strict=True)
        ]
        now, chunk, pair = 0, 1000, (works[0], works[-1])
        states = _markov_start(iterates[0].markov), _markov_start(iterates[-1].markov)
        while now < self._n_steps and not (stop and stop.is_set()):
            began, end = time.perf_counter(), min(now + chunk, self._n_steps)
            fault, now, states = self._advance(pair, states, rng, self._marks, now, end)
            if fault:
                which = "" if seed is None else f" of seed {seed}"
                raise faults.explain(fault, now, iterates, which)
            chunk = max(1000, int(chunk * min(30, _CHUNK_SECONDS / (time.perf_counter() - began))))
        return tuple(
            _path(self._steps, work, (works[0] if self._shares_process else work).visited, plan)
            for work, plan in zip(works, self._plans, strict=True)
        )


def _markov_start(markov: Markov | None) -> tuple[Any, ...]:
    return (_start(markov.start, as_floats=False),) if markov else ()


def _width(markov: Markov | None, starts: tuple[Any, ...], rng: np.random.Generator) -> int:
    """The numbers in a Markov state and its control."""
    if markov is None or markov.control is None:
        return np.size(markov.start) if markov else 0
    control = getattr(markov.control, "py_func", markov.control)  # not worth compiling for one call
    return np.size(markov.start) + np.size(control(*starts, *_markov_start(markov), rng))


def _start(value: Any, as_floats: bool = True) -> Any:
    array = validation.finite("start", value)
    if array.ndim > 1 or array.size == 0:
        raise ValueError(f"start must be a number or a vector, not shape {array.shape}")
    if not as_floats:
        return np.array(value) if isinstance(value, list | np.ndarray) else value
    return array.copy() if array.ndim else float(array)


def _plan(iterate: Iterate) -> Plan:
    if not isinstance(iterate, Iterate) or not isinstance(iterate.markov, Markov | None):
        raise TypeError("expected an sa.Iterate, whose markov is an sa.Markov or None")
    if not (callable(iterate.select) or iterate.select in (None, *SELECTIONS)):
        raise ValueError(f"select must be a function or one of {SELECTIONS}")
    move, control = (getattr(iterate.markov, role, None) for role in ("move", "control"))
    optional = {"active": iterate.active, "bias": iterate.bias, "move": move, "control": control}
    optional["project"] = iterate.project
    for role, function in {"drift": iterate.drift, **optional}.items():
        if not callable(function) and (function is not None or role == "drift"):
            raise TypeError(f"{role} must be a function, not {function!r}")
    step: Any = iterate.step
    return Plan(
        is_scalar=np.ndim(iterate.start) == 0,
        drift=iterate.drift,
        step=step if _is_function(step) else None,
        noise=iterate.noise if callable(iterate.noise) else None,
        is_gaussian=iterate.noise is not None and not callable(iterate.noise),
        select=iterate.select,
        **optional,
    )


def _is_function(step: Any) -> bool:
    return callable(step) and not isinstance(step, PowerLaw)


def _warn_of_steps(iterates: tuple[Any, ...]) -> None:
    names = ("slow step", "fast step") if len(iterates) == 2 else ("step",)
    steps = [
        (name, as_schedule(name, iterate.step))
        for name, iterate in zip(names, iterates, strict=True)
        if not _is_function(iterate.step)
    ]
    findings = [assumptions.step_size(*step, square_summable=False) for step in steps]
    if len(steps) == 2:
        findings.append(assumptions.timescales(*steps))
    assumptions.warn_of(findings)


def _sample_steps(n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """One random step from each of equal runs, which no period of the chain can fool."""
    edges = np.linspace(0, n_steps, min(n_steps, _SAMPLED_STATES) + 1).round().astype(np.int64)
    return rng.integers(edges[:-1], edges[1:]) + 1


def _workspace(
    iterate: Any, n_records: int, visit_shape: tuple[int, int], is_compiled: bool
) -> Workspace:
    size = np.size(iterate.start)
    # On cache lines of their own, or the threads of two seeds would slow each other.
    x, component_times, lag, change, time = aligned_zeros((5, size))
    clocks, where = aligned_zeros((2, size), np.int64)
    records = np.zeros((n_records, 4 * size + 1))
    x[:] = records[0, :size] = iterate.start
    where[:] = np.arange(size)
    law = as_schedule("step", 0.0 if _is_function(iterate.step) else iterate.step)
    deviation = 0.0 if callable(iterate.noise) else iterate.noise or 0.0
    return Workspace(
        x=x,
        clocks=clocks,
        component_times=component_times,
        lag=lag,
        time=time[:1],
        where=where,
        change=change,
        records=records,
        visited=np.zeros(visit_shape),
        n_state_entries=int(np.size(iterate.markov.start)) if iterate.markov else 0,
        schedule=compile_schedule(law) if is_compiled else law,
        deviation=validation.number("noise", deviation, low=0),
    )


def _path(steps: np.ndarray, work: Workspace, visited: np.ndarray, plan: Plan) -> Path:
    x, clocks, component_times, lag = np.split(work.records[:, :-1], 4, axis=1)
    return Path(
        steps=steps,
        x=x,
        clocks=clocks.astype(np.int64),
        times=work.records[:, -1],
        component_times=component_times,
        visited=visited if visited.size else None,
        is_scalar=plan.is_scalar,
        averages=x - lag / np.maximum(steps, 1)[:, None],
        project=plan.project,
    )
