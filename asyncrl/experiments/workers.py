"""Sharing out a sweep's runs: on threads, on processes, or on a Dask cluster."""

import contextlib
from collections.abc import Generator
from typing import Any

import numpy as np

from asyncrl import blas
from asyncrl.experiments.batches import run_batch
from asyncrl.experiments.plan import Batch, Plan
from asyncrl.jit.fingerprint import can_import

type Batches = Generator[Batch]
# Rough costs in seconds, which only decide how the work is shared out.
_COMPILED_STEP, _PYTHON_STEP, _RUN, _PROCESS_START, _BATCH = 3e-8, 1e-5, 1e-3, 1.5, 0.15


def start(plan: Plan, runs: np.ndarray, is_compiled: bool, n_jobs: int, client: Any) -> Batches:
    """The batches of `runs`, as they finish."""
    stepping = plan.steps[-1] * (_COMPILED_STEP if is_compiled else _PYTHON_STEP)
    jobs = _split(runs, len(plan.seeds), int(_BATCH / (stepping + _RUN)))
    # A rule from a script or a notebook is compiled code only in the process that defined it.
    can_be_sent = all(can_import(setting.learner) for setting in plan.settings)
    if client is not None:
        if not can_be_sent:
            raise ValueError("a cluster's workers must import the learner: move it to a module")
        return _on_cluster(plan, jobs, client)
    # Compiled code frees the GIL. Other work pays for processes only if there is enough.
    threads = (is_compiled and stepping > 2 * _RUN) or not can_be_sent
    is_brief = len(runs) * (stepping + _RUN) < 2 * _PROCESS_START
    return _on_this_machine(plan, jobs, 1 if is_brief and not threads else n_jobs, threads)


def _split(runs: np.ndarray, n_seeds: int, size: int) -> list[np.ndarray]:
    groups = np.split(runs, np.flatnonzero(np.diff(runs // n_seeds)) + 1)
    return [job for g in groups if len(g) for job in np.array_split(g, -(-len(g) // max(size, 1)))]


def _on_this_machine(plan: Plan, jobs: list[np.ndarray], n_jobs: int, threads: bool) -> Batches:
    from joblib import Parallel, delayed

    prefer = "threads" if threads else "processes"
    workers = Parallel(n_jobs, prefer=prefer, return_as="generator_unordered", batch_size=1)
    with blas.one_thread():  # only the thread that set the limit can be sure to lift it
        yield from workers(delayed(run_batch)(plan, job, quiet=not threads) for job in jobs)


def _on_cluster(plan: Plan, jobs: list[np.ndarray], client: Any) -> Batches:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ImportError("a cluster needs Dask: install asyncrl's `cluster` extra") from None
    with Client(client) if isinstance(client, str) else contextlib.nullcontext(client) as cluster:
        # A task, unlike scattered data, is recomputed if the worker that holds it dies.
        shared = cluster.submit(lambda: plan, pure=False)
        futures = [cluster.submit(run_batch, shared, job, pure=False) for job in jobs]
        try:
            for future in as_completed(futures):
                if future.cancelled():
                    raise ConnectionAbortedError("the cluster cancelled a run: run the sweep again")
                yield future.result()
        finally:
            cluster.cancel([shared, *futures])
