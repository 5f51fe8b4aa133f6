"""The compiled frame around a prediction rule: behaviour, importance weight, clock and traces."""

from typing import Any, NamedTuple

import numpy as np

from asyncrl.jit import Records, compiled, inline, rows
from asyncrl.jit.primitives import as_float, multiply_add
from asyncrl.jit.vectors import Vector
from asyncrl.loops.kernels import Transition
from asyncrl.schedules import StepSizes

CLOCK = np.dtype([("n", np.int64), ("max_norm", np.float64), ("max_rho", np.float64)], align=True)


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
    traces: Any

    def trace(self, emphasis: float) -> Vector:
        """e ← ρ·(γλe + emphasis·φ). Call it once per update."""
        decay = 0.0 if self.first else self.gamma * self.lam
        return self.traces.accumulate(self.stream, decay, self.phi.times(emphasis), self.rho)


@compiled
class Pace(NamedTuple):
    """The global clock and its two schedules. A ScaledPowerLaw is divided by running maxima."""

    clocks: Records
    theta_steps: StepSizes
    w_steps: StepSizes
    scales_theta: bool
    scales_w: bool
    memory: float  # how much of the last step's weight a trace carries over
    weights: np.ndarray  # each stream's ρ, compounded as in its trace

    def tick(self, norm: float, rho: float, step: Transition) -> tuple[float, float]:
        if self.memory:
            rho *= 1.0 if step.first else 1.0 + self.memory * self.weights[step.stream]
            self.weights[step.stream] = rho
        clock = self.clocks[0]
        clock.n += 1
        if norm > clock.max_norm or rho > clock.max_rho:
            clock.max_norm, clock.max_rho = max(clock.max_norm, norm), max(clock.max_rho, rho)
        n, max_norm = as_float(clock.n), clock.max_norm
        theta_step = _scaled(self.theta_steps.at(n), self.scales_theta, max_norm * clock.max_rho)
        return theta_step, _scaled(self.w_steps.at(n), self.scales_w, max_norm)


@inline
def _scaled(step: float, scales: bool, maximum: float) -> float:
    return step / maximum if scales and maximum > 0 else step


@compiled
class OffPolicy(NamedTuple):
    rule: Any
    features: Any
    norms: np.ndarray  # each row's ‖φ‖²
    table: Records  # each row's `target`, `behavior` with its `cumulative`, and `visits`
    traces: Any
    pace: Pace
    gamma: float
    lam: float
    acts_on_target: bool

    def act(self, state: int, u: float) -> int:
        row = self.table[np.uint64(state)]
        if self.acts_on_target:
            return rows.sample(row.target, 0.0, row.target, u)
        return rows.quantile(row.cumulative, u)

    def update(self, step: Transition) -> float:
        state, action = np.uint64(step.state), np.uint64(step.action)
        row, theta = self.table[state], self.rule.theta
        row.visits[action] += 1
        rho = row.target[action] / (step.behavior_prob or row.behavior[action])
        norm = max(self.norms[state], self.norms[np.uint64(step.next_state)])
        alpha, beta = self.pace.tick(norm, rho, step)
        phi, next_phi = self.features.vector(step.state), self.features.vector(step.next_state)
        discount = 0.0 if step.terminated else self.gamma
        delta = multiply_add(discount, next_phi.dot(theta), step.reward - phi.dot(theta))
        unit = self.pace.clocks[0].max_norm if self.pace.scales_w else 1.0
        self.rule.update(
            Sample(
                phi, next_phi, rho, step.reward, delta, discount, self.gamma, self.lam,
                alpha, beta, unit, step.first, step.stream, self.traces,
            )
        )  # fmt: skip
        return delta
