"""An interval from an estimate's first-order expansion.

To first order, the estimate's error is a sum of one term per row. The Bayesian bootstrap gives
each term a random weight, which stands for solving again on a resampled log. Resampling knows only
the outcomes that were seen, so each end also gets one more row, with the most extreme outcome in
the place where it counts most. For a proportion, that comes to Clopper and Pearson's interval.
"""

import numpy as np
from scipy import special

from asyncrl.evaluation.expansion import Expansion

_RESAMPLES = 4000
_MOST_BLOCKS = 400
_FEWEST_BLOCKS = 20
_SHORTEST_BLOCK = 4
TOO_FEW_BLOCKS = 5
_WEIGHTED_TERMS = 40  # the largest; the others' sum is as good as normal


def limits(
    worst: Expansion,
    best: Expansion,
    blocks: np.ndarray,
    confidence: float,
    random: np.random.Generator,
) -> tuple[float, float]:
    """The lower end for `worst`, and the upper end for `best`."""
    level = (1 + confidence) / 2
    z = special.ndtri(level)
    weights = random.standard_exponential((_RESAMPLES, _WEIGHTED_TERMS)) - 1
    # Their quantiles matter most, so these two are spread evenly and not left to chance.
    even = (np.arange(_RESAMPLES) + 0.5) / _RESAMPLES
    normal, exponential = special.ndtri(even), -np.log(random.permutation(even))

    def margin(terms: np.ndarray, hidden: float, surprise: float) -> float:
        n_small = max(len(terms) - _WEIGHTED_TERMS, 0)
        small, large = np.split(terms[np.argpartition(np.abs(terms), n_small)], [n_small])
        draws = weights[:, : len(large)] @ large + np.hypot(np.linalg.norm(small), hidden) * normal
        return max(float(np.quantile(draws + surprise * exponential, level)), 0)

    def end(expansion: Expansion, side: int) -> float:
        terms, surprise = side * expansion.terms, max((side * expansion.surprises).max(), 0)
        # Blocks respect dependence between rows, but a rare state's terms cancel within one.
        sums = np.add.reduceat(terms, blocks)
        n = max(int(np.count_nonzero(sums)), TOO_FEW_BLOCKS)
        sums *= special.stdtrit(n - 1, level) / z * np.sqrt(n / (n - 1))
        hidden = float(np.linalg.norm(expansion.hidden))
        widest = max(margin(each, hidden, surprise) for each in (terms, sums))
        return float(expansion.value + side * (widest + max(side * expansion.curvature, 0) * z**2))

    return end(worst, -1), end(best, 1)


def block_starts(stream_start: np.ndarray) -> np.ndarray:
    """Whole episodes. One that is over a twentieth of the log is cut into √n rows or so."""
    n = len(stream_start)
    length = max(int(np.sqrt(n)), n // _MOST_BLOCKS, _SHORTEST_BLOCK)
    starts = np.flatnonzero(stream_start)
    starts = starts[
        np.unique(starts // max(n // _MOST_BLOCKS, _SHORTEST_BLOCK), return_index=True)[1]
    ]
    ends, longest = np.append(starts[1:], n), max(2 * length, n // _FEWEST_BLOCKS)
    cuts = [
        np.arange(begin, end - length + 1, length) if end - begin > longest else [begin]
        for begin, end in zip(starts, ends, strict=True)
    ]
    return np.concatenate(cuts)
