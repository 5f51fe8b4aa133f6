"""`sweep`: check the plan, run what is left of it, and keep the results."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Environment
from asyncrl.experiments import store, workers
from asyncrl.experiments.batches import without_assumption_warnings
from asyncrl.experiments.digest import Digests
from asyncrl.experiments.plan import MAX_RUNS, Plan, expand
from asyncrl.experiments.results import SweepResult
from asyncrl.files import PathLike


def sweep(
    agent_class: Any,
    env: Environment,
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
    n_runs = len(plan.settings) * len(plan.seeds)
    validation.count("the number of runs", n_runs, 1, MAX_RUNS)
    validation.fits_in_memory("the learning curves", 80 * n_runs * len(steps))
    if tensorboard_log is not None:  # fail now, and not with the results in hand
        Path(tensorboard_log).mkdir(parents=True, exist_ok=True)
    from tqdm.auto import tqdm

    with without_assumption_warnings():
        description, is_compiled = _describe(plan, with_digests=output is not None)
        batches = store.claim(output, description) if output is not None else []
        left = np.setdiff1d(np.arange(n_runs), [run for batch in batches for run in batch.runs])
        finished = workers.start(plan, left, is_compiled, n_jobs, client)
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
    problem, digests, is_compiled = (
        plan.make_problem(),
        Digests(plan) if with_digests else None,
        True,
    )
    hashes = []
    for setting in range(len(plan.settings)):
        agent = plan.make_agent(problem, setting, 0)
        hashes.append(digests.of(agent, setting) if digests else "")
        is_compiled &= agent.learn(0).engine == "compiled"  # compiles once, for all the workers
    description = {
        "settings": [{"learner": s.learner.__name__, **s.labels} for s in plan.settings],
        "seeds": plan.seeds,
        "steps": plan.steps.tolist(),
        "environments or arguments": hashes,
    }
    return json.loads(json.dumps(description)), is_compiled
