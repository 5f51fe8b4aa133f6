"""Emphatic TD(λ) (Sutton, Mahmood and White 2016), with equal interest in every state.

    F = γρ₋₁F + 1        e = ρ(γλe + [λ + (1 − λ)F]φ)        θ += theta_step · δe

Weighting a state by how often the target policy would lead to it makes A positive definite, so
the mean update is stable. The limit differs from TD's, and F can have infinite variance.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.fields import per_stream
from asyncrl.frames.prediction.default_steps import Scales, for_one_timescale
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled
from asyncrl.schedules import PowerLaw
from asyncrl.training.prediction import PredictionAgent


@compiled
class EmphaticRule(NamedTuple):
    theta: np.ndarray
    carried: np.ndarray  # each stream's γρF from its previous step

    def update(self, x: Sample) -> None:
        follow_on = 1.0 if x.first else 1.0 + self.carried[x.stream]
        self.carried[x.stream] = x.gamma * x.rho * follow_on
        e = x.trace(x.lam + (1 - x.lam) * follow_on)
        e.times(x.theta_step * x.delta).add_to(self.theta)


class EmphaticTD(PredictionAgent):
    """Stable off-policy with one set of weights, but noisy."""

    likely_cause = "products of importance weights have outgrown the step size"
    step_names = ("theta_step",)
    is_emphatic = extends_td = True
    fields = {"carried": per_stream()}

    def make_rule(self, theta: np.ndarray, w: np.ndarray, carried: np.ndarray) -> EmphaticRule:
        return EmphaticRule(theta, carried)

    def default_steps(self, scales: Scales) -> dict[str, PowerLaw]:
        return for_one_timescale(scales)

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        return np.eye(len(A))
