"""Models given as lists of transitions, with any hashable labels for states and actions."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.mdp.transitions import Transitions

MAX_EXPLORED = 20_000_000  # transitions, after which a function's state space counts as endless

Row = Sequence[Any]  # state, action, next_state, probability, reward[, terminated]


def from_rows(
    rows: Iterable[Row],
    initial: Any = None,
    terminal: Iterable[Hashable] | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
) -> dict[str, Any]:
    """FiniteMDP's arguments. An unlisted pair is illegal, and a state with no row is terminal."""
    columns = list(zip(*map(_complete, rows), strict=True))
    if not columns:
        raise ValueError("there are no transitions")
    sources, moves, targets, *outcomes = columns
    state_numbers = _number("state", states, sources + targets)
    action_numbers = _number("action", actions, moves)
    shape = (len(state_numbers), len(action_numbers))
    pairs = _look_up("state", state_numbers, sources) * shape[1]
    pairs += _look_up("action", action_numbers, moves)
    next_states = _look_up("state", state_numbers, targets)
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


def explore(
    outcomes: Callable[[Any, Any], Iterable[Row]],
    actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
    initial: Any,
    terminal: Iterable[Hashable] | Callable[[Any], bool],
) -> Iterator[Row]:
    """The rows of every state that can be reached from `initial`."""
    actions_in = actions if callable(actions) else lambda _, fixed=tuple(actions): fixed
    is_terminal = terminal if callable(terminal) else set(terminal).__contains__
    queue = deque(initial if isinstance(initial, Mapping) else [initial])
    seen, n_rows = set(queue), 0
    while queue:
        state = queue.popleft()
        for action in () if is_terminal(state) else actions_in(state):
            for outcome in outcomes(state, action):
                row = _complete((state, action, *outcome))
                yield row
                n_rows += 1
                if row[2] not in seen and row[3] != 0 and not row[5]:
                    seen.add(row[2])
                    queue.append(row[2])
        if n_rows > MAX_EXPLORED:
            raise ValueError(
                f"more than {MAX_EXPLORED:,} transitions can be reached, the last from state "
                f"{state!r}: bound the states, or build a sparse P instead"
            )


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


def _complete(row: Row) -> Row:
    if len(row) not in (5, 6):
        raise ValueError(
            "a transition is (state, action, next_state, probability, reward) and optionally "
            f"terminated, not {row!r}"
        )
    return row if len(row) == 6 else (*row, False)


def _number(kind: str, order: Iterable[Hashable] | None, used: Sequence[Any]) -> dict[Any, int]:
    """Whole numbers are sorted; other labels keep the order in which they first appear."""
    try:
        labels = list(dict.fromkeys(used if order is None else order))
    except TypeError as error:
        raise TypeError(f"a {kind} label must be hashable, as a tuple is: {error}") from None
    if order is None and all(isinstance(label, int | np.integer) for label in labels):
        labels.sort()
    return {label: number for number, label in enumerate(labels)}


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
