"""Policies as tables of probabilities, with one row per state or observation."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Policy
from asyncrl.files import labels
from asyncrl.spaces import WHOLE, Numbering


def uniform(legal: np.ndarray) -> np.ndarray:
    return legal / legal.sum(axis=-1, keepdims=True)


def deterministic(actions: np.ndarray, n_actions: int) -> np.ndarray:
    """The table of one action per state. An action past the last gives a row of zeros."""
    return (actions[:, None] == np.arange(n_actions)) * 1.0


def greedy(Q: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """The even mix of the best legal actions."""
    values = np.where(legal, Q, -np.inf)
    return uniform(values == values.max(axis=-1, keepdims=True))


def restricted(policy: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """`policy` given that the action is legal; uniform where it has no legal action."""
    kept = policy * legal
    return uniform(np.where(kept.any(axis=-1, keepdims=True), kept, legal))


def cumulative(policy: np.ndarray) -> np.ndarray:
    """Running totals that reach exactly 1 at the last possible action."""
    totals = policy.cumsum(axis=-1)
    return totals / totals[..., -1:]


def sample(policy: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One action for each row."""
    return (cumulative(policy) > random.random((*policy.shape[:-1], 1))).argmax(axis=-1)


def as_table(
    name: str,
    policy: Policy,
    legal: np.ndarray,
    ignored: Any = False,
    *,
    state_labels: Sequence[Hashable] | None = None,
    action_labels: Sequence[Hashable] | None = None,
) -> np.ndarray:
    """Check an (S, A) table, or expand one action per state or a dict by label.

    `ignored` rows become uniform. Without labels, states and actions are the numbers from 0.
    """
    states = range(legal.shape[0]) if state_labels is None else state_labels
    actions = range(legal.shape[1]) if action_labels is None else action_labels
    if isinstance(policy, Mapping):
        policy = from_dict(name, policy, states, actions)
        if (missing := ~(policy.any(axis=1) | ignored)).any():
            raise ValueError(f"{name} gives no action for state {states[int(missing.argmax())]!r}")
    table = validation.floats(name, policy)
    if table.shape == legal.shape[:1]:
        taken = validation.indices(f"{name}'s action", table, legal.shape[1])
        table = deterministic(taken, legal.shape[1])
    validation.shaped(name, table, legal.shape)
    if np.any(ignored):
        table = np.where(ignored[:, None], uniform(legal), table)
    table = validation.distributions(name, table, legal.shape)
    check_legality(name, table, legal, states, actions)
    return table


def choices(answer: Any) -> Mapping[Hashable, float]:
    """A dict policy's entry, which is an action, a dict of actions' probabilities, or None."""
    if isinstance(answer, Mapping):
        return answer
    if not isinstance(answer, Hashable):
        raise ValueError(
            f"a dict policy maps each state to an action, or to a dict of actions' probabilities, "
            f"not to {answer!r}"
        )
    return {} if answer is None else {answer: 1.0}


def from_dict(
    name: str,
    policy: Mapping[Hashable, Any],
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
) -> np.ndarray:
    """The table, with a row of zeros for each state that is given no action."""
    idle: dict[Hashable, float] = {None: 1.0} if None in actions else {}
    entries = [idle if answer is None else choices(answer) for answer in policy.values()]
    rows = labels.positions(f"{name} has the state", policy, states)
    if len(np.unique(rows)) < len(rows):
        raise ValueError(f"{name} names state {states[int(np.bincount(rows).argmax())]!r} twice")
    taken = labels.positions(f"{name} has the action", (a for x in entries for a in x), actions)
    chances = validation.finite(name, [p for entry in entries for p in entry.values()] or [0])
    table = np.zeros((len(states), len(actions)))
    np.add.at(table, (np.repeat(rows, [len(x) for x in entries]), taken), chances[: len(taken)])
    is_off = np.abs(table.sum(axis=1) - 1) > validation.SUM_TOLERANCE
    if (bad := table.any(axis=1) & (is_off | (table < 0).any(axis=1))).any():
        state = states[int(bad.argmax())]
        raise ValueError(
            f"{name}'s probabilities in state {state!r} must be 0 or more and sum to 1"
        )
    return table


def tabulate(
    name: str, function: Callable[[Any], Any], observations: Any, actions: Numbering
) -> np.ndarray:
    """A row per observation, from a function that returns probabilities or an action."""
    rows, is_stochastic = np.zeros((len(observations), actions.size)), False
    for row, observation in zip(rows, observations, strict=True):
        answer = function(observation)
        if type(answer) in WHOLE or np.ndim(answer) == 0:
            row[actions.index(answer)] = 1
        elif np.shape(answer) == row.shape:
            row[:], is_stochastic = validation.floats(name, answer), True
        else:
            raise ValueError(
                f"{name} must return an action or {actions.size} probabilities, but returned "
                f"{answer!r} for the observation {observation!r}"
            )
    return validation.distributions(name, rows, rows.shape) if is_stochastic else rows


def check_legality(
    name: str,
    table: np.ndarray,
    legal: np.ndarray,
    states: Sequence[Any] | np.ndarray,
    actions: Sequence[Hashable] | None = None,
) -> None:
    if (bad := (table > 0) & ~legal).any():
        row, action = validation.first(bad)
        state, label = states[row], action if actions is None else actions[action]
        raise ValueError(f"{name} takes action {label} in state {state}, where it is illegal")


def check_coverage(target: np.ndarray, behavior: np.ndarray, places: Any = None) -> None:
    """`places` names the rows, which are otherwise states."""
    if (bad := (target > 0) & (behavior == 0)).any():
        row, action = validation.first(bad)
        place = f"in state {row}" if places is None else f"at the observation {places[row]}"
        raise ValueError(
            f"target_policy takes action {action} {place}, which behavior_policy never takes: "
            "importance weights need the behaviour to cover the target"
        )
