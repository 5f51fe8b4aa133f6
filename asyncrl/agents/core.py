"""A learner's numbers, and what drivers, logs and checkpoints may ask of them."""

import abc
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays, Element, Environment
from asyncrl.jit import aligned_zeros
from asyncrl.jit.lanes import padded
from asyncrl.loops.kernels import EPISODES_KEPT, Run
from asyncrl.loops.world import World
from asyncrl.mdp import FiniteMDP
from asyncrl.schedules import PowerLaw
from asyncrl.spaces import Numbering

StepReader = Callable[[np.ndarray], dict[str, float]]
EVERYWHERE = slice(None)
TOLERANCE = 0.02  # the relative error under which a run counts as converged
_LONGEST_HORIZON = 1000.0


class DivergenceError(FloatingPointError):
    """A learner's parameters have left the range of floating point."""


class Core(abc.ABC):
    learner: Any  # the NamedTuple that the drivers call
    observations: Any  # a Numbering, or RecentObservations
    legal: np.ndarray
    table: np.ndarray
    steps: dict[str, PowerLaw]
    likely_cause = "the step sizes are too large"

    def __init__(self, env: Environment, gamma: float | None, seed: int | None) -> None:
        self.world = env if isinstance(env, World) else World(env)
        self.gamma = self.world.gamma if gamma is None else validation.number("gamma", gamma, 0, 1)
        self.mdp: FiniteMDP | None = self.world.mdp and self.world.mdp.with_gamma(self.gamma)
        self.actions = Numbering(self.world.action_space, "action")
        validation.count("the number of actions", self.actions.size, 1, 10**6)
        self.seed = None if seed is None else validation.count("seed", seed, high=2**128)
        self.seeds = np.random.SeedSequence(self.seed).generate_state(4, np.uint64)
        self.run = Run.begin(self.world.n_envs, self.seeds[0])
        self.starts: deque[int] = deque(maxlen=EPISODES_KEPT)
        self.is_masked = False
        self._step_count = self.run.tally["steps"]

    @property
    def num_timesteps(self) -> int:
        return self._step_count.item()

    @property
    def is_finite(self) -> bool:
        return isinstance(self.observations, Numbering)

    @property
    def effective_horizon(self) -> float:
        """1/(1 − γ), capped as γ → 1, and a typical episode at 1. Default steps scale with it."""
        return 10.0 if self.gamma == 1 else min(1 / (1 - self.gamma), _LONGEST_HORIZON)

    @cached_property
    def time_limit(self) -> int | None:
        return self.world.horizon()

    def start_table(self, n_rows: int, fields: tuple[str, ...]) -> Arrays:
        """Make `table` and `legal`, and return a view of each field without its padding."""
        # A state's numbers lie together, so a step on a large model waits for memory once.
        row = np.dtype([(name, float, padded(self.actions.size)) for name in fields], align=True)
        validation.fits_in_memory(f"a table of {n_rows:,} states", n_rows * row.itemsize)
        self.table = aligned_zeros((n_rows,), row)
        self.legal = np.ones((n_rows, self.actions.size), bool)
        if self.mdp is not None:
            self.legal[:], self.is_masked = self.mdp.action_mask, not self.mdp.action_mask.all()
        return {name: self.table[name][:, : self.actions.size] for name in fields}

    def restrict(self, states: Any, masks: Any) -> None:
        """Take note of the legal actions of one state or many. The latest mask counts."""
        if masks is None or (type(states) is int and self.has_mask(states, masks)):
            return
        states, masks = self.checked_masks(states, masks)
        changed = (masks != self.legal[states]).any(axis=1)
        if changed.any():
            self.legal[states[changed]], self.is_masked = masks[changed], True
            self.apply_masks(np.unique(states[changed]))

    def has_mask(self, state: int, mask: Any) -> bool:
        return type(mask) is np.ndarray and mask.tobytes() == self.legal[state].tobytes()

    def checked_masks(self, states: Any, masks: Any) -> tuple[np.ndarray, np.ndarray]:
        masks = validation.flags("action_mask", masks, (*np.shape(states), self.actions.size))
        states, masks = np.atleast_1d(states), np.atleast_2d(masks)
        if self.mdp is not None:
            masks = masks & self.mdp.action_mask[states]
        if not (possible := masks.any(axis=1)).all():
            raise ValueError(f"the action mask leaves no action in state {states[~possible][0]}")
        return states, masks

    def check_choices(self, states: Any, actions: Any, weighted: bool) -> None:
        """Raise unless these logged actions can be learned from."""
        if self.is_masked and (illegal := first_zero(self.legal, states, actions)):
            state, action = illegal
            raise ValueError(f"action {action} is illegal in state {state}")

    def check_and_restrict(
        self, state: int, action: int, weighted: bool, next_state: int, mask: Any, next_mask: Any
    ) -> None:
        """`check_choices` under one transition's masks, which are kept only if all is well."""
        given = [(s, m) for s, m in ((next_state, next_mask), (state, mask)) if m is not None]
        new = [self.checked_masks(s, m) for s, m in given if not self.has_mask(s, m)]
        known = self.legal[state].copy()
        try:
            for states, masks in new:
                if states[0] == state:
                    self.legal[state], self.is_masked = masks[0], True
            self.check_choices(state, action, weighted)
        finally:
            self.legal[state] = known
        for states, masks in new:
            self.restrict(states, masks)

    def effective_steps(self) -> dict[str, PowerLaw]:
        return dict(self.steps)

    def values(self) -> np.ndarray:
        if not self.is_finite:
            raise ValueError("a Box has no list of states: use agent.value_of(observations)")
        return self.values_of(self.parameters(), EVERYWHERE)

    def error_curves(self, history: list[Arrays]) -> Arrays:
        """`errors` of each snapshot."""
        errors = [self.errors(parameters) for parameters in history]
        return {name: np.array([point[name] for point in errors]) for name in errors[0]}

    def is_healthy(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays().values())

    @cached_property
    def truth(self) -> Any:
        """The exact answer, as `exact.errors` has it."""
        if self.mdp is None:
            raise ValueError(f"the exact answer needs a known model, and {self.world.obstacle}")
        return self.find_truth(self.mdp)

    @abc.abstractmethod
    def apply_masks(self, states: np.ndarray) -> None:
        """Follow a change in `legal`."""

    @abc.abstractmethod
    def probabilities(
        self, observations: Element, exploring: bool, allowed: Any = None
    ) -> np.ndarray:
        """Of each action, under the behaviour if `exploring` and else under the learned policy."""

    @abc.abstractmethod
    def parameters(self, states: Any = EVERYWHERE) -> Arrays:
        """Copies, by the names they are logged under. Tables hold only the rows `states`."""

    @abc.abstractmethod
    def values_of(self, parameters: Arrays, states: Any) -> np.ndarray:
        """The estimate of V at `states`, from what `parameters(states)` gave."""

    @abc.abstractmethod
    def visits(self, states: Any = EVERYWHERE) -> np.ndarray:
        """How often each action has been learned from."""

    @abc.abstractmethod
    def step_sizes(self) -> StepReader:
        """A function from a copy of `visits` to the steps now in use. It may be called later."""

    @abc.abstractmethod
    def greedy_learner(self) -> Any:
        """`learner`, acting by the learned policy without exploring."""

    @abc.abstractmethod
    def policy(self, parameters: Arrays) -> np.ndarray:
        """The learned policy, or the target, as a table."""

    @abc.abstractmethod
    def find_truth(self, mdp: FiniteMDP) -> Any: ...

    @abc.abstractmethod
    def errors(self, parameters: Arrays) -> dict[str, Any]:
        """The distances of `parameters` from `truth`."""

    @abc.abstractmethod
    def judge(self) -> tuple[bool, str]:
        """Whether the run has converged, and the figures that say so."""

    @abc.abstractmethod
    def arrays(self) -> Arrays:
        """Views of all that learning changes, by the names they are stored under."""

    @abc.abstractmethod
    def restore(self, arrays: Arrays) -> None:
        """Check what `arrays` once gave, and take it over."""

    @property
    def n_parameters(self) -> int:
        """The size of the largest of `parameters`."""
        return self.legal.size


def first_zero(table: np.ndarray, states: Any, actions: Any) -> tuple[int, int] | None:
    """The first of one or many pairs whose entry in `table` is 0."""
    entries = table[states, actions]
    if entries if type(states) is int else entries.all():
        return None
    return np.ravel(states)[np.argmin(entries)], np.ravel(actions)[np.argmin(entries)]


def copy_into(target: np.ndarray, name: str, arrays: Arrays) -> None:
    stored = validation.shaped(name, arrays[name], target.shape)
    if stored.dtype != target.dtype or not np.isfinite(stored).all():
        raise ValueError(f"{name} must hold finite numbers of type {target.dtype}")
    target[...] = stored
