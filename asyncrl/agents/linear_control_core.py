"""Control with a linear Q: the tabular core, with Q and π computed from θ when they are read."""

from typing import Any

import numpy as np

from asyncrl import policies, validation
from asyncrl.agents import default_steps, linear
from asyncrl.agents.control_core import ControlCore
from asyncrl.agents.core import EVERYWHERE, StepReader, copy_into
from asyncrl.agents.encoding import Encoding
from asyncrl.aliases import Arrays, Element, Features
from asyncrl.jit.vectors import NoTraces
from asyncrl.schedules import PowerLaw


class LinearControlCore(ControlCore):
    def build_linear(
        self, rule: Any, features: Features, steps: dict[str, PowerLaw], theta0: Any
    ) -> None:
        scaled = default_steps.are_scaled(steps)
        self.encoding = encoding = Encoding(features, self.world, scaled, self._forget_masks)
        self.observations, self.steps = encoding.observations, steps
        self.make_table(self.observations.size)
        theta, w = encoding.zeros(2, self.actions.size)
        if theta0 is not None:
            shape = (self.actions.size, encoding.n_features)
            theta[:, : shape[1]] = validation.finite("theta0", theta0, shape) / encoding.units
        pace = linear.make_pace(steps, encoding.norms.max(), 1.0, memory=0.0, n_streams=0)
        parts = (encoding.rows, encoding.norms, self.table, pace)
        self.learner = rule(theta, w, *parts, self.gamma, self.epsilon)

    @property
    def n_parameters(self) -> int:
        return max(self.learner.theta.size, self.legal.size * self.is_finite)

    def action_values(self, observations: Element) -> tuple[np.ndarray, np.ndarray]:
        """Q and the legal actions, for one observation or a batch."""
        Q = self.encoding.predict(self.encoding.to_user(self.learner.theta).T, observations)
        if self.is_finite:
            return Q, self.legal[self.observations.indices(observations)]
        return Q, np.ones(Q.shape, bool)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: Any = None
    ) -> np.ndarray:
        Q, legal = self.action_values(observations)
        legal, epsilon = legal if allowed is None else legal & allowed, self.epsilon * exploring
        return (1 - epsilon) * policies.greedy(Q, legal) + epsilon * policies.uniform(legal)

    def parameters(self, states: Any = EVERYWHERE) -> Arrays:
        to_user = self.encoding.to_user
        found = {"theta": to_user(self.learner.theta), "w": to_user(self.learner.w)}
        if self.is_finite:
            with np.errstate(all="ignore"):  # a diverged θ is reported by whoever reads it
                Q = self.encoding.matrix[states] @ found["theta"].T
                if self.mdp is not None:
                    Q[self.mdp.terminal[states]] = 0
                found |= {"Q": Q, "pi": policies.greedy(Q, self.legal[states])}
        return found

    def effective_steps(self) -> dict[str, PowerLaw]:
        return linear.unscaled(self.steps, self.learner.pace)

    def step_sizes(self) -> StepReader:
        return linear.step_sizes(self.steps, self.learner.pace)

    def arrays(self) -> Arrays:
        tables = {"visits": self.column("visits"), "legal": self.legal} if self.is_finite else {}
        return tables | linear.arrays(*self._parts())

    def restore(self, arrays: Arrays) -> None:
        if self.is_finite:
            copy_into(self.column("visits"), "visits", arrays)
            self.restore_legal(arrays["legal"])
        linear.restore(arrays, *self._parts())

    def _parts(self) -> tuple[Any, Any, Any, Encoding]:
        weights = self.learner._replace(norms=None, table=None)
        return weights, self.learner.pace, NoTraces(), self.encoding

    def _forget_masks(self, rows: slice, observations: np.ndarray) -> None:
        if self.is_masked:
            self.legal[rows], self.column("uniform")[rows] = True, 1 / self.actions.size
