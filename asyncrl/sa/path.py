"""What a run of one iterate leaves behind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def record_steps(n_steps: int, n_records: int) -> np.ndarray:
    """From 0 to `n_steps`: every step if they fit, else half spread evenly and half by ratio."""
    if n_steps <= n_records:
        return np.arange(n_steps + 1)
    half = max(n_records // 2, 2)
    spread = np.concatenate([np.linspace(0, n_steps, half), np.geomspace(1, n_steps, half)])
    return np.unique(spread.round().astype(np.int64))


@dataclass(frozen=True, eq=False)
class Path:
    """An iterate after each of `steps`. Arrays have a row per record and a column per component.

    `times` is the algorithm's own time: the sum, over steps, of the largest step size in use.
    """

    steps: np.ndarray
    x: np.ndarray
    clocks: np.ndarray  # how often each component has been updated
    times: np.ndarray
    component_times: np.ndarray  # the sum of each component's own step sizes
    visited: np.ndarray | None = None  # Markov states, each followed by its control
    is_scalar: bool = False
    averages: np.ndarray | None = None  # of x after every step so far, recorded or not
    project: Callable[[Any], Any] | None = None

    @property
    def final(self) -> Any:
        return self.as_given(self.x[-1])

    @property
    def average(self) -> Any:
        """The Polyak–Ruppert average: the mean of the iterate after each step of the run."""
        if self.averages is None:
            raise ValueError("only a path from sa.run or sa.run_two_timescales has an average")
        return self.as_given(self.averages[-1])

    @property
    def update_shares(self) -> np.ndarray:
        """The share of all steps on which each component moved."""
        return self.clocks[-1] / max(self.steps[-1], 1)

    @property
    def relative_steps(self) -> np.ndarray:
        """Each component's step over the largest in use, averaged between consecutive records.

        These are the diagonal of Ω in the limit ẋ ∈ Ω·F(x).
        """
        moved, elapsed = np.diff(self.component_times, axis=0), np.diff(self.times)[:, None]
        return np.divide(moved, elapsed, out=np.zeros(moved.shape), where=elapsed > 0)

    def at(self, time: Any) -> np.ndarray:
        """The path at times on the algorithm's scale, linear between records."""
        if not np.all((np.asarray(time) >= self.times[0]) & (time <= self.times[-1])):
            raise ValueError(f"the path covers the times {self.times[0]:g} to {self.times[-1]:g}")
        return np.stack([np.interp(time, self.times, column) for column in self.x.T], axis=-1)

    def occupation(self) -> tuple[np.ndarray, np.ndarray]:
        """The empirical occupation measure: distinct rows of `visited`, and their shares.

        It is exact up to 100,000 steps, and from a stratified sample of that size beyond.
        """
        if self.visited is None:
            raise ValueError("this iterate has no Markov process")
        states, counts = np.unique(self.visited, axis=0, return_counts=True)
        return states[:, 0] if states.shape[1] == 1 else states, counts / counts.sum()

    def as_given(self, point: np.ndarray) -> Any:
        """A row of `x` in the form that the user's functions take."""
        return float(point[0]) if self.is_scalar else point
