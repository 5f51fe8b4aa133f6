"""Policies as tables of probabilities, with one row per state or observation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrl import validation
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


def as_table(name: str, policy: Any, legal: np.ndarray, ignored: Any = False) -> np.ndarray:
    """Check an (S, A) table, or expand one action per state. `ignored` rows become uniform."""
    table = validation.floats(name, policy)
    if table.shape == legal.shape[:1]:
        actions = validation.indices(f"{name}'s action", table, legal.shape[1])
        table = deterministic(actions, legal.shape[1])
    validation.shaped(name, table, legal.shape)
    if np.any(ignored):
        table = np.where(ignored[:, None], uniform(legal), table)
    table = validation.distributions(name, table, legal.shape)
    check_legality(name, table, legal, range(len(table)))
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


def check_legality(name: str, table: np.ndarray, legal: np.ndarray, states: Any) -> None:
    if (bad := (table > 0) & ~legal).any():
        row, action = validation.first(bad)
        state = states[row]
        raise ValueError(f"{name} takes action {action} in state {state}, where it is illegal")


def check_coverage(target: np.ndarray, behavior: np.ndarray, places: Any = None) -> None:
    """`places` names the rows, which are otherwise states."""
    if (bad := (target > 0) & (behavior == 0)).any():
        row, action = validation.first(bad)
        place = f"in state {row}" if places is None else f"at the observation {places[row]}"
        raise ValueError(
            f"target_policy takes action {action} {place}, which behavior_policy never takes: "
            "importance weights need the behaviour to cover the target"
        )
