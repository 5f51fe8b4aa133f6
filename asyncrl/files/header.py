"""Which of a table's columns is which."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

type Columns = Mapping[str, str | Sequence[str] | None]
"""From our name to the table's, to several of the table's, or to None if it has no such column."""


def column_key(name: Any) -> str:
    """One spelling for `next_state`, `Next State` and `nextState`."""
    return re.sub(r"[\s_-]", "", str(name)).lower().replace("behaviour", "behavior")


class Header:
    """The columns that a reader wants, each with the other names that it goes by."""

    def __init__(
        self,
        names: Mapping[str, Iterable[str]],
        required: Iterable[str],
        columns: Columns | None = None,
    ) -> None:
        self._keys = {name: [*map(column_key, (name, *others))] for name, others in names.items()}
        if not isinstance(columns, Mapping | None):
            raise TypeError(f"columns must be a dict from our names to yours, not {columns!r}")
        self.given: dict[str, list[Hashable]] = {
            self._ours(name): _listed(theirs) for name, theirs in (columns or {}).items()
        }
        self._required = list(dict.fromkeys([*required, *filter(self.given.get, self.given)]))

    def locate(self, titles: Sequence[Hashable]) -> dict[str, list[int]]:
        """The positions of each wanted column that is there. A vector has several."""
        keys = [column_key(title) for title in titles]
        found = {
            name: [_position(theirs, titles, keys) for theirs in given]
            for name, given in self.given.items()
        }
        taken = {position for positions in found.values() for position in positions}
        free = ["" if position in taken else key for position, key in enumerate(keys)]
        for name in (name for name in self._keys if name not in self.given):
            own, *others = (_matches(key, free) for key in self._keys[name])
            candidates = [own] if own else [each for each in others if each]
            if len(candidates) > 1:
                one, other = (titles[each[0]] for each in candidates[:2])
                raise ValueError(
                    f"both {one!r} and {other!r} could be the {name} column: say which, as in "
                    f"columns={{{name!r}: {one!r}}}"
                )
            found[name] = candidates[0] if candidates else []
            if len({keys[position] for position in found[name]}) < len(found[name]):
                raise ValueError(f"there are two columns named {titles[found[name][0]]!r}")
        return {name: positions for name, positions in found.items() if positions}

    def lacking(self, titles: Sequence[Hashable]) -> list[str]:
        """The required columns that a row of titles does not have."""
        keys, missing = [column_key(title) for title in titles], []
        for name in self._required:
            if self.given.get(name):
                missing += [str(each) for each in self.given[name] if column_key(each) not in keys]
            elif name in self.given or not any(_matches(key, keys) for key in self._keys[name]):
                missing.append(name)
        return missing

    def choose(self, rows: Sequence[Sequence[Hashable]]) -> int:
        """The first of `rows` that is the header."""
        for number, row in enumerate(rows):
            if not self.lacking(row):
                return number
        closest = min(rows, key=lambda row: (len(self.lacking(row)), -len(row)), default=[])
        missing, titles = self.lacking(closest), ", ".join(map(str, closest))[:200]
        unnamed = [name for name in missing if name in self._keys and name not in self.given]
        pairs = ", ".join(f"{name!r}: ..." for name in unnamed)
        advice = f"; to give your own names, pass columns={{{pairs}}}" * bool(unnamed)
        raise ValueError(
            f"found no header with all of {', '.join(self._required)}: the closest ({titles}) "
            f"lacks {', '.join(map(repr, missing))}{advice}"
        )

    def _ours(self, name: str) -> str:
        for ours, keys in self._keys.items():
            if column_key(name) in keys:
                return ours
        raise ValueError(
            f"columns maps our names to the table's, and {name!r} is not one of ours: "
            f"{', '.join(self._keys)}"
        )


def _listed(theirs: Any) -> list[Hashable]:
    if theirs is None:
        return []
    return list(theirs) if isinstance(theirs, list | tuple) else [theirs]


def _position(theirs: Hashable, titles: Sequence[Hashable], keys: list[str]) -> int:
    alike = [position for position, key in enumerate(keys) if key == column_key(theirs)]
    chosen = [position for position in alike if titles[position] == theirs] or alike
    if len(chosen) > 1:
        raise ValueError(f"there are two columns named {theirs!r}")
    return chosen[0]


def _matches(key: str, keys: list[str]) -> list[int]:
    """The columns named `key`, or else the parts `key0`, `key1`, … in order.

    Not the parts of a one-letter name: `s1` and `s2` may as well be a state and the next.
    """
    if key in keys or len(key) == 1:
        return [position for position, other in enumerate(keys) if other == key]
    pattern = re.compile(rf"{re.escape(key)}(\d{{1,9}})")
    parts = [(int(m[1]), i) for i, other in enumerate(keys) if (m := pattern.fullmatch(other))]
    return [position for _, position in sorted(parts)]
