"""What the solvers return."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from asyncrl.exact.values import action_values
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic

if TYPE_CHECKING:
    import pandas as pd


class NotConvergedError(RuntimeError):
    """The solver could not bring its error bound under the tolerance."""


@dataclass(frozen=True, eq=False)
class StationaryPolicy:
    """A best action for each state, the same at every step."""

    mdp: FiniteMDP = field(repr=False)
    actions: np.ndarray  # by number

    @property
    def pi(self) -> np.ndarray:
        """`actions` as a table of probabilities."""
        return deterministic(self.actions, self.mdp.n_actions)

    @property
    def policy(self) -> dict[Hashable, Hashable]:
        """The action's label for each non-terminal state's label."""
        return labelled_policy(self.mdp, self.actions)


@dataclass(frozen=True, eq=False)
class Solution(StationaryPolicy):
    """`V` and `Q` are within `error_bound` of optimal; `Q` is −inf for illegal actions."""

    V: np.ndarray
    error_bound: float
    method: str
    iterations: int

    @cached_property
    def Q(self) -> np.ndarray:
        return action_values(self.mdp, self.V)

    @property
    def values(self) -> dict[Hashable, float]:
        """`V` by state label."""
        return dict(zip(self.mdp.state_labels, self.V.tolist(), strict=True))

    def to_dataframe(self) -> pd.DataFrame:
        return labelled_frame(self.mdp, self.actions, "value", self.V)


def labelled_policy(mdp: FiniteMDP, actions: np.ndarray) -> dict[Hashable, Hashable]:
    rows = zip(mdp.state_labels, actions.tolist(), mdp.terminal, strict=True)
    return {state: mdp.action_labels[action] for state, action, end in rows if not end}


def labelled_frame(
    mdp: FiniteMDP, actions: np.ndarray, name: str, values: np.ndarray
) -> pd.DataFrame:
    """A row for each state, or for each period and state. A terminal state has no action."""
    import pandas as pd

    states = pd.Series(list(mdp.state_labels)).to_numpy()
    labels = pd.Series([*mdp.action_labels, None], dtype=object).to_numpy()
    chosen = pd.Series(labels[np.where(mdp.terminal, -1, actions).ravel()], dtype=object)
    columns = {"state": np.resize(states, actions.size), "action": chosen, name: values.ravel()}
    return pd.DataFrame(columns)
