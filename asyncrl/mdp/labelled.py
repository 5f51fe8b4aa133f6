"""Models given as lists of transitions, with any hashable labels for states and actions."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.mdp.transitions import Transitions

type Row = Sequence[Any]  # state, action, next_state, probability, reward[, terminated]

_BATCH = 512  # rows held as Python objects, which take ten times the room of arrays


def from_rows(
    rows: Iterable[Row],
    initial: Any = None,
    terminal: Iterable[Hashable] | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
) -> dict[str, Any]:
    """FiniteMDP's arguments. An unlisted pair is illegal, and a state with no row is terminal."""
    met_states, met_actions, (sources, moves, targets, *outcomes) = _pack(rows)
    state_numbers = _number("state", states, met_states, np.concatenate([sources, targets]))
    action_numbers = _number("action", actions, met_actions, moves)
    shape = (len(state_numbers), len(action_numbers))
    renumbered = _look_up("state", state_numbers, met_states)
    pairs = renumbered[sources] * shape[1] + _look_up("action", action_numbers, met_actions)[moves]
    next_states = renumbered.astype(np.int32)[targets]
    transitions = Transitions.from_columns(shape[0] * shape[1], pairs, next_states, *outcomes)
    ends = None if terminal is None else _look_up("terminal state", state_numbers, list(terminal))
    return {
        "P": transitions,
        "R": None,
        "initial": _start_distribution(initial, state_numbers),
        "terminal": ends,
        "action_mask": transitions.counts.reshape(shape) > 0,
        "state_labels": tuple(state_numbers),
        "action_labels": tuple(action_numbers),
    }


def from_toy_text(env: Any) -> dict[str, Any]:
    """From `P[state][action] = [(probability, next_state, reward, terminated), …]`."""
    n_states, n_actions = int(env.observation_space.n), int(env.action_space.n)
    first_state, first_action = int(env.observation_space.start), int(env.action_space.start)
    rows = [
        (s * n_actions + a, next_state - first_state, probability, reward, terminated)
        for s in range(n_states)
        for a in range(n_actions)
        for probability, next_state, reward, terminated in env.P[s + first_state][a + first_action]
    ]
    transitions = Transitions.from_columns(n_states * n_actions, *zip(*rows, strict=True))
    return {
        "P": transitions,
        "R": None,
        "initial": getattr(env, "initial_state_distrib", None),
        "action_mask": transitions.counts.reshape(n_states, n_actions) > 0,
    }


def complete(row: Row) -> Row:
    if len(row) not in (5, 6):
        raise ValueError(
            "a transition is (state, action, next_state, probability, reward) and optionally "
            f"terminated, not {row!r}"
        )
    return row if len(row) == 6 else (*row, False)


def _pack(rows: Iterable[Row]) -> tuple[list[Any], list[Any], list[np.ndarray]]:
    """The states and the actions met, and the six columns, with places in those for labels."""
    states, actions = (defaultdict[Any, int](count().__next__) for _ in range(2))
    stream, batches = map(complete, rows), []
    while batch := list(islice(stream, _BATCH)):
        sources, moves, targets, chances, rewards, endings = zip(*batch, strict=True)
        batches.append(
            (
                _places("state", states, sources),
                _places("action", actions, moves),
                _places("state", states, targets),
                validation.floats("probabilities", chances),
                validation.floats("rewards", rewards),
                np.asarray(endings),
            )
        )
    if not batches:
        raise ValueError("there are no transitions")
    return list(states), list(actions), list(map(np.concatenate, zip(*batches, strict=True)))


def _places(kind: str, places: dict[Any, int], labels: Sequence[Any]) -> np.ndarray:
    try:
        return np.fromiter(map(places.__getitem__, labels), np.int32, len(labels))
    except TypeError as error:
        raise TypeError(f"a {kind} label must be hashable, as a tuple is: {error}") from None


def _number(
    kind: str, order: Iterable[Hashable] | None, met: list[Any], uses: np.ndarray
) -> dict[Any, int]:
    """Whole numbers are sorted; other labels keep the order in which they are first used."""
    if order is not None:
        labels = list(order)
    elif all(isinstance(label, int | np.integer) for label in met):
        labels = sorted(met)
    else:
        labels = [met[place] for place in np.argsort(np.unique(uses, return_index=True)[1])]
    numbers = defaultdict[Any, int](count().__next__)
    _places(kind, numbers, labels)
    return dict(numbers)


def _look_up(kind: str, numbers: dict[Any, int], labels: Sequence[Any]) -> np.ndarray:
    try:
        return np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
    except KeyError as error:
        raise ValueError(f"unknown {kind} {error}") from None


def _start_distribution(initial: Any, numbers: dict[Any, int]) -> np.ndarray | None:
    if initial is None:
        return None
    weights = initial if isinstance(initial, Mapping) else {initial: 1.0}
    distribution = np.zeros(len(numbers))
    states = _look_up("initial state", numbers, list(weights))
    distribution[states] = validation.floats("initial", list(weights.values()))
    return distribution
