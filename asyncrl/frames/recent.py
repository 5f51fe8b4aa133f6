"""State numbers for a space too large to number: each observation borrows a row for a while."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays, Element


class RecentObservations:
    """A ring of `size` rows. `describe(rows, observations)` fills in what the learner needs."""

    def __init__(
        self, space: Any, size: int, describe: Callable[[slice, np.ndarray], None]
    ) -> None:
        self.space, self.size, self._describe = space, size, describe
        self.block = size // 8  # transitions at a time, so that no row in use is overwritten
        self.last: np.ndarray | None = None
        self._cursor = 0

    def as_batch(self, observations: Element) -> tuple[np.ndarray, tuple[int, ...]]:
        """One observation or several as a batch in the space's dtype, and () or (how many,)."""
        array, shape = validation.finite("obs", observations), self.space.shape
        if shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"an observation must have shape {shape}, not {array.shape}")
        batch = array.astype(self.space.dtype)
        return (batch[None], ()) if array.shape == shape else (batch, array.shape[:1])

    def index(self, observation: Element) -> int:
        """The same observation twice running keeps its row, which shows that a stream goes on."""
        batch, batch_shape = self.as_batch(observation)
        if batch_shape:
            raise ValueError(f"obs must have shape {self.space.shape}, not {batch.shape}")
        if self.last is None or batch.tobytes() != self.last.tobytes():
            self._write(batch)
        return self._cursor - 1

    def indices(self, observations: Element) -> np.ndarray:
        batch, _ = self.as_batch(observations)
        self._write(batch)
        return np.arange(self._cursor - len(batch), self._cursor)

    def chain(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows for a run of transitions, shared where one follows on from the one before."""
        first = self.index(obs[0])
        [jumps] = np.nonzero((obs[1:] != next_obs[:-1]).any(axis=tuple(range(1, obs.ndim))))
        rows = self.indices(np.concatenate([obs[jumps + 1], next_obs]))
        next_states = rows[len(jumps) :]
        states = np.concatenate([[first], next_states[:-1]])
        states[jumps + 1] = rows[: len(jumps)]
        return states, next_states

    def arrays(self) -> Arrays:
        """For a checkpoint: where the first stream stands."""
        return {} if self.last is None else {"last_observation": self.last}

    def _write(self, batch: np.ndarray) -> None:
        begin = self._cursor if self._cursor + len(batch) <= self.size else 0
        self._describe(slice(begin, begin + len(batch)), batch)
        self._cursor, self.last = begin + len(batch), batch[-1]
