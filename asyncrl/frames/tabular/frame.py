"""The frame around a tabular rule: its first Q and π, and ε-greedy behaviour."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import policies, validation
from asyncrl.aliases import Arrays, Element
from asyncrl.frames.base import Rows, Snapshot, candidates, recommended
from asyncrl.frames.fields import Field, State, per_pair
from asyncrl.frames.run import Learner
from asyncrl.frames.tabular.average import LastIterate, with_mean_Q
from asyncrl.frames.tabular.exploration import Exploration
from asyncrl.frames.tabular.table import TableFrame
from asyncrl.frames.tabular.visit import SHARED, Delayed, Tabular, TabularRule
from asyncrl.jit import aligned_zeros
from asyncrl.problem import Problem
from asyncrl.schedules import Constant, PowerLaw, compile_schedule

_WAITING = {
    "waiting.states": Field(("stream", 2), dtype=np.int64, below="state"),
    "waiting.actions": Field(("stream",), -1, np.int64, below="action"),
    "waiting.rewards": Field(("stream",)),
    "waiting.firsts": Field(("stream",), dtype=bool),
}


class TabularFrame(TableFrame):
    """Acts by (1 − ε)·π + ε·uniform, apart from the stretches of any `exploration`.

    Args:
        discount: γ, as the rule is to use it.
        has_actor: whether the rule moves π itself. Otherwise π is greedy in Q.
        is_on_policy: whether the values are those of the behaviour, and not of π.
        trusts_first_Q: whether an action never tried has a part in π and in the targets.
        exploration: stretches that explore on purpose, or are greedy, among the ε-greedy ones.
    """

    def __init__(
        self,
        problem: Problem,
        make_rule: Callable[[State], TabularRule],
        fields: Mapping[str, Field],
        steps: dict[str, PowerLaw],
        epsilon: float | PowerLaw,
        Q0: ArrayLike | None,
        pi0: ArrayLike | None,
        seed: int | None,
        *,
        discount: float,
        has_actor: bool,
        is_on_policy: bool,
        uses_next_action: bool,
        trusts_first_Q: bool,
        exploration: Exploration | None = None,
    ) -> None:
        level = 0.0 if Q0 is None or np.ndim(Q0) else validation.finite("Q0", Q0).item()
        own = {"tried": per_pair(1.0)._replace(saved=False)}
        own |= _WAITING if uses_next_action else {}
        own |= exploration.fields if exploration else {}
        if taken := fields.keys() & {*own, "mean_Q"}:
            raise TypeError(f"every tabular learner has a field {min(taken)}: rename yours")
        super().__init__(problem, own | dict(fields), seed, level)
        self.exploration = exploration
        if exploration:
            exploration.attach(self.state, self.run)
        self.steps, self.epsilon, self._has_actor = steps, epsilon, has_actor
        self._is_delayed, self._is_on_policy = uses_next_action, is_on_policy
        self._discount = discount
        self._average = (exploration and exploration.average) or LastIterate()
        self._shared = aligned_zeros((1,), SHARED)
        self._shared["seed"] = self.seeds[4]
        self._shared["prior_visits"], self._shared["has_actor"] = trusts_first_Q, has_actor
        self.state.hold("draws", self._shared["seed"])
        self.state.hold("prior_visits", self._shared["prior_visits"])
        # A first table is evidence of a kind, even for an action not tried since.
        self.state.hold(
            "is_primed", np.array([(Q0 is not None and np.ndim(Q0) > 0) or pi0 is not None])
        )
        self.adopt(problem)
        self._start_from(Q0, pi0)
        self.state.copy_initials(fields)
        self._rule = self.state.take_over(make_rule(self.state))
        self.learner = self.assemble()

    def assemble(self) -> Learner:
        epsilon = self.epsilon
        schedule = compile_schedule(epsilon) if isinstance(epsilon, PowerLaw) else Constant(epsilon)
        rule, state = self.state.refresh(self._rule), self.state
        table, average = with_mean_Q(state.table), self._average
        self._tabular = Tabular(rule, table, self._shared, self._discount, schedule, average)
        learner: Tabular | Delayed = self._tabular
        if self._is_delayed:
            learner = Delayed(self._tabular, *(state[name] for name in _WAITING))
        return self.exploration.around(learner, self.run) if self.exploration else learner

    def adopt(self, problem: Problem) -> None:
        super().adopt(problem)
        self._follow_time_limit()

    def effective_steps(self) -> dict[str, PowerLaw]:
        return self.steps | (self.exploration.steps() if self.exploration else {})

    def greedy_learner(self) -> Learner:
        return self._tabular._replace(epsilon=Constant(0.0))

    def greedy_returns(self) -> np.ndarray:
        """Of the recent training episodes that did not explore."""
        return self.exploration.greedy_play().returns if self.exploration else np.zeros(0)

    def reseed(self, seed: int) -> None:
        super().reseed(seed)
        self._shared["seed"] = self.seeds[4]

    def follow_masks(self, states: Rows) -> None:
        self._mark_actions(states)
        self._confine_pi(states, self.state["pi"][states] * self._has_actor, self._tried(states))

    def restore(self, arrays: Arrays) -> None:
        exploration = self.exploration
        super().restore(exploration.completed(arrays, self.saved()) if exploration else arrays)
        if exploration:
            exploration.check_restored(self.observations.size)
        self._follow_time_limit()

    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        states = self.observations.find(observations)
        if allowed is None and states.size > len(self.legal):  # once for each state is less work
            return self._probabilities(slice(None), exploring, True).take(states, axis=0)
        rows = states if states.ndim else states.item()  # a view is quicker than a gather
        return np.array(self._probabilities(rows, exploring, True if allowed is None else allowed))

    def values(self, snapshot: Snapshot) -> np.ndarray:
        if not self._is_on_policy:
            return super().values(snapshot)
        legal, Q, visits = self.legal[snapshot.states], snapshot.parameters["Q"], snapshot.visits
        at_random = recommended(legal, Q, legal, self._has_evidence(visits))
        return np.einsum("sa,sa->s", self._exploring(self.policy(snapshot), at_random, visits), Q)

    def _mark_actions(self, states: Rows) -> None:
        super()._mark_actions(states)
        self.state["tried"][states] = candidates(self.legal[states], self._tried(states))

    def _tried(self, states: Rows) -> np.ndarray:
        return self.state["visits"][states] + self.state["prior_visits"] > 0

    def _has_evidence(self, visits: np.ndarray) -> np.ndarray | bool:
        return True if self.state["is_primed"][0] else visits > 0

    def _follow_time_limit(self) -> None:
        """The horizon may put off our own restarts, but never the environment's time limit."""
        is_ours = self.exploration is not None and self.problem.model.time_limit is None
        self.run.streams["least_length"] *= is_ours
        if self.exploration:
            self.exploration.allow_restarts(is_ours)

    def _probabilities(
        self, states: Rows, exploring: bool, allowed: np.ndarray | bool
    ) -> np.ndarray:
        legal = self.legal[states] & allowed
        if not exploring:
            return self._learned(states, legal)
        pi, Q, visits = (self.state[name][states] for name in ("pi", self._shown_Q, "visits"))
        return self._exploring(recommended(pi, Q, legal, True), policies.uniform(legal), visits)

    def _exploring(self, pi: np.ndarray, uniform: np.ndarray, visits: np.ndarray) -> np.ndarray:
        epsilon = self.epsilon
        if isinstance(epsilon, PowerLaw):
            epsilon = epsilon(visits.sum(axis=-1, keepdims=True) + 1)
        return (1 - epsilon) * pi + epsilon * uniform

    def _start_from(self, Q0: ArrayLike | None, pi0: ArrayLike | None) -> None:
        Q, mdp, legal = self.state["Q"], self.problem.mdp, self.legal
        if self.state["is_primed"][0] and self.problem.states is None:
            raise ValueError("these states are numbered as they are met, so Q0 must be one number")
        if Q0 is not None:
            table = validation.floats("Q0", Q0)
            table = np.where(legal, table, 0.0) if table.shape == legal.shape else table
            Q[:] = validation.finite("Q0", table, legal.shape)
            Q[~legal] = 0
            if mdp is not None:
                Q[mdp.terminal] = 0
            self.state[self._shown_Q][:] = Q
            self.follow_masks(slice(None))
        if pi0 is not None:
            states, actions = self.observations.labels, self.actions.labels
            self.state["pi"][:] = policies.as_table(
                "pi0", pi0, legal, mdp is not None and mdp.terminal,
                state_labels=states, action_labels=actions,
            )  # fmt: skip
