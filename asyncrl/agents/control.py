"""The base class of control learners."""

from typing import Any

import numpy as np

from asyncrl.agents.base import Agent
from asyncrl.agents.control_core import ControlCore
from asyncrl.assumptions import Finding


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

    def assumptions(self) -> list[Finding]:
        figure = f"epsilon is {self.epsilon:g}, and must be positive"
        return [
            *super().assumptions(),
            Finding("exploration", self.epsilon > 0, figure, "raise epsilon"),
        ]

    def _table(self, name: str) -> np.ndarray:
        if not self.core.is_finite:
            raise ValueError("a Box has no table of states: use agent.value_of(observations)")
        return self._parameters()[name]

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"epsilon": self.epsilon}
