"""Carrying out one batch of a sweep's runs."""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from asyncrl import blas
from asyncrl.agents import Agent, DivergenceError
from asyncrl.aliases import Arrays
from asyncrl.assumptions import AssumptionWarning
from asyncrl.experiments.plan import EPISODE_RETURN, POLICY_RETURN, RETURNS, Batch, Metric, Plan
from asyncrl.experiments.returns import PolicyReturn

_BLOW_UP = 1e6  # an error this many times the first counts as divergence, though still finite


@contextlib.contextmanager
def without_assumption_warnings() -> Iterator[None]:
    """Constant steps are what most sweeps are about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)
        yield


class Outcome(NamedTuple):
    diverged: bool
    curves: Arrays
    parameters: Arrays


def run_batch(plan: Plan, runs: np.ndarray, quiet: bool = True) -> Batch:
    """Threads share the warning filters, so they leave `quiet` to their caller."""
    problem, earlier, outcomes = plan.make_problem(), None, []
    setting = int(runs[0]) // len(plan.seeds)
    predicts = "target_policy" in plan.settings[setting].learner.argument_names()
    policy_return = PolicyReturn(plan.make_problem, plan.eval_episodes, predicts)
    with blas.one_thread(), without_assumption_warnings() if quiet else contextlib.nullcontext():
        for seed in (plan.seeds[run % len(plan.seeds)] for run in runs.tolist()):
            if earlier is not None and earlier.engine != "compiled":
                problem = plan.make_problem()
            agent = plan.make_agent(problem, setting, seed)
            if earlier is not None and _shares_answer(agent):
                agent.objective.answer = earlier.objective.answer
            metrics = {EPISODE_RETURN: _episode_return} | plan.metrics
            if plan.eval_episodes or problem.mdp is not None:
                metrics = {POLICY_RETURN: functools.partial(policy_return, seed=seed)} | metrics
            outcomes.append(_run(agent, plan, metrics))
            earlier = agent
    curves = {name: np.array([run.curves[name] for run in outcomes]) for name in outcomes[0].curves}
    kept = [run.parameters for run in outcomes] if plan.keeps_parameters else []
    return Batch(runs, np.array([run.diverged for run in outcomes]), curves, kept)


def measure(agent: Agent, metrics: Mapping[str, Metric]) -> list[float]:
    values = {name: metric(agent) for name, metric in metrics.items()}
    for name, value in values.items():
        if not isinstance(value, float) and (
            np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"
        ):
            raise TypeError(f"the metric {name!r} must return one number, not {value!r}")
    return [float(value) for value in values.values()]


def _shares_answer(agent: Agent) -> bool:
    """Whether the seeds of one setting have the same exact answer."""
    benchmark = agent.problem.benchmark
    has_own_features = benchmark and callable(benchmark.features)
    return agent.objective.has_errors and agent.engine == "compiled" and not has_own_features


def _episode_return(agent: Agent) -> float:
    returns = agent.frame.run.recent_episodes()[0]
    return returns.sum() / len(returns) if len(returns) else np.nan


def _run(agent: Agent, plan: Plan, metrics: Mapping[str, Metric]) -> Outcome:
    objective, rows, snapshots = agent.objective, [], [agent.frame.snapshot()]
    with contextlib.suppress(DivergenceError):
        for step in plan.steps.tolist():
            agent.learn(max(0, step - agent.num_timesteps))
            rows.append(measure(agent, metrics))
            if objective.has_errors:
                snapshots.append(agent.frame.snapshot())
    curves = dict(zip(metrics, np.reshape(rows, (len(rows), len(metrics))).T, strict=True))
    n_sound = len(rows)
    if objective.has_errors:
        with np.errstate(all="ignore"):
            errors = objective.curves(snapshots)
        size = errors[str(objective.size_of_error)]
        blown = ~(size[1:] <= _BLOW_UP * max(size[0], 1))
        n_sound = int(blown.argmax()) if blown.any() else n_sound
        curves = {name: curve[1:] for name, curve in errors.items()} | curves
    n_lost = len(plan.steps) - n_sound
    for name, curve in curves.items():
        worst = np.nan if name in plan.metrics else -np.inf if name in RETURNS else np.inf
        curves[name] = np.append(curve[:n_sound], [worst] * n_lost)
    kept = agent.frame.snapshot().parameters if plan.keeps_parameters else {}
    return Outcome(n_lost > 0, curves, kept)
