"""A learner declares its arrays. Allocating, growing, saving and logging them follow from that."""

import math
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.jit import Records, aligned_zeros
from asyncrl.jit.lanes import padded

type Axis = str | int  # "state", "action", "feature", "stream", a pool's counter, or a length
type Rule = Any  # a compiled NamedTuple


class Field(NamedTuple):
    axes: tuple[Axis, ...]
    initial: float | str = 0.0  # a number, or another field to start as a copy of
    dtype: DTypeLike = np.float64
    logged: bool = False
    below: Axis | None = None  # for an index: its bound, which loading checks; −1 is allowed
    in_row: bool = False  # read as `x.here.<name>`; otherwise the rule is given the whole array
    saved: bool = True  # otherwise it is scratch, or follows from the others


def per_pair(initial: float | str = 0.0, logged: bool = False) -> Field:
    """A number for each state and action, read as `x.here.<name>[action]`."""
    return Field(("state", "action"), initial, logged=logged, in_row=True)


def per_state(initial: float = 0.0, logged: bool = False) -> Field:
    """A number for each state, read as `x.here.<name>`."""
    return Field(("state",), initial, logged=logged, in_row=True)


def per_feature(initial: float = 0.0, logged: bool = False) -> Field:
    """A vector like θ."""
    return Field(("feature",), initial, logged=logged)


def per_stream(initial: float = 0.0) -> Field:
    """A number for each copy of the environment, read as `self.<name>[x.stream]`."""
    return Field(("stream",), initial)


def per_run(initial: float = 0.0, logged: bool = False) -> Field:
    """One number, read as `self.<name>[0]`."""
    return Field((1,), initial, logged=logged)


class State:
    """The arrays of some fields, by name.

    A pool is an axis named after an integer field of one number, which counts the entries in
    use. A rule may add one entry a step, and always finds room for it.
    """

    def __init__(self, fields: Mapping[str, Field], sizes: dict[Axis, int]) -> None:
        self.fields = dict(fields)
        self.arrays: Arrays = {}
        first_axes = {field.axes[0] for field in fields.values()}
        self.pools = [name for name in fields if name in first_axes - sizes.keys()]
        self.sizes = sizes | dict.fromkeys(self.pools, 0)
        self._counters = {"visits", "legal"}
        self._allocate(self.fields)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def hold(self, name: str, array: np.ndarray, first_axis: Axis | None = None) -> None:
        """Take in an array that was made elsewhere."""
        axes = array.shape if first_axis is None else (first_axis, *array.shape[1:])
        self.fields[name], self.arrays[name] = Field(axes, dtype=array.dtype), array

    def hold_counters(self, prefix: str, records: Records, first_axis: Axis | None = None) -> None:
        """Columns that cannot diverge, so that `is_finite` need not look at them."""
        self.hold_columns(prefix, records, first_axis)
        self._counters |= {f"{prefix}.{name}" for name in records.dtype.names}

    def hold_columns(self, prefix: str, records: Records, first_axis: Axis | None = None) -> None:
        for name in records.dtype.names:
            self.hold(f"{prefix}.{name}", records[name], first_axis)

    def take_over(self, rule: Rule) -> Rule:
        """`rule`, with each array of its own held from now on, as if it had been declared."""
        own = {}
        for name, value in rule._asdict().items():
            if isinstance(value, np.ndarray) and value is not self.arrays.get(name):
                is_shared = value is rule._field_defaults.get(name)
                own[name] = value.copy() if is_shared else value
                self.hold(f"rule.{name}", own[name])
        return rule._replace(**own)

    def refresh(self, rule: Rule) -> Rule:
        """`rule`, with the arrays that have grown."""
        declared = self.arrays.keys() & rule._fields
        return rule._replace(**{k: self[k] for k in declared if f"rule.{k}" not in self.arrays})

    def grow(self, axis: Axis, length: int) -> bool:
        """Make `axis` at least this long, and say whether the arrays along it are new ones."""
        if length <= self.sizes[axis]:
            return False
        sizes, old = self.sizes, dict(self.arrays)
        self.sizes = sizes | {axis: max(length, 2 * sizes[axis])}
        moved = {name: field for name, field in self.fields.items() if field.axes[:1] == (axis,)}
        try:
            self._allocate(moved)
        except ValueError, MemoryError:
            self.sizes, self.arrays = sizes, old
            raise
        for name in moved:
            self.arrays[name][: sizes[axis]] = old[name]
        return True

    def is_finite(self, n_states: int) -> bool:
        return all(map(_is_finite, self.saved(n_states, without=self._counters).values()))

    def saved(self, n_states: int, without: Container[str] = ()) -> Arrays:
        """Views of the part in use of each saved field."""
        used = self._used(n_states)
        return {
            name: self[name][: used[field.axes[0]]] if used.keys() & field.axes[:1] else self[name]
            for name, field in self.fields.items()
            if field.saved and name not in without
        }

    def restore(self, stored: Arrays, n_states: int) -> None:
        """Check what `saved` once gave, and take it over. Other streams than these start afresh."""
        for name in self.pools:
            _copy_into(self[name], name, stored)
            longest = max(len(stored[k]) for k, f in self.fields.items() if name in f.axes)
            self.grow(name, int(validation.indices(name, self[name], longest + 1)[0]))
        bounds = self.sizes | self._used(n_states)
        for name, target in self.saved(n_states).items():
            field = self.fields[name]
            if field.axes[:1] == ("stream",) and np.shape(stored.get(name, 0)) != target.shape:
                continue
            _copy_into(target, name, stored)
            if target.shape != self[name].shape:  # what has come into use since is blank again
                source = self.fields[field.initial] if isinstance(field.initial, str) else field
                self[name][len(target) :] = source.initial
            if field.below is not None:
                validation.indices(name, target, int(bounds.get(field.below, field.below)) + 1, -1)

    def _used(self, n_states: int) -> dict[Axis, int]:
        return {"state": n_states, **{name: int(self[name][0]) for name in self.pools}}

    def _allocate(self, fields: Mapping[str, Field]) -> None:
        shapes = {k: tuple(int(self.sizes.get(a, a)) for a in f.axes) for k, f in fields.items()}
        if in_row := {name: shapes[name][1:] for name, field in fields.items() if field.in_row}:
            layout, n_rows = row_layout(in_row), self.sizes["state"]
            validation.fits_in_memory(f"a table of {n_rows:,} states", n_rows * layout.itemsize)
            self.table = aligned_zeros((n_rows,), layout)
        for name, field in fields.items():
            if field.in_row:
                self.arrays[name] = self.table[name]
            else:
                size = math.prod(shapes[name]) * np.dtype(field.dtype).itemsize
                validation.fits_in_memory(f"{name}, of shape {shapes[name]},", size)
                self.arrays[name] = aligned_zeros(shapes[name], field.dtype)
            if field.initial and not isinstance(field.initial, str):
                self[name][...] = field.initial
        self.copy_initials(fields)

    def copy_initials(self, fields: Mapping[str, Field]) -> None:
        for name, field in fields.items():
            if isinstance(field.initial, str):
                self[name][...] = self[field.initial]


def row_layout(shapes: Mapping[str, tuple[int, ...]]) -> np.dtype[np.void]:
    """A state's numbers lie together, so that a step on a large model waits for memory once.

    Each vector is followed by zeros up to whole SIMD blocks, which no rule sees.
    """
    names = sorted(shapes, key=lambda name: not shapes[name])
    ends = np.cumsum([0, *(8 * (padded(*shapes[name]) if shapes[name] else 1) for name in names)])
    formats = [(np.float64, shapes[name]) for name in names]
    layout = {"names": names, "formats": formats, "offsets": ends[:-1], "itemsize": ends[-1]}
    return np.dtype(layout, align=True)  # type: ignore[call-overload]


def _copy_into(target: np.ndarray, name: str, arrays: Arrays) -> None:
    stored = validation.shaped(name, arrays[name], target.shape)
    if stored.dtype != target.dtype or not _is_finite(stored):
        raise ValueError(f"{name} must hold finite numbers of type {target.dtype}")
    target[...] = stored


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype.names:
        return all(_is_finite(array[name]) for name in array.dtype.names)
    return bool(np.isfinite(array).all())
