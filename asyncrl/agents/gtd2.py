"""GTD2 (Sutton et al. 2009), a gradient descent on the MSPBE.

With e = ρ(γλe + φ), and both lines using the old θ and w:

    θ += theta_step · [ρ(φᵀw)φ − γ(1 − λ)(eᵀw)φ′]
    w += w_step     · [δe − (φᵀw)φ]

It converges to A⁻¹b under TDC's conditions, usually more slowly: θ hears of δ only through w.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.agents.tdc import TDC
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled
from asyncrl.jit.vectors import add


@compiled
class GTD2Rule(NamedTuple):
    theta: np.ndarray
    w: np.ndarray

    def update(self, x: Sample) -> None:
        e, alpha, beta = x.trace(1.0), x.theta_step, x.w_step
        e_w, phi_w = e.dot(self.w), x.phi.dot(self.w)
        correction = x.discount * (1 - x.lam) * e_w
        add(self.theta, x.phi.times(alpha * x.rho * phi_w), x.next_phi.times(-alpha * correction))
        add(self.w, e.times(beta * x.delta), x.phi.times(-beta * phi_w))


class GTD2(TDC):
    """TDC's forerunner, with the same mean path."""

    is_gradient = True

    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> GTD2Rule:
        return GTD2Rule(theta, w)
