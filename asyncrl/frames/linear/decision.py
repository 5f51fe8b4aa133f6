"""The compiled frame around an actor-critic rule: the softmax policy, δ and the step sizes."""

import math
from typing import Any, NamedTuple

import numpy as np

from asyncrl.frames.run import Transition
from asyncrl.jit import Records, columns, compiled, inline
from asyncrl.jit.columns import ColumnTraces
from asyncrl.jit.primitives import NEGLIGIBLE, as_float, flush
from asyncrl.jit.rows import Row
from asyncrl.jit.vectors import FeatureMatrix, Vector
from asyncrl.schedules import StepSizes

type Rule = Any  # a compiled NamedTuple with a field `weights` and a method `update(decision)`

# These shape a ScaledPowerLaw of the actor's, and nothing else.
_HEAD_START = 4000.0  # steps of the critic's, over which the actor's step rises from 0
_ERRORS_AVERAGED = 5000.0  # in the mean square of δ
_PULL, _PULL_HALVES_AT = 0.004, 2e5  # toward the uniform policy, per unit of preference


def dial_type(n_actions: int) -> np.dtype[np.void]:
    """The clock, and room for the rows of one step."""
    rows = [
        (name, *columns.row_type(n_actions + 1)) for name in ("outputs", "pi", "score", "gains")
    ]
    return np.dtype([*rows, ("n", "i8"), ("max_norm", "f8"), ("mean_square", "f8")], align=True)


class Decision(NamedTuple):
    """One transition, as an actor-critic rule sees it."""

    phi: Vector
    action: int
    n_actions: int
    pi: Row
    delta: float  # r + γwᵀφ′ − wᵀφ
    rho: float  # 1, unless another policy chose the action
    decay: float  # γλ, or 0 at the start of an episode
    actor_step: float
    critic_step: float
    traces: ColumnTraces
    stream: int
    score: Row  # this and the next are for the rule to fill
    gains: Row


@compiled
class OnPolicy(NamedTuple):
    rule: Rule
    features: FeatureMatrix
    norms: np.ndarray  # each row's ‖φ‖²
    legal: np.ndarray
    table: Records  # each row's visits
    taken: np.ndarray  # whether each action ever was
    traces: ColumnTraces
    dials: Records
    actor_steps: StepSizes
    critic_steps: StepSizes
    scales_actor: bool
    scales_critic: bool
    gamma: float
    lam: float
    is_greedy: bool

    def act(self, state: int, u: float) -> int:
        pi, best = self.dials[0].pi, _set_policy(self, state)
        if not self.is_greedy:
            for action in range(self.legal.shape[1]):
                u -= pi[action]
                if u < 0:
                    return action
        return best

    def update(self, step: Transition) -> float:
        dial, weights, n_actions = self.dials[0], self.rule.weights, self.legal.shape[1]
        columns.dot(weights, self.features.vector(step.next_state), dial.outputs)
        ahead = 0.0 if step.terminated else self.gamma * dial.outputs[n_actions]
        _set_policy(self, step.state)
        phi, delta = self.features.vector(step.state), step.reward + ahead - dial.outputs[n_actions]
        rho = min(dial.pi[step.action] / step.behavior_prob, 1.0) if step.behavior_prob else 1.0
        self.table[step.state].visits[step.action] += 1
        self.taken[step.action] = True

        dial.n += 1
        dial.max_norm = max(dial.max_norm, self.norms[step.state], self.norms[step.next_state])
        n, per_norm = as_float(dial.n), 1 / dial.max_norm if dial.max_norm else 0.0
        critic_step = self.critic_steps.at(n) * (per_norm if self.scales_critic else 1.0)
        actor_step = self.actor_steps.at(n)
        if self.scales_actor:
            actor_step *= per_norm * min(n / _HEAD_START, 1.0) ** 2
            _pull(self, step.state, phi, actor_step * _PULL / (1 + n / _PULL_HALVES_AT))
            square = dial.mean_square + (delta * delta - dial.mean_square) / min(
                n, _ERRORS_AVERAGED
            )
            dial.mean_square = flush(square)
            actor_step /= math.sqrt(square + NEGLIGIBLE)
        decay = 0.0 if step.first else self.gamma * self.lam
        self.rule.update(
            Decision(
                phi, step.action, n_actions, dial.pi, delta, rho, decay, actor_step, critic_step,
                self.traces, step.stream, dial.score, dial.gains,
            )
        )  # fmt: skip
        return delta


@inline
def _set_policy(own: OnPolicy, state: int) -> int:
    """Fill in the state's outputs and π, and return its first most likely action."""
    outputs, pi, legal = own.dials[0].outputs, own.dials[0].pi, own.legal[state]
    columns.dot(own.rule.weights, own.features.vector(state), outputs)
    best, total = 0, 0.0
    for action in range(len(legal)):
        if legal[action] and (not legal[best] or outputs[action] > outputs[best]):
            best = action
    for action in range(len(legal)):
        pi[action] = flush(math.exp(outputs[action] - outputs[best])) if legal[action] else 0.0
        total += pi[action]
    for action in range(len(legal)):
        pi[action] /= total
    return best


@inline
def _pull(own: OnPolicy, state: int, phi: Vector, rate: float) -> None:
    """Shrink the differences between preferences, or π would stop trying actions too soon."""
    outputs, change, legal = own.dials[0].outputs, own.dials[0].gains, own.legal[state]
    total, n_legal = 0.0, 0.0
    for action in range(len(legal)):
        total += outputs[action] * legal[action]
        n_legal += legal[action]
    for action in range(len(legal)):
        change[action] = rate * (total / n_legal - outputs[action]) * legal[action]
    change[len(legal)] = 0.0
    columns.add_outer(own.rule.weights, phi, change)
