"""What the Python drivers need of an agent."""

from collections import deque
from typing import Any, Protocol

import numpy as np

from asyncrl.loops.kernels import Run
from asyncrl.spaces import Numbering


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
