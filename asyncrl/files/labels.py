"""The names of states and actions: reading them from cells, storing them, and matching them."""

import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(?:[.,]0{1,2})?")
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)[.,]\d+")


def from_text(text: str) -> int | str:
    """A cell as a label: a whole number if it is one, and otherwise itself."""
    return int(match[1]) if (match := _WHOLE.fullmatch(text)) else text


def plain(label: Any) -> Hashable:
    """With Python's own numbers and text in place of NumPy's."""
    if type(label) is tuple:
        return tuple(map(plain, label))
    return label.item() if isinstance(label, np.generic) else label


def find(wanted: Iterable[Any], labels: Sequence[Hashable]) -> np.ndarray:
    """Where each of `wanted` is in `labels`, or -1.

    A label that has been through a file matches its original: "(0, 1)" finds (0, 1).
    """
    wanted = list(wanted)
    if isinstance(labels, range) and all(type(label) is int for label in wanted):
        return np.array([labels.index(x) if x in labels else -1 for x in wanted], np.int64)
    exact = {label: position for position, label in enumerate(labels)}
    found = np.array([exact.get(label, -1) for label in wanted], np.int64)
    if (found < 0).any():
        spelled: dict[Hashable, int] = {}
        for position, key in enumerate(map(spelling, labels)):
            spelled[key] = -1 if key in spelled else position
        for i in np.flatnonzero(found < 0):
            found[i] = spelled.get(spelling(wanted[i]), -1)
    return found


def positions(what: str, wanted: Iterable[Hashable], labels: Sequence[Hashable]) -> np.ndarray:
    """As `find`, where an unknown label is an error that begins with `what`."""
    wanted = list(wanted)
    found = find(wanted, labels)
    if (found < 0).any():
        unknown = plain(wanted[int(np.argmin(found))])
        raise ValueError(f"{what} {unknown!r}, which is not one of {listing(labels)}")
    return found


def listing(labels: Sequence[Hashable], most: int = 6) -> str:
    more = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(repr(label) for label in labels[:most]) + more


def case_twins(labels: Iterable[Hashable]) -> tuple[str, str] | None:
    """Two spellings of one name, which would silently be two states."""
    spellings: dict[str, str] = {}
    for label in (label for label in labels if isinstance(label, str)):
        words = unicodedata.normalize("NFKC", label).replace("\u200b", "").casefold().split()
        key = re.sub(r"(?<=[^\W\d])\.$", "", " ".join(words))
        if spellings.setdefault(key, label) != label:
            return spellings[key], label
    return None


def to_json(label: Any) -> Any:
    """What JSON has no form for becomes its text, by which `find` knows it again."""
    label = plain(label)
    if type(label) is tuple:
        return [to_json(part) for part in label]
    if type(label) is frozenset:
        return {"frozenset": [to_json(part) for part in label]}
    return label if label is None or type(label) in (bool, int, float, str) else str(label)


def from_json(stored: Any) -> Any:
    if isinstance(stored, dict):
        return frozenset(from_json(stored["frozenset"]))
    return tuple(map(from_json, stored)) if isinstance(stored, list) else stored


def spelling(label: Hashable) -> Hashable:
    """What a label has in common with every way that a file may give it back."""
    if isinstance(label, numbers.Real) and not isinstance(label, bool):
        return plain(label)
    text = unicodedata.normalize("NFC", str(plain(label)).strip())
    text = text.lower() if text.lower() in ("true", "false") else text
    return float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else from_text(text)


def are_positions(labels: Sequence[Hashable]) -> bool:
    """Whether they are just 0, 1, 2, …, which is the same as having none."""
    if isinstance(labels, range):
        return labels == range(len(labels))
    return all(type(label) is int and label == i for i, label in enumerate(labels))


def refuse_twins(labels: Iterable[Hashable]) -> None:
    """Before writing a table, which could not be read back."""
    if twins := case_twins(labels):
        raise ValueError(
            f"a table cannot tell {twins[0]!r} from {twins[1]!r}: save as .npz instead"
        )
