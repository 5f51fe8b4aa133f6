"""The model of a log's counts: each outcome with its frequency and its mean reward."""

from typing import Any

import numpy as np

from asyncrl.mdp.transitions import Transitions
from asyncrl.trajectory import Trajectory


def from_trajectory(log: Trajectory) -> dict[str, Any]:
    """FiniteMDP's arguments, but for gamma.

    An action never taken in a state is illegal there, so a state never acted in is terminal.
    """
    if not isinstance(log, Trajectory) or not len(log):
        raise ValueError("from_trajectory needs a Trajectory with at least one row")
    if log.obs.dtype.kind == "f":
        raise ValueError("counting needs discrete states: group these observations into a few")
    starts, log = log.start_weights(), log.with_numbers_as_labels()
    n_states, n_actions = len(log.state_labels or ()), len(log.action_labels or ())
    pairs = log.obs * n_actions + log.action
    keys = (pairs * n_states + log.next_obs) * 2 + log.terminated
    _, examples, outcomes, counts = np.unique(keys, True, True, True)
    _, places, tries = np.unique(pairs, return_inverse=True, return_counts=True)
    lists = Transitions.from_columns(
        n_states * n_actions,
        pairs[examples],
        log.next_obs[examples],
        counts / tries[places[examples]],
        np.bincount(outcomes, log.reward) / counts,
        log.terminated[examples],
    )
    tried = lists.counts.reshape(n_states, n_actions) > 0
    return {
        "P": lists,
        "R": None,
        "initial": np.bincount(log.obs, starts, n_states),
        "terminal": ~tried.any(axis=1),
        "action_mask": tried,
        "state_labels": log.state_labels,
        "action_labels": log.action_labels,
    }
