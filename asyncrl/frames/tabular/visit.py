"""The compiled frame around a tabular rule: ε-greedy behaviour, local clocks, the next action."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from asyncrl.frames.run import Transition
from asyncrl.frames.tabular.average import Average, LastIterate
from asyncrl.jit import Records, compiled, flush, inline, rows
from asyncrl.jit.lanes import prefetch
from asyncrl.jit.primitives import seldom, uniform
from asyncrl.schedules import Constant, StepSizes

type Clocks = tuple[float, float]  # the visits of the state, and of the pair
# Every action is credited with `prior_visits`; `seed` is for the rule's own draws.
SHARED = np.dtype(
    [("prior_visits", np.float64), ("seed", np.uint64), ("has_actor", np.bool_)], align=True
)


@compiled
class Visit(NamedTuple):
    """One transition, as a tabular rule sees it. Both clocks already count it."""

    here: Records  # the state's `Q`, `pi`, `visits`, the masks `uniform` and `tried`, and so on
    there: Records  # the same of the next state
    action: Any  # unsigned, which spares each index a test for its sign
    reward: float
    discount: float  # γ, or 0 if the episode terminated
    gamma: float
    epsilon: float  # in the next state
    state_visits: float
    pair_visits: float
    state: int
    next_state: int
    next_action: Any  # None unless the learner sets `uses_next_action`
    first: bool  # of its episode or stream
    stream: int
    table: Records  # the rows of all states
    shared: Records
    average: Average | LastIterate

    def set_Q(self, value: float) -> None:
        """Give the pair its new Q, and bring the state's `mean_Q` up to date."""
        rows.set_at(self.here.Q, self.action, flush(value))
        self.average.update(self.here, self.state_visits)

    def draw(self) -> float:
        """A seeded number from [0, 1), the same whichever driver brings the transition."""
        return _draw(self.shared)


class TabularRule(Protocol):
    def update(self, x: Visit) -> float:
        """Learn in place, and return the TD error."""


@compiled
class Tabular(NamedTuple):
    rule: TabularRule
    table: Records
    shared: Records
    gamma: float
    epsilon: Constant | StepSizes
    average: Average | LastIterate

    def act(self, state: int, u: float) -> int:
        row = self.table[np.uint64(state)]
        return rows.sample(row.pi, self.epsilon.at(rows.total(row.visits) + 1), row.uniform, u)

    def update(self, step: Transition) -> float:
        clocks = self.count_visit(step)
        error = self.apply_rule(step, None, clocks)
        if clocks[1] == 1:
            seldom()
            # An actor has responded to the action's first Q, which was no evidence.
            if self.shared[0].has_actor and not self.shared[0].prior_visits:
                here = self.row(step.state)
                rows.set_to_best_response(here.pi, here.mean_Q, here.tried)
        return error

    def row(self, state: int) -> Records:
        return self.table[np.uint64(state)]

    def expect(self, state: int) -> None:
        prefetch(self.table, state)

    def discount(self) -> float:
        return self.gamma

    def count_visit(self, step: Transition) -> Clocks:
        here, action = self.table[np.uint64(step.state)], np.uint64(step.action)
        n_state, n_pair = rows.total(here.visits) + 1, here.visits[action] + 1
        rows.add_at(here.visits, step.action, 1.0)
        if n_pair == 1:
            seldom()
            if not self.shared[0].prior_visits and here.uniform[action]:
                rows.mark_positive(here.tried, here.uniform, here.visits)
        return n_state, n_pair

    def apply_rule(self, step: Transition, next_action: int | None, clocks: Clocks) -> float:
        here, there = self.table[np.uint64(step.state)], self.table[np.uint64(step.next_state)]
        action, discount = np.uint64(step.action), 0.0 if step.terminated else self.gamma
        epsilon = self.epsilon.at(rows.total(there.visits) + 1)
        return self.rule.update(
            Visit(
                here, there, action, step.reward, discount, self.gamma, epsilon,
                clocks[0], clocks[1], step.state, step.next_state,
                next_action, step.first, step.stream, self.table, self.shared[0], self.average,
            )
        )  # fmt: skip


@compiled
class Delayed(NamedTuple):
    """Learns from a transition one step late, once the action that follows it has been taken.

    Where the stream breaks off instead, that action is drawn from the behaviour.
    """

    inner: Tabular
    states: np.ndarray  # each stream's waiting transition: from, to, or −1 if there is none
    actions: np.ndarray
    rewards: np.ndarray
    firsts: np.ndarray

    def act(self, state: int, u: float) -> int:
        return self.inner.act(state, u)

    def row(self, state: int) -> Records:
        return self.inner.row(state)

    def expect(self, state: int) -> None:
        self.inner.expect(state)

    def discount(self) -> float:
        return self.inner.gamma

    def update(self, step: Transition) -> float:
        k, error = step.stream, 0.0
        state, action, next_state = self.states[k, 0], self.actions[k], self.states[k, 1]
        if min(state, action, next_state) >= 0:
            first = self.firsts[k]
            last = Transition(state, action, self.rewards[k], next_state, False, False, first, k, 0)
            next_action = _imagine(self.inner, next_state) if step.first else step.action
            visits = self.inner.row(state).visits
            error = abs(
                self.inner.apply_rule(last, next_action, (rows.total(visits), visits[action]))
            )
        clocks = self.inner.count_visit(step)
        self.states[k, 0], self.states[k, 1] = step.state, step.next_state
        self.actions[k], self.rewards[k], self.firsts[k] = step.action, step.reward, step.first
        if step.terminated or step.truncated:
            self.actions[k] = -1
            error += abs(self.inner.apply_rule(step, _imagine(self.inner, step.next_state), clocks))
        return error


@inline
def _draw(shared: Records) -> float:
    u, shared.seed = uniform(shared.seed)
    return u


@inline
def _imagine(learner: Tabular, state: int) -> int:
    return learner.act(state, _draw(learner.shared[0]))
