"""Backups in a chosen order, each as if the action were repeated until the state is left."""

from typing import NamedTuple

import numpy as np

from asyncrl.exact.blocks import fetch
from asyncrl.exact.rows import Rows, entries
from asyncrl.jit import Kernel
from asyncrl.jit.lanes import prefetch
from asyncrl.jit.primitives import choose
from asyncrl.mdp import FiniteMDP


class Relaxation(NamedTuple):
    rows: Rows
    rewards: np.ndarray  # −inf for actions that are not allowed
    ending: np.ndarray
    stopping: np.ndarray  # the value of one more action, numbered after the last
    gamma: float

    @classmethod
    def of(cls, mdp: FiniteMDP, allowed: np.ndarray, can_stop: np.ndarray) -> Relaxation:
        rewards, stopping = np.where(allowed, mdp.R, -np.inf), np.where(can_stop, 0.0, -np.inf)
        return cls(Rows.of(mdp.continuation), rewards, mdp.end_probability, stopping, mdp.gamma)

    def sweep(
        self,
        order: np.ndarray,
        V: np.ndarray,
        actions: np.ndarray,
        margin: float,
        offset: float = 0.0,
        in_place: bool = True,
    ) -> float:
        """Update `V` and `actions`, and return the greatest change in V.

        A new action must win by `margin`, and `offset` comes off every reward. In place, each
        backup sees those before it (Gauss–Seidel).
        """
        return _sweep(self, order, V if in_place else V.copy(), V, actions, margin, offset)


@Kernel
def _sweep(
    model: Relaxation,
    order: np.ndarray,
    V: np.ndarray,
    out: np.ndarray,
    actions: np.ndarray,
    margin: float,
    offset: float,
) -> float:
    rows, gamma, n_actions, change = model.rows, model.gamma, model.rewards.shape[1], 0.0
    for place in range(len(order)):
        state, coming = order[place], order[min(place + 4, len(order) - 1)] * n_actions
        fetch(rows, coming)
        prefetch(model.rewards, coming)
        prefetch(model.ending, coming)
        best, choice, kept = model.stopping[state], n_actions, model.stopping[state]
        for action in range(n_actions):
            ahead, leaving = 0.0, model.ending[state, action]
            for k in entries(rows, state * n_actions + action):
                chance = choose(np.int64(rows.targets[k]) != state, rows.weights[k], 0.0)
                ahead, leaving = ahead + chance * V[rows.targets[k]], leaving + chance
            gained = model.rewards[state, action] - offset + gamma * ahead
            value = gained / (1 - gamma + gamma * leaving)  # NaN, and never best, if both are 0
            choice, best = choose(value > best, action, choice), choose(value > best, value, best)
            kept = choose(action == actions[state], value, kept)
        change = max(change, abs(best - V[state]))
        out[state], actions[state] = best, choose(best > kept + margin, choice, actions[state])
    return change
