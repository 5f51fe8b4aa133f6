"""A hash of everything that goes into a kernel's machine code.

Numba's own cache watches only the file that defines the kernel, and misses edits to the
functions and constants that it reaches in other files.
"""

import enum
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry
from numba.extending import is_jitted

_VERSIONED = {"builtins", "collections", "math", "numba", "numpy", "typing"}
# This package's operators and options are reached through Numba, not by name.
_TOOLKIT = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).digest()
_CONSTANTS = (int, float, complex, str, bytes, frozenset, NoneType, np.generic, np.dtype, enum.Enum)
_LIBRARY_OBJECTS = (np.ufunc, BuiltinFunctionType, type(np.sum), numba.types.Type)
# Numba freezes a function's globals when it first compiles it, so later values may not be in use.
_FIRST_SEEN: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()


class Fingerprint:
    """`digest` changes with `function`, what it calls, and the methods and types of its arguments.

    It may name a cache file only if `is_complete`: a user's code can reach what no hash can see.
    """

    def __init__(self, function: Any, examples: tuple[Any, ...]) -> None:
        classes = tuple(_struct_classes(examples))
        self.is_complete = all(map(can_import, classes))
        self.users_functions: list[FunctionType] = []
        self._seen: dict[Any, str] = {}
        versions = numba.__version__, np.__version__, numba.config.BOUNDSCHECK, _TOOLKIT
        parts = self._describe((function, *classes), is_users=False)
        self.digest = _hash(versions, [*map(numba.typeof, examples)], parts)
        members = {id(member) for kind in classes for member in vars(kind).values()}
        self.users_methods = [each for each in self.users_functions if id(each) in members]

    def _describe(self, value: Any, is_users: bool) -> Any:
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [self._describe(v, is_users) for v in value]
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, _CONSTANTS):
            return value
        if isinstance(value, _LIBRARY_OBJECTS):
            return getattr(value, "__module__", None), getattr(value, "__name__", None) or value
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, self._describe(value.co_consts, is_users)
        if is_jitted(value):
            if value.overloads and belongs_to_user(value.py_func):
                _FIRST_SEEN.setdefault(value.py_func, None)  # compiled, with who knows what
            options = sorted(value.targetoptions.items()), value.locals
            return options, self._describe(value.py_func, is_users)
        if inspect.isfunction(value) or inspect.isclass(value):
            return value.__module__, value.__qualname__, self._contents(value)
        wrapped = getattr(value, "__wrapped__", None)  # as by Numba's `intrinsic`
        if inspect.isfunction(wrapped) and not belongs_to_user(wrapped):
            return self._describe(wrapped, is_users)
        self.is_complete &= not is_users
        return None

    def _contents(self, value: Any) -> str:
        if value in self._seen or _is_versioned(value.__module__):
            return self._seen.get(value, "")
        self._seen[value], is_users = "", belongs_to_user(value)
        digest = self._seen[value] = _hash(self._describe(tuple(_ingredients(value)), is_users))
        if is_users and inspect.isfunction(value):
            self.users_functions.append(value)
            self.is_complete &= _FIRST_SEEN.setdefault(value, digest) == digest
        return digest


def belongs_to_user(function: Any) -> bool:
    module = function.__module__ or ""
    return module.partition(".")[0] not in ("asyncrl", "llvmlite", *_VERSIONED)


def can_import(kind: type) -> bool:
    """Whether another process could find this class."""
    found = getattr(sys.modules.get(kind.__module__), kind.__qualname__, None)
    return found is kind and kind.__module__ != "__main__"


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _struct_classes(value: Any) -> Iterator[type]:
    if isinstance(value, tuple):
        if hasattr(value, "_fields"):
            yield type(value)
        for member in value:
            yield from _struct_classes(member)


def _ingredients(value: Any) -> Iterator[Any]:
    if inspect.isclass(value):
        yield (fields := getattr(value, "_fields", ()))
        members = vars(value).items()
        yield tuple(pair for pair in members if pair[0][0] != "_" and pair[0] not in fields)
        return
    yield value.__code__, value.__defaults__
    yield from (cell.cell_contents for cell in value.__closure__ or ())
    yield from globals_used(value, _is_versioned)
    for registered, kind in builtin_registry.globals:  # the forms that `overload` has given it
        if registered is value:
            yield from (getattr(template, "_overload_func", None) for template in kind.templates)


def globals_used(function: Any, is_library: Callable[[str], bool]) -> Iterator[Any]:
    """What `function` names in its module, and in other modules; a library gives only its name."""
    names, visited = list(_names(function.__code__)), set[str]()

    def look_up(namespace: dict[str, Any]) -> Iterator[Any]:
        for found in (namespace[name] for name in names if name in namespace):
            if not isinstance(found, ModuleType):
                yield found
            elif is_library(found.__name__):
                yield found.__name__
            elif found.__name__ not in visited:
                visited.add(found.__name__)
                yield from look_up(vars(found))

    return look_up(function.__globals__)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_versioned(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _VERSIONED or module == "asyncrl.jit.lanes"
