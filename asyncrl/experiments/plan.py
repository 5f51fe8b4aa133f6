"""What a sweep consists of: learners × settings × seeds."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.agents import Agent
from asyncrl.aliases import Arrays, Environment
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw

MAX_RUNS = 10**6
POLICY_RETURN, EPISODE_RETURN = RETURNS = "policy_return", "episode_return"
type Metric = Callable[[Agent], float]
type Grids = Mapping[str, Any] | Iterable[Mapping[str, Any]]
type Learners = type[Agent] | Iterable[type[Agent]] | Mapping[type[Agent], Grids | None]


class Setting(NamedTuple):
    learner: type[Agent]
    arguments: dict[str, Any]
    labels: dict[str, Any]  # the swept arguments, as they appear in tables


class Batch(NamedTuple):
    """Run `setting * n_seeds + k` has the k-th seed. A batch's runs share a setting."""

    runs: np.ndarray
    diverged: np.ndarray
    curves: Arrays
    parameters: Sequence[Arrays] = ()  # of each run at its end, if they are kept


class Plan(NamedTuple):
    env: Environment
    settings: list[Setting]
    seeds: list[int]
    steps: np.ndarray  # where the metrics are measured
    metrics: dict[str, Metric]  # the user's own
    eval_episodes: int
    keeps_parameters: bool

    def make_problem(self) -> Problem:
        is_made = hasattr(self.env, "observation_space") and not isinstance(self.env, type)
        is_factory = callable(self.env) and not is_made
        return Problem.of(self.env() if is_factory else copy.deepcopy(self.env))

    def make_agent(self, problem: Problem, setting: int, seed: int) -> Agent:
        learner: Any = self.settings[setting].learner
        return learner(problem, seed=seed, **self.settings[setting].arguments)


def expand(learners: Learners, grid: Grids | None, fixed: dict[str, Any]) -> list[Setting]:
    """Each learner with each combination of the swept arguments that it takes."""
    if not isinstance(learners, Mapping):
        learners = dict.fromkeys(learners if isinstance(learners, Iterable) else [learners], grid)
    settings: dict[tuple[type, str], Setting] = {}
    offered, taken = set(fixed), set[str]()
    for learner, own_grid in learners.items():
        if not (isinstance(learner, type) and issubclass(learner, Agent)):
            raise TypeError(f"a sweep takes agent classes, such as TDC, not {learner!r}")
        accepted = learner.argument_names() - {"seed", "tensorboard_log"}
        for labels, values in _combinations(own_grid or grid or {}):
            arguments = fixed | values
            offered, taken = offered | set(values), taken | accepted
            labels = {name: label for name, label in labels.items() if name in accepted}
            kept = {name: value for name, value in arguments.items() if name in accepted}
            setting = Setting(learner, kept, labels)
            earlier = settings.setdefault((learner, repr(sorted(labels.items()))), setting)
            if earlier is not setting:
                _check_same(earlier, setting)
    if stray := sorted(offered - taken):
        raise ValueError(f"no learner in the sweep takes {stray[0]!r} as a setting")
    if not settings:
        raise ValueError("the sweep is empty: it needs a learner, and a value for each keyword")
    return list(settings.values())


def _check_same(one: Setting, other: Setting) -> None:
    """Grids may overlap, and settings with the same labels are run only once."""
    for name, label in one.labels.items():
        pair = one.arguments[name], other.arguments[name]
        is_plain = all(isinstance(x, int | float | str | PowerLaw | np.ndarray) for x in pair)
        if is_plain and not np.array_equal(*pair):
            raise ValueError(f"two different values of {name} are both named {label!r}: rename one")


def _combinations(grid: Grids) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for number, part in enumerate([grid] if isinstance(grid, Mapping) else grid):
        axes = [_labelled(name, values, number) for name, values in part.items()]
        validation.count("the number of settings", math.prod(map(len, axes)), 0, MAX_RUNS)
        for choice in itertools.product(*axes):
            labels = {name: label for name, (label, _) in zip(part, choice, strict=True)}
            yield labels, {name: value for name, (_, value) in zip(part, choice, strict=True)}


def _labelled(name: str, values: Any, part: int) -> list[tuple[Any, Any]]:
    """A dict names its values; otherwise numbers name themselves, and the rest are counted."""
    if isinstance(values, Mapping):
        return [(str(label), value) for label, value in values.items()]
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
        raise TypeError(f"the grid needs a list of values for {name!r}, not {values!r}")
    pairs: list[tuple[Any, Any]] = []
    for number, value in enumerate(values):
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, int | float | str | None):
            pairs.append((value, value))
        elif isinstance(value, PowerLaw):
            pairs.append((repr(value), value))
        else:
            pairs.append((f"#{part}.{number}" if part else f"#{number}", value))
    return pairs
