"""TD with regularised corrections (Ghiassian et al. 2020): TDC with a w that also decays.

With e = ρ(γλe + φ), and both lines using the old θ and w:

    θ += theta_step · [δe − γ(1 − λ)(eᵀw)φ′]
    w += w_step     · [δe − (φᵀw)φ − βw]

β = 0 is TDC, and a large β is TD. The limit is TDC's, on one timescale if need be.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Environment, Features, Policy
from asyncrl.files import PathLike
from asyncrl.frames.fields import per_run
from asyncrl.frames.prediction.default_steps import Scales, for_one_timescale
from asyncrl.frames.prediction.sample import Sample
from asyncrl.jit import compiled, flush
from asyncrl.jit.vectors import add
from asyncrl.schedules import PowerLaw, Step
from asyncrl.training.prediction import PredictionAgent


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
    """Nearly as fast as TD where that works, and sound where it does not.

    The other arguments are TDC's. With the default `w_step`, `beta` is in units of max‖φ‖².
    """

    extends_td = True
    fields = {"shrinkage": per_run(1.0)}

    def __init__(
        self,
        env: Environment,
        features: Features = None,
        target_policy: Policy = None,
        behavior_policy: Policy = None,
        gamma: float | None = None,
        theta_step: Step | None = None,
        w_step: Step | None = None,
        theta0: ArrayLike | None = None,
        lam: float = 0.0,
        seed: int | None = None,
        tensorboard_log: PathLike | None = None,
        engine: str = "auto",
        verbose: int = 0,
        device: object = "auto",
        *,
        beta: float = 1.0,
    ) -> None:
        self._beta = validation.number("beta", beta, low=0)
        super().__init__(
            env, features, target_policy, behavior_policy, gamma, theta_step, w_step, theta0, lam,
            seed, tensorboard_log, engine, verbose,
        )  # fmt: skip

    @property
    def beta(self) -> float:
        return self._beta

    def make_rule(self, theta: np.ndarray, w: np.ndarray, shrinkage: np.ndarray) -> TDRCRule:
        return TDRCRule(theta, w, shrinkage, self.beta)

    def default_steps(self, scales: Scales) -> dict[str, PowerLaw]:
        return for_one_timescale(scales)

    def gain(self, A: np.ndarray, C: np.ndarray) -> np.ndarray:
        given, acting = self.step_sizes["w_step"].initial, self.effective_steps["w_step"].initial
        ridge = self.beta * (given / acting if acting else 1.0) * np.eye(len(A))
        return (A.T + ridge) @ np.linalg.pinv(C + ridge, hermitian=True)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"beta": self.beta}
