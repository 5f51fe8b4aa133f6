"""Compiled Bellman backups, on all cores when the model is large."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from asyncrl.jit import Kernel, inline
from asyncrl.mdp import FiniteMDP

_TRANSITIONS_PER_THREAD = 400_000


class _Rows(NamedTuple):
    offsets: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray


class Backups(contextlib.AbstractContextManager["Backups"]):
    """Updates `V`, and reports the least and the greatest change.

    With `in_place`, a backup sees the ones before it (Gauss–Seidel), in alternating order.
    """

    def __init__(self, mdp: FiniteMDP, V: np.ndarray) -> None:
        matrix, n_states = mdp.continuation, mdp.n_states
        rewards = np.where(mdp.action_mask, mdp.R, -np.inf).ravel()
        offsets, targets = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32)
        self._model = _Rows(offsets, targets, matrix.data, rewards)
        room = min(matrix.nnz, n_states * int(np.diff(matrix.indptr).max()))
        self._policy = _Rows(
            np.zeros(n_states + 1, np.uint32),
            np.empty(room, np.uint32),
            np.empty(room),
            np.empty(n_states),
        )
        self.V, self._spare, self.Q = V, np.empty(n_states), np.empty(mdp.R.shape)
        self.actions = np.zeros(n_states, np.int64)
        self._fixed = np.full(n_states, -1)
        self._gamma, self._backwards = mdp.gamma, False
        n_threads = max(1, min(os.cpu_count() or 1, matrix.nnz // _TRANSITIONS_PER_THREAD))
        self._spans = list(pairwise(n_states * k // n_threads for k in range(n_threads + 1)))
        self._pool = ThreadPoolExecutor(n_threads - 1) if n_threads > 1 else None
        common = (mdp.gamma, V, V, 0, 0, False)
        self._improve = _improve.bind(self._model, self.Q, self.actions, *common)
        self._follow = _follow.bind(self._policy, *common)
        self._select = _select.bind(self._model, self.actions, self._fixed, self._policy)

    def __exit__(self, *details: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def improve(self, in_place: bool = False) -> tuple[float, float]:
        """V ← max Q, which also sets `Q` and `actions`."""
        return self._sweep(self._improve, (self._model, self.Q, self.actions), in_place)

    def fix_policy(self) -> int:
        """Copy the rows of `actions` side by side for `follow`, and say how many are new."""
        return self._select(self._model, self.actions, self._fixed, self._policy)

    def follow(self, in_place: bool = False) -> tuple[float, float]:
        """V ← r + γ·P·V under the fixed policy."""
        return self._sweep(self._follow, (self._policy,), in_place)

    def _sweep(
        self, kernel: Callable[..., Any], tables: Any, in_place: bool
    ) -> tuple[float, float]:
        if in_place:
            self._backwards = not self._backwards
            return kernel(*tables, self._gamma, self.V, self.V, 0, len(self.V), self._backwards)
        arguments = (*tables, self._gamma, self.V, self._spare)
        self.V, self._spare = self._spare, self.V
        if self._pool is None:
            return kernel(*arguments, 0, len(self.V), False)
        others = [self._pool.submit(kernel, *arguments, *span, False) for span in self._spans[1:]]
        changes = [kernel(*arguments, *self._spans[0], False), *(job.result() for job in others)]
        return min(low for low, _ in changes), max(high for _, high in changes)


@inline
def _backup(rows: _Rows, row: np.uint64, gamma: float, V: np.ndarray) -> float:
    ahead = 0.0
    for k in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + np.uint64(1)])):
        ahead += rows.probabilities[k] * V[rows.targets[k]]
    return rows.rewards[row] + gamma * ahead


@Kernel
def _improve(
    model: _Rows,
    Q: np.ndarray,
    actions: np.ndarray,
    gamma: float,
    V: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
    backwards: bool,
) -> tuple[float, float]:
    low, high, n_actions = np.inf, -np.inf, np.uint64(Q.shape[1])
    for position in range(begin, end):
        state = np.uint64(end - 1 - position if backwards else position)
        best, choice = -np.inf, 0
        for action in range(Q.shape[1]):
            value = _backup(model, state * n_actions + np.uint64(action), gamma, V)
            Q[state, action] = value
            choice += (action - choice) * (value > best)  # no branch to mispredict
            best = max(best, value)
        low, high = min(low, best - V[state]), max(high, best - V[state])
        out[state], actions[state] = best, choice
    return low, high


@Kernel
def _follow(
    policy: _Rows,
    gamma: float,
    V: np.ndarray,
    out: np.ndarray,
    begin: int,
    end: int,
    backwards: bool,
) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for position in range(begin, end):
        state = np.uint64(end - 1 - position if backwards else position)
        value = _backup(policy, state, gamma, V)
        low, high = min(low, value - V[state]), max(high, value - V[state])
        out[state] = value
    return low, high


@Kernel
def _select(model: _Rows, actions: np.ndarray, fixed: np.ndarray, policy: _Rows) -> int:
    n_actions, n_changed, filled, has_moved = len(model.rewards) // len(actions), 0, 0, False
    for state in range(len(actions)):
        n_changed += actions[state] != fixed[state]
        if actions[state] == fixed[state] and not has_moved:
            filled = policy.offsets[state + 1]
            continue
        row = state * n_actions + actions[state]
        for k in range(np.uint64(model.offsets[row]), np.uint64(model.offsets[row + 1])):
            policy.targets[np.uint64(filled)] = model.targets[k]
            policy.probabilities[np.uint64(filled)] = model.probabilities[k]
            filled += 1
        has_moved = filled != policy.offsets[state + 1]
        policy.offsets[state + 1], policy.rewards[state] = filled, model.rewards[row]
        fixed[state] = actions[state]
    return n_changed
