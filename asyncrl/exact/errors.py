"""How far a learner's parameters are from the exact answer, over the reachable states."""

from typing import Any

import numpy as np

from asyncrl.aliases import Matrix
from asyncrl.exact.chains import reachable
from asyncrl.exact.fixed_point import FixedPoint
from asyncrl.exact.solvers import solve
from asyncrl.exact.values import action_values, evaluate
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import greedy


class ControlErrors:
    """With `softness`, the values aim at the best policy that explores with that probability."""

    def __init__(self, mdp: FiniteMDP, softness: float = 0.0) -> None:
        self.mdp, self.solution, self.states = mdp, solve(mdp), reachable(mdp)
        self.limit = self._soft_optimum(softness) if softness else self.solution.V
        self.best = float(mdp.initial @ self.solution.V)
        self.baseline = float(mdp.initial @ evaluate(mdp, mdp.uniform_policy))
        self._noise = 4 * self.solution.error_bound + 1e-12 * np.abs(self.solution.V).max()

    def __call__(self, pi: np.ndarray, value: np.ndarray) -> dict[str, float]:
        try:
            shortfall = np.maximum(self.solution.V - evaluate(self.mdp, pi), 0)
        except ValueError:  # at γ = 1, a policy that pays for ever
            shortfall = np.where(self.states, np.inf, 0.0)
        starts, misjudged = self.mdp.initial > 0, np.abs(value - self.limit)
        regret = float(self.mdp.initial[starts] @ shortfall[starts])
        stakes, size = self.best - self.baseline, float(self.mdp.initial @ np.abs(self.limit))
        return {
            "policy_loss": regret / stakes if stakes > self._noise else 0.0,
            "regret": regret,
            "lyapunov_gap": float(shortfall[self.states].sum()),
            "value_error": float(misjudged[self.states].max()),
            "start_value_error": float(self.mdp.initial @ misjudged) / (max(size, stakes) or 1.0),
        }

    def _soft_optimum(self, softness: float) -> np.ndarray:
        mdp, V, last = self.mdp, self.solution.V, -np.inf
        while True:
            best = greedy(action_values(mdp, V), mdp.action_mask)
            V = evaluate(mdp, (1 - softness) * best + softness * mdp.uniform_policy)
            if V.sum() <= last + 1e-12 * np.abs(V).sum():
                return V
            last = V.sum()


class PredictionErrors:
    """Root mean squares under the behaviour's distribution, for one θ or a stack of them."""

    def __init__(
        self,
        mdp: FiniteMDP,
        features: Matrix,
        target: np.ndarray,
        point: FixedPoint,
        theta0: np.ndarray,
    ) -> None:
        self.point, self._features = point, features
        self.true_values, self.limit = evaluate(mdp, target), features @ point.theta
        size, start = self._norm(self.limit), self._norm(features @ theta0 - self.limit)
        # Where the limit is 0, as in Baird's example, judge against the distance at the start.
        self.scale = (size if size > 1e-9 * start else start) or 1.0

    def __call__(self, theta: np.ndarray) -> dict[str, Any]:
        values = (self._features @ theta.T).T
        distance = self._norm(values - self.limit)
        return {
            "rmspbe": np.sqrt(self.point.mspbe(theta)),
            "rmsve": self._norm(values - self.true_values),
            "distance": distance,
            "relative_distance": distance / self.scale,
        }

    def _norm(self, values: np.ndarray) -> Any:
        return np.sqrt(np.square(values) @ self.point.distribution)
