"""The fixed point of linear temporal-difference learning."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from asyncrl import assumptions, exact
from asyncrl.aliases import Arrays
from asyncrl.assumptions import Finding
from asyncrl.exact.errors import PredictionErrors
from asyncrl.frames.base import Snapshot
from asyncrl.frames.prediction import PredictionFrame
from asyncrl.objectives.base import TOLERANCE, Limit, Objective
from asyncrl.objectives.forecast import enough_steps

if TYPE_CHECKING:
    from asyncrl.training.prediction import PredictionAgent

_CHEAP_FEATURES = 512


class TDFixedPoint(Objective):
    """Reached along θ̇ = G·(b − Aθ), where the learner gives its gain G."""

    agent: "PredictionAgent"
    frame: PredictionFrame
    size_of_error = "relative_distance"

    def __init__(self, agent: "PredictionAgent") -> None:
        super().__init__(agent)
        self.is_cheap = self.frame.encoding.n_features <= _CHEAP_FEATURES
        if len(agent.step_names) == 2:
            self.iterates = (("theta", "theta_step"), ("w", "w_step"))

    @cached_property
    def answer(self) -> PredictionErrors:
        frame = self.frame
        problem = (self.mdp, frame.encoding.matrix, frame.target)
        point = exact.td_fixed_point(
            *problem, frame.behavior, frame.episode_limit, lam=frame.lam, emphatic=frame.is_emphatic
        )
        return PredictionErrors(*problem, point, frame.theta0)

    def errors(self, snapshot: Snapshot) -> dict[str, float]:
        return self.answer(snapshot.parameters["theta"])

    def curves(self, history: list[Snapshot]) -> Arrays:
        return self.answer(np.array([snapshot.parameters["theta"] for snapshot in history]))

    def judge(self) -> tuple[bool, str]:
        errors = self.errors(self.frame.snapshot(slice(0)))
        return errors["relative_distance"] <= TOLERANCE, (
            f"the values are {errors['relative_distance']:.2%} from the fixed point's "
            f"(RMSPBE {errors['rmspbe']:.3g}; RMSVE {errors['rmsve']:.3g} from the true values)"
        )

    def findings(self, planned: int, is_binding: bool) -> list[Finding]:
        frame, gain = self.frame, self._gain()
        figure = f"the behaviour takes every action of the target; max rho = {frame.max_rho:.3g}"
        return [
            assumptions.irreducibility(self.mdp, frame.behavior, frame.episode_limit),
            Finding("coverage", True, figure),  # or the agent would have been refused
            *assumptions.nonsingular(self.answer.point),
            *([] if gain is None else enough_steps(frame, self.answer, gain, planned, is_binding)),
        ]

    def limit(self) -> Limit:
        if (gain := self._gain()) is None:
            return super().limit()
        point = self.answer.point
        return Limit(lambda theta: gain @ (point.b - point.A @ theta), point.w, point.mspbe)

    def component_names(self) -> list[str]:
        return super().component_names()[: self.frame.encoding.n_features]

    def _gain(self) -> np.ndarray | None:
        """G in the user's units."""
        point, units = self.answer.point, np.outer(*[self.frame.encoding.units] * 2)
        gain = self.agent.gain(point.A * units, point.C * units)
        return None if gain is None else gain * units
