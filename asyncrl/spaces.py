"""Numbering the elements of finite Gymnasium spaces, and storing spaces as JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from asyncrl import validation
from asyncrl.aliases import Element

WHOLE = frozenset({int, np.int64, np.int32})


def is_finite(space: Any) -> bool:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return all(is_finite(part) for _, part in _parts(space))
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)


class Numbering:
    """A finite space as 0 … size − 1. Composite spaces count in row-major order, keys sorted."""

    def __init__(self, space: Any, name: str) -> None:
        if not is_finite(space):
            raise TypeError(
                f"the {name} space must be Discrete, or a MultiDiscrete, MultiBinary, Tuple or "
                f"Dict of discrete parts, not {space}"
            )
        self.space, self.name = space, name
        self._axes = _axes(space)
        self.size = math.prod(size for _, size in self._axes)
        self._is_discrete = isinstance(space, spaces.Discrete)
        self._start = self._axes[0][0]
        self._numpy_start = np.int64(self._start)
        self._known: dict[tuple[int, ...], int] = {}

    @classmethod
    def up_to(cls, size: int, name: str) -> "Numbering":
        return cls(spaces.Discrete(size), name)

    def index(self, element: Element) -> int:
        """The number of one element."""
        if type(element) in WHOLE and self._is_discrete:
            index = int(element) - self._start
            if 0 <= index < self.size:
                return index
        found = self.indices(element)
        if found.size != 1:
            raise ValueError(f"expected one {self.name}, not a batch of shape {found.shape}")
        return found.item()

    def indices(self, elements: Element) -> np.ndarray:
        """The numbers of a batch, or of one element as a 0-d array."""
        if self._is_discrete:
            if type(elements) in WHOLE and 0 <= int(elements) - self._start < self.size:
                return np.array(int(elements) - self._start)
            return validation.indices(self.name, elements, self.size, self._start)
        if type(elements) is tuple and WHOLE.issuperset(map(type, elements)):
            if elements not in self._known:
                self._known[elements] = self._combine(elements).item()
            return np.array(self._known[elements])
        return self._combine(elements)

    def _combine(self, elements: Element) -> np.ndarray:
        columns = coordinates(self.space, elements)
        if columns.shape[-1:] != (len(self._axes),):
            raise ValueError(f"{self.name} of shape {columns.shape} does not fit {self.space}")
        total = np.zeros(columns.shape[:-1], np.int64)
        for axis, (start, size) in enumerate(self._axes):
            name = f"{self.name} part {axis}:"
            total = total * size + validation.indices(name, columns[..., axis], size, start)
        return np.asarray(total)

    def elements(self, indices: Any) -> Element:
        """The inverse of `indices`; a batch is laid out as in a vector environment."""
        if self._is_discrete:
            return self._numpy_start + indices
        digits = np.unravel_index(indices, [size for _, size in self._axes])
        columns = [digit + start for digit, (start, _) in zip(digits, self._axes, strict=True)]
        return _assemble(self.space, iter(columns))

    def all_elements(self) -> Sequence[Any]:
        """Each element in turn, as an environment would give it."""
        if self._is_discrete:
            return range(self._start, self._start + self.size)
        return [self.elements(index) for index in range(self.size)]


def coordinates(space: Any, elements: Element) -> np.ndarray:
    """One element or a batch of a finite space, with its discrete parts along the last axis."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        if isinstance(elements, list) and elements and isinstance(elements[0], tuple | Mapping):
            return np.array([coordinates(space, element) for element in elements])
        if not isinstance(elements, tuple | Mapping):
            return np.asarray(elements)
        try:
            parts = [coordinates(part, elements[key]) for key, part in _parts(space)]
        except (KeyError, IndexError, TypeError):
            parts = []
        if len(parts) != len(elements):
            raise ValueError(f"{elements!r} does not have the parts of {space}")
        return np.concatenate(parts, axis=-1)
    array = np.asarray(elements)
    n_batch_axes = array.ndim - len(space.shape)
    if array.shape[n_batch_axes:] != space.shape:
        return array
    return array.reshape(*array.shape[:n_batch_axes], math.prod(space.shape))


def to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        return {"Dict": {key: to_json(part) for key, part in space.spaces.items()}}
    kind = next(kind for kind in _ARGUMENTS if isinstance(space, getattr(spaces, kind)))
    return {kind: {name: np.asarray(getattr(space, name)).tolist() for name in _ARGUMENTS[kind]}}


def from_json(description: dict[str, Any]) -> Any:
    [(kind, content)] = description.items()
    if kind == "Tuple":
        return spaces.Tuple([from_json(part) for part in content])
    if kind == "Dict":
        return spaces.Dict({key: from_json(part) for key, part in content.items()})
    if kind == "Box":
        return spaces.Box(np.array(content["low"]), np.array(content["high"]), dtype=np.float64)
    arguments = {name: content[name] for name in _ARGUMENTS[kind]}
    return getattr(spaces, kind)(**arguments)


_ARGUMENTS = {
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start"),
    "MultiBinary": ("n",),
    "Box": ("low", "high"),
}


def _parts(space: Any) -> list[tuple[Any, Any]]:
    if isinstance(space, spaces.Dict):
        return [(key, space[key]) for key in sorted(space.spaces)]
    return list(enumerate(space.spaces))


def _axes(space: Any) -> list[tuple[int, int]]:
    """The start and size of each discrete part."""
    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    if isinstance(space, spaces.MultiBinary):
        validation.count("the size of a MultiBinary space", math.prod(space.shape), 1, 62)
        return [(0, 2)] * math.prod(space.shape)
    return [axis for _, part in _parts(space) for axis in _axes(part)]


def _assemble(space: Any, columns: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, columns) for key, part in _parts(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, columns) for part in space.spaces)
    if isinstance(space, spaces.Discrete):
        return next(columns)
    block = np.stack([next(columns) for _ in range(math.prod(space.shape))], axis=-1)
    return block.reshape(block.shape[:-1] + space.shape).astype(space.dtype)
