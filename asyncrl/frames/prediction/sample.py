"""The compiled frame around a prediction rule: behaviour, importance weight, clock and traces."""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.linear.clock import Clock
from asyncrl.frames.linear.frame import LinearRule, Traces
from asyncrl.frames.prediction.average import Average, LastIterate
from asyncrl.frames.prediction.feature_clocks import FeatureClocks
from asyncrl.frames.prediction.warm_start import WarmStart
from asyncrl.frames.run import Transition
from asyncrl.jit import Records, compiled, rows
from asyncrl.jit.lanes import WIDEST, prefetch
from asyncrl.jit.primitives import multiply_add
from asyncrl.jit.vectors import FeatureMatrix, Vector

_MOST_FETCHED = 96  # features; past that, the processor sees the pattern


@compiled
class Sample(NamedTuple):
    """One transition, as a linear rule sees it."""

    phi: Vector
    next_phi: Vector
    rho: float
    reward: float
    delta: float  # r + γθᵀφ′ − θᵀφ
    discount: float  # γ, or 0 if the episode terminated
    gamma: float
    lam: float
    theta_step: float
    w_step: float
    unit: float  # what a scaled w_step was divided by, or 1
    first: bool  # of its episode or stream
    stream: int
    traces: Traces

    def trace(self, emphasis: float) -> Vector:
        """e ← ρ·(γλe + emphasis·φ). Call it once per update."""
        decay = 0.0 if self.first else self.gamma * self.lam
        return self.traces.accumulate(self.stream, decay, self.phi.times(emphasis), self.rho)


@compiled
class OffPolicy(NamedTuple):
    rule: LinearRule
    features: FeatureMatrix
    norms: np.ndarray  # each row's ‖φ‖²
    table: Records  # each row's `target`, `behavior` with its `cumulative`, and `visits`
    traces: Traces
    clock: Clock | FeatureClocks
    average: LastIterate | Average | WarmStart
    gamma: float
    lam: float
    acts_on_target: bool

    def act(self, state: int, u: float) -> int:
        row = self.table[np.uint64(state)]
        if self.acts_on_target:
            return rows.sample(row.target, 0.0, row.target, u)
        return rows.quantile(row.cumulative, u)

    def expect(self, state: int) -> None:
        prefetch(self.table, state)
        values = self.features.vector(state).values
        for i in range(0, min(len(values), _MOST_FETCHED), WIDEST):
            prefetch(values, i)

    def update(self, step: Transition) -> float:
        state, action = np.uint64(step.state), np.uint64(step.action)
        row, theta = self.table[state], self.rule.theta
        row.visits[action] += 1
        rho = row.target[action] / (step.behavior_prob or row.behavior[action])
        norm = max(self.norms[state], self.norms[np.uint64(step.next_state)])
        alpha, beta = self.clock.tick(norm, rho, step)
        phi, next_phi = self.features.vector(step.state), self.features.vector(step.next_state)
        discount = 0.0 if step.terminated else self.gamma
        delta = multiply_add(discount, next_phi.dot(theta), step.reward - phi.dot(theta))
        beta, unit = beta * self.average.w_share(), self.clock.w_unit()
        self.rule.update(
            Sample(
                phi, next_phi, rho, step.reward, delta, discount, self.gamma, self.lam,
                alpha, beta, unit, step.first, step.stream, self.traces,
            )
        )  # fmt: skip
        self.average.follow(theta, self.clock.n_updates(), phi, rho, step)
        return delta
