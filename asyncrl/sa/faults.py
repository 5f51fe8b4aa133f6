"""What can go wrong in a step, as a code: a `raise` in the loop would slow its compiled form."""

import inspect
from annotationlib import Format

import numpy as np

from asyncrl.sa.scheme import Iterate

_ROLES = ("drift", "noise", "bias", "active", "step", "move", "control", "project", "iterate")
DRIFT, NOISE, BIAS, ACTIVE, STEP, MOVE, CONTROL, PROJECT, ITERATE = range(2, 2 * len(_ROLES) + 2, 2)
MISSHAPEN, NOT_FINITE = 0, 1  # added to a role
SECOND = 100  # added for the fast iterate
_SHAPES = {
    "active": "distinct indices of components, or a mask of them all",
    "move": "a state shaped like the first",
    "project": "a point shaped like the iterate",
    "control": "a number or a vector, always of one length",
}


def explain(fault: int, step: int, iterates: tuple[Iterate, ...], run: str) -> Exception:
    which, code = divmod(fault, SECOND)
    iterate, role, problem = iterates[which], _ROLES[code // 2 - 1], code % 2
    owner = f"the {('slow', 'fast')[which]} iterate" if len(iterates) == 2 else "the iterate"
    when = f"at step {step:,}{run}"
    if role == "iterate":
        cause = "it is unstable at this step size"
        return FloatingPointError(f"{owner} overflowed {when}: {cause}")
    function = getattr(iterate.markov if role in ("move", "control") else iterate, role)
    culprit = f"{owner}'s {role} function {getattr(function, '__name__', function)}"
    if problem == NOT_FINITE:
        kind = "a negative or non-finite" if role == "step" else "a non-finite"
        return ValueError(f"{culprit} returned {kind} value {when}")
    expected = _SHAPES.get(role, f"{np.size(iterate.start)} numbers, or one per active component")
    return ValueError(f"{culprit} returned the wrong shape {when}: expected {expected}")


def check_parameters(iterate: Iterate, n_iterates: int) -> None:
    """Raise if a function cannot take what it is going to be given."""
    markov = iterate.markov
    state = ["x", "y"][:n_iterates] + ["z"] * (markov is not None)
    control = markov and markov.control
    calls = {
        "drift": (iterate.drift, state),
        "active": (iterate.active, state),
        "noise": (iterate.noise, [*state, "rng"]),
        "control": (control, [*state, "rng"]),
        "move": (markov and markov.move, state + ["u"] * bool(control) + ["rng"]),
    }
    for role, (function, names) in calls.items():
        if inspect.isfunction(function := getattr(function, "py_func", function)):
            signature = inspect.signature(function, annotation_format=Format.STRING)
            try:
                signature.bind(*names)
            except TypeError:
                called = f"{role}({', '.join(names)})"
                raise TypeError(
                    f"{role} takes {signature}, but here it is called as {called}"
                ) from None
