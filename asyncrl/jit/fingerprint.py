"""A hash of everything that goes into a kernel's machine code.

Numba's own cache watches only the file that defines the kernel, and misses edits to the
functions and constants that it reaches in other files.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np

_VERSIONED = {"builtins", "collections", "math", "numba", "numpy", "typing"}
# This package's operators and options are reached through Numba, not by name.
_TOOLKIT = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).digest()


def fingerprint(function: Any, examples: tuple[Any, ...], signature: tuple[Any, ...]) -> str:
    """Changes with `function`, what it calls, and the methods and types of its arguments."""
    context = (numba.__version__, np.__version__, numba.config.BOUNDSCHECK, _TOOLKIT, signature)
    parts = _describe((function, *_struct_classes(examples)), seen=set())
    return hashlib.sha256(repr((context, *parts)).encode()).hexdigest()[:20]


def is_importable(examples: tuple[Any, ...]) -> bool:
    """Whether another process could find the arguments' classes, as Numba's cache must."""
    return all(map(can_import, _struct_classes(examples)))


def can_import(kind: type) -> bool:
    found = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None)
    return found is kind and kind.__module__ != "__main__"


def _struct_classes(value: Any) -> Iterator[type]:
    if isinstance(value, tuple):
        if hasattr(value, "_fields"):
            yield type(value)
        for member in value:
            yield from _struct_classes(member)


def _describe(value: Any, seen: set[int]) -> Iterator[Any]:
    if callable(value):
        value = inspect.unwrap(value)  # Numba's decorators wrap the Python function
    if isinstance(value, tuple):
        for member in value:
            yield from _describe(member, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | complex | str | np.generic | np.dtype):
        yield value
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _describe(value.co_consts, seen)
    elif inspect.isfunction(value) or inspect.isclass(value):
        yield value.__module__, value.__qualname__
        if id(value) not in seen and not _is_versioned(value.__module__):
            seen.add(id(value))
            yield from _describe(tuple(_ingredients(value)), seen)


def _ingredients(value: Any) -> Iterator[Any]:
    if inspect.isclass(value):
        yield getattr(value, "_fields", ())
        yield from (member for name, member in vars(value).items() if not name.startswith("_"))
        return
    yield value.__code__, value.__defaults__
    yield from (cell.cell_contents for cell in value.__closure__ or ())
    yield from _look_up(list(_names(value.__code__)), value.__globals__, visited=set())


def _look_up(names: list[str], namespace: dict[str, Any], visited: set[str]) -> Iterator[Any]:
    for found in (namespace[name] for name in names if name in namespace):
        if not isinstance(found, ModuleType):
            yield found
        elif found.__name__ not in visited and not _is_versioned(found.__name__):
            visited.add(found.__name__)
            yield from _look_up(names, vars(found), visited)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_versioned(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _VERSIONED or module == "asyncrl.jit.lanes"
