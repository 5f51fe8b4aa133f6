"""What all frames share: the declared state, the legal actions, and the run's random numbers."""

import abc
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asyncrl import policies, validation
from asyncrl.aliases import Arrays, Element
from asyncrl.frames import fields
from asyncrl.frames.fields import Field, State
from asyncrl.frames.recent import RecentObservations
from asyncrl.frames.run import EPISODES_KEPT, NOWHERE, Learner, Run
from asyncrl.frames.seen import SeenStates
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw
from asyncrl.spaces import Numbering

type Observations = Numbering | SeenStates | RecentObservations
type Numbers = int | np.ndarray  # of one state or action, or of many
type Rows = Numbers | slice
EVERYWHERE = slice(None)


class Snapshot(NamedTuple):
    """Copies of the logged fields. Tables hold only the rows `states`."""

    parameters: Arrays
    visits: np.ndarray
    states: Rows


def split_seed(seed: int | None) -> np.ndarray:
    """Seeds for the run, the environment, `predict`, random features, and the rule's own draws."""
    seed = None if seed is None else validation.count("seed", seed, high=2**128)
    return np.random.SeedSequence(seed).generate_state(5, np.uint64)


class Frame(abc.ABC):
    """Surrounds a compiled rule. `learner` is what the drivers call; it is new after growth."""

    learner: Learner
    steps: dict[str, PowerLaw]

    def __init__(
        self,
        problem: Problem,
        observations: Observations,
        declared: Mapping[str, Field],
        seed: int | None,
        n_features: int = 0,
    ) -> None:
        self.problem, self.observations, self.actions = problem, observations, problem.actions
        self.has_states = not isinstance(observations, RecentObservations)
        self.seeds = split_seed(seed)
        self.run = Run.begin(problem.adapter.n_envs, self.seeds[0])
        self.starts: deque[int] = deque(maxlen=EPISODES_KEPT)  # where the last episodes began
        legal = Field(("state", "action"), True, bool)
        every = {**declared, "visits": fields.per_pair(), "legal": legal}
        if not self.has_states:  # a borrowed row means nothing later
            every |= {k: f._replace(saved=False) for k, f in every.items() if f.axes[0] == "state"}
        n_rows, n_streams = max(1, observations.size), problem.adapter.n_envs
        sizes: dict[fields.Axis, int] = {
            "state": n_rows,
            "action": self.actions.size,
            "stream": n_streams,
        }
        self.state = State(every, {**sizes, "feature": n_features})
        self.state.hold_counters("tally", self.run.tally)
        self.state.hold_counters("streams", self.run.streams, "stream")
        self._step_count, self.is_masked = self.run.tally["steps"], False
        self.logged = [name for name, field in declared.items() if field.logged]
        self.tables = {name for name in self.logged if declared[name].axes[0] == "state"}
        self.numbers = {name for name in self.logged if declared[name].axes == (1,)}

    @property
    def num_timesteps(self) -> int:
        return self._step_count.item()

    @property
    def legal(self) -> np.ndarray:
        return self.state.arrays["legal"]

    @property
    def states(self) -> Numbering | SeenStates:
        if isinstance(self.observations, RecentObservations):
            raise ValueError("a Box has no list of states: use agent.value_of(observations)")
        return self.observations

    @property
    def n_parameters(self) -> int:
        """The size of the largest logged array."""
        return self.observations.size * self.actions.size

    @cached_property
    def episode_limit(self) -> int | None:
        return self.problem.episode_limit()

    @cached_property
    def random(self) -> np.random.Generator:
        """For `predict`, so that it does not disturb the run."""
        return np.random.default_rng(self.seeds[2])

    def reseed(self, seed: int) -> None:
        self.seeds = split_seed(seed)
        self.run.tally["seed"] = self.seeds[0]
        vars(self).pop("random", None)

    def adopt(self, problem: Problem) -> None:
        """Go on in another environment with the same spaces, under its model's masks if known."""
        self.problem = problem
        vars(self).pop("episode_limit", None)
        if problem.mdp is not None:
            if self.is_masked or not problem.mdp.action_mask.all():
                self.restrict(np.arange(problem.mdp.n_states), problem.mdp.action_mask)
            states = self.run.streams["state"]
            states[problem.mdp.terminal[states]] = NOWHERE

    def reserve(self, n_steps: int) -> None:
        """Make room in the rule's pools for so many more steps."""
        pools, state = self.state.pools, self.state
        if any([state.grow(name, int(state[name][0]) + n_steps) for name in pools]):  # noqa: C419
            self.learner = self.assemble()

    def restrict(self, states: Numbers, masks: np.ndarray | None) -> None:
        """Take note of the legal actions of one state or many. The latest mask counts."""
        if masks is None or (type(states) is int and self._has_mask(states, masks)):
            return
        states, masks = self.checked_masks(states, masks)
        changed = (masks != self.legal[states]).any(axis=1)
        if changed.any():
            self.legal[states[changed]], self.is_masked = masks[changed], True
            self.follow_masks(np.unique(states[changed]))

    def checked_masks(self, states: Numbers, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masks = validation.flags("action_mask", masks, (*np.shape(states), self.actions.size))
        states, masks = np.atleast_1d(states), np.atleast_2d(masks)
        if self.problem.mdp is not None:
            masks = masks & self.problem.mdp.action_mask[states]
        if not (possible := masks.any(axis=1)).all():
            raise ValueError(f"the action mask leaves no action in state {states[~possible][0]}")
        return states, masks

    def check_choices(self, states: Numbers, actions: Numbers, weighted: bool) -> None:
        """Raise unless these logged actions can be learned from."""
        if self.is_masked and (illegal := first_zero(self.legal, states, actions)):
            state, action = illegal
            raise ValueError(f"action {action} is illegal in state {state}")

    def check_and_restrict(
        self, state: int, action: int, weighted: bool, masks: list[tuple[int, np.ndarray]]
    ) -> None:
        """`check_choices` under one transition's masks, which are kept only if all is well."""
        new = [self.checked_masks(s, mask) for s, mask in masks if not self._has_mask(s, mask)]
        known = self.legal[state].copy()
        try:
            for states, checked in new:
                if states[0] == state:
                    self.legal[state], self.is_masked = checked[0], True
            self.check_choices(state, action, weighted)
        finally:
            self.legal[state] = known
        for states, checked in new:
            self.restrict(states, checked)

    def snapshot(self, states: Rows = EVERYWHERE) -> Snapshot:
        rows = slice(self.observations.size) if states is EVERYWHERE else states
        return Snapshot(self.parameters(rows), np.array(self.state["visits"][rows]), rows)

    def parameters(self, states: Rows) -> Arrays:
        state, tables = self.state, self.tables
        return {k: np.array(state[k][states] if k in tables else state[k]) for k in self.logged}

    def is_healthy(self) -> bool:
        return self.state.is_finite(self.observations.size)

    def saved(self) -> Arrays:
        """Views of all that learning changes."""
        return self.state.saved(self.observations.size) | self.observations.arrays()

    def restore(self, arrays: Arrays) -> None:
        """Check what `saved` once gave, and take it over."""
        if isinstance(self.observations, SeenStates):
            self.observations.restore(arrays)
        self.state.restore(arrays, self.observations.size)
        self.learner, states = self.assemble(), self.run.streams["state"]
        validation.indices("the step count", self.run.tally["steps"], 2**62)
        if isinstance(self.observations, RecentObservations):
            going_on, states[:] = states[0] != NOWHERE, NOWHERE
            if going_on and "last_observation" in arrays:
                states[0] = self.observations.index(arrays["last_observation"])
            return
        validation.indices("a stream's state", states, self.observations.size + 1, NOWHERE)
        validation.indices("a visit count", self.state["visits"], 2**53)
        if not self.legal.any(axis=1).all():
            raise ValueError("some state has no legal action")
        self.is_masked = not self.legal.all()

    def effective_steps(self) -> dict[str, PowerLaw]:
        """The schedules as they act."""
        return dict(self.steps)

    def most_likely(self, observations: Element, allowed: np.ndarray | None = None) -> np.ndarray:
        """The action that the learned policy, or the target, takes most often."""
        if allowed is None and (actions := self._plainly_best(observations)) is not None:
            return actions
        return self.probabilities(observations, False, allowed).argmax(axis=-1)

    @abc.abstractmethod
    def assemble(self) -> Learner:
        """The compiled NamedTuple around the rule, on the arrays as they are now."""

    @abc.abstractmethod
    def greedy_learner(self) -> Learner:
        """`learner`, acting by the learned policy without exploring."""

    @abc.abstractmethod
    def follow_masks(self, states: Rows) -> None:
        """Bring the policies in line with a change in `legal`."""

    @abc.abstractmethod
    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        """Of each action, under the behaviour if `exploring` and else under the learned policy."""

    @abc.abstractmethod
    def policy(self, snapshot: Snapshot) -> np.ndarray:
        """The learned policy, or the target, as `predict` goes by it."""

    @abc.abstractmethod
    def values(self, snapshot: Snapshot) -> np.ndarray:
        """The estimate of V."""

    @abc.abstractmethod
    def clocks(self, step_name: str, snapshot: Snapshot) -> np.ndarray:
        """The counts that a schedule is read at: one, or one for each state or pair."""

    def _plainly_best(self, observations: Element) -> np.ndarray | None:
        """`most_likely`, where a frame can tell without the probabilities."""
        return None

    def _forget_masks(self, rows: slice, observations: np.ndarray) -> None:
        """Rows of a ring have gone to other observations."""
        self.legal[rows] = True
        self.follow_masks(rows)

    def _make_room(self, n_rows: int) -> None:
        if self.state.grow("state", n_rows):
            self.learner = self.assemble()

    def _has_mask(self, state: int, mask: np.ndarray) -> bool:
        return mask.tobytes() == self.legal[state].tobytes()


def candidates(legal: np.ndarray | bool, tried: np.ndarray | bool) -> np.ndarray:
    """The legal actions that have been tried, or where none has, all of them."""
    both = np.logical_and(legal, tried)
    return both | (legal & ~both.any(axis=-1, keepdims=True))


def recommended(
    pi: np.ndarray, Q: np.ndarray, legal: np.ndarray, tried: np.ndarray | bool
) -> np.ndarray:
    """`pi` given that the action is among the `candidates`; failing that, the best of them."""
    among = candidates(legal, tried)
    kept = pi * among
    if not (is_known := kept.any(axis=-1, keepdims=True)).all():
        kept = np.where(is_known, kept, policies.greedy(Q, among) * among)
    return policies.uniform(kept)


def first_zero(table: np.ndarray, states: Numbers, actions: Numbers) -> tuple[int, int] | None:
    """The first of one or many pairs whose entry in `table` is 0."""
    entries = table[states, actions]
    if entries if type(states) is int else np.count_nonzero(entries) == entries.size:
        return None
    return np.ravel(states)[np.argmin(entries)], np.ravel(actions)[np.argmin(entries)]
