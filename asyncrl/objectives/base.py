"""What every objective can be asked."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from asyncrl.aliases import Arrays
from asyncrl.assumptions import Finding
from asyncrl.frames.base import Snapshot
from asyncrl.mdp import FiniteMDP

if TYPE_CHECKING:
    from asyncrl.training.agent import Agent

TOLERANCE = 0.02  # the relative error under which a run counts as converged


class Limit(NamedTuple):
    """Functions of the slow iterate, θ or the flattened π."""

    field: Callable[[np.ndarray], np.ndarray]
    equilibrium: Callable[[np.ndarray], np.ndarray]  # what the fast iterate tracks
    lyapunov: Callable[[np.ndarray], float]


class Objective:
    """By itself, the objective of a learner whose limit we cannot compute. It judges nothing."""

    size_of_error: str | None = None  # the error that shows a blow-up, if there are errors
    iterates: tuple[tuple[str, str], ...] = ()  # the slow and the fast one, each with its step
    seeks_a_policy = False
    is_cheap = True  # whether a small model's errors may be measured at every logging point

    def __init__(self, agent: Agent) -> None:
        self.agent, self.frame, self.problem = agent, agent.frame, agent.problem

    @property
    def has_errors(self) -> bool:
        return self.size_of_error is not None and self.problem.mdp is not None

    @property
    def mdp(self) -> FiniteMDP:
        if self.problem.mdp is None:
            why = self.problem.model.why_stepped
            raise ValueError(f"the exact answer needs a known model, and {why}")
        return self.problem.mdp

    @cached_property
    def answer(self) -> Any:
        """What `errors` measures against. Agents that differ only in their seeds may share it."""
        raise ValueError(f"{type(self.agent).__name__} names no exact answer to be judged against")

    def errors(self, snapshot: Snapshot) -> dict[str, float]:
        return self.answer(snapshot)

    def curves(self, history: list[Snapshot]) -> Arrays:
        """`errors` of each snapshot."""
        errors = [self.errors(snapshot) for snapshot in history]
        return {name: np.array([point[name] for point in errors]) for name in errors[0]}

    def judge(self) -> tuple[bool, str]:
        """Whether the run has converged, and the figures. ValueError if that cannot be known."""
        return self.answer

    def require_verdict(self) -> None:
        """Raise if `judge` could never say that the run has converged."""
        try:
            _ = self.answer
        except ValueError as error:
            raise ValueError(f"this run cannot tell when it has converged: {error}") from None

    def findings(self, planned: int, is_binding: bool) -> list[Finding]:
        """The assumptions that need the model, for a run of `planned` steps in all."""
        return []

    def limit(self) -> Limit:
        raise TypeError(f"{type(self.agent).__name__} has no ready-made limit")

    def component_names(self) -> list[str]:
        """Of the slow iterate."""
        return [f"θ[{i}]" for i in range(self.frame.n_parameters)]
