"""Numbering the elements of finite Gymnasium spaces."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from asyncrl import validation
from asyncrl.aliases import Element

type Space = spaces.Space[Any]
WHOLE = frozenset({int, np.int64, np.int32})


def is_finite(space: Space) -> bool:
    kinds = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return all(isinstance(leaf, kinds) for _, leaf in leaves(space))


class Numbering:
    """A finite space as 0 … size − 1. Composite spaces count in row-major order, keys sorted.

    `labels` are a model's names for the elements, if it has any but their numbers.
    """

    def __init__(self, space: Any, name: str, labels: Sequence[Hashable] | None = None) -> None:
        if not is_finite(space):
            raise TypeError(
                f"the {name} space must be Discrete, or a MultiDiscrete, MultiBinary, Tuple or "
                f"Dict of discrete parts, not {space}"
            )
        self.space, self.name = space, name
        self.labels = None if isinstance(labels, range) else labels
        self._axes = _axes(space)
        self.size = math.prod(size for _, size in self._axes)
        self._is_discrete = isinstance(space, spaces.Discrete)
        self._start = self._axes[0][0]
        self._n_own_numbers = self.size if self._is_discrete and not self._start else 0
        self._numpy_start = np.int64(self._start)
        self._is_narrow = self._is_discrete and space.dtype != np.int64
        self._known: dict[tuple[int, ...], int] = {}

    @classmethod
    def up_to(cls, size: int, name: str, labels: Sequence[Hashable] | None = None) -> Numbering:
        return cls(spaces.Discrete(size), name, labels)

    def index(self, element: Element) -> int:
        """The number of one element."""
        if type(element) is int and 0 <= element < self._n_own_numbers:
            return element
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
            if self.labels and type(elements) in (tuple, str) and elements in self.labels:
                raise ValueError(
                    f"{elements!r} is a label, and {self.name} must be its number, as the "
                    f"environment gives it: {self.labels.index(elements)}. Or use agent.policy"
                )
            return validation.indices(self.name, elements, self.size, self._start)
        if type(elements) is tuple and WHOLE.issuperset(map(type, elements)):
            if elements not in self._known:
                self._known[elements] = self._combine(elements).item()
            return np.array(self._known[elements])
        return self._combine(elements)

    find = indices  # a table that grows adds no row in `find`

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
            found = self._numpy_start + indices
            return found.astype(self.space.dtype) if self._is_narrow else found
        digits = np.unravel_index(indices, [size for _, size in self._axes])
        columns = [digit + start for digit, (start, _) in zip(digits, self._axes, strict=True)]
        return _assemble(self.space, iter(columns))

    def all_elements(self) -> Sequence[Any]:
        """Each element in turn, as an environment would give it."""
        if self._is_discrete:
            return range(self._start, self._start + self.size)
        return [self.elements(index) for index in range(self.size)]

    def names(self, indices: Iterable[int]) -> list[Hashable]:
        """The labels, or else the elements in a form that can be a key."""
        if self.labels:
            return [self.labels[index] for index in indices]
        if self._is_discrete:
            return [self._start + int(index) for index in indices]
        return [hashable(self.elements(index)) for index in indices]

    def mask(self, given: Any, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
        """A flag for each element, from a mask as an environment gives it.

        A space with parts takes a mask for each in turn: side by side as in sb3-contrib, or in a
        tuple as in Gymnasium. Where it cannot be mistaken for that, it takes a flag per element.
        """
        sizes = [size for _, size in self._axes]
        if len(sizes) > 1 and not batch_shape and isinstance(given, tuple | list | Mapping):
            given = _side_by_side(given)
        array, joint = np.asarray(given), (*batch_shape, self.size)
        if len(sizes) == 1 or array.size != math.prod(batch_shape) * sum(sizes):
            array = array.reshape(joint) if array.size == math.prod(joint) else array
            return validation.flags("action_mask", array, joint)
        shape = (*batch_shape, sum(sizes))
        parts = validation.flags("action_mask", array.reshape(shape), shape)
        digits = np.transpose(np.unravel_index(np.arange(self.size), sizes))
        return np.asarray(parts[..., digits + np.cumsum([0, *sizes[:-1]])].all(axis=-1))

    def arrays(self) -> dict[str, np.ndarray]:
        """For a checkpoint, which needs nothing but the space."""
        return {}

    def check_labels(self, other: Numbering, source: str) -> None:
        """Raise if `other`, which comes from `source`, gives some number another meaning."""
        if not self.labels or not other.labels or self.labels == other.labels:
            return
        for number, (theirs, ours) in enumerate(zip(other.labels, self.labels, strict=False)):
            if theirs != ours and str(theirs) != str(ours):  # a file keeps some labels as text
                raise ValueError(
                    f"{source} has other labels than this model: its {self.name} {number} is "
                    f"{theirs!r}, and the model's is {ours!r}. List them in the same order"
                )


def hashable(element: Element) -> Hashable:
    """Plain numbers and text, in tuples if there are several. Keys are sorted."""
    if isinstance(element, Mapping):
        element = [element[key] for key in sorted(element)]
    if isinstance(element, np.ndarray | np.generic):
        element = element.tolist()
    return tuple(map(hashable, element)) if isinstance(element, tuple | list) else element


def leaves(space: Space, path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Any]]:
    """The spaces inside Tuples and Dicts, each with the keys that lead to it."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return [(path, space)]
    return [leaf for key, part in _parts(space) for leaf in leaves(part, (*path, key))]


def _side_by_side(parts: Any) -> np.ndarray:
    if isinstance(parts, Mapping):
        parts = [parts[key] for key in sorted(parts)]
    if isinstance(parts, tuple | list) and parts:
        return np.concatenate([_side_by_side(part) for part in parts])
    return np.ravel(parts)


def coordinates(space: Any, elements: Element) -> np.ndarray:
    """One element or a batch of a finite space, with its discrete parts along the last axis."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        if isinstance(elements, list) and elements and isinstance(elements[0], tuple | Mapping):
            return np.array([coordinates(space, element) for element in elements])
        if not isinstance(elements, tuple | Mapping):
            return np.asarray(elements)
        try:
            parts = [coordinates(part, elements[key]) for key, part in _parts(space)]
        except KeyError, IndexError, TypeError:
            parts = []
        if len(parts) != len(elements):
            raise ValueError(f"{elements!r} does not have the parts of {space}")
        return np.concatenate(parts, axis=-1)
    array = np.asarray(elements)
    n_batch_axes = array.ndim - len(space.shape)
    if array.shape[n_batch_axes:] != space.shape:
        return array
    return array.reshape(*array.shape[:n_batch_axes], math.prod(space.shape))


def _parts(space: spaces.Tuple | spaces.Dict) -> list[tuple[Any, Space]]:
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


def _assemble(space: Any, columns: Iterator[np.ndarray]) -> Element:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, columns) for key, part in _parts(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, columns) for part in space.spaces)
    if isinstance(space, spaces.Discrete):
        return next(columns).astype(space.dtype)
    block = np.stack([next(columns) for _ in range(math.prod(space.shape))], axis=-1)
    return block.reshape(block.shape[:-1] + space.shape).astype(space.dtype)
