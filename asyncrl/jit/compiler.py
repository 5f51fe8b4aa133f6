"""Three ways to mark code for Numba: `inline` helpers, `compiled` NamedTuples and `Kernel`s.

None of them may allocate arrays, unless a Kernel asks to. That lets Numba drop reference
counting, which would cost more than the arithmetic of a learning step.
"""

import contextlib
import functools
import inspect
import math
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import make_overload_method_template
from numba.extending import infer_getattr, overload, register_jitable
from numpy.typing import DTypeLike

from asyncrl.jit import cache, mistakes
from asyncrl.jit.fingerprint import Fingerprint

type Records = Any  # a structured array; compiled code reads its fields as attributes

CACHE_LINE = 64
_HUGE_PAGE = 2**21
_OWNS_DATA = 4  # NumPy's flag
_INLINED = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`, at no cost."""
    register_jitable(**_INLINED)(function)
    return function


def compiled[Struct: type](struct: Struct) -> Struct:
    """Let compiled code call the methods of a NamedTuple class.

    The method is chosen from the type, so one generic driver serves every learner and
    can still be cached on disk.
    """
    for name, member in vars(struct).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _declare_method(struct, name)
    return struct


def _declare_method(struct: type, name: str) -> None:
    """`overload_method`, narrowed to one class. It would claim `name` on everybody's tuples."""

    def find(self: Any, *args: Any) -> Any:
        return vars(self.instance_class)[name]

    method = vars(struct)[name]  # its annotations may name the class, which is not bound yet
    vars(find)["__signature__"] = inspect.signature(method, annotation_format=Format.FORWARDREF)
    overload(find, strict=False, jit_options=_INLINED)(find)
    key = f"{name} {id(find)}"  # Numba lowers all methods of one key by the same overload
    template = make_overload_method_template(numba.types.BaseNamedTuple, key, find, inline="never")

    def resolve(self: Any, owner: Any, attribute: str) -> Any:
        is_ours = owner.instance_class is struct and attribute == name
        return template._resolve(self, owner, key) if is_ours else None

    infer_getattr(type(template.__name__, (template,), {"_resolve": resolve}))


class Kernel:
    """A compiled function that Python calls. It releases the GIL and is cached on disk."""

    def __init__(self, function: Callable[..., Any], allocates: bool = False) -> None:
        self._function: Any = function
        self._allocates = allocates
        self._entry_points: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._owners: list[Any] = []  # of the machine code

    def __call__(self, *arguments: Any) -> Any:
        return self.bind(*arguments)(*arguments)

    def bind(self, *examples: Any) -> Callable[..., Any]:
        """The machine code for arguments of the same types as `examples`, which it won't check."""
        key = _type_key(examples)
        if (entry_point := self._entry_points.get(key)) is not None:
            return entry_point
        with global_compiler_lock, _jit_enabled():
            if key not in self._entry_points:  # another thread may have been first
                self._owners.append(result := self._load_or_compile(examples))
                self._entry_points[key] = result.entry_point
        return self._entry_points[key]

    def _load_or_compile(self, examples: tuple[Any, ...]) -> Any:
        source, fingerprint = self._function, Fingerprint(self._function, examples)
        # One name for each version and signature, so that edited code is never stale.
        name = f"{source.__name__.strip('<>')}_{fingerprint.digest}"
        if fingerprint.is_complete and (result := cache.load(name)):
            return result
        twin = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        twin.__qualname__, twin.__module__ = name, source.__module__
        signature = tuple(map(numba.typeof, examples))
        dispatcher = numba.njit(nogil=True, _nrt=self._allocates, error_model="numpy")(twin)
        _announce()
        with mistakes.explained(fingerprint):
            dispatcher.compile(signature)
        self._owners.append(dispatcher)
        if fingerprint.is_complete:
            cache.save(name, dispatcher.overloads[signature])
        return dispatcher.overloads[signature]


@functools.cache
def _announce() -> None:
    print("asyncrl: compiling, which takes a few seconds the first time", file=sys.stderr)


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels use LLVM's vectors and have no Python form, so NUMBA_DISABLE_JIT passes them by."""
    numba.config.reload_config()  # or Numba would, midway, if a variable has been set since
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


def _type_key(value: Any) -> Any:
    """Tells apart what `numba.typeof` does, in a twentieth of its time."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & ~_OWNS_DATA
    return (type(value), *map(_type_key, value)) if isinstance(value, tuple) else type(value)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Zeros on cache lines of their own: rows span fewer, and threads never share one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # From 4 MiB NumPy asks for huge pages, which spare a large table most of its TLB misses.
    boundary = _HUGE_PAGE if size >= _HUGE_PAGE // 2 else CACHE_LINE
    memory = np.zeros(size + 2 * boundary, np.uint8)
    start = -memory.ctypes.data % boundary
    return memory[start : start + size].view(dtype).reshape(shape)
