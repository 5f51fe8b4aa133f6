"""The clock, traces and stored arrays of any learner with linear features."""

from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.agents.core import StepReader, copy_into
from asyncrl.agents.encoding import Encoding
from asyncrl.agents.off_policy import CLOCK, Pace
from asyncrl.aliases import Arrays
from asyncrl.jit import aligned_zeros
from asyncrl.jit.primitives import MAX_COUNT
from asyncrl.jit.vectors import DenseTraces, NoTraces, SparseMatrix, SparseTraces
from asyncrl.schedules import PowerLaw, ScaledPowerLaw, tabulate

_UNUSED = PowerLaw(0, 0)


def make_pace(
    steps: dict[str, PowerLaw], max_norm: float, max_rho: float, memory: float, n_streams: int
) -> Pace:
    theta, w = (steps.get(name, _UNUSED) for name in ("theta_step", "w_step"))
    clocks = aligned_zeros((1,), CLOCK)
    clocks[0] = 0, max_norm, max_rho
    scaled = isinstance(theta, ScaledPowerLaw), isinstance(w, ScaledPowerLaw)
    return Pace(clocks, tabulate(theta), tabulate(w), *scaled, memory, aligned_zeros((n_streams,)))


def unscaled(steps: dict[str, PowerLaw], pace: Pace) -> dict[str, PowerLaw]:
    """The schedules as they act, with the maxima seen so far divided out."""
    _, max_norm, max_rho = pace.clocks[0].item()
    divisors = {"theta_step": max_norm * max_rho or 1.0, "w_step": max_norm or 1.0}
    return {
        name: PowerLaw(step.initial / divisors[name], step.exponent, step.offset)
        if isinstance(step, ScaledPowerLaw)
        else step
        for name, step in steps.items()
    }


def step_sizes(steps: dict[str, PowerLaw], pace: Pace) -> StepReader:
    n = max(1, int(pace.clocks["n"][0]))
    schedules = unscaled(steps, pace)
    return lambda visits: {name: schedule(n) for name, schedule in schedules.items()}


def make_traces(encoding: Encoding, n_streams: int, lam: float) -> Any:
    if lam == 0:
        return NoTraces()
    if not isinstance(encoding.rows, SparseMatrix):
        return DenseTraces(encoding.zeros(n_streams))
    values, floors = encoding.zeros(2, n_streams)
    indices, places = np.zeros((2, *values.shape), np.uint32)
    return SparseTraces(np.zeros(n_streams, np.int64), indices, values, floors, places)


def arrays(rule: Any, pace: Pace, traces: Any, encoding: Encoding) -> Arrays:
    found = {f"clock.{name}": pace.clocks[name] for name in CLOCK.names or ()}
    found |= {"clock.weights": pace.weights, "units": encoding.units}
    for prefix, struct in (("rule", rule), (type(traces).__name__, traces)):
        for name, field in struct._asdict().items():
            if isinstance(field, np.ndarray):
                found[f"{prefix}.{name}"] = field
    return found


def restore(stored: Arrays, rule: Any, pace: Pace, traces: Any, encoding: Encoding) -> None:
    """What belongs to a stream is dropped if the streams have changed, since they start afresh."""
    rule_fields = rule._per_stream() if hasattr(rule, "_per_stream") else ()
    per_stream = {"clock.weights", *(f"rule.{name}" for name in rule_fields)}
    known_maxima = pace.clocks.copy()
    for name, target in arrays(rule, pace, traces, encoding).items():
        optional = name in per_stream or name.startswith(type(traces).__name__)
        if name != "units" and not (optional and np.shape(stored.get(name, 0)) != target.shape):
            copy_into(target, name, stored)
    validation.indices("the clock", pace.clocks["n"], MAX_COUNT)
    for name in ("max_norm", "max_rho"):
        pace.clocks[name] = np.maximum(pace.clocks[name], known_maxima[name])
    change = validation.finite("units", stored["units"], encoding.units.shape) / encoding.units
    for name in {"theta", "w"} & set(rule._fields):
        getattr(rule, name)[..., : encoding.n_features] *= change
    if isinstance(traces, SparseTraces):
        validation.indices("a trace's length", traces.counts, encoding.n_features + 1)
        for count, indices in zip(traces.counts, traces.indices, strict=True):
            live = validation.indices("a trace's feature", indices[:count], encoding.n_features)
            if len(np.unique(live)) < count:
                raise ValueError("a trace lists a feature twice")
