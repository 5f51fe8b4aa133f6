"""How a user describes a recursion.

Each function first takes the *situation*: the iterate `x`; or `x, y`, slow then fast, on two
timescales; followed by the Markov state `z` if the iterate has a `markov`. `rng` is a NumPy
Generator. A function may return a number, a tuple or a 1-d array; the first two allocate nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from asyncrl.schedules import Step

type Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Markov:
    """A process that the iterates steer: z ← move(*situation, rng).

    With `control`, first u = control(*situation, rng), and then z ← move(*situation, u, rng).
    Two iterates that are given the same Markov object share one process.
    """

    start: Any
    move: Function
    control: Function | None = None


@dataclass(frozen=True, eq=False)
class Iterate:
    """x(i) += step(ν(i))·[drift(i) + noise(i) + bias(i)] for each active i, on its own clock ν(i).

    Args:
        start: a number or a vector. The functions get x in the same form.
        drift: `drift(*situation)` gives every component, or only the active ones, in their order.
        step: a number, a PowerLaw or a function of the clock, which counts from 1.
        active: `active(*situation)` gives an index, several, or a boolean mask. By default all.
        markov: the process behind `z`.
        noise: `noise(*situation, rng)` with mean 0, or the deviation of Gaussian noise.
        bias: `bias(n)`, which should vanish as the step number n grows.
        select: makes the mean field set-valued. `drift` then returns the set's extreme points as
            the rows of an array, and this picks from their hull: "first", "mean", "random", or
            `select(points, rng)`.
        project: `project(x)` takes this iterate alone after each step, and returns the point that
            replaces it, such as the nearest in a box.
    """

    start: Any
    drift: Function
    step: Step | Function
    active: Function | None = None
    markov: Markov | None = None
    noise: Function | float | None = None
    bias: Function | None = None
    select: Function | str | None = None
    project: Function | None = None
