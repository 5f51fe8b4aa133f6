"""Running a sweep: on threads, on processes, or on a Dask cluster."""

import contextlib
import json
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.experiments import store
from asyncrl.experiments.plan import (
    MAX_RUNS,
    Batch,
    Plan,
    expand,
    run_batch,
    without_assumption_warnings,
)
from asyncrl.experiments.results import SweepResult
from asyncrl.files import PathLike
from asyncrl.jit.fingerprint import can_import

# Rough costs in seconds, which only decide how the work is shared out.
_COMPILED_STEP, _PYTHON_STEP, _RUN, _PROCESS_START, _BATCH = 3e-8, 1e-5, 1e-3, 1.5, 0.15


def sweep(
    agent_class: Any,
    env: Any,
    grid: Any = None,
    seeds: int | Iterable[int] = 10,
    total_timesteps: int = 100_000,
    *,
    points: int | Iterable[int] = 20,
    output: PathLike | None = None,
    tensorboard_log: PathLike | None = None,
    n_jobs: int = -1,
    client: Any = None,
    progress_bar: bool | None = None,
    **fixed: Any,
) -> SweepResult:
    """Run every learner, setting and seed, measuring the errors against the exact answer.

    Args:
        agent_class: a learner, a list of them, or a dict from each to a grid of its own.
        env: an id, a model, an environment to copy, or a function that makes one.
        grid: keyword → list of values (or a dict that names them); or a list of such grids.
            A learner skips the keywords that only the others take.
        points: how many even intervals to measure at, or the steps themselves.
        output: a folder that keeps each finished run, so that the same call resumes.
        client: a Dask client or a scheduler's address. The results are the same as locally.
        progress_bar: by default shown on a terminal.
        fixed: keywords for every learner.
    """
    steps = _measured_steps(points, validation.count("total_timesteps", total_timesteps, low=1))
    plan = Plan(env, expand(agent_class, grid, fixed), _seeds(seeds), steps)
    n_runs = validation.count(
        "the number of runs", len(plan.settings) * len(plan.seeds), 1, MAX_RUNS
    )
    validation.fits_in_memory("the learning curves", 80 * n_runs * len(steps))
    from tqdm.auto import tqdm

    with without_assumption_warnings():
        description, is_compiled = _describe(plan, with_digests=output is not None)
        batches = store.claim(output, description) if output is not None else []
        left = np.setdiff1d(np.arange(n_runs), [run for batch in batches for run in batch.runs])
        stepping = steps[-1] * (_COMPILED_STEP if is_compiled else _PYTHON_STEP)
        jobs = _split(left, len(plan.seeds), int(_BATCH / (stepping + _RUN)))
        if client is not None and not _can_be_sent(plan):
            raise ValueError("a cluster's workers must import the learner: move it to a module")
        if client is not None:
            finished = _on_cluster(plan, jobs, client)
        else:
            # Compiled code frees the GIL. Other work pays for processes only if there is enough.
            threads = (is_compiled and stepping > 2 * _RUN) or not _can_be_sent(plan)
            is_brief = len(left) * (stepping + _RUN) < 2 * _PROCESS_START
            finished = _on_this_machine(
                plan, jobs, 1 if is_brief and not threads else n_jobs, threads
            )
        hidden = None if progress_bar is None else not progress_bar
        bar = tqdm(total=n_runs, initial=n_runs - len(left), unit="run", disable=hidden)
        with bar, contextlib.closing(finished):
            for batch in finished:
                if output is not None:
                    store.add(output, batch)
                batches.append(batch)
                bar.update(len(batch.runs))
    result = SweepResult(description, batches)
    if tensorboard_log is not None:
        result.to_tensorboard(tensorboard_log)
    return result


def _can_be_sent(plan: Plan) -> bool:
    """A rule from a script or a notebook is compiled code only in the process that defined it."""
    return all(can_import(setting.learner) for setting in plan.settings)


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(validation.count("seeds", seeds, 1, MAX_RUNS)))
    listed = [validation.count("a seed", seed) for seed in seeds]
    if len(set(listed)) < len(listed):
        raise ValueError("a seed is listed twice, which would narrow the intervals falsely")
    return listed


def _measured_steps(points: Any, total: int) -> np.ndarray:
    if isinstance(points, Iterable):
        steps = np.unique(validation.indices("a measuring point", list(points), total + 1))
        return steps if len(steps) else np.array([total])
    n_points = validation.count("points", points, 1, 10**6)
    return np.unique(np.linspace(0, total, n_points + 1).round().astype(np.int64))


def _describe(plan: Plan, with_digests: bool) -> tuple[dict[str, Any], bool]:
    """Builds each setting's agent once, so that a bad one fails before any run."""
    world, digests, is_compiled = plan.make_world(), [], True
    for setting in range(len(plan.settings)):
        agent = plan.make_agent(world, setting, 0)
        digests.append(store.digest(agent) if with_digests else "")
        is_compiled &= agent.learn(0).engine == "compiled"  # compiles once, for all the workers
    description = {
        "settings": [{"learner": s.learner.__name__, **s.labels} for s in plan.settings],
        "seeds": plan.seeds,
        "steps": plan.steps.tolist(),
        "models or arguments": digests,
    }
    return json.loads(json.dumps(description)), is_compiled


def _split(runs: np.ndarray, n_seeds: int, size: int) -> list[np.ndarray]:
    groups = np.split(runs, np.flatnonzero(np.diff(runs // n_seeds)) + 1)
    return [job for g in groups if len(g) for job in np.array_split(g, -(-len(g) // max(size, 1)))]


def _on_this_machine(
    plan: Plan, jobs: list[np.ndarray], n_jobs: int, threads: bool
) -> Generator[Batch, None, None]:
    from joblib import Parallel, delayed

    prefer = "threads" if threads else "processes"
    workers = Parallel(n_jobs, prefer=prefer, return_as="generator_unordered", batch_size=1)
    yield from workers(delayed(run_batch)(plan, job, quiet=not threads) for job in jobs)


def _on_cluster(plan: Plan, jobs: list[np.ndarray], client: Any) -> Generator[Batch, None, None]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ImportError("a cluster needs Dask: install asyncrl's `cluster` extra") from None
    with Client(client) if isinstance(client, str) else contextlib.nullcontext(client) as cluster:
        # A task, unlike scattered data, is recomputed if the worker that holds it dies.
        shared = cluster.submit(lambda: plan, pure=False)
        futures = [cluster.submit(run_batch, shared, job, pure=False) for job in jobs]
        try:
            for _, batch in as_completed(futures, with_results=True):
                yield batch
        finally:
            cluster.cancel([shared, *futures])
