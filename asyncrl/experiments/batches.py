"""Carrying out one batch of a sweep's runs."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np

from asyncrl import blas
from asyncrl.agents import Agent, DivergenceError, PredictionAgent
from asyncrl.assumptions import AssumptionWarning
from asyncrl.experiments.plan import RETURN, Batch, Plan
from asyncrl.loops.kernels import recent_episodes

_BLOW_UP = 1e6  # an error this many times the first counts as divergence, though still finite


@contextlib.contextmanager
def without_assumption_warnings() -> Iterator[None]:
    """Constant steps are what most sweeps are about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)
        yield


def run_batch(plan: Plan, runs: np.ndarray, quiet: bool = True) -> Batch:
    """Threads share the warning filters, so they leave `quiet` to their caller."""
    world, earlier, outcomes = plan.make_world(), None, []
    with blas.one_thread(), without_assumption_warnings() if quiet else contextlib.nullcontext():
        for run in runs.tolist():
            setting, position = divmod(run, len(plan.seeds))
            agent = plan.make_agent(world, setting, plan.seeds[position])
            if earlier is not None and _shares_truth(agent):
                agent.core.truth = earlier.core.truth
            outcomes.append(_measure(agent, plan.steps))
            earlier, world = agent, world if agent.engine == "compiled" else plan.make_world()
    curves = {name: np.array([curve[name] for _, curve in outcomes]) for name in outcomes[0][1]}
    return Batch(runs, np.array([diverged for diverged, _ in outcomes]), curves)


def _shares_truth(agent: Agent) -> bool:
    """Whether the seeds of one setting have the same exact answer."""
    problem = agent.core.world.problem
    return agent.core.mdp is not None and not (problem and callable(problem.features))


def _measure(agent: Agent, steps: np.ndarray) -> tuple[bool, dict[str, np.ndarray]]:
    core, snapshots, returns = agent.core, [], []
    first, has_truth = core.parameters(), core.mdp is not None
    with contextlib.suppress(DivergenceError):
        for step in steps.tolist():
            agent.learn(max(0, step - agent.num_timesteps))
            episodes = () if has_truth else recent_episodes(core.run.tally[0])[0]
            returns.append(np.mean(episodes) if len(episodes) else np.nan)
            snapshots.append(core.parameters() if has_truth else first)
    diverged, missing = len(snapshots) < len(steps), len(steps) - len(snapshots)
    if not has_truth:
        return diverged, {RETURN: np.array(returns + [-np.inf] * missing)}
    with np.errstate(all="ignore"):
        errors = core.error_curves([first, *snapshots])
    curves = {name: np.append(curve[1:], [np.inf] * missing) for name, curve in errors.items()}
    predicts = isinstance(agent, PredictionAgent)
    size = errors["relative_distance" if predicts else "start_value_error"]
    if (blown := ~(size[1:] <= _BLOW_UP * max(size[0], 1))).any():
        diverged = True
        for curve in curves.values():
            curve[blown.argmax() :] = np.inf
    return diverged, curves
