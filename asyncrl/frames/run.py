"""What passes between a compiled driver and a frame: transitions, and where the run stands."""

from typing import NamedTuple, Protocol

import numpy as np

from asyncrl.jit import Records, aligned_zeros

NOWHERE = -1  # the state of a stream that is between episodes
EPISODES_KEPT = 100  # as in Stable-Baselines3's rollout/ep_rew_mean

_STREAM = np.dtype(
    [
        ("state", np.int64),
        ("length", np.int64),
        ("total", np.float64),
        # The rest is for frames/tabular/explorer.py.
        ("least_length", np.int64),  # of an episode that is restarted for want of a time limit
        ("kind", np.int64),  # of the present stretch
        ("left", np.int64),  # its steps to come
        ("credit", np.float64),  # the greedy steps that are due
        ("chosen", np.int64),  # the greedy action under way
        ("elapsed", np.int64),  # the steps of the greedy episode
        ("earned", np.float64),  # its return
        ("counts", np.bool_),  # whether all its actions were the greedy ones
    ],
    align=True,
)
_TALLY = np.dtype(
    [
        ("steps", np.int64),
        ("error", np.float64),
        ("seed", np.uint64),
        ("episodes", np.uint64),
        ("returns", np.float64, EPISODES_KEPT),
        ("lengths", np.int64, EPISODES_KEPT),
    ],
    align=True,
)


class Transition(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool
    first: bool  # of its episode or stream: traces start afresh
    stream: int  # which of several environments it comes from
    behavior_prob: float  # 0 if the learner's own behaviour chose the action


class Learner(Protocol):
    """One that acts differently in each stream also has `behave(state, stream, u)`.

    One with much to read in each state may have `expect(state)`, to start fetching it.
    """

    def act(self, state: int, u: float) -> int:
        """The action to take, given a uniform draw."""

    def update(self, step: Transition) -> float:
        """Learn in place, and return the TD error."""


class Run(NamedTuple):
    """Where each stream of experience stands, and the counters that they share."""

    streams: Records
    tally: Records

    @classmethod
    def begin(cls, n_streams: int, seed: np.uint64) -> Run:
        run = cls(aligned_zeros((n_streams,), _STREAM), aligned_zeros((1,), _TALLY))
        run.streams["state"], run.tally["seed"] = NOWHERE, seed
        return run

    def recent_episodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The returns and lengths of the last episodes, oldest first."""
        tally = self.tally[0]
        slots = kept_slots(int(tally["episodes"]))
        return tally["returns"][slots], tally["lengths"][slots]


def kept_slots(n_episodes: int) -> np.ndarray:
    """Where a ring of EPISODES_KEPT holds the last of so many episodes, oldest first."""
    return np.arange(max(0, n_episodes - EPISODES_KEPT), n_episodes) % EPISODES_KEPT
