"""A studentised block bootstrap of an estimate's first-order expansion.

To first order, the estimate's error is a sum of one term per row. Resampling sums of those
terms stands for solving again on each resampled log, at a cost that the features do not affect.
"""

import numpy as np

_RESAMPLES = 2000
_MOST_BLOCKS = 400
_FEWEST_BLOCKS = 20
_TOO_FEW_BLOCKS = 5


def interval(
    terms: np.ndarray, stream_start: np.ndarray, confidence: float, random: np.random.Generator
) -> tuple[float, float]:
    """What to add to the estimate for the interval's two ends."""
    sums = np.add.reduceat(terms, _block_starts(stream_start))
    if len(sums) < _TOO_FEW_BLOCKS:
        return -np.inf, np.inf
    sums -= sums.mean()
    draws = sums[random.integers(len(sums), size=(_RESAMPLES, len(sums)))]
    spread, error = draws.std(axis=1, ddof=1), sums.std(ddof=1) * np.sqrt(len(sums))
    t = draws.mean(axis=1) * np.sqrt(len(sums)) / np.where(spread > 0, spread, np.inf)
    low, high = np.quantile(t, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(-max(high, 0) * error), float(-min(low, 0) * error)


def _block_starts(stream_start: np.ndarray) -> np.ndarray:
    """Blocks of √n rows or so, in whole episodes unless one is over a twentieth of the log."""
    n = len(stream_start)
    length = max(int(np.sqrt(n)), n // _MOST_BLOCKS)
    starts = np.flatnonzero(stream_start)
    starts = starts[np.unique(starts // length, return_index=True)[1]]
    ends, longest = np.append(starts[1:], n), max(2 * length, n // _FEWEST_BLOCKS)
    cuts = [
        np.arange(begin, end - length + 1, length) if end - begin > longest else [begin]
        for begin, end in zip(starts, ends, strict=True)
    ]
    return np.concatenate(cuts)
