"""What a sweep consists of, and how one batch of its runs is carried out."""

import contextlib
import copy
import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrl import blas, validation
from asyncrl.agents import Agent, DivergenceError, PredictionAgent
from asyncrl.assumptions import AssumptionWarning
from asyncrl.loops.kernels import recent_episodes
from asyncrl.loops.world import World
from asyncrl.schedules import PowerLaw

MAX_RUNS = 10**6
RETURN = "episode_return"
_BLOW_UP = 1e6  # an error this many times the first counts as divergence, though still finite


class Setting(NamedTuple):
    learner: type[Agent]
    arguments: dict[str, Any]
    labels: dict[str, Any]  # the swept arguments, as they appear in tables


class Batch(NamedTuple):
    """Run `setting * n_seeds + k` has the k-th seed. A batch's runs share a setting."""

    runs: np.ndarray
    diverged: np.ndarray
    curves: dict[str, np.ndarray]


class Plan(NamedTuple):
    env: Any
    settings: list[Setting]
    seeds: list[int]
    steps: np.ndarray  # where the errors are measured

    def make_world(self) -> World:
        is_factory = callable(self.env) and not hasattr(self.env, "observation_space")
        return World(self.env() if is_factory else copy.deepcopy(self.env))

    def make_agent(self, world: World, setting: int, seed: int) -> Agent:
        learner: Any = self.settings[setting].learner
        return learner(world, seed=seed, **self.settings[setting].arguments)


@contextlib.contextmanager
def without_assumption_warnings() -> Iterator[None]:
    """Constant steps are what most sweeps are about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AssumptionWarning)
        yield


def expand(learners: Any, grid: Any, fixed: dict[str, Any]) -> list[Setting]:
    """Each learner with each combination of the swept arguments that it takes."""
    if not isinstance(learners, Mapping):
        learners = dict.fromkeys(learners if isinstance(learners, Iterable) else [learners], grid)
    settings, offered, taken = {}, set(fixed), set[str]()
    for learner, own_grid in learners.items():
        if not (isinstance(learner, type) and issubclass(learner, Agent)):
            raise TypeError(f"a sweep takes agent classes, such as TDC, not {learner!r}")
        accepted = learner.argument_names() - {"seed", "tensorboard_log"}
        for labels, values in _combinations(own_grid or grid or {}):
            arguments = fixed | values
            offered, taken = offered | set(values), taken | accepted
            labels = {name: label for name, label in labels.items() if name in accepted}
            kept = {name: value for name, value in arguments.items() if name in accepted}
            settings[learner, repr(sorted(labels.items()))] = Setting(learner, kept, labels)
    if stray := sorted(offered - taken):
        raise ValueError(f"no learner in the sweep takes {stray[0]!r} as a setting")
    if not settings:
        raise ValueError("the sweep is empty: it needs a learner, and a value for each keyword")
    return list(settings.values())


def _combinations(grid: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for number, part in enumerate([grid] if isinstance(grid, Mapping) else grid):
        axes = [_labelled(name, values, number) for name, values in part.items()]
        validation.count(
            "the number of settings", np.prod([len(a) for a in axes], dtype=float), 0, MAX_RUNS
        )
        for choice in itertools.product(*axes):
            labels, values = (
                {name: pair[k] for name, pair in zip(part, choice, strict=True)} for k in (0, 1)
            )
            yield labels, values


def _labelled(name: str, values: Any, part: int) -> list[tuple[Any, Any]]:
    """A dict names its values; otherwise numbers name themselves, and the rest are counted."""
    if isinstance(values, Mapping):
        return [(str(label), value) for label, value in values.items()]
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
        raise TypeError(f"the grid needs a list of values for {name!r}, not {values!r}")
    pairs = []
    for number, value in enumerate(values):
        value = value.item() if isinstance(value, np.generic) else value
        label = (
            repr(value)
            if isinstance(value, PowerLaw)
            else f"#{part}.{number}"
            if part
            else f"#{number}"
        )
        pairs.append((value if isinstance(value, int | float | str | None) else label, value))
    return pairs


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
    size = errors[
        "relative_distance" if isinstance(agent, PredictionAgent) else "start_value_error"
    ]
    if (blown := ~(size[1:] <= _BLOW_UP * max(size[0], 1))).any():
        diverged = True
        for curve in curves.values():
            curve[blown.argmax() :] = np.inf
    return diverged, curves
