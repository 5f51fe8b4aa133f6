"""A log as an estimator sees it: numbered observations, and a distribution to start from."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from asyncrl import features as feature_maps
from asyncrl import spaces, validation
from asyncrl.aliases import Element, Environment, Features, Matrix, Policy
from asyncrl.files import labels
from asyncrl.given_policy import has_spaces
from asyncrl.integrations import sb3_policy
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering
from asyncrl.training.tables import renumbered
from asyncrl.trajectory import Trajectory, labelling
from asyncrl.trajectory.labelling import Unnumbered
from asyncrl.trajectory.sources import flatten

_ENOUGH_STARTS = 10


class NumberedLog:
    """`places` are the observations that occur; `here`, `there` and `starts` index into them.

    A log that holds labels, such as text or the levels 1 to 4, is `by_label`, and so are the
    start and the functions that come with it. Otherwise those go by observation.
    """

    def __init__(
        self,
        log: Trajectory,
        start: Element = None,
        env: Environment = None,
        policies: Sequence[Policy] = (),
    ) -> None:
        problem = _problem_of(env, policies)
        self.states: Numbering | None = problem.states if problem else None
        self.actions: Numbering | None = problem.actions if problem else None
        self.log = renumbered(log, problem) if problem else log
        self.by_label = _holds_labels(log.state_labels, log.obs, self.log.obs)
        self.acts_by_label = _holds_labels(log.action_labels, log.action, self.log.action)
        self.is_discrete = self.log.obs.dtype.kind == "i"
        self.stream_start = self.log.stream_start
        if self.states is None and self.log.state_labels is not None:
            self.states = Numbering.up_to(len(self.log.state_labels), "obs")
        elif self.states is None and self.is_discrete and log.obs.size == len(log):
            sizes = (
                len(each)
                for each in policies
                if isinstance(each, np.ndarray | list) and np.ndim(each)
            )
            self.states = next((Numbering.up_to(size, "obs") for size in sizes if size), None)
            if self.states and (top := max(log.obs.max(), log.next_obs.max())) >= self.states.size:
                raise ValueError(
                    f"obs {top} is out of range: the policy's rows are the states 0 to "
                    f"{self.states.size - 1}. If the log's numbers are labels, pass a dict from "
                    "state to action, or the model as env="
                )
        self.start_rows: np.ndarray | None = None
        if start is None:
            weights = self.log.start_weights()
            [self.start_rows] = np.nonzero(weights)
            first, self.start_weights = self.log.obs[self.start_rows], weights[self.start_rows]
        else:
            first, self.start_weights = self._read_start(start)
        self._number(first)

    @cached_property
    def n_rows(self) -> np.ndarray:
        """Of each place."""
        return np.bincount(self.here, minlength=len(self.places))

    @property
    def initial(self) -> np.ndarray:
        return np.bincount(self.starts, self.start_weights, len(self.places))

    def starting_in(self, rows: np.ndarray) -> NumberedLog:
        """With only the starts among the mask `rows`, if those are enough to go by."""
        assert self.start_rows is not None
        if (kept := rows[self.start_rows]).sum() < _ENOUGH_STARTS:
            return self
        twin = copy.copy(self)
        twin.start_rows, twin.starts = self.start_rows[kept], self.starts[kept]
        twin.start_weights = self.start_weights[kept] / self.start_weights[kept].sum()
        return twin

    def names(self, places: np.ndarray) -> list[Hashable]:
        known = self.log.state_labels
        return labelling.as_labels(places) if known is None else [known[i] for i in places]

    def observations(self, places: np.ndarray) -> Any:
        """What to call the user's functions with."""
        if self.by_label:
            return self.names(places)
        if self.states is not None:
            return [self.states.elements(number) for number in self.states.indices(places).ravel()]
        if not self.is_discrete:
            return places
        return [tuple(place) for place in places.tolist()] if places.ndim == 2 else places

    def feature_rows(self, features: Features) -> Matrix:
        if callable(features):
            return feature_maps.evaluate(features, self.observations(self.places))
        n_rows = features.shape[0] if sparse.issparse(features) else len(features)
        if self.states is None and self.places.ndim == 1 and self.is_discrete:
            self.states = Numbering.up_to(n_rows, "obs")
        if self.states is None or isinstance(self.log.state_labels, Unnumbered):
            raise ValueError("a feature matrix needs numbered states: pass a function, or env")
        size = n_rows if self.log.state_labels else self.states.size
        rows = feature_maps.as_matrix(features, size)
        return rows[validation.indices("obs", self.states.indices(self.places).ravel(), size)]

    def _read_start(self, start: Element) -> tuple[np.ndarray, np.ndarray]:
        log, known = self.log, self.log.state_labels
        is_text = isinstance(start, str) or labelling.is_text(start)
        is_parts = isinstance(start, tuple) and known is not None and start in known
        is_chances = self.states and not isinstance(known, Unnumbered) and _sums_to_one(start)
        if known and (
            isinstance(start, Mapping) or is_text or is_parts or (self.by_label and not is_chances)
        ):
            return _start_by_label(start, known)
        if isinstance(start, Mapping) and log.obs.ndim == 1 and labelling.are_whole(start):
            chosen, weights = _start_by_label(start, list(start))
            return np.array(list(start))[chosen], weights
        start = flatten(start) if isinstance(start, tuple | dict) else start
        given = validation.finite("start", start)
        if self.states and given.shape == (self.states.size,) != log.obs.shape[1:]:
            weights = validation.distributions("start", given, given.shape)
            chosen = self.states.elements(np.flatnonzero(weights))
            first = spaces.coordinates(self.states.space, chosen).reshape(-1, *log.obs.shape[1:])
            return first, weights[weights > 0]
        if log.obs.shape[1:] not in (given.shape, given.shape[1:]) or not given.size:
            raise ValueError("start must be an observation, several, or a distribution over states")
        first = given.reshape(-1, *log.obs.shape[1:])
        if self.is_discrete:
            first = validation.indices("start", first, 2**54, -(2**53)) - 2**53
        return first, np.full(len(first), 1 / len(first))

    def _number(self, first: np.ndarray) -> None:
        log, n = self.log, len(self.log)
        [fresh] = np.nonzero(self.stream_start)
        self.places = np.concatenate([log.next_obs, log.obs[fresh], first])
        numbers = np.arange(len(self.places))
        if self.is_discrete:
            self.places, numbers = labelling.distinct(self.places)
            if self.states:
                self.states.indices(self.places)  # refuses what the space does not hold
        self.there, self.starts = numbers[:n], numbers[n + len(fresh) :]
        self.here = np.roll(self.there, 1)
        self.here[fresh] = numbers[n : n + len(fresh)]


def _problem_of(env: Environment, policies: Sequence[Policy]) -> Problem | None:
    """What numbers the states and actions: `env`, or else an agent among the policies."""
    if env is not None:
        return Problem.of(env)
    if (agent := next(filter(has_spaces, policies), None)) is None:
        return None
    if sb3_policy.is_policy(agent):
        own = {"observation_space": agent.observation_space, "action_space": agent.action_space}
        return Problem.of(SimpleNamespace(**own))
    return agent.problem


def _holds_labels(own: Sequence[Hashable] | None, before: np.ndarray, after: np.ndarray) -> bool:
    return isinstance(own, Unnumbered) or (own is None and not np.array_equal(before, after))


def _sums_to_one(start: Element) -> bool:
    values = np.asarray(start) if isinstance(start, list | np.ndarray) else np.zeros(())
    return values.ndim == 1 and values.dtype.kind == "f" and bool(abs(values.sum() - 1) < 1e-3)


def _start_by_label(start: Any, known: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(start, Mapping):
        weights = validation.distributions("start", list(start.values()), (len(start),))
    else:
        start = list(start) if isinstance(start, list | np.ndarray) and np.size(start) else [start]
        weights = np.full(len(start), 1 / len(start))
    return labels.positions("start has the state", start, known), weights
