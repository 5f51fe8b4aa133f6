"""Policies that are Python functions, asked about one observation at a time.

Checking an answer with NumPy costs more than a step of the environment. Most functions give only a
few distinct answers, so each is checked once and its rows are kept.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from asyncrl import given_policy, policies
from asyncrl.aliases import Policy
from asyncrl.frames.fields import State
from asyncrl.spaces import WHOLE, Numbering

_MOST_KEPT = 1024


class KnownAnswers:
    """Starts a borrowed row afresh, with its policies. No `behavior` means uniform."""

    def __init__(self, target: Policy, behavior: Policy, actions: Numbering, state: State) -> None:
        self._target, self._behavior, self._actions = target, behavior, actions
        self._layout = state.table.dtype
        self._table = state.table.view(float).reshape(len(state.table), -1)  # quicker to write to
        self._rows: dict[Hashable, np.ndarray] = {}
        given = [target] if behavior is None else [target, behavior]
        self.can_ask = all(map(given_policy.is_plain_function, given))

    def write(self, row: int, obs: np.ndarray) -> None:
        wanted = played = self._target(obs)
        key: Hashable = wanted if type(wanted) in WHOLE else _key(wanted := np.array(wanted))
        if self._behavior is not None and self._behavior is not self._target:
            played = self._behavior(obs)
            key = key, played if type(played) in WHOLE else _key(np.asarray(played))
        if (rows := self._rows.get(key)) is None:
            rows = self._checked(wanted, played, obs)
            if len(self._rows) < _MOST_KEPT:
                self._rows[key] = rows
        self._table[row] = rows

    def _checked(self, wanted: Any, played: Any, obs: np.ndarray) -> np.ndarray:
        target = policies.tabulate("target_policy", lambda _: wanted, [obs], self._actions)
        if self._behavior is None:
            behavior = policies.uniform(np.ones(target.shape))
        else:
            behavior = policies.tabulate("behavior_policy", lambda _: played, [obs], self._actions)
        policies.check_coverage(target, behavior, [obs])
        row = np.zeros(1, self._layout)
        row["target"], row["behavior"] = target, behavior
        row["cumulative"] = policies.cumulative(behavior)
        return row.view(float)


def _key(answer: np.ndarray) -> Hashable:
    return answer.dtype, answer.shape, answer.tobytes()
