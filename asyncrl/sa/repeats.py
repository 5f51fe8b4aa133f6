"""One run for each of many seeds, on all cores."""

import contextlib
import pickle
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asyncrl import validation

type Seeds = int | Iterable[int]

_MOST_SEEDS = 10**6
_WORTH_PROCESSES = 500_000  # steps of plain Python, which take about as long as starting them


def listed(seeds: Seeds, family: int | None = None) -> list[Any]:
    """A count means 0, 1, …. Each `family` pairs them with itself, so no two families overlap."""
    if isinstance(seeds, Iterable):
        numbers = [validation.count("a seed", seed) for seed in seeds]
    else:
        numbers = list(range(validation.count("seeds", seeds, 1, _MOST_SEEDS)))
    if len(set(numbers)) < len(numbers):
        raise ValueError("a seed is listed twice, which would narrow the intervals falsely")
    return numbers if family is None else [(validation.count("seed", family), k) for k in numbers]


def share_out[Result](
    run: Callable[[Any, threading.Event | None], Result],
    seeds: list[Any],
    n_steps: int,
    is_compiled: bool,
    n_jobs: int,
) -> list[Result]:
    """`run(seed, stop)` for each seed: on threads if it frees the GIL, and else on processes."""
    if len(seeds) > 1 and n_jobs != 1:
        import joblib

        if is_compiled:
            return _on_threads(run, seeds, joblib.effective_n_jobs(n_jobs))
        if n_steps * len(seeds) >= _WORTH_PROCESSES:
            with contextlib.suppress(pickle.PicklingError):  # what cannot be sent is run here
                return joblib.Parallel(n_jobs)(joblib.delayed(run)(seed, None) for seed in seeds)
    return [run(seed, None) for seed in seeds]


def _on_threads[Result](
    run: Callable[[Any, threading.Event], Result], seeds: list[Any], n_threads: int
) -> list[Result]:
    stop = threading.Event()
    with ThreadPoolExecutor(n_threads) as threads:
        try:
            return list(threads.map(lambda seed: run(seed, stop), seeds))
        finally:
            stop.set()  # after Ctrl-C or a fault, the runs under way end with their chunk
