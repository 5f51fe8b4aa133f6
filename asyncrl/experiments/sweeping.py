"""`sweep`: check the plan, run what is left of it, and keep the results."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.agents import Agent
from asyncrl.aliases import Environment
from asyncrl.experiments import store, workers
from asyncrl.experiments.batches import measure, without_assumption_warnings
from asyncrl.experiments.digest import Digests
from asyncrl.experiments.plan import MAX_RUNS, RETURNS, Grids, Learners, Metric, Plan, expand
from asyncrl.experiments.results import SweepResult
from asyncrl.files import PathLike
from asyncrl.sa import repeats


def sweep(
    agent_class: Learners,
    env: Environment,
    grid: Grids | None = None,
    seeds: int | Iterable[int] = 10,
    total_timesteps: int = 100_000,
    *,
    points: int | Iterable[int] = 20,
    metrics: Mapping[str, Metric] | None = None,
    eval_episodes: int = 10,
    keep_parameters: bool = False,
    output: PathLike | None = None,
    tensorboard_log: PathLike | None = None,
    n_jobs: int = -1,
    client: Any = None,
    progress_bar: bool | None = None,
    **fixed: Any,
) -> SweepResult:
    """Run every learner, setting and seed, measuring the returns, and the errors if they are known.

    Args:
        agent_class: a learner, a list of them, or a dict from each to a grid of its own.
        env: an id, a model, an environment to copy, or a function that makes one.
        grid: keyword → list of values (or a dict that names them); or a list of such grids.
            A learner skips the keywords that only the others take.
        points: how many even intervals to measure at, or the steps themselves.
        metrics: name → function of the agent, called at each point, for further columns.
        eval_episodes: greedy test episodes for `policy_return` at each point, on a copy of the
            environment; 0 for none. With a known model it is exact, and none are played.
        keep_parameters: fill `result.parameters` with each run's final Q, θ and so on.
        output: a folder that keeps each finished run, so that the same call resumes.
        client: a Dask client or a scheduler's address. The results are the same as locally.
        progress_bar: by default shown on a terminal.
        fixed: keywords for every learner.
    """
    steps = _measured_steps(points, validation.count("total_timesteps", total_timesteps, low=1))
    if not isinstance(metrics, Mapping | None):
        raise TypeError(f"metrics must be a dict from names to functions, not {metrics!r}")
    plan = Plan(
        env, expand(agent_class, grid, fixed), repeats.listed(seeds), steps, dict(metrics or {}),
        validation.count("eval_episodes", eval_episodes, 0, 10**6), bool(keep_parameters),
    )  # fmt: skip
    n_runs = len(plan.settings) * len(plan.seeds)
    validation.count("the number of runs", n_runs, 1, MAX_RUNS)
    validation.fits_in_memory(
        "the learning curves", 16 * (8 + len(plan.metrics)) * n_runs * len(steps)
    )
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


def _measured_steps(points: int | Iterable[int], total: int) -> np.ndarray:
    if isinstance(points, Iterable):
        steps = np.unique(validation.indices("a measuring point", list(points), total + 1))
        return steps if len(steps) else np.array([total])
    n_points = validation.count("points", points, 1, 10**6)
    return np.unique(np.linspace(0, total, n_points + 1).round().astype(np.int64))


def _describe(plan: Plan, with_digests: bool) -> tuple[dict[str, Any], bool]:
    """Builds and measures each setting's agent once, so that a bad one fails before any run."""
    problem, digests = plan.make_problem(), Digests(plan) if with_digests else None
    hashes, is_compiled, n_bytes = [], True, 0
    for setting in range(len(plan.settings)):
        agent = plan.make_agent(problem, setting, 0)
        hashes.append(digests.of(agent, setting) if digests else "")
        is_compiled &= agent.learn(0).engine == "compiled"  # compiles once, for all the workers
        if plan.metrics:
            _check_names(plan, setting, agent)
            if plan.steps[0] == 0:
                measure(agent, plan.metrics)
        if plan.keeps_parameters:
            n_bytes += len(plan.seeds) * sum(a.nbytes for a in agent.parameters().values())
    validation.fits_in_memory("the parameters of all the runs", n_bytes)
    description = {
        "settings": [{"learner": s.learner.__name__, **s.labels} for s in plan.settings],
        "seeds": plan.seeds,
        "steps": plan.steps.tolist(),
        "environments or arguments": hashes,
        "metrics": list(plan.metrics),
        "measurements": digests and digests.of_measurements(),
    }
    return json.loads(json.dumps(description)), is_compiled


def _check_names(plan: Plan, setting: int, agent: Agent) -> None:
    errors = agent.errors() if agent.objective.has_errors else {}
    taken = {
        "learner",
        "seed",
        "step",
        "diverged",
        *RETURNS,
        *plan.settings[setting].labels,
        *errors,
    }
    for name, metric in plan.metrics.items():
        if not (isinstance(name, str) and callable(metric)):
            raise TypeError(
                f"metrics maps a name to a function of the agent, not {name!r} to {metric!r}"
            )
        if name in taken:
            raise ValueError(
                f"the sweep has a column {name!r} already: give the metric another name"
            )
