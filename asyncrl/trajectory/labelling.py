"""How a log's columns of numbers stand for states and actions that have names."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays, Element
from asyncrl.files import labels

type Labels = tuple[Hashable, ...]
_KINDS = {"state": ("obs", "next_obs"), "action": ("action",)}


class Unnumbered(tuple[Hashable, ...]):
    """Labels that were found in the data. Their order is ours, so no user's array follows it."""


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, and each row's place among them."""
    if values.ndim > 1:
        places = np.zeros(len(values), np.int64)
        for part in values.reshape(len(values), int(np.prod(values.shape[1:]))).T:
            found, codes = distinct(part)
            places = distinct(places * len(found) + codes)[1]
        examples = np.zeros(places.max(initial=-1) + 1, np.int64)
        examples[places] = np.arange(len(values))
        return values[examples], places
    if (
        values.dtype.kind == "i"
        and len(values)
        and 0 <= values.min() <= values.max() < 4 * len(values)
    ):
        used = np.bincount(values) > 0
        return np.flatnonzero(used), (np.cumsum(used) - 1)[values]
    return np.unique(values, return_inverse=True)


def as_labels(values: np.ndarray) -> list[Hashable]:
    """Each number, or each row as a tuple."""
    return values.tolist() if values.ndim == 1 else [tuple(row.ravel().tolist()) for row in values]


def by_value(*columns: np.ndarray) -> tuple[list[np.ndarray], Unnumbered]:
    """Columns of numbers as positions among the values that occur."""
    found, places = distinct(np.concatenate(columns))
    return np.split(places, len(columns)), Unnumbered(as_labels(found))


def in_order(found: Iterable[Hashable]) -> Unnumbered:
    """The distinct labels: numbers first, by size, and then the others by their text."""
    return Unnumbered(sorted(set(found), key=_rank))


def are_whole(given: Iterable[Hashable]) -> bool:
    return all(isinstance(label, int | np.integer) for label in given)


def is_text(values: Element) -> bool:
    if isinstance(values, Mapping) or not np.iterable(values) or isinstance(values, str):
        return False
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OUT":
        return False
    return any(map(_has_text, values))


def fill_blanks(next_obs: Element, obs: Element, terminated: np.ndarray) -> Element:
    """Nothing reads the `next_obs` of a row that terminates, so a blank one repeats its `obs`."""
    if isinstance(next_obs, Mapping) or not terminated.any():
        return next_obs
    if getattr(getattr(next_obs, "dtype", None), "kind", "O") in "biu":
        return next_obs
    if not all(
        hasattr(each, "__len__") and len(each) == len(terminated) for each in (obs, next_obs)
    ):
        return next_obs  # the caller names the fault
    if isinstance(next_obs, np.ndarray) and next_obs.dtype.kind == "f" and not is_text(obs):
        blank = np.isnan(next_obs) & terminated.reshape(-1, *[1] * (next_obs.ndim - 1))
        return np.where(blank, obs, next_obs) if blank.any() else next_obs
    rows = zip(obs, next_obs, terminated, strict=True)
    return [here if ended and _is_blank(there) else there for here, there, ended in rows]


def encode(
    name: str, given: Iterable[Hashable] | None, **columns: Element
) -> tuple[list[Element], Labels | None]:
    """The columns with positions in place of text, and the labels that those count in."""
    known = _checked(name, given)
    if any(map(is_text, columns.values())):
        cells = {key: [labels.plain(cell) for cell in column] for key, column in columns.items()}
        for key, column in cells.items():
            if any(map(_is_blank, column)):
                raise ValueError(f"{key} is missing in row {[*map(_is_blank, column)].index(True)}")
        if known is None or isinstance(known, Unnumbered):
            if not all(map(is_text, columns.values())) and known is not None:
                raise ValueError(f"replace all of {', '.join(columns)} by labels, or none")
            known = in_order(cell for column in cells.values() for cell in column)
        return [labels.positions(f"{key} holds", cells[key], known) for key in cells], known
    if known is None:
        return list(columns.values()), None
    return [validation.indices(key, column, len(known)) for key, column in columns.items()], known


def mask_columns(actions: Sequence[Hashable], width: int) -> np.ndarray:
    """Where a mask has each of a log's plain action numbers, which may also count from 1."""
    numbers = np.array(actions)
    return validation.indices("action", numbers, width, int(numbers.max() == width))


def renumber(
    columns: Arrays, own: Sequence[Labels | None], wanted: Sequence[Sequence[Hashable] | None]
) -> dict[str, Any]:
    """What to replace in a log whose state and action labels are `own`, to have the `wanted`."""
    # The state that an episode terminates in is never used, so it need not be known.
    ended = columns["terminated"].reshape(-1, *[1] * (columns["obs"].ndim - 1))
    used = columns | {"next_obs": np.where(ended, columns["obs"], columns["next_obs"])}
    readings = [
        _Reading(kind, np.concatenate([used[name] for name in names]), ours, theirs)
        for (kind, names), ours, theirs in zip(_KINDS.items(), own, wanted, strict=True)
        if theirs is not None
    ]
    hints = {reading.is_by_label for reading in readings} - {None}
    changes: dict[str, Any] = {}
    for reading in readings:
        is_by_label = reading.decide(hints)
        if not is_by_label and reading.is_already_numbered:
            continue
        changes[f"{reading.kind}_labels"] = reading.wanted
        for name in _KINDS[reading.kind]:
            changes[name] = reading.positions(columns[name], is_by_label)
        if reading.kind == "action" and is_by_label:
            changes |= {key: reading.mask(columns[key]) for key in columns if key.endswith("mask")}
    if "obs" in changes:
        changes["next_obs"] = np.where(changes["next_obs"] < 0, changes["obs"], changes["next_obs"])
    return changes


class _Reading:
    """Whether a log's states, or its actions, are a model's labels or positions among them."""

    def __init__(
        self, kind: str, values: np.ndarray, own: Labels | None, wanted: Sequence[Hashable]
    ) -> None:
        self.kind, self.own, self.wanted = kind, own, wanted
        found = distinct(values)[0]
        self._found, is_numbers = self._names(found), labels.are_positions(wanted)
        self.is_already_numbered = own is None and is_numbers
        as_label = labels.find(self._found, wanted)
        could_count = (
            found.ndim == 1 and found.dtype.kind == "i" and not isinstance(own, Unnumbered)
        )
        could_count = could_count and bool(((found >= 0) & (found < len(wanted))).all())
        self._is_same = could_count and bool((as_label == found).all())
        self.is_by_label: bool | None
        if own is not None:  # a model without labels takes a recording's positions as they are
            self.is_by_label = not (is_numbers and could_count)
        elif could_count:
            self.is_by_label = None if (as_label >= 0).all() else False
        else:
            self.is_by_label = True

    def decide(self, hints: set[bool | None]) -> bool:
        """States and actions are logged alike, so either may settle the other."""
        is_by_label = self.is_by_label
        if is_by_label is None and not self._is_same:
            if not hints:
                raise ValueError(
                    f"the log's {self.kind}s {labels.listing(self._found)} could be the model's "
                    f"labels ({labels.listing(self.wanted)}) or positions among them. For labels, "
                    "pass log.with_numbers_as_labels(); for positions, log.replace(state_labels="
                    "model.state_labels, action_labels=model.action_labels)"
                )
            [is_by_label] = hints
        if is_by_label:
            labels.positions(f"the log has the {self.kind}", self._found, self.wanted)
        return bool(is_by_label)

    def positions(self, column: np.ndarray, is_by_label: bool) -> np.ndarray:
        if not is_by_label:
            return np.where(column < len(self.wanted), column, -1)
        found, places = distinct(column)
        return labels.find(self._names(found), self.wanted)[places]

    def mask(self, mask: np.ndarray) -> np.ndarray:
        names = range(mask.shape[1]) if self.own is None else self.own
        sources = labels.find(self.wanted, names)
        if self.own is None and (sources < 0).any() and len(names) == len(sources):
            return mask  # labels such as 1 to 4, with a column each
        return mask[:, sources] & (sources >= 0)

    def _names(self, found: np.ndarray) -> list[Hashable]:
        return as_labels(found) if self.own is None else [self.own[i] for i in found]


def _checked(name: str, given: Iterable[Hashable] | None) -> Labels | None:
    if given is None or isinstance(given, Unnumbered):
        return given
    if isinstance(given, range) and labels.are_positions(given):
        return None
    if isinstance(given, str) or not np.iterable(given):
        raise TypeError(f"{name} must be a sequence of labels, not {given!r}")
    known = tuple(map(labels.plain, given))
    if len(set(known)) < len(known):
        raise ValueError(f"{name} must be distinct")
    return None if labels.are_positions(known) else known


def _rank(label: Hashable) -> tuple[Any, ...]:
    if isinstance(label, tuple):
        return 2, [_rank(part) for part in label]
    return (0, label) if isinstance(label, int | float) else (1, str(label))


def _has_text(cell: Any) -> bool:
    return isinstance(cell, str) or (type(cell) is tuple and any(map(_has_text, cell)))


def _is_blank(cell: Any) -> bool:
    is_nan = isinstance(cell, float) and cell != cell
    return is_nan or cell is None or (isinstance(cell, str) and not cell)
