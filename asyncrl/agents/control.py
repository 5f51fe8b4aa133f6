"""The base class of control learners."""

from typing import Any

import numpy as np

from asyncrl.agents.base import Agent
from asyncrl.agents.control_core import ControlCore


class ControlAgent(Agent):
    """Learns Q and π while acting by (1 − epsilon)·π + epsilon·uniform over the legal actions."""

    core: ControlCore

    @property
    def Q(self) -> np.ndarray:
        """A snapshot of shape (S, A). An illegal action's entry means nothing."""
        return self._table("Q")

    @property
    def pi(self) -> np.ndarray:
        """A snapshot of the learned policy, without exploration."""
        return self._table("pi")

    @property
    def epsilon(self) -> float:
        return self.core.epsilon

    @property
    def step_sizes(self) -> dict[str, Any]:
        """Each schedule, by the name of its argument."""
        return {name: schedule for name, (schedule, _) in self.core.steps.items()}

    def _table(self, name: str) -> np.ndarray:
        if not self.core.is_finite:
            raise ValueError("a Box has no table of states: use agent.value_of(observations)")
        return self._parameters()[name]

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"epsilon": self.epsilon} | self.step_sizes
