"""TD with regularised corrections (Ghiassian et al. 2020): TDC with a w that also decays.

With e = ρ(γλe + φ), and both lines using the old θ and w:

    θ += theta_step · [δe − γ(1 − λ)(eᵀw)φ′]
    w += w_step     · [δe − (φᵀw)φ − βw]

β = 0 is TDC, and a large β is TD. The limit is TDC's, on one timescale if need be.
"""

from typing import Any, NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.agents.off_policy import Sample
from asyncrl.agents.prediction import PredictionAgent
from asyncrl.jit import compiled, flush
from asyncrl.jit.vectors import add
from asyncrl.schedules import PowerLaw


@compiled
class TDRCRule(NamedTuple):
    theta: np.ndarray
    w: np.ndarray  # divided by `shrinkage`, so that decay costs one product however long w is
    shrinkage: np.ndarray
    beta: float

    def update(self, x: Sample) -> None:
        e, alpha, shrinkage = x.trace(1.0), x.theta_step, self.shrinkage[0]
        e_w, phi_w = shrinkage * e.dot(self.w), shrinkage * x.phi.dot(self.w)
        correction = x.discount * (1 - x.lam) * e_w
        add(self.theta, e.times(alpha * x.delta), x.next_phi.times(-alpha * correction))
        shrinkage *= 1 - x.w_step * self.beta * x.unit
        if not 1e-40 < abs(shrinkage) < 1e40:
            for i in range(len(self.w)):
                self.w[i] = flush(self.w[i] * shrinkage)
            shrinkage = 1.0
        step, self.shrinkage[0] = x.w_step / shrinkage, shrinkage
        add(self.w, e.times(step * x.delta), x.phi.times(-step * phi_w))

    def _current(self) -> dict[str, np.ndarray]:
        return {"theta": self.theta, "w": self.w * self.shrinkage}


class TDRC(PredictionAgent):
    """Nearly as fast as TD where that works, and sound where it does not. See PredictionAgent.

    With the default `w_step`, `beta` is in units of max‖φ‖², like the step itself.
    """

    def __init__(self, *arguments: Any, beta: float = 1.0, **keywords: Any) -> None:
        self.beta = validation.number("beta", beta, low=0)
        super().__init__(*arguments, **keywords)

    def make_rule(self, theta: np.ndarray, w: np.ndarray) -> TDRCRule:
        return TDRCRule(theta, w, np.ones(1), self.beta)

    def default_steps(self) -> dict[str, PowerLaw]:
        step = self.default_theta_step(power=1)
        return {"theta_step": step, "w_step": step}

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        pace = self.core.learner.pace
        unit = pace.clocks["max_norm"][0] if pace.scales_w else 1.0
        ridge = self.beta * unit * np.eye(len(A))
        return (A.T + ridge) @ np.linalg.pinv(C + ridge, hermitian=True)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"beta": self.beta}
