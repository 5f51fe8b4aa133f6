"""Step sizes. A schedule holds no state: the learner owns the clock n, which counts from 1."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.jit import Records, compiled, inline
from asyncrl.jit.primitives import multiply_add

_SUMMED = 1000
_RANGES = {"initial": (0, np.inf), "exponent": (0, 10), "offset": (1e-9, 1e30)}


@dataclass(frozen=True)
class PowerLaw:
    """The step `initial * (offset / (offset + n - 1)) ** exponent` at the n-th update.

    It stays near `initial` for about `offset` updates, then falls like n^-exponent.

    >>> PowerLaw(1, 1)(4)
    0.25
    """

    initial: float
    exponent: float
    offset: float = 1.0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            checked = validation.number(f"a step's {name}", getattr(self, name), low, high)
            object.__setattr__(self, name, checked)

    def __call__(self, n: Any) -> Any:
        n = np.asarray(n) if isinstance(n, list | range) else n
        if n < 1 if isinstance(n, int) else np.count_nonzero(n < 1):
            raise ValueError("a schedule counts updates from n = 1")
        return self.initial * (self.offset / (self.offset + (n - 1))) ** self.exponent

    def total(self, n: Any) -> Any:
        """The sum of the first n steps: term by term up to 1,000, and by an integral beyond."""
        head = np.concatenate([[0.0], np.cumsum(self(np.arange(1, _SUMMED + 1)))])
        edge = self.offset + _SUMMED - 0.5
        growth, power = np.log1p(np.maximum(np.subtract(n, _SUMMED), 0) / edge), 1 - self.exponent
        tail = self(_SUMMED + 0.5) * edge * (np.expm1(power * growth) / power if power else growth)
        return head[np.minimum(n, _SUMMED).astype(np.int64)] + tail

    def __str__(self) -> str:
        if self.exponent == 0:
            return f"{self.initial:g}"
        return f"{type(self).__name__}({self.initial:g}, {self.exponent:g}, {self.offset:g})"


class ScaledPowerLaw(PowerLaw):
    """A PowerLaw that a linear learner divides by max‖φ‖², and for θ by max ρ as well.

    With traces, ρ is compounded as in the trace. The maxima are the largest seen so far. The
    default steps are of this kind, so that the scale of the features changes nothing.
    """


Step = float | PowerLaw


def as_schedule(name: str, step: Step | None, default: PowerLaw | None = None) -> PowerLaw:
    """A constant is the power law with exponent 0."""
    step = default if step is None else step
    if isinstance(step, PowerLaw):
        return step
    if callable(step):
        raise TypeError(f"{name} must be a number or a PowerLaw, not a function")
    return PowerLaw(validation.number(name, step, low=0), 0)


_SEGMENT_BITS = 8
_SEGMENTS = 2**_SEGMENT_BITS
_DROPPED_BITS = 52 - _SEGMENT_BITS
_OCTAVES = 96  # enough for n = 2^63 at the least offset
STEP_TABLE = np.dtype(
    [
        ("pace", np.float64),
        ("start", np.float64),  # above 1 skips the first steps; RoundedSteps may be below it
        ("youth", np.float64),  # for an average: the visits before which an action is left out
        ("series", np.float64, 5),
        ("octave", np.float64, _OCTAVES),
        ("segment", np.float64, _SEGMENTS),
    ],
    align=True,
)


@compiled
class StepSizes(NamedTuple):
    """A PowerLaw for compiled code, right to about 14 digits and far cheaper than `pow`.

    Write x = 1 + (n − 1)/offset as 2^e·m·(1 + d), with m the leading bits of its mantissa.
    The powers of 2^e and m are looked up, and that of 1 + d is a short binomial series.
    """

    tables: Records

    def at(self, n: float) -> float:
        table = self.tables[0]
        x = multiply_add(n - 1.0, table.pace, table.start)
        leading = _leading_bits(x)
        d = x / np.uint64(leading << np.uint64(_DROPPED_BITS)).view(np.float64) - 1.0
        series = table.series[4]
        for k in range(3, -1, -1):
            series = multiply_add(series, d, table.series[k])
        return _look_up(table, leading) * multiply_add(series, d, 1.0)


@compiled
class RoundedSteps(NamedTuple):
    """StepSizes without the series, which is up to 0.4% more, at a third of the cost."""

    tables: Records

    def at(self, n: float) -> float:
        table = self.tables[0]
        return _look_up(
            table, _leading_bits(max(multiply_add(n - 1.0, table.pace, table.start), 1.0))
        )


@inline
def _leading_bits(x: float) -> np.uint64:
    return np.float64(x).view(np.uint64) >> np.uint64(_DROPPED_BITS)


@inline
def _look_up(table: Records, leading: np.uint64) -> float:
    octave = table.octave[(leading >> np.uint64(_SEGMENT_BITS)) - np.uint64(1023)]
    return octave * table.segment[leading & np.uint64(_SEGMENTS - 1)]


@compiled
class Constant(NamedTuple):
    """Stands in for StepSizes at no cost."""

    value: float

    def at(self, n: float) -> float:
        return self.value


@functools.lru_cache(maxsize=256)
def compile_schedule(schedule: PowerLaw) -> StepSizes:
    power, orders = -schedule.exponent, np.arange(5)
    tables = np.zeros(1, STEP_TABLE)
    tables["pace"], tables["start"] = 1 / schedule.offset, 1
    tables["series"] = np.cumprod((power - orders) / (orders + 1))
    tables["octave"] = schedule.initial * (2.0 ** np.arange(_OCTAVES)) ** power
    tables["segment"] = (1 + np.arange(_SEGMENTS) / _SEGMENTS) ** power
    return StepSizes(tables)
