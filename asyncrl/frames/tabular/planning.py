"""The frame of a planner: a table of Q and π, the counts, and a behaviour of the planner's own."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from asyncrl import policies
from asyncrl.aliases import Arrays, Element
from asyncrl.frames.fields import Field, State
from asyncrl.frames.run import EPISODES_KEPT, Transition
from asyncrl.frames.tabular import counts
from asyncrl.frames.tabular.table import TableFrame
from asyncrl.jit import Kernel, Records, compiled, inline
from asyncrl.problem import Problem

_GREEDY_SHARE = 0.03  # of the steps
_GREEDY_OVERDRAFT = 1000  # steps
_TRIALS = np.dtype(
    [
        *((name, np.float64) for name in ("steps", "credit", "length", "earned")),
        ("chosen", np.int64),
        ("count", np.uint64),
        ("returns", np.float64, EPISODES_KEPT),
        ("times", np.float64, EPISODES_KEPT),
        ("is_on", np.bool_),
    ],
    align=True,
)


class Planner(Protocol):
    @property
    def table(self) -> Records:
        """Each state's `Q`, `pi`, `visits`, and `uniform` over its legal actions."""

    def update(self, step: Transition) -> float:
        """Learn in place, and return the TD error."""

    def priority(self, state: int, action: int) -> float:
        """The behaviour takes the legal action for which this is highest."""


@compiled
class Planning(NamedTuple):
    """Acts by the planner's priorities, but a few episodes of the first stream follow π."""

    planner: Planner
    trials: Records
    explores: bool

    def act(self, state: int, u: float) -> int:
        return self.highest(state, u, self.explores)

    def behave(self, state: int, stream: int, u: float) -> int:
        is_trial = stream == 0 and self.trials[0].is_on
        action = self.highest(state, u, not is_trial)
        if is_trial:
            self.trials[0].chosen = action
        return action

    def update(self, step: Transition) -> float:
        if step.stream == 0:
            _follow(self.trials[0], step)
        return self.planner.update(step)

    def highest(self, state: int, u: float, explores: bool) -> int:
        row, best, choice, n_ties = self.planner.table[state], -math.inf, 0, 0
        for action in range(len(row.uniform)):
            if row.uniform[action]:
                priority = self.planner.priority(state, action) if explores else row.pi[action]
                if priority > best or not n_ties:
                    best, choice, n_ties = priority, action, 1
                elif priority == best:  # it takes over with chance 1/n_ties, and u is uniform again
                    n_ties += 1
                    u *= n_ties
                    choice, u = (action, u) if u < 1 else (choice, (u - 1) / (n_ties - 1))
        return choice


@inline
def _follow(trials: Records, step: Transition) -> None:
    """Keep a greedy episode's return, and begin another once its steps have been saved up."""
    if step.first:
        trials.length = trials.earned = 0.0
    trials.steps, trials.length = trials.steps + 1, trials.length + 1
    trials.credit += _GREEDY_SHARE - trials.is_on
    trials.earned += step.reward
    has_ended = step.terminated or step.truncated
    # A log or a user may have chosen the action, and a poor policy may never end its episode.
    trials.is_on &= step.action == trials.chosen and trials.credit > -_GREEDY_OVERDRAFT
    trials.chosen = -1
    if has_ended:
        if trials.is_on:
            slot = trials.count % np.uint64(EPISODES_KEPT)
            trials.returns[slot], trials.times[slot] = trials.earned, trials.steps
            trials.count += np.uint64(1)
        trials.is_on = trials.credit >= trials.length


class PlanningFrame(TableFrame):
    """`check` raises if the planner's own fields, as loaded, are unsafe to run on."""

    learner: Planning

    def __init__(
        self,
        problem: Problem,
        make_planner: Callable[[State], Planner],
        check: Callable[[Arrays], None],
        fields: Mapping[str, Field],
        seed: int | None,
    ) -> None:
        own = {"trials": Field((1,), dtype=_TRIALS), **counts.FIELDS}
        super().__init__(problem, own | dict(fields), seed)
        self.steps, self._make_planner, self._check = {}, make_planner, check
        self.adopt(problem)
        self.learner = self.assemble()

    def assemble(self) -> Planning:
        return Planning(self._make_planner(self.state), self.state["trials"], explores=True)

    def greedy_learner(self) -> Planning:
        return self.learner._replace(explores=False)

    def greedy_returns(self) -> np.ndarray:
        """Of the greedy episodes in the later half of the run."""
        [trials] = self.state["trials"]
        return trials["returns"][trials["times"] > trials["steps"] / 2]

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        saved = self.saved()
        counts.check(counts.held_in(self.state), saved["visits"] > 0)
        self._check(saved)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        states = self.states.find(observations)
        legal = self.legal[states] & (True if allowed is None else allowed)
        if not exploring:
            return self._learned(states, legal)
        priorities = np.zeros((states.size, self.actions.size))
        _fill_priorities(self.learner.planner, states.flatten(), priorities)
        priorities = np.where(legal, priorities.reshape(legal.shape), -np.inf)
        return policies.uniform(legal & (priorities == priorities.max(axis=-1, keepdims=True)))


@Kernel
def _fill_priorities(planner: Planner, states: np.ndarray, priorities: np.ndarray) -> None:
    for index in range(len(states)):
        for action in range(priorities.shape[1]):
            priorities[index, action] = planner.priority(states[index], action)
