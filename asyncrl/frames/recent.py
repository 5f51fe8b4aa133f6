"""State numbers for a space too large to number: each observation borrows a row for a while."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays, Element
from asyncrl.frames.run import NOWHERE
from asyncrl.validation import MAX_MAGNITUDE

NEW = -1  # the version of a row whose features have not been computed
_ROWS_OF_ONE_STREAM = 16  # few, so that they stay in the processor's cache


class RecentObservations:
    """A ring of `size` rows. Each of `listeners` is told of new rows and their observations.

    Numbering an observation changes nothing that has been learned, and no stream's place.
    """

    def __init__(self, space: Any, size: int, n_streams: int) -> None:
        self.space, self.size = space, size
        self.listeners: list[Callable[[slice, np.ndarray], None]] = []
        self.block = size // 8  # transitions at a time, so that no row in use is overwritten
        self.points = np.zeros((size, math.prod(space.shape)))
        self.versions = np.full(size, NEW)
        self.streams = np.full(n_streams, NOWHERE)  # the row of each; a frame puts its own here
        self._shape, self._dtype, self._cursor = space.shape, space.dtype, 0
        self._end = min(size, _ROWS_OF_ONE_STREAM) if n_streams == 1 else size

    def as_batch(self, observations: Element) -> tuple[np.ndarray, tuple[int, ...]]:
        """One observation or several as a batch in the space's dtype, and () or (how many,)."""
        array, shape = validation.finite("obs", observations), self._shape
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"an observation must have shape {shape}, not {array.shape}")
        if getattr(observations, "dtype", None) is self._dtype:
            batch = observations.copy()
        else:
            with np.errstate(over="ignore"):
                batch = array.astype(self._dtype)
            validation.finite(f"obs as {self._dtype}", batch)
        return (batch[None], ()) if array.shape == shape else (batch, array.shape[:1])

    def index(self, observation: Element) -> int:
        """The observation that the first stream stands at keeps its row: that stream goes on."""
        obs = observation
        if type(obs) is not np.ndarray or obs.dtype is not self._dtype or obs.shape != self._shape:
            obs = self._one(obs)
        flat = obs if obs.ndim == 1 else obs.ravel()
        values, points, current = flat.tolist(), self.points, self.streams.item(0)
        if not math.hypot(*values) <= MAX_MAGNITUDE:
            validation.finite("obs", obs)
        is_alike = current >= 0 and points.item(current, 0) == values[0]
        if is_alike and points[current].tolist() == values:
            return current
        row = self._cursor if self._cursor < self._end else 0
        if row == current:
            row = (row + 1) % self._end
        for listener in self.listeners:
            listener(slice(row, row + 1), obs[None])
        points[row], self.versions[row], self._cursor = flat, NEW, row + 1
        return row

    def indices(self, observations: Element) -> np.ndarray:
        batch, _ = self.as_batch(observations)
        return self._write(batch, self._cursor)

    def chain(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows for a run of transitions, shared where one follows on from the one before."""
        first = self.index(obs[0])
        [jumps] = np.nonzero((obs[1:] != next_obs[:-1]).any(axis=tuple(range(1, obs.ndim))))
        batch, _ = self.as_batch(np.concatenate([obs[jumps + 1], next_obs]))
        rows = self._write(batch, first + 1)
        next_states = rows[len(jumps) :]
        states = np.concatenate([[first], next_states[:-1]])
        states[jumps + 1] = rows[: len(jumps)]
        return states, next_states

    def arrays(self) -> Arrays:
        """For a checkpoint: where the first stream stands."""
        row = self.streams.item(0)
        point = np.zeros(self._shape) if row == NOWHERE else self.points[row].reshape(self._shape)
        return {"last_observation": point.astype(self._dtype)}

    def _one(self, observation: Element) -> np.ndarray:
        batch, batch_shape = self.as_batch(observation)
        if batch_shape:
            raise ValueError(f"obs must have shape {self._shape}, not {batch.shape}")
        return batch[0, ...]

    def _write(self, batch: np.ndarray, begin: int) -> np.ndarray:
        begin = begin if begin + len(batch) <= self.size else 0
        rows = slice(begin, begin + len(batch))
        for listener in self.listeners:
            listener(rows, batch)
        self.points[rows] = batch.reshape(len(batch), self.points.shape[1])
        self.versions[rows], self._cursor = NEW, rows.stop
        return np.arange(begin, rows.stop)
