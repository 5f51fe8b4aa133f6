"""Running a user's recursion: compiled if all its functions are Numba's, and else in Python."""

import time
from typing import Any

import numpy as np
from numba.extending import is_jitted

from asyncrl import assumptions, validation
from asyncrl.sa import faults, loop
from asyncrl.sa.path import Path, record_steps
from asyncrl.sa.phases import SELECTIONS, Book, Plan
from asyncrl.sa.scheme import Iterate, Markov
from asyncrl.schedules import PowerLaw, as_schedule, tabulate

_SAMPLED_STATES = 100_000
_CHUNK_SECONDS = 0.1


def run(iterate: Iterate, n_steps: int, seed: int | None = None, n_records: int = 2000) -> Path:
    """Run one iterate, keeping about `n_records` points of its path."""
    return _run((iterate,), n_steps, seed, n_records)[0]


def run_two_timescales(
    slow: Iterate, fast: Iterate, n_steps: int, seed: int | None = None, n_records: int = 2000
) -> tuple[Path, Path]:
    """Run two coupled iterates. Each step reads both as they were before it."""
    slow_path, fast_path = _run((slow, fast), n_steps, seed, n_records)
    return slow_path, fast_path


def _run(iterates: tuple[Iterate, ...], n_steps: int, seed: Any, n_records: int) -> list[Path]:
    n_steps = validation.count("n_steps", n_steps, low=1)
    steps = record_steps(n_steps, validation.count("n_records", n_records, 1, 10**7))
    rng, spare_rng = np.random.default_rng(seed), np.random.default_rng(0)
    plans = tuple(map(_plan, iterates))
    is_compiled = all(is_jitted(part) for plan in plans for part in plan if callable(part))
    _warn_of_steps(iterates)
    starts = tuple(_start(iterate.start) for iterate in iterates)
    states = tuple((_start(i.markov.start, False),) if i.markov else () for i in iterates)
    sampled = _sample_steps(n_steps, spare_rng)
    books = [
        _book(iterate, (*starts, *z), len(steps), len(sampled), is_compiled, spare_rng)
        for iterate, z in zip(iterates, states, strict=True)
    ]
    shared = len(iterates) == 2 and bool(states[0]) and iterates[0].markov is iterates[1].markov
    advance = loop.build(plans, shared, is_compiled)
    marks = np.append(steps, n_steps + 1), np.append(sampled, n_steps + 1)
    now, chunk, states = 0, 1000, (states[0], states[-1])
    while now < n_steps:
        began = time.perf_counter()
        end = min(now + chunk, n_steps)
        fault, now, states = advance((books[0], books[-1]), states, rng, marks, now, end)
        if fault:
            raise faults.explain(fault, now, iterates)
        chunk = max(1000, int(chunk * min(30, _CHUNK_SECONDS / (time.perf_counter() - began))))
    return [
        _path(steps, book, (books[0] if shared else book).visited, plan.is_scalar)
        for book, plan in zip(books, plans, strict=True)
    ]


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


def _book(
    iterate: Any, situation: Any, n_records: int, n_samples: int, is_compiled: bool, rng: Any
) -> Book:
    x, markov = np.array(iterate.start, np.float64, ndmin=1), iterate.markov
    validation.fits_in_memory(f"{n_records:,} records (n_records) of x", 24 * n_records * len(x))
    records = np.zeros((n_records, 3 * len(x) + 1))
    records[0, : len(x)] = x
    n_state = np.size(markov.start) if markov else 0
    n_control = np.size(markov.control(*situation, rng)) if markov and markov.control else 0
    law = as_schedule("step", 0.0 if _is_function(iterate.step) else iterate.step)
    deviation = 0.0 if callable(iterate.noise) else iterate.noise or 0.0
    return Book(
        x=x,
        clocks=np.zeros(len(x), np.int64),
        component_times=np.zeros(len(x)),
        time=np.zeros(1),
        where=np.arange(len(x)),
        change=np.zeros(len(x)),
        records=records,
        visited=np.zeros((n_samples, n_state + n_control)),
        n_state_entries=int(n_state),
        schedule=tabulate(law) if is_compiled else law,
        deviation=validation.number("noise", deviation, low=0),
    )


def _path(steps: np.ndarray, book: Book, visited: np.ndarray, is_scalar: bool) -> Path:
    x, clocks, component_times = np.split(book.records[:, :-1], 3, axis=1)
    times, seen = book.records[:, -1], visited if visited.size else None
    return Path(steps, x, clocks.astype(np.int64), times, component_times, seen, is_scalar)
