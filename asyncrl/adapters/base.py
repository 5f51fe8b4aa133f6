"""What every kind of environment can be asked: its spaces, and its model if that is known."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asyncrl import wrappers
from asyncrl.aliases import Element, Environment
from asyncrl.mdp import FiniteMDP
from asyncrl.spaces import Numbering


class Model(NamedTuple):
    """The environment as it was when read."""

    mdp: FiniteMDP | None
    time_limit: int | None
    why_stepped: str | None  # why it may not be simulated instead, if so


class Adapter:
    """By itself, an object that has only the two spaces."""

    can_step = False
    n_envs = 1
    why_stepped: str | None = "there is no environment to act in"
    copies: Sequence[Any] = ()  # the single environments, if nothing stands between us and them

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.observation_space = getattr(env, "single_observation_space", env.observation_space)
        self.action_space = getattr(env, "single_action_space", env.action_space)
        self._model: Model | None = None
        self._read_from: list[Any] = []

    @property
    def name(self) -> str:
        spec = getattr(self.env, "spec", None)
        return spec.id if spec else type(wrappers.layers(self.env)[-1]).__name__

    def attribute(self, name: str) -> Sequence[Any]:
        """Its value in each copy, or nothing if some copy lacks it."""
        return ()

    def batch_actions(self, actions: Numbering, numbers: np.ndarray) -> Element:
        """Several actions, laid out as this kind of environment takes them."""
        return actions.elements(numbers)

    def model(self) -> Model:
        """The same object for as long as the user leaves the environment as it is."""
        if self._model is None or self._sources() != self._read_from:
            self._model, self._read_from = self._read_model(), self._sources(copied=True)
        return self._model

    def _read_model(self) -> Model:
        reason = next(filter(None, map(wrappers.why_model_is_unknown, self.copies)), None)
        if reason or not self.copies:
            return Model(None, None, reason or self.why_stepped)
        first, *others = self.copies
        mdp, limit = FiniteMDP.from_env(first), wrappers.time_limit(first)
        for other in others:
            if wrappers.time_limit(other) != limit or not _same(FiniteMDP.from_env(other), mdp):
                return Model(None, None, "the vector's environments differ from each other")
        watcher = next(filter(None, map(wrappers.why_steps_are_watched, self.copies)), None)
        return Model(mdp, limit, watcher or self.why_stepped)

    def _sources(self, copied: bool = False) -> list[Any]:
        """All that the model was read from. An unchanged table compares in microseconds."""
        found = wrappers.settings(self._layers_of_tables)
        for core in self._toy_texts:
            found += (_copy_table(core.P) if copied else core.P,)
            found += (np.asarray(core.initial_state_distrib).tobytes(),)
        return found

    @cached_property
    def _layers_of_tables(self) -> list[Any]:
        tables = filter(wrappers.is_stock_table, self.copies)
        return [layer for env in tables for layer in wrappers.layers(env)]

    @cached_property
    def _toy_texts(self) -> list[Any]:
        return [layer for layer in self._layers_of_tables if "P" in vars(layer)]


def _copy_table(P: dict[int, dict[int, list[Any]]]) -> dict[int, dict[int, list[Any]]]:
    return {s: {a: [*map(copy.copy, row[a])] for a in row} for s, row in P.items()}


def _same(one: FiniteMDP, other: FiniteMDP) -> bool:
    ours, theirs = ((*m.transitions, m.initial, m.reward_std) for m in (one, other))
    return one is other or all(map(np.array_equal, ours, theirs, strict=True))
