"""Least-squares TD(λ) (Bradtke and Barto 1996; Boyan 2002), with importance weights.

    e = ρ(γλe + φ)        A += e(φ − γφ′)ᵀ        b += e·r        θ = A⁻¹b

It has no step size and uses each sample fully, at a cost per step of the square of the number of
active features. θ is solved for when it is read; until A has full rank, the least-norm solution.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.exact.fixed_point import MAX_FEATURES
from asyncrl.frames.fields import Field, per_feature
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled
from asyncrl.jit.vectors import add
from asyncrl.training.prediction import PredictionAgent


@compiled
class LSTDRule(NamedTuple):
    theta: np.ndarray  # stays at theta0
    A: np.ndarray
    b: np.ndarray

    def update(self, x: Sample) -> None:
        e = x.trace(1.0)
        e.times(x.reward).add_to(self.b)
        for k in range(len(e.values)):
            row, weight = e.entry(k)
            add(self.A[row], x.phi.times(weight), x.next_phi.times(-weight * x.discount))

    def _current(self) -> dict[str, np.ndarray]:
        if not (np.isfinite(self.A).all() and np.isfinite(self.b).all()):
            return {"theta": np.full_like(self.theta, np.nan)}
        return {"theta": self.theta + np.linalg.lstsq(self.A, self.b - self.A @ self.theta)[0]}


class LSTD(PredictionAgent):
    """The most accurate for its data, for up to 5,000 features."""

    likely_cause = "products of importance weights have overflowed the traces: lower lam"
    step_names = ()
    is_quadratic = True
    fields = {"A": Field(("feature", "feature")), "b": per_feature()}

    def make_rule(self, theta: np.ndarray, w: np.ndarray, A: np.ndarray, b: np.ndarray) -> LSTDRule:
        if len(theta) > MAX_FEATURES:
            raise ValueError(
                f"LSTD on {len(theta):,} features would need {16 * len(theta) ** 2 / 2**30:,.1f} "
                f"GiB of memory; the limit is {MAX_FEATURES:,} features, so use TDC"
            )
        return LSTDRule(theta, A, b)
