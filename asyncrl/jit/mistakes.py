"""Why a user's function does not compile: its file, its line and the cause, in a few lines.

Numba reports from the outermost function inwards, with every type spelled out, and often stops
before it reaches the user's. So we listen as each function is compiled.
"""

import contextlib
import inspect
import linecache
import re
import traceback
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from numba import types
from numba.core import event

from asyncrl.jit.fingerprint import Fingerprint, belongs_to_user

_ALLOCATION = "this makes an array or a list, which a rule may not do: keep one in a field, or loop"
_MISFIT = r'(missing a required argument[^"\n]*|too many positional \w+|got an unexpected[^"\n]*)'
_CAUSES = {
    r"\A[^>]*>\) found for signature:\s*>>> (\w*(?:max|min|sum|mean))\(array": (
        r"NumPy's \1 cannot be compiled for a row: use a loop, or a function of asyncrl.jit.rows"
    ),
    r"NRT required|no-NRT|Only accept returning of array": _ALLOCATION,
    r"NameError: (name '\w+' is not defined)": r"\1",
    r"Untyped global name '(\w+)'.*<class 'function'>": (
        r"\1 is plain Python: mark it with @asyncrl.jit.inline"
    ),
    r"Untyped global name '(\w+)'.*<class '(.*?)'>": r"compiled code cannot use \1, a \2",
    r"Unknown attribute '(\w+)' of type Module": r"Numba cannot compile \1",
    r"\ANo definition for lowering .*?\.(\w+) = ": (
        r"the field \1 cannot be assigned to: make it an array, and write into that"
    ),
    _MISFIT: r"the call does not fit the function's parameters: \1",
    r">>> .*\bnone\b.*": (
        r"a value here is None: a function lacks a `return`, or `x.next_action` is read without "
        "`uses_next_action = True`"
    ),
    r">>> (?:static_)?[gs]etitem\((.*)\)": r"these types cannot be indexed so: \1",
    r">>> (?!find\()(.*)": r"\1 cannot be compiled for these types",
}
# Numba compiles a function once, so what it found has to outlast the kernel that asked.
_FAILURES: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_RESULTS: WeakKeyDictionary[Any, types.Type] = WeakKeyDictionary()


@contextlib.contextmanager
def explained(fingerprint: Fingerprint) -> Iterator[None]:
    """Around a kernel's compilation. A failure with no user's code in it passes as it is."""
    try:
        with event.install_listener("numba:compile", _Listener(fingerprint)):
            yield
    except Exception as error:
        if message := _explain(fingerprint, error):
            raise TypeError(message) from None
        raise
    for method in fingerprint.users_methods:
        if isinstance(_RESULTS.get(method), types.Optional):
            raise TypeError(_located(method, "it can reach its end without a `return`"))


class _Listener(event.Listener):
    def __init__(self, fingerprint: Fingerprint) -> None:
        self._methods = fingerprint.users_methods

    def on_start(self, event: Any) -> None:
        pass

    def on_end(self, event: Any) -> None:
        dispatcher, arguments = event.data["dispatcher"], tuple(event.data["args"])
        function, error = dispatcher.py_func, event._exc_details and event._exc_details[1]
        if not belongs_to_user(function):
            if error and (misfit := re.search(_MISFIT, str(error))):
                self._blame_parameters(function, misfit[1])
        elif error:
            cause = _missing_field(error, arguments) or _cause(error)
            _FAILURES[function] = _located(function, cause, _line(function, error))
        else:
            _FAILURES.pop(function, None)
            _RESULTS[function] = dispatcher.overloads[arguments].signature.return_type

    def _blame_parameters(self, caller: Any, misfit: str) -> None:
        """A method that cannot even be called fails in its caller."""
        for method in self._methods:
            if method.__name__ in caller.__code__.co_names and method not in _RESULTS:
                cause = f"its parameters do not fit the call that it gets: {misfit}"
                _FAILURES.setdefault(method, _located(method, cause))


def _explain(fingerprint: Fingerprint, error: Exception) -> str | None:
    for function in fingerprint.users_functions:  # helpers come before their callers
        if function in _FAILURES:
            return _FAILURES[function]
    text = str(error)
    if unmarked := re.search(r"Unknown attribute 'update' of type (\w+)", _brief(error)):
        return f"{unmarked[1]} needs a method `update`, and the mark @asyncrl.jit.compiled"
    for function in reversed(fingerprint.users_functions):
        result = _RESULTS.get(function)
        if result == types.none and re.search(r"\bnone\b", text):
            return _located(function, "it returns nothing, where a value is needed: add a `return`")
        if isinstance(result, types.BaseTuple | types.Array) and str(result) in text:
            return _located(function, "it returns several values, where one is needed")
    return None


def _located(function: Any, cause: str, line: int | None = None) -> str:
    code = function.__code__
    line = line or code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()
    place = f'File "{code.co_filename}", line {line}, in {function.__name__}'
    return f"{place}: {cause}" + (f"\n    {source}" if source else "")


def _line(function: Any, error: BaseException) -> int | None:
    """From the error, or else from the instruction that Numba was working on."""
    for holder in (error, *_at_hand(error, "inst", "constraint")):
        place = getattr(holder, "loc", None)
        if place is not None and place.filename == function.__code__.co_filename:
            return place.line
    found = re.search(r"Raised from .* \((\d+)\)", str(error))
    return int(found[1]) if found else None


def _cause(error: BaseException) -> str:
    text = _brief(error)
    for pattern, wording in _CAUSES.items():
        if found := re.search(pattern, text):
            return found.expand(wording)
    first = next((x for x in text.splitlines() if x and not x.startswith("Failed in")), "")
    return f"it cannot be compiled ({first[:200] or type(error).__name__})"


def _missing_field(error: BaseException, arguments: tuple[types.Type, ...]) -> str | None:
    if isinstance(error, KeyError):  # from looking in a record's type, which is still at hand
        rows = [value for value in _at_hand(error, "self") if isinstance(value, types.Record)]
        name, owner, fields = error.args[0], "row", list(rows[0].fields) if rows else None
    elif found := re.search(r"Unknown attribute '(\w+)' of type (?!Module)(\w+)", _brief(error)):
        name, owner, fields = found[1], found[2], dict(_fields(arguments)).get(found[2])
    else:
        return None
    if owner in ("float64", "int64") and name == "shape":
        return "a NumPy function here needs an array and has a number: use min, max or math"
    return f"this {owner} has no {name!r}" + (f"; it has {', '.join(fields)}" if fields else "")


def _at_hand(error: BaseException, *names: str) -> list[Any]:
    """Numba's local variables of these names when it failed, the innermost first."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return [frame.f_locals.get(name) for frame in reversed(frames) for name in names]


def _fields(kinds: Any) -> Iterator[tuple[str, list[str]]]:
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            members = vars(kind.instance_class).items()
            methods = [name for name, m in members if inspect.isfunction(m) and name[0] != "_"]
            yield kind.instance_class.__name__, [*kind.fields, *methods]
            yield from _fields(kind)


def _brief(value: Any) -> str:
    """The text without colours, and with types by their names alone."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(value))
    text = re.sub(r"Literal\[(\w+)\]", r"\1_", text)
    named = r"\b(?:nested|readonly |unaligned )*(array|list|int_|(?!Module|Function)[A-Z]\w*)"
    shorter = re.sub(rf"{named}\((?:[^()]|\([^()]*\))*\)", r"\1", text)
    return (
        _brief(shorter) if shorter != text else text.replace("Record", "row").replace("int_", "int")
    )
