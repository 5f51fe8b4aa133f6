"""Off-policy TD(λ) with importance weights (Sutton 1988; Sutton and Barto 2018, section 12.9).

    e = ρ(γλe + φ)        θ += theta_step · δe

It converges to A⁻¹b on-policy and with one-hot features. Off-policy with other features, A may
have an eigenvalue with a negative real part, and then no step size saves it.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.prediction.default_steps import Scales, for_one_timescale
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled
from asyncrl.schedules import PowerLaw
from asyncrl.training.prediction import PredictionAgent


@compiled
class TDRule(NamedTuple):
    theta: np.ndarray

    def update(self, x: Sample) -> None:
        x.trace(1.0).times(x.theta_step).times(x.delta).add_to(self.theta)


class TD(PredictionAgent):
    """The simplest linear learner, which can diverge off-policy."""

    likely_cause = "off-policy TD is unstable with these features (use TDC), or the step is too big"
    step_names = ("theta_step",)
    extends_td = True

    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> TDRule:
        return TDRule(theta)

    def default_steps(self, scales: Scales) -> dict[str, PowerLaw]:
        return for_one_timescale(scales)

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        return np.eye(len(A))
