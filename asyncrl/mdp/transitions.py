"""The successor lists that every model is stored as."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from asyncrl import validation

_BYTES_PER_TRANSITION = 64  # the lists, the sampler's table and working space
_BYTES_PER_PAIR = 64


class Transitions(NamedTuple):
    """The outcomes of the pair `s * A + a` lie in `offsets[pair]:offsets[pair + 1]`.

    A successor may be listed twice, with different rewards or endings.
    """

    offsets: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray

    @classmethod
    def from_columns(cls, n_pairs: int, pairs: Any, *columns: Any) -> Transitions:
        """From one row per outcome, in any order."""
        check_size(n_pairs, len(pairs))
        pairs = np.asarray(pairs, np.int64)
        order = np.argsort(pairs, kind="stable")
        offsets = np.concatenate([[0], np.cumsum(np.bincount(pairs, minlength=n_pairs))])
        return cls(offsets, *(np.asarray(column)[order] for column in columns))

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    def spread(self, per_pair: np.ndarray) -> np.ndarray:
        """A value per outcome, from a value per pair."""
        return np.repeat(per_pair.ravel(), self.counts)

    def total(self, per_outcome: np.ndarray) -> np.ndarray:
        """A sum per pair, from a value per outcome. Booleans give whether any is true."""
        filled = self.counts > 0
        sums = np.zeros(len(filled), per_outcome.dtype)
        sums[filled] = np.add.reduceat(per_outcome, self.offsets[:-1][filled], dtype=sums.dtype)
        return sums

    def pair_of(self, outcome: int) -> int:
        return int(np.searchsorted(self.offsets, outcome, side="right")) - 1

    def keep(self, wanted: np.ndarray) -> Transitions:
        if wanted.all():
            return self
        offsets = np.concatenate([[0], np.cumsum(self.total(wanted.astype(np.int32)))])
        return Transitions(offsets, *(column[wanted] for column in self[1:]))

    def frozen(self) -> Transitions:
        return Transitions(*map(validation.frozen, self))

    def typed(self, n_states: int) -> Transitions:
        """With the dtypes and index ranges that compiled code relies on."""
        n_outcomes = len(self.next_states)
        offsets = validation.indices("transition offset", self.offsets, n_outcomes + 1)
        if offsets[0] != 0 or offsets[-1] != n_outcomes or (np.diff(offsets) < 0).any():
            raise ValueError("the transition offsets are out of order")
        next_states = self.next_states
        if next_states.dtype != np.int32 or (next_states.view(np.uint32) >= n_states).any():
            next_states = validation.indices("next state", next_states, n_states).astype(np.int32)
        columns = (
            next_states,
            validation.floats("probabilities", self.probabilities),
            validation.floats("rewards", self.rewards),
            validation.flags("terminated", self.terminated, (n_outcomes,)),
        )
        checked = (validation.shaped("a transition list", c, (n_outcomes,)) for c in columns)
        return Transitions(offsets.astype(np.int32), *map(np.ascontiguousarray, checked))

    def normalised(self, required: np.ndarray, name_pair: Callable[[int], str]) -> Transitions:
        """Check the numbers of each `required` pair, and make its probabilities sum to 1."""
        limit = validation.MAX_MAGNITUDE
        for name, values, good in (
            ("probability", self.probabilities, self.probabilities >= 0),
            ("reward", self.rewards, (self.rewards >= -limit) & (self.rewards <= limit)),
        ):
            if not good.all():
                outcome = int(np.argmin(good))
                raise ValueError(
                    f"{name_pair(self.pair_of(outcome))} has the {name} {values[outcome]}; "
                    f"a probability lies in [0, 1] and a reward is finite, up to +-{limit:g}"
                )
        totals = np.where(required.ravel(), self.total(self.probabilities), 1.0)
        if (bad := np.abs(totals - 1) > validation.SUM_TOLERANCE).any():
            pair = int(np.argmax(bad))
            raise ValueError(
                f"the probabilities of {name_pair(pair)} sum to {totals[pair]:.6g}, not 1"
            )
        divisors = validation.normalisers(totals)
        if (divisors == 1).all():
            return self
        return self._replace(probabilities=self.probabilities / self.spread(divisors))


def check_size(n_pairs: int, n_transitions: int) -> None:
    """Refuse a model that would not fit, before any of it is built."""
    validation.fits_in_memory(
        f"a model of {n_pairs:,} state-action pairs and {n_transitions:,} transitions",
        n_pairs * _BYTES_PER_PAIR + n_transitions * _BYTES_PER_TRANSITION,
    )
