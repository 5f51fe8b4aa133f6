"""A Markov chain seen only when it moves, which takes the waiting out of its linear system."""

from typing import NamedTuple

import numpy as np

from asyncrl.exact.rows import Rows, entries
from asyncrl.jit import Kernel, inline


class Jumps(NamedTuple):
    """x = b + M·x becomes x = b/`leaving` + `rows`·x, where no state leads to itself.

    `leaving` is a sum of the ways out. One minus the chance to stay would lose the small ones.
    """

    rows: Rows
    leaving: np.ndarray  # the chance that a step moves, or ends the episode
    ending: np.ndarray  # the chance that a jump ends it
    likeliest: np.ndarray  # where a jump most often leads

    @classmethod
    def of(cls, rows: Rows, picks: np.ndarray, ending: np.ndarray, gamma: float) -> Jumps:
        """State s follows the row `picks[s]`, or ends with chance `ending[s]`, or by discount."""
        size, room = len(picks), int((rows.offsets[picks + 1] - rows.offsets[picks]).sum())
        ending = (1 - gamma) + gamma * ending
        jumps = cls(Rows.empty(size, room), np.empty(size), ending, np.arange(size))
        _fill(rows, picks, gamma, jumps)
        return jumps._replace(rows=jumps.rows.frozen())

    def residual(self, b: np.ndarray, x: np.ndarray, transposed: bool = False) -> np.ndarray:
        """b + `rows`·x − x, in a way that stays accurate however rare the end."""
        left = b - self.ending * x
        if transposed:
            _add_flows(self.rows, x, left, lost := np.zeros(len(x)))
            return left + lost
        _add_differences(self.rows, x, left)
        return left


@Kernel
def _fill(rows: Rows, picks: np.ndarray, gamma: float, jumps: Jumps) -> None:
    out, filled = jumps.rows, np.uint64(0)
    for state in range(len(picks)):
        moving, most = 0.0, 0.0
        for k in entries(rows, picks[state]):
            target, chance = rows.targets[k], gamma * rows.weights[k]
            if target != state and chance != 0:
                out.targets[filled], out.weights[filled] = target, chance
                filled += np.uint64(1)
                moving += chance
                if chance > most:
                    most, jumps.likeliest[state] = chance, target
        out.offsets[state + 1] = filled
        jumps.leaving[state] = leaving = jumps.ending[state] + moving
        jumps.ending[state] /= leaving
        for k in entries(out, state):
            out.weights[k] /= leaving


@Kernel
def _add_differences(rows: Rows, x: np.ndarray, left: np.ndarray) -> None:
    for state in range(len(x)):
        total = 0.0
        for k in entries(rows, state):
            total += rows.weights[k] * (x[rows.targets[k]] - x[state])
        left[state] += total


@Kernel
def _add_flows(rows: Rows, x: np.ndarray, left: np.ndarray, lost: np.ndarray) -> None:
    """What leaves one state reaches another, to the last bit."""
    for state in range(len(x)):
        for k in entries(rows, state):
            _add(left, lost, state, -rows.weights[k] * x[state])
            _add(left, lost, rows.targets[k], rows.weights[k] * x[state])


@inline
def _add(sums: np.ndarray, lost: np.ndarray, index: int, term: float) -> None:
    """Knuth's two-sum, which keeps what rounding drops."""
    old = sums[index]
    sums[index] = new = old + term
    lost[index] += (old - (new - (new - old))) + (term - (new - old))
