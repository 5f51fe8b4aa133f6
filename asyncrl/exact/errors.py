"""How far a learner's parameters are from the exact answer, over the reachable states."""

from typing import Any

import numpy as np

from asyncrl.aliases import Matrix
from asyncrl.exact import chains
from asyncrl.exact.chains import reachable
from asyncrl.exact.fixed_point import FixedPoint
from asyncrl.exact.linear import sum_of_powers
from asyncrl.exact.solvers import solve
from asyncrl.exact.values import action_values, at_start, evaluate
from asyncrl.mdp import FiniteMDP
from asyncrl.policies import deterministic


class ReferencePolicy:
    """A policy to be judged against, and the scale of a regret against it.

    The scale is the smaller of the uniform policy's regret and the discounted sum of |r| that the
    policy meets. A ruinous action inflates only the first, and a shift of the rewards only the
    second. If the policy meets no reward, the least |r| in reach stands in for the sum.

    Args:
        epsilon: the probability with which every policy is taken to explore.
    """

    def __init__(self, mdp: FiniteMDP, pi: np.ndarray, epsilon: float = 0.0) -> None:
        self.mdp, self.pi, self._epsilon = mdp, pi, epsilon
        self.V = self.values(pi)
        self.value = at_start(mdp, self.V)
        if not np.isfinite(self.value):
            raise ValueError("at gamma = 1 no policy has a finite value at the start")
        self._noise = 1e-9 * float(np.abs(self.V[mdp.initial > 0]).max())
        self.uniform_regret = self.regret(self.values(mdp.uniform_policy))
        rewards = np.abs(mdp.R[reachable(mdp)])
        least = float(rewards[rewards > 0].min(initial=np.inf)) if rewards.any() else 1.0
        self.size = _absolute_return(mdp, pi) or least

    def values(self, pi: np.ndarray) -> np.ndarray:
        soft = (1 - self._epsilon) * pi + self._epsilon * self.mdp.uniform_policy
        try:
            return evaluate(self.mdp, soft if self._epsilon else pi)
        except ValueError:  # at γ = 1, a policy that has no value
            return np.full(self.mdp.n_states, -np.inf)

    def regret(self, V: np.ndarray) -> float:
        regret = self.value - at_start(self.mdp, V)
        return regret if regret > self._noise else 0.0

    def relative_regret(self, V: np.ndarray) -> float:
        return self.regret(V) / (min(self.uniform_regret, self.size) or self.size)


class ControlErrors:
    """With `epsilon`, the limit is the best policy that explores with that probability."""

    def __init__(self, mdp: FiniteMDP, epsilon: float = 0.0) -> None:
        self.mdp, self.solution = mdp, solve(mdp)
        self.optimum = self.limit = ReferencePolicy(mdp, self.solution.pi)
        self.states = reachable(mdp) & np.isfinite(self.optimum.V)
        if epsilon:
            self.limit = ReferencePolicy(
                mdp, _soft_optimum(mdp, self.solution.pi, epsilon), epsilon
            )

    def __call__(self, pi: np.ndarray, value: np.ndarray) -> dict[str, float]:
        optimum, V = self.optimum, self.optimum.values(pi)
        regret, misjudged = optimum.regret(V), np.abs(value - self.limit.V)
        stakes = optimum.uniform_regret or np.inf
        return {
            "relative_regret": optimum.relative_regret(V),
            "policy_loss": regret / stakes if regret < np.inf else regret,
            "regret": regret,
            "lyapunov_gap": float(np.maximum(optimum.V[self.states] - V[self.states], 0).sum()),
            "value_error": float(misjudged[self.states].max()),
            "start_value_error": self.start_value_error(value),
        }

    def start_value_error(self, value: np.ndarray) -> float:
        return at_start(self.mdp, np.abs(value - self.limit.V)) / self.limit.size


def _absolute_return(mdp: FiniteMDP, pi: np.ndarray) -> float:
    """The discounted sum of |r| from the start; exactly 0 if the policy meets no reward."""
    moves, sizes = chains.of_table(mdp, pi).moves, np.einsum("sa,sa->s", pi, np.abs(mdp.R))
    paid_ahead = chains.reached_from(moves.T, sizes > 0) if sizes.any() else sizes > 0
    live = chains.reached_from(moves, mdp.initial > 0) & paid_ahead
    if not live.any():
        return 0.0
    return float(mdp.initial[live] @ sum_of_powers(mdp.gamma * moves[live][:, live], sizes[live]))


def _soft_optimum(mdp: FiniteMDP, pi: np.ndarray, epsilon: float) -> np.ndarray:
    """The greedy part of the best ε-soft policy, by policy iteration."""
    while True:
        V = evaluate(mdp, (1 - epsilon) * pi + epsilon * mdp.uniform_policy)
        Q, margin = action_values(mdp, V), 1e-10 * np.abs(V[np.isfinite(V)]).max(initial=0)
        better = Q.max(axis=1) > np.where(pi > 0, Q, 0).sum(axis=1) + margin
        if not better.any():
            return pi
        pi = np.where(better[:, None], deterministic(Q.argmax(axis=1), mdp.n_actions), pi)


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
