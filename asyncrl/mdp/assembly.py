"""FiniteMDP's arguments, checked and brought into the one form that a model is kept in."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Matrix
from asyncrl.files.labels import are_positions
from asyncrl.mdp import arrays
from asyncrl.mdp.transitions import Transitions


def assemble(
    P: Matrix | Transitions,
    R: Matrix,
    initial: ArrayLike | None,
    terminal: ArrayLike | Set[int] | None,
    action_mask: Any,
    reward_std: ArrayLike,
    state_labels: Iterable[Hashable] | None,
    action_labels: Iterable[Hashable] | None,
) -> dict[str, Any]:
    """Every field but `gamma`. Successor lists as `P` hold the rewards, and need a mask."""
    is_listed = isinstance(P, Transitions)
    lists, shape = (P, np.shape(action_mask)) if is_listed else arrays.to_transitions(P, R)
    states = _labels("state_labels", state_labels, shape[0])
    actions = _labels("action_labels", action_labels, shape[1])
    legal = np.ones(shape, bool) if action_mask is None else action_mask
    legal = validation.flags("action_mask", legal, shape)
    ends = _terminal_mask(terminal, shape[0])
    unlisted = ~legal.any(axis=1) & ~ends & is_listed
    ends |= unlisted
    if (stuck := ~legal.any(axis=1) & ~ends).any():
        label = states[int(np.argmax(stuck))]
        raise ValueError(f"state {label!r} has no legal action and is not terminal")

    def name_pair(pair: int) -> str:
        return f"state {states[pair // shape[1]]!r}, action {actions[pair % shape[1]]!r}"

    validation.shaped("the transition offsets", lists.offsets, (legal.size + 1,))
    lists, live = lists.typed(shape[0]), legal & ~ends[:, None]
    lists = lists.keep(lists.spread(live) & (lists.probabilities != 0))
    lists = lists.normalised(live, name_pair)
    if terminal is None and not (idle := _idle_states(lists, shape)).all():
        ends = idle
        lists = lists.keep(lists.spread(legal & ~ends[:, None]))
    if unlisted.any():  # a row that says that it terminates is no surprise
        unlisted &= np.bincount(lists.next_states[~lists.terminated], minlength=shape[0]) > 0
    lists = lists._replace(terminated=lists.terminated | ends[lists.next_states])
    return {
        "transitions": lists.typed(shape[0]),
        "initial": _start_distribution(initial, ends, states),
        "terminal": ends,
        "action_mask": legal | ends[:, None],
        "reward_std": _noise(reward_std, shape),
        "state_labels": states,
        "action_labels": actions,
        "unlisted_states": tuple(states[state] for state in np.flatnonzero(unlisted).tolist()),
    }


def _start_distribution(initial: Any, ends: np.ndarray, states: Sequence[Hashable]) -> np.ndarray:
    if ends.all():
        raise ValueError("every state is terminal, so no episode can start")
    if initial is None:
        return ~ends / np.count_nonzero(~ends)
    if np.ndim(initial) == 0:
        initial = np.arange(len(ends)) == validation.indices("initial state", initial, len(ends))
    distribution = validation.distributions("initial", initial, ends.shape)
    if (bad := ends & (distribution > 0)).any():
        raise ValueError(
            f"initial starts episodes in state {states[int(np.argmax(bad))]!r}, which is "
            "terminal: leave it out, or pass terminal=[] if it is not meant to be"
        )
    return distribution


def _labels(name: str, labels: Iterable[Hashable] | None, size: int) -> Sequence[Hashable]:
    if labels is None:
        return range(size)
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    if not len(plain) == len(set(plain)) == size:
        raise ValueError(f"{name} must be {size} distinct labels")
    return range(size) if are_positions(plain) else plain


def _terminal_mask(terminal: Any, n_states: int) -> np.ndarray:
    listed = list(terminal) if isinstance(terminal, set | frozenset) else terminal
    states = np.atleast_1d([] if listed is None else listed)
    if states.dtype == bool:
        return validation.shaped("a terminal mask", states, (n_states,)).copy()
    mask = np.zeros(n_states, bool)
    mask[validation.indices("terminal state", states, n_states)] = True
    if len(states) == n_states > 2 and states.max() <= 1:
        raise ValueError("terminal looks like a mask of 0 and 1: pass booleans, or state numbers")
    return mask


def _idle_states(lists: Transitions, shape: tuple[int, ...]) -> np.ndarray:
    """The states whose actions all loop with reward 0."""
    sources = np.repeat(np.arange(shape[0], dtype=np.int32), np.diff(lists.offsets[:: shape[1]]))
    busy = lists.total((lists.next_states != sources) | (lists.rewards != 0))
    return np.count_nonzero(busy.reshape(shape), axis=1) == 0


def _noise(reward_std: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    deviations = validation.finite("reward_std", reward_std).copy()
    if deviations.shape not in ((), shape[:1], shape) or (deviations < 0).any():
        raise ValueError("reward_std must be a non-negative number, or have shape (S,) or (S, A)")
    return np.broadcast_to(deviations[:, None] if deviations.ndim == 1 else deviations, shape)
