"""What an agent asks of a driver, and what a driver may ask of the agent."""

import abc
import time
from collections import deque
from typing import Any, Protocol

import numpy as np

from asyncrl.loops.kernels import Run
from asyncrl.spaces import Numbering

_CHUNK_SECONDS = 0.05


class Driver(abc.ABC):
    width = 1  # streams, each of which takes one step in a round
    chunk = 64  # steps that fit between two chances for Ctrl-C

    @abc.abstractmethod
    def advance(self, n_steps: int) -> bool:
        """Learn `n_steps`, rounded up to whole rounds. False if the learner has diverged."""

    def advance_timed(self, n_steps: int) -> bool:
        """`advance`, which also fits `chunk` to the rate."""
        began = time.perf_counter()
        healthy = self.advance(n_steps)
        affordable = n_steps * _CHUNK_SECONDS / (time.perf_counter() - began + 1e-7)
        self.chunk = max(1, int(min(affordable, max(self.chunk, 32 * n_steps))))
        return healthy

    def pause(self) -> None:  # noqa: B027
        """Take note that the user's code runs next, and may use the environment."""

    def abandon(self) -> None:  # noqa: B027
        """Like `pause`, after an exception that the environment may not have survived."""

    def last_step(self) -> dict[str, Any]:
        """The locals that a Stable-Baselines3 callback expects, if an environment was stepped."""
        return {}


class Port(Protocol):
    learner: Any
    run: Run
    observations: Any  # a Numbering, or RecentObservations
    actions: Numbering
    starts: deque[int]  # where the last episodes began

    def restrict(self, states: Any, masks: Any) -> None:
        """Take note of the legal actions of one state or many. `masks` may be None."""

    def check_choices(self, states: np.ndarray, actions: np.ndarray, weighted: bool) -> None:
        """Raise unless the agent can learn from these logged actions."""
