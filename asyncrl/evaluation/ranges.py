"""The least and the most that a policy could be worth, going by the rewards alone."""

from typing import NamedTuple

import numpy as np

from asyncrl import validation
from asyncrl.trajectory import Trajectory

_MANY_REWARDS = 20
_RARE = 0.05  # of the rows


class Range(NamedTuple):
    """Of one reward, and of a value. `is_known` if rewards that the log lacks lie in it too."""

    rewards: tuple[float, float]
    values: tuple[float, float]
    likely_values: tuple[float, float]  # finite: as if no episode outlasted the longest logged
    is_known: bool
    is_sparse: bool  # the rewards take so few values that another, elsewhere, would be no surprise
    has_prize: bool  # the log has found a rare best reward or, where all are costs, a way to end


def of_log(log: Trajectory, gamma: float, stated: tuple[float, float] | None) -> Range:
    going_on, ending = log.reward[~log.terminated], log.reward[log.terminated]
    is_known = stated is not None or bool(((log.reward == 0) | (log.reward == 1)).all())
    if stated is not None:
        least, most = validation.shaped(
            "reward_range", validation.finite("reward_range", stated), (2,)
        )
        if not least <= log.reward.min() <= log.reward.max() <= most:
            raise ValueError(
                f"reward_range is [{least:g}, {most:g}], but the log's rewards run from "
                f"{log.reward.min():g} to {log.reward.max():g}"
            )
        unseen = np.array([least, most])
    elif not log.reward.any():
        unseen, is_known = np.array([-1.0, 1.0]), False  # the log shows no scale at all
    elif is_known:
        unseen = np.zeros(0)
    else:
        unseen = _extremes(log.reward)
    # Where rewards come only at the end, as a win or a loss does, a value is one reward at most.
    pays_at_end = len(ending) and not going_on.any() and (ending.any() or not len(going_on))
    if len(unseen) and not pays_at_end:
        is_new = (unseen < log.reward.min()) | (unseen > log.reward.max())
        going_on = np.append(going_on, unseen[is_new | (stated is not None)])
    if len(ending):
        ending = np.concatenate(
            [ending, unseen, going_on, np.zeros(int(is_known and stated is None))]
        )
    else:
        ending = going_on  # it may be that the log has just not found the way out
    rewards = np.append(going_on, ending)
    longest = float(np.diff(np.flatnonzero(np.append(log.stream_start, True))).max())

    def values(horizon: float) -> tuple[float, float]:
        return -_most(-going_on, -ending, gamma, horizon), _most(going_on, ending, gamma, horizon)

    is_sparse = len(np.unique(log.reward)) < _MANY_REWARDS
    best = log.reward.max()
    has_prize = bool((log.reward == best).mean() < _RARE if best >= 0 else log.terminated.any())
    horizons = (np.inf, longest) if gamma == 1 else (1 / (1 - gamma),) * 2
    return Range(
        (float(rewards.min()), float(rewards.max())),
        values(horizons[0]),
        values(horizons[1]),
        is_known,
        is_sparse,
        has_prize,
    )


def _extremes(rewards: np.ndarray) -> np.ndarray:
    """A record that was reached only once is likely to be broken, so leave room beyond it."""
    ends = np.array([rewards.min(), rewards.max()])
    is_lone = np.array([(rewards == end).sum() == 1 for end in ends])
    return ends + is_lone * np.array([-1, 1]) * np.ptp(ends) / 2


def _most(going_on: np.ndarray, ending: np.ndarray, gamma: float, horizon: float) -> float:
    """The best of ending at once, never ending, and (at γ = 1) ending late."""
    if not len(going_on):
        return float(ending.max())
    step = going_on.max()
    endless = step * horizon if step else 0.0
    return float(max(ending.max(), endless, endless + ending.max() if gamma == 1 else -np.inf))
