"""Where a log's episodes begin, when nothing but its jumps says so."""

import numpy as np

from asyncrl.trajectory.labelling import distinct

ASK_FOR_EPISODE = "name the column that says whose row it is, as in episode='customer'"
_MOST_BREAKS = 0.4  # of the rows; any more, and the streams are not episodes
_FEW_JUMPS = 10
_ENOUGH_TO_CORRECT = 50


def after_endings(ended: np.ndarray) -> np.ndarray:
    first = np.roll(ended, 1)
    first[:1] = True
    return first


def of_streams(
    obs: np.ndarray, next_obs: np.ndarray, marked: np.ndarray, stream_start: np.ndarray
) -> np.ndarray:
    """Equal weights for the streams' first rows, and more for those that stand for hidden ones."""
    weights, jumps = stream_start * 1.0, np.flatnonzero(stream_start & ~marked)
    if len(jumps) < _FEW_JUMPS:
        return weights / weights.sum()
    found, places = distinct(np.concatenate([obs, next_obs]))
    here, there = np.split(places, 2)
    [linked] = np.nonzero(~marked)
    shares = [
        np.bincount(x, minlength=len(found)) / len(x) for x in (here[linked], there[linked - 1])
    ]
    if len(jumps) / len(linked) > _MOST_BREAKS * (1 - shares[0] @ shares[1]):
        raise ValueError(
            f"{len(jumps):,} of the log's {len(obs):,} rows do not follow on from the row before, "
            f"so its episodes seem to be interleaved or shuffled: {ASK_FOR_EPISODE}, or pass "
            "episode_start"
        )
    if len(jumps) >= _ENOUGH_TO_CORRECT:
        begun, left = (
            np.bincount(x, minlength=len(found)) for x in (here[jumps], there[jumps - 1])
        )
        weights[jumps] += _hidden(begun, left)[here[jumps]] / begun[here[jumps]]
    return weights / weights.sum()


def _hidden(begun: np.ndarray, left: np.ndarray) -> np.ndarray:
    """How many streams begin in the very state where the last one stopped, and so show no jump.

    This is the EM algorithm for the unseen diagonal of a table with independent margins.
    """
    hidden = np.zeros(len(begun))
    for _ in range(200):
        hidden = (begun + hidden) * (left + hidden) / (begun.sum() + hidden.sum())
    return hidden
