"""The global clock of a linear learner, and its two schedules."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asyncrl.frames.fields import State
from asyncrl.frames.run import Transition
from asyncrl.jit import Records, aligned_zeros, compiled, inline
from asyncrl.jit.primitives import as_float
from asyncrl.schedules import PowerLaw, ScaledPowerLaw, Step, StepSizes, compile_schedule

_DIALS = np.dtype([("n", np.int64), ("max_norm", np.float64), ("max_rho", np.float64)], align=True)
_UNUSED = PowerLaw(0, 0)


@compiled
class Clock(NamedTuple):
    """A ScaledPowerLaw is divided by running maxima."""

    dials: Records
    theta_steps: StepSizes
    w_steps: StepSizes
    scales_theta: bool
    scales_w: bool
    memory: float  # how much of the last step's weight a trace carries over
    weights: np.ndarray  # each stream's ρ, compounded as in its trace

    def tick(self, norm: float, rho: float, step: Transition) -> tuple[float, float]:
        if self.memory:
            rho *= 1.0 if step.first else 1.0 + self.memory * self.weights[step.stream]
            self.weights[step.stream] = rho
        dial = self.dials[0]
        dial.n += 1
        if norm > dial.max_norm or rho > dial.max_rho:
            dial.max_norm, dial.max_rho = max(dial.max_norm, norm), max(dial.max_rho, rho)
        n, max_norm = as_float(dial.n), dial.max_norm
        theta_step = _scaled(self.theta_steps.at(n), self.scales_theta, max_norm * dial.max_rho)
        return theta_step, _scaled(self.w_steps.at(n), self.scales_w, max_norm)

    def w_unit(self) -> float:
        """What w's step is divided by."""
        return self.dials[0].max_norm if self.scales_w else 1.0

    def n_updates(self) -> int:
        return self.dials[0].n


@inline
def _scaled(step: float, scales: bool, maximum: float) -> float:
    return step / maximum if scales and maximum > 0 else step


def are_scaled(given: Mapping[str, Step | None]) -> bool:
    """Whether no step was fixed by the user, so that the features may be rescaled."""
    return all(isinstance(step, ScaledPowerLaw | None) for step in given.values())


def make_clock(
    state: State, steps: dict[str, PowerLaw], max_norm: float, max_rho: float, memory: float
) -> Clock:
    theta, w = (steps.get(name, _UNUSED) for name in ("theta_step", "w_step"))
    dials, weights = aligned_zeros((1,), _DIALS), aligned_zeros((state.sizes["stream"],))
    dials[0] = 0, max_norm, max_rho
    state.hold_columns("clock", dials)
    state.hold("clock.weights", weights, "stream")
    scaled = isinstance(theta, ScaledPowerLaw), isinstance(w, ScaledPowerLaw)
    return Clock(dials, compile_schedule(theta), compile_schedule(w), *scaled, memory, weights)


def unscaled(steps: dict[str, PowerLaw], clock: Clock) -> dict[str, PowerLaw]:
    """The schedules as they act, with the maxima seen so far divided out."""
    _, max_norm, max_rho = clock.dials[0].item()
    divisors = {"theta_step": max_norm * max_rho, "w_step": max_norm}
    return {name: divided(step, divisors[name]) for name, step in steps.items()}


def divided(step: PowerLaw, maximum: float) -> PowerLaw:
    """A ScaledPowerLaw as it acts under this maximum. Any other step acts as given."""
    if isinstance(step, ScaledPowerLaw):
        return PowerLaw(step.initial / (maximum or 1.0), step.exponent, step.offset)
    return step
