"""The model of the counts: what has followed each state and action, and how often.

Each distinct outcome is one record of a pool. A pair's records form a list, for going through them,
and a search tree on the bits of the next state, so that finding one of hundreds takes a few hops.
"""

from typing import NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.frames.fields import Field, State
from asyncrl.frames.run import Transition
from asyncrl.jit import Kernel, Records, compiled

NONE = -1  # where a link leads nowhere, and the next state of an outcome that ends the episode

_OUTCOME = np.dtype(
    [
        ("next_state", np.int32),
        ("older", np.int32),
        ("branches", np.int32, 2),
        ("count", np.float64),
        ("reward", np.float64),  # the mean
    ],
    align=True,
)
# `scatter` sums the squared distances of the rewards from the mean of their outcome.
_LIST = np.dtype([("oldest", np.int32), ("newest", np.int32), ("scatter", np.float64)], align=True)

FIELDS = {
    "lists": Field(("state", "action"), dtype=_LIST),  # of the pairs that have been tried
    "outcomes": Field(("n_outcomes",), dtype=_OUTCOME),
    "n_outcomes": Field((1,), dtype=np.int64),
    "starts": Field(("state",)),
}


@compiled
class Counts(NamedTuple):
    lists: Records
    outcomes: Records
    n_outcomes: np.ndarray
    starts: np.ndarray  # how many episodes have begun in each state

    def record(self, step: Transition, is_first_try: bool) -> bool:
        """Count a transition, and say whether it is the first of its kind."""
        if step.first:
            self.starts[step.state] += 1
        own = self.lists[step.state, step.action]
        next_state = NONE if step.terminated else step.next_state
        if is_first_try:
            own.oldest = own.newest = self.new_outcome(next_state, NONE)
        outcome, bits = self.outcomes[own.oldest], next_state
        while outcome.next_state != next_state:
            if outcome.branches[bits & 1] == NONE:
                outcome.branches[bits & 1] = own.newest = self.new_outcome(next_state, own.newest)
            outcome, bits = self.outcomes[outcome.branches[bits & 1]], bits >> 1
        outcome.count += 1
        surprise = step.reward - outcome.reward
        outcome.reward += surprise / outcome.count
        own.scatter += surprise * (step.reward - outcome.reward)
        return outcome.count == 1

    def new_outcome(self, next_state: int, older: int) -> int:
        index = self.n_outcomes[0]
        self.n_outcomes[0] += 1
        outcome = self.outcomes[index]
        outcome.next_state, outcome.older, outcome.count, outcome.reward = next_state, older, 0, 0
        outcome.branches[0] = outcome.branches[1] = NONE
        return index


def held_in(state: State) -> Counts:
    return Counts(*(state[name] for name in Counts._fields))


def listed(counts: Counts, tried: np.ndarray) -> tuple[np.ndarray, Records]:
    """Each outcome's pair, as state × actions + action, and the outcomes, in order of pair."""
    outcomes, pairs = counts.outcomes[: counts.n_outcomes[0]], np.flatnonzero(tried)
    owners = np.zeros(len(outcomes), np.int64)
    _mark_owners(outcomes, pairs, counts.lists.ravel()["newest"][pairs], owners)
    order = np.argsort(owners, kind="stable")
    return owners[order], outcomes[order]


def check(counts: Counts, tried: np.ndarray) -> None:
    """Raise unless every link stays in the pool and no path of links is endless."""
    outcomes, lists = counts.outcomes[: counts.n_outcomes[0]], counts.lists[: len(tried)][tried]
    older, branches, own = outcomes["older"], outcomes["branches"].T, np.arange(len(outcomes))
    validation.indices("a next state", outcomes["next_state"], len(tried) + 1, NONE)
    for links in (lists["oldest"], lists["newest"]):
        validation.indices("a link", links, len(outcomes))
    for links in (older, branches):
        validation.indices("a link", links, len(outcomes) + 1, NONE)
    if (older >= own).any() or ((branches <= own) & (branches != NONE)).any():
        raise ValueError("the links between the outcomes are out of order")
    if (outcomes["count"] < 1).any() or (lists["scatter"] < 0).any() or (counts.starts < 0).any():
        raise ValueError("a count is out of range")


@Kernel
def _mark_owners(
    outcomes: Records, pairs: np.ndarray, newest: np.ndarray, owners: np.ndarray
) -> None:
    for k in range(len(pairs)):
        index = newest[k]
        while index != NONE:
            owners[index], index = pairs[k], outcomes[index].older
