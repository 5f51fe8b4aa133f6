"""Emphatic TD(λ) (Sutton, Mahmood and White 2016), with equal interest in every state.

    F = γρ₋₁F + 1        e = ρ(γλe + [λ + (1 − λ)F]φ)        θ += theta_step · δe

Weighting a state by how often the target policy would lead to it makes A positive definite, so
the mean update is stable. The limit differs from TD's, and F can have infinite variance.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.agents.off_policy import Sample
from asyncrl.agents.prediction import PredictionAgent
from asyncrl.jit import compiled
from asyncrl.schedules import PowerLaw


@compiled
class EmphaticRule(NamedTuple):
    theta: np.ndarray
    carried: np.ndarray  # each stream's γρF from its previous step

    def update(self, x: Sample) -> None:
        follow_on = 1.0 if x.first else 1.0 + self.carried[x.stream]
        self.carried[x.stream] = x.gamma * x.rho * follow_on
        e = x.trace(x.lam + (1 - x.lam) * follow_on)
        e.times(x.theta_step * x.delta).add_to(self.theta)

    def _per_stream(self) -> tuple[str, ...]:
        return ("carried",)


class EmphaticTD(PredictionAgent):
    """Stable off-policy with one set of weights, but noisy. See PredictionAgent."""

    likely_cause = "products of importance weights have outgrown the step size"
    step_names = ("theta_step",)
    is_emphatic = True

    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> EmphaticRule:
        return EmphaticRule(theta, np.zeros(self.n_envs))

    def default_steps(self) -> dict[str, PowerLaw]:
        return {"theta_step": self.default_theta_step(power=1)}

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        return np.eye(len(A))
