"""A clock for each one-hot feature, as in Perkins and Leslie, so that rare states keep up.

A feature's clock advances by 1/max ρ at each visit, the maximum being its own, and θ's step is
divided by that too. Where episodes outlast the horizon that the schedules were made for, all the
clocks are slowed to match.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.linear.clock import Clock
from asyncrl.frames.run import Transition
from asyncrl.jit import Records, compiled
from asyncrl.jit.primitives import as_float
from asyncrl.schedules import PowerLaw

USUAL_HORIZON = 100.0
DIALS = np.dtype([("n", np.int64), ("max_rho", np.float64)], align=True)


@compiled
class FeatureClocks(NamedTuple):
    """Stands in for the `shared` clock, whose schedules it reads."""

    shared: Clock
    dials: Records  # of each feature; then of the states with none; then one that counts endings
    owners: np.ndarray  # each state's dial
    longest: float  # 1/(1 − γ), in usual horizons

    def tick(self, norm: float, rho: float, step: Transition) -> tuple[float, float]:
        total, endings = self.shared.dials[0], self.dials[len(self.dials) - 1]
        dial = self.dials[self.owners[np.uint64(step.state)]]
        total.n += 1
        endings.n += step.terminated
        if rho > dial.max_rho:
            dial.max_rho, total.max_rho = rho, max(rho, total.max_rho)
        slowing = 1.0
        if self.longest > 1:
            episode = as_float(total.n) / as_float(endings.n + 1)
            slowing = min(max(episode / USUAL_HORIZON, 1.0), self.longest)
        n = 1 + as_float(dial.n) / (dial.max_rho * slowing)
        dial.n += 1
        return self.shared.theta_steps.at(n) / dial.max_rho, self.shared.w_steps.at(n)

    def w_unit(self) -> float:
        return 1.0

    def n_updates(self) -> int:
        return self.shared.n_updates()


def slowed(step: PowerLaw, clocks: FeatureClocks, episode: float | None = None) -> PowerLaw:
    """`step` for episodes of this length, by default the mean so far."""
    episode = episode or clocks.shared.dials["n"][0] / (clocks.dials["n"][-1] + 1)
    slowing = max(min(episode / USUAL_HORIZON, clocks.longest), 1.0)
    return PowerLaw(step.initial, step.exponent, step.offset * slowing)
