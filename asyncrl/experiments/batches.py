"""Carrying out one batch of a sweep's runs."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np

from asyncrl import blas
from asyncrl.agents import Agent, DivergenceError
from asyncrl.assumptions import AssumptionWarning
from asyncrl.experiments.plan import RETURN, Batch, Plan

_BLOW_UP = 1e6  # an error this many times the first counts as divergence, though still finite


@contextlib.contextmanager
def without_assumption_warnings() -> Iterator[None]:
    """Constant steps are what most sweeps are about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)
        yield


def run_batch(plan: Plan, runs: np.ndarray, quiet: bool = True) -> Batch:
    """Threads share the warning filters, so they leave `quiet` to their caller."""
    problem, earlier, outcomes = plan.make_problem(), None, []
    with blas.one_thread(), without_assumption_warnings() if quiet else contextlib.nullcontext():
        for run in runs.tolist():
            setting, position = divmod(run, len(plan.seeds))
            agent = plan.make_agent(problem, setting, plan.seeds[position])
            if earlier is not None and _shares_answer(agent):
                agent.objective.answer = earlier.objective.answer
            outcomes.append(_measure(agent, plan.steps))
            earlier, problem = agent, problem if agent.engine == "compiled" else plan.make_problem()
    curves = {name: np.array([curve[name] for _, curve in outcomes]) for name in outcomes[0][1]}
    return Batch(runs, np.array([diverged for diverged, _ in outcomes]), curves)


def _shares_answer(agent: Agent) -> bool:
    """Whether the seeds of one setting have the same exact answer."""
    benchmark = agent.problem.benchmark
    return agent.objective.has_errors and not (benchmark and callable(benchmark.features))


def _measure(agent: Agent, steps: np.ndarray) -> tuple[bool, dict[str, np.ndarray]]:
    frame, objective, snapshots, returns = agent.frame, agent.objective, [], []
    first, has_truth = frame.snapshot(), objective.has_errors
    with contextlib.suppress(DivergenceError):
        for step in steps.tolist():
            agent.learn(max(0, step - agent.num_timesteps))
            episodes = () if has_truth else frame.run.recent_episodes()[0]
            returns.append(np.mean(episodes) if len(episodes) else np.nan)
            snapshots.append(frame.snapshot() if has_truth else first)
    diverged, missing = len(snapshots) < len(steps), len(steps) - len(snapshots)
    if not has_truth:
        return diverged, {RETURN: np.array(returns + [-np.inf] * missing)}
    with np.errstate(all="ignore"):
        errors = objective.curves([first, *snapshots])
    curves = {name: np.append(curve[1:], [np.inf] * missing) for name, curve in errors.items()}
    size = errors[str(objective.size_of_error)]
    if (blown := ~(size[1:] <= _BLOW_UP * max(size[0], 1))).any():
        diverged = True
        for curve in curves.values():
            curve[blown.argmax() :] = np.inf
    return diverged, curves
