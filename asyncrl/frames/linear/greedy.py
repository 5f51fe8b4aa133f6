"""The linear frame for control: a weight vector per action, and ε-greedy behaviour."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import policies, validation
from asyncrl.aliases import Arrays, Element, Features
from asyncrl.frames.base import Rows, Snapshot, recommended, split_seed
from asyncrl.frames.fields import Field, State, per_pair
from asyncrl.frames.linear.clock import Clock, are_scaled
from asyncrl.frames.linear.encoding import Encoding
from asyncrl.frames.linear.frame import LinearFrame, LinearRule
from asyncrl.frames.run import Learner, Transition
from asyncrl.jit import Records, compiled, inline, rows
from asyncrl.jit.vectors import FeatureMatrix, Vector
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw


class Choice(NamedTuple):
    """One transition, as a linear control rule sees it."""

    phi: Vector
    next_phi: Vector
    action: int
    best_action: int  # in the next state
    delta: float  # r + γθ[best_action]ᵀφ′ − θ[action]ᵀφ
    discount: float  # γ, or 0 if the episode terminated
    theta_step: float
    w_step: float


@compiled
class LinearControl(NamedTuple):
    rule: LinearRule
    features: FeatureMatrix
    norms: np.ndarray  # each row's ‖φ‖²
    table: Records  # each row's legal actions and visits, and room for its Q and π
    evidence: np.ndarray  # for each action, the sum of the features where it was taken
    clock: Clock
    gamma: float
    epsilon: float

    def act(self, state: int, u: float) -> int:
        row = _with_current_values(self, state)
        rows.set_to_best_response(row.pi, row.Q, row.uniform)
        return rows.sample(row.pi, self.epsilon, row.uniform, u)

    def update(self, step: Transition) -> float:
        s, a = step.state, step.action
        phi, next_phi = self.features.vector(s), self.features.vector(step.next_state)
        alpha, beta = self.clock.tick(max(self.norms[s], self.norms[step.next_state]), 1.0, step)
        there = _with_current_values(self, step.next_state)
        discount = 0.0 if step.terminated else self.gamma
        best = rows.best_action(there.Q, there.uniform)
        delta = step.reward + discount * there.Q[best] - phi.dot(self.rule.theta[a])
        self.rule.update(Choice(phi, next_phi, a, best, delta, discount, alpha, beta))
        self.table[s].visits[a] += 1
        phi.add_to(self.evidence[a])
        return delta


@inline
def _with_current_values(learner: LinearControl, state: int) -> Records:
    row, phi = learner.table[state], learner.features.vector(state)
    for action in range(len(row.Q)):
        row.Q[action] = phi.dot(learner.rule.theta[action])
    return row


class LinearControlFrame(LinearFrame):
    """Q and π are computed from θ when they are read."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        make_rule: Callable[[State], LinearRule],
        fields: Mapping[str, Field],
        steps: dict[str, PowerLaw],
        epsilon: float,
        theta0: ArrayLike | None,
        seed: int | None,
    ) -> None:
        layout = int(split_seed(seed)[3])
        encoding = Encoding(features, problem, are_scaled(steps), seed=layout)
        scratch = per_pair(1 / problem.actions.size)._replace(saved=False)
        row = dict.fromkeys(("Q", "pi", "uniform"), scratch)
        own = {
            "evidence": Field(("action", "feature")),
            "is_given": Field((1,), theta0 is not None, bool),
        }
        super().__init__(problem, encoding, make_rule, row | own | dict(fields), steps, seed)
        self.epsilon = epsilon
        self.tables |= {"Q", "pi"} if self.has_states else set()
        if theta0 is not None:
            first = validation.finite("theta0", theta0, (self.actions.size, encoding.n_features))
            self.rule.theta[:, : encoding.n_features] = first / encoding.units
        self.adopt(problem)
        self.learner = self.assemble()

    @property
    def n_parameters(self) -> int:
        return max(self.rule.theta.size, self.legal.size * self.has_states)

    def assemble(self) -> Learner:
        return self.encoding.feeding(self._control(self.epsilon), self.state)

    def greedy_learner(self) -> Learner:
        return self._control(epsilon=0.0)

    def follow_masks(self, states: Rows) -> None:
        self.state["uniform"][states] = policies.uniform(self.legal[states])
        if self.is_masked:
            self.encoding.listen(self._forget_masks)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.follow_masks(slice(None))
        if not self.state["evidence"].any():  # format version 1 had none, but w moves likewise
            self.state["evidence"][:] = self.rule.w

    def action_values(self, observations: Element) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Q, the legal actions, and those that Q is no placeholder for; of one state or many."""
        theta = self.encoding.to_view(self.rule.theta)
        Q = self.encoding.predict(theta.T, observations)
        states = self.encoding.observations.indices(observations) if self.has_states else None
        legal = np.ones(Q.shape, bool) if states is None else self.legal[states]
        overlap = self.encoding.predict(self._evidence, observations)
        return Q, legal, self._is_known(overlap, states)

    def probabilities(
        self, observations: Element, exploring: bool, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        Q, legal, tried = self.action_values(observations)
        legal, epsilon = legal if allowed is None else legal & allowed, self.epsilon * exploring
        best = recommended(np.zeros(Q.shape), Q, legal, tried | exploring)
        return (1 - epsilon) * best + epsilon * policies.uniform(legal)

    def parameters(self, states: Rows) -> Arrays:
        found, mdp = super().parameters(states), self.problem.mdp
        if self.has_states:
            with np.errstate(all="ignore"):  # a diverged θ is reported by whoever reads it
                Q = self.encoding.matrix[states] @ found["theta"].T
                if mdp is not None:
                    Q[mdp.terminal[states]] = 0
                tried = self._is_known(self.encoding.matrix[states] @ self._evidence, states)
                found |= {
                    "Q": Q,
                    "pi": recommended(np.zeros(Q.shape), Q, self.legal[states], tried),
                }
        return found

    def policy(self, snapshot: Snapshot) -> np.ndarray:
        return snapshot.parameters["pi"]

    def values(self, snapshot: Snapshot) -> np.ndarray:
        return np.einsum("sa,sa->s", snapshot.parameters["pi"], snapshot.parameters["Q"])

    def _control(self, epsilon: float) -> LinearControl:
        parts = (self.encoding.rows, self.encoding.norms, self.state.table)
        return LinearControl(
            self.rule, *parts, self.state["evidence"], self.clock, self.problem.gamma, epsilon
        )

    @property
    def _evidence(self) -> np.ndarray:
        return self.encoding.to_view(self.state["evidence"]).T

    def _is_known(self, overlap: np.ndarray, states: Rows | None) -> np.ndarray:
        """An action that was not tried here may have been where the features are alike."""
        is_known = (overlap != 0) | self.state["is_given"][0]
        return is_known if states is None else is_known | (self.state["visits"][states] > 0)
