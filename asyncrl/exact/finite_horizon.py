"""The best policy for a fixed number of steps, by backward induction."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.exact import chains
from asyncrl.exact.backups import Backups
from asyncrl.exact.solution import labelled_frame, labelled_policy
from asyncrl.files import labels
from asyncrl.mdp import FiniteMDP

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class FiniteHorizonSolution:
    """`V[t]` is the best value after t steps, up to the horizon, and `actions[t]` attains it."""

    mdp: FiniteMDP = field(repr=False)
    V: np.ndarray  # (horizon + 1, S)
    actions: np.ndarray  # (horizon, S); among equally good actions, the first

    def policy_at(self, t: int) -> dict[Hashable, Hashable]:
        """The action's label for each non-terminal state's label, after `t` steps."""
        t = validation.count("t", t, high=len(self.actions) - 1)
        return labelled_policy(self.mdp, self.actions[t])

    def to_dataframe(self) -> "pd.DataFrame":
        frame = labelled_frame(self.mdp, self.actions, "value", self.V[:-1])
        frame.insert(0, "t", np.arange(len(self.actions)).repeat(self.mdp.n_states))
        return frame


def solve_finite_horizon(
    mdp: FiniteMDP,
    horizon: int,
    gamma: float | None = None,
    final_values: ArrayLike | Mapping[Hashable, float] | None = None,
) -> FiniteHorizonSolution:
    """Maximise the discounted reward of `horizon` steps, plus the final value of the last state.

    `gamma` is by default the model's. `final_values` has a number per state, or is a dict by label
    in which 0 may be left out. An episode that enters a terminal state stays there, unpaid.
    """
    chains.require_model(mdp)
    mdp = mdp if gamma is None else mdp.with_gamma(gamma)
    horizon = validation.count("horizon", horizon)
    final = _final_values(mdp, final_values)
    validation.fits_in_memory(f"a horizon of {horizon:,} steps", 16 * horizon * mdp.n_states)
    V, actions = np.empty((horizon + 1, mdp.n_states)), np.empty((horizon, mdp.n_states), np.int64)
    V[-1], moves = final, mdp.continuation
    if final[mdp.terminal].any():
        lists = mdp.transitions
        chances = np.where(mdp.terminal[lists.next_states], lists.probabilities, moves.data)
        moves = sparse.csr_array((chances, moves.indices, moves.indptr), moves.shape)
    Backups(mdp, moves=moves).induct(V, actions)
    return FiniteHorizonSolution(mdp, V, actions)


def _final_values(mdp: FiniteMDP, given: ArrayLike | Mapping[Hashable, float] | None) -> np.ndarray:
    if given is None:
        return np.zeros(mdp.n_states)
    if isinstance(given, Mapping):
        final = np.zeros(mdp.n_states)
        states = labels.positions("final_values names the state", given, mdp.state_labels)
        final[states] = validation.finite("final_values", list(given.values()))
        return final
    return validation.shaped(
        "final_values", validation.finite("final_values", given), (mdp.n_states,)
    )
