"""A row of Q, π and counts for each state, as tabular learners and planners keep it."""

from collections.abc import Mapping

import numpy as np

from asyncrl import policies, validation
from asyncrl.aliases import Arrays, Element
from asyncrl.frames.base import EVERYWHERE, Frame, Rows, Snapshot, first_zero, recommended
from asyncrl.frames.fields import Field, per_pair
from asyncrl.frames.seen import SeenStates
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering


class TableFrame(Frame):
    """Keeps a row for every state, or if they cannot be listed, for every state seen.

    Where there is a field `mean_Q`, users see that as Q.
    """

    observations: Numbering | SeenStates

    def __init__(
        self, problem: Problem, fields: Mapping[str, Field], seed: int | None, first_Q: float = 0.0
    ) -> None:
        observations = problem.states or SeenStates(problem.observation_space, self._make_room)
        even = 1 / problem.actions.size
        own = {
            "Q": per_pair(first_Q, logged=True),
            "pi": per_pair(even, logged=True),
            "uniform": per_pair(even)._replace(saved=False),
        }
        super().__init__(problem, observations, own | dict(fields), seed)
        self._shown_Q = "mean_Q" if "mean_Q" in fields else "Q"

    def parameters(self, states: Rows) -> Arrays:
        return super().parameters(states) | {"Q": np.array(self.state[self._shown_Q][states])}

    def policy(self, snapshot: Snapshot) -> np.ndarray:
        pi, Q = snapshot.parameters["pi"], snapshot.parameters["Q"]
        return recommended(pi, Q, self.legal[snapshot.states], self._has_evidence(snapshot.visits))

    def values(self, snapshot: Snapshot) -> np.ndarray:
        return np.einsum("sa,sa->s", self.policy(snapshot), snapshot.parameters["Q"])

    def clocks(self, step_name: str, snapshot: Snapshot) -> np.ndarray:
        is_per_state = step_name in ("actor_step", "epsilon")
        return snapshot.visits.sum(axis=1) if is_per_state else snapshot.visits.ravel()

    def follow_masks(self, states: Rows) -> None:
        self._mark_actions(states)
        self._confine_pi(states, self.state["pi"][states], self.state["visits"][states] > 0)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self._mark_actions(EVERYWHERE)
        pi = self.state["pi"]
        validation.distributions("pi", pi, pi.shape)
        self.follow_masks(np.flatnonzero(((pi > 0) & ~self.legal).any(axis=1)))

    def _mark_actions(self, states: Rows) -> None:
        """Set the masks that compiled code reads."""
        self.state["uniform"][states] = policies.uniform(self.legal[states])

    def _confine_pi(self, states: Rows, pi: np.ndarray, tried: np.ndarray) -> None:
        Q = self.state[self._shown_Q][states]
        self.state["pi"][states] = recommended(pi * tried, Q, self.legal[states], tried)

    def _plainly_best(self, observations: Element) -> np.ndarray | None:
        """π's favourite is nearly always a candidate, which settles it."""
        states, arrays = self.observations.find(observations), self.state.arrays
        if states.size > len(self.legal):  # once for each state is less work
            return self._learned(EVERYWHERE, self.legal).argmax(axis=1).take(states)
        rows = states if states.ndim else states.item()
        actions = arrays["pi"][rows].argmax(axis=-1)
        is_illegal = self.is_masked and first_zero(self.legal, rows, actions)
        return None if is_illegal or first_zero(arrays["visits"], rows, actions) else actions

    def _learned(self, states: Rows, legal: np.ndarray) -> np.ndarray:
        arrays = self.state.arrays
        has_evidence = self._has_evidence(arrays["visits"][states])
        return recommended(arrays["pi"][states], arrays[self._shown_Q][states], legal, has_evidence)

    def _has_evidence(self, visits: np.ndarray) -> np.ndarray | bool:
        return visits > 0
