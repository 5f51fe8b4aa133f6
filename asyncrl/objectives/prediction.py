"""The fixed point of linear temporal-difference learning."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import warnings
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from asyncrl import assumptions, exact
from asyncrl.aliases import Arrays
from asyncrl.assumptions import Finding
from asyncrl.exact.errors import PredictionErrors
from asyncrl.frames.base import Snapshot
from asyncrl.frames.prediction.frame import PredictionFrame
from asyncrl.objectives.base import TOLERANCE, Limit, Objective
from asyncrl.objectives.forecast import enough_steps
from asyncrl.objectives.mean_path import MeanPath

if TYPE_CHECKING:
    from asyncrl.training.prediction import PredictionAgent

_CHEAP_FEATURES = 512


class TDFixedPoint(Objective):
    """Reached along θ̇ = G·(b − Aθ), where the learner gives its gain G."""

    agent: PredictionAgent
    frame: PredictionFrame
    size_of_error = "relative_distance"

    def __init__(self, agent: PredictionAgent) -> None:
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
        [starts] = np.nonzero(self.mdp.initial)
        snapshot, weights = self.frame.snapshot(starts), self.mdp.initial[starts]
        errors, estimate = self.errors(snapshot), weights @ self.frame.values(snapshot)
        limit = weights @ self.answer.limit[starts]
        return errors["relative_distance"] <= TOLERANCE, (
            f"the values are {errors['relative_distance']:.2%} from the fixed point's, weighted by "
            f"visits (RMSPBE {errors['rmspbe']:.3g}; RMSVE {errors['rmsve']:.3g} from the true "
            f"values); at the start, {estimate:.5g} against {limit:.5g}"
        )

    def findings(self, planned: int, is_binding: bool) -> list[Finding]:
        frame, path = self.frame, self._mean_path()
        figure = f"the behaviour takes every action of the target; max rho = {frame.max_rho:.3g}"
        return [
            assumptions.irreducibility(self.mdp, frame.behavior, frame.episode_limit),
            Finding("coverage", True, figure),  # or the agent would have been refused
            *assumptions.nonsingular(self.answer.point),
            *([] if path is None else enough_steps(path, planned, is_binding, self._by_default)),
        ]

    def limit(self) -> Limit:
        if (path := self._mean_path()) is None:
            return super().limit()
        frame, point = self.frame, self.answer.point
        gain = path.to_user @ path.gain @ path.to_user.T

        def field(theta: np.ndarray) -> np.ndarray:
            return gain @ (point.b - point.A @ theta)

        def largest_error(theta: np.ndarray) -> float:
            errors = frame.encoding.matrix @ theta - self.answer.limit
            return float(np.abs(errors[point.distribution > 0]).max())

        def residual(theta: np.ndarray) -> float:
            """The MSPBE, with the equal weights that their own clocks give the features."""
            return float(np.square(frame.from_user(point.w(theta))).sum())

        if frame.holds_w:
            return Limit(field, np.zeros_like, largest_error)
        if frame.feature_clocks:
            return Limit(field, point.w, residual if self.agent.is_gradient else largest_error)
        return Limit(field, point.w, point.mspbe)

    def component_names(self) -> list[str]:
        return [f"θ[{i}]" for i in range(self.frame.encoding.n_features)]

    def _mean_path(self) -> MeanPath | None:
        """None if the learner gives no gain."""
        if self.agent.gain(np.eye(1), np.eye(1)) is None:
            return None
        return MeanPath(self.frame, self.mdp, self.answer, self.agent.gain)

    def _by_default(self) -> MeanPath:
        arguments = self.agent.arguments()
        arguments.update(dict.fromkeys(self.agent.step_names))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", assumptions.AssumptionWarning)
            other = type(self.agent)(self.problem, **arguments)
        return MeanPath(other.frame, self.mdp, self.answer, other.gain)
