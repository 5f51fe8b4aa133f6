"""TDC with importance weighting, from Karmakar and Bhatnagar (2018), section 5.

With δ = r + γθᵀφ′ − θᵀφ and e = ρφ, and both lines using the old θ and w:

    θ += theta_step · [δe − γ(eᵀw)φ′]
    w += w_step     · [δe − (φᵀw)φ]

A step with ρ = 0 still moves w. With traces, e = ρ(γλe + φ) and θ's correction is multiplied by
1 − λ, which is GTD(λ). θ converges to A⁻¹b if the behaviour chain is irreducible, A and C are
nonsingular, theta_step/w_step → 0 and the iterates stay bounded (their Theorem 5.1).
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.linear.frame import LinearRule
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled
from asyncrl.jit.vectors import add
from asyncrl.training.prediction import PredictionAgent


@compiled
class TDCRule(NamedTuple):
    theta: np.ndarray
    w: np.ndarray

    def update(self, x: Sample) -> None:
        e, alpha, beta = x.trace(1.0), x.theta_step, x.w_step
        e_w, phi_w = e.dot(self.w), x.phi.dot(self.w)
        correction = x.discount * (1 - x.lam) * e_w
        add(self.theta, e.times(alpha).times(x.delta), x.next_phi.times(-alpha * correction))
        add(self.w, e.times(beta).times(x.delta), x.phi.times(-beta * phi_w))


class TDC(PredictionAgent):
    """Off-policy linear prediction that converges where TD does not."""

    timescales = ("theta_step", "w_step")
    is_gradient = extends_td = True

    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> LinearRule:
        return TDCRule(theta, w)

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        return A.T @ np.linalg.pinv(C, rcond=1e-13, hermitian=True)
