"""State numbers for a space too large to list: each state gets the next one when first seen."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from asyncrl import validation
from asyncrl.aliases import Arrays, Element
from asyncrl.spaces import hashable, leaves

MOST_STATES = 10**6
MOST_BYTES = 2**31  # of all the observations kept
_USE_FEATURES = "a learner with linear features, such as LinearActorCritic or GreedyGQ"
_UNSUPPORTED = (spaces.Sequence, spaces.Graph, spaces.OneOf)


class SeenStates:
    """`make_room(n)` is called before the n-th row is needed. The row after the last is blank."""

    labels = None

    def __init__(self, space: spaces.Space[Any], make_room: Callable[[int], None]) -> None:
        if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
            raise TypeError(
                f"a table needs a finite observation space, not {space}: use {_USE_FEATURES}, or "
                "give the Box an integer dtype if its values are whole"
            )
        if any(isinstance(leaf, _UNSUPPORTED) for _, leaf in leaves(space)):
            raise TypeError(f"{space} is not supported: wrap it so that it has a fixed shape")
        self.space, self.name, self._make_room = space, "obs", make_room
        self._numeric = [(path, leaf) for path, leaf in leaves(space) if leaf.shape is not None]
        self._texts = [path for path, leaf in leaves(space) if leaf.shape is None]
        self._rows: dict[bytes, int] = {}
        self._n_bytes = 0

    @property
    def size(self) -> int:
        return len(self._rows)

    def index(self, element: Element) -> int:
        key = self._key(element)
        row = self._rows.get(key)
        return self._add(key) if row is None else row

    def indices(self, elements: Element) -> np.ndarray:
        return self._each(self.index, elements)

    def find(self, elements: Element) -> np.ndarray:
        """Like `indices`, with the blank row for a state never seen."""
        return self._each(lambda element: self._rows.get(self._key(element), self.size), elements)

    def names(self, indices: Iterable[int]) -> list[Hashable]:
        """The states as tuples of their parts: first the numbers, then any text."""
        keys = list(self._rows)
        return [self._name(keys[index]) for index in indices]

    def arrays(self) -> Arrays:
        return {
            "states": np.frombuffer(b"".join(self._rows), np.uint8),
            "state_lengths": np.array([*map(len, self._rows)], np.int64),
        }

    def restore(self, arrays: Arrays) -> None:
        data, lengths = arrays["states"].tobytes(), arrays["state_lengths"]
        ends = [0, *np.cumsum(validation.indices("a state's length", lengths, len(data) + 1))]
        self._rows, self._n_bytes = {}, 0
        for begin, end in itertools.pairwise(ends):
            self._add(data[begin:end])
        validation.shaped("the distinct states", lengths, (self.size,))

    def _add(self, key: bytes) -> int:
        if self.size >= MOST_STATES or self._n_bytes + len(key) > MOST_BYTES:
            raise ValueError(
                f"the environment keeps producing new states: {self.size:,} so far, and a table "
                f"takes up to {MOST_STATES:,}, or {MOST_BYTES // 2**30} GiB of them. Leave out "
                f"what never repeats, such as a clock, or use {_USE_FEATURES}"
            )
        self._make_room(self.size + 2)
        self._n_bytes += len(key)
        return self._rows.setdefault(key, self.size)

    def _key(self, element: Element) -> bytes:
        parts = [_as_bytes(self._part(element, path), leaf) for path, leaf in self._numeric]
        for path in self._texts:
            parts.append(str(self._part(element, path)).encode() + b"\0")
        return b"".join(parts)

    def _part(self, element: Element, path: tuple[Any, ...]) -> Element:
        try:
            return functools.reduce(operator.getitem, path, element)
        except KeyError, IndexError, TypeError:
            raise ValueError(f"obs does not have the parts of {self.space}") from None

    def _name(self, key: bytes) -> Hashable:
        parts, offset = [], 0
        for _, leaf in self._numeric:
            array = np.frombuffer(key, leaf.dtype, math.prod(leaf.shape), offset)
            parts.append(array.reshape(leaf.shape))
            offset += array.nbytes
        named = [*parts, *key[offset:].decode().split("\0")[:-1]]
        return hashable(named if isinstance(self.space, spaces.Tuple | spaces.Dict) else named[0])

    def _each(self, number: Callable[[Element], int], elements: Element) -> np.ndarray:
        """One element, or a batch: as a vector environment lays it out, or as rows of a log."""
        [(path, leaf), *_] = leaves(self.space)
        if path and isinstance(elements, np.ndarray):
            elements = self._from_rows(elements)
        elif isinstance(elements, list) and elements and isinstance(elements[0], tuple | Mapping):
            return np.array([number(element) for element in elements], np.int64)
        first = self._part(elements, path)
        if np.ndim(first) <= len(leaf.shape or ()):
            return np.array(number(elements))
        return np.array([number(_row(elements, i)) for i in range(len(first))], np.int64)

    def _from_rows(self, rows: np.ndarray) -> Element:
        ends = np.cumsum([math.prod(leaf.shape) for _, leaf in self._numeric])
        if self._texts or rows.shape[-1:] != (ends[-1],):
            raise ValueError(f"obs of shape {rows.shape} does not fit {self.space}")
        nested: dict[Any, Any] = {}
        for (path, leaf), columns in zip(self._numeric, np.split(rows, ends[:-1], -1), strict=True):
            place = functools.reduce(
                lambda inner, key: inner.setdefault(key, {}), path[:-1], nested
            )
            place[path[-1]] = columns.reshape(rows.shape[:-1] + leaf.shape)
        return nested


def _as_bytes(value: Element, leaf: spaces.Space[Any]) -> bytes:
    array = np.asarray(value)
    if array.shape != leaf.shape:
        raise ValueError(f"an observation must have shape {leaf.shape}, not {array.shape}")
    if array.dtype == leaf.dtype and array.dtype.kind != "f":
        return array.tobytes()
    typed = (validation.finite("obs", array) + 0.0).astype(leaf.dtype)  # the sum makes −0 into 0
    if typed.dtype.kind != "f" and not np.array_equal(typed, array):
        raise ValueError(
            f"obs must hold whole numbers that fit {leaf.dtype}, not {value}; under VecNormalize, "
            "pass norm_obs=False"
        )
    return (typed if typed.dtype.kind == "f" else array.astype(leaf.dtype)).tobytes()


def _row(batch: Element, index: int) -> Element:
    if isinstance(batch, Mapping):
        return {key: _row(part, index) for key, part in batch.items()}
    is_nested = isinstance(batch, tuple) and not isinstance(batch[0], str)
    return tuple(_row(part, index) for part in batch) if is_nested else batch[index]
