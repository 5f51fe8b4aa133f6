"""A validated log of transitions."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Element
from asyncrl.files import PathLike, archive, is_table
from asyncrl.trajectory import sources

if TYPE_CHECKING:
    import pandas as pd

MISSING_PROBABILITIES = (
    "importance weights need the probability with which each action was chosen: pass "
    "behavior_prob, or behavior_policy (the target itself for on-policy data), or estimate them "
    "from counts with Trajectory.with_estimated_behavior()"
)
LEAST_PROBABILITY, MOST_PROBABILITY = 1e-30, 1 + validation.SUM_TOLERANCE


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Trajectory:
    """Transitions as read-only columns, one row each, in the order in which they happened.

    A row whose `obs` is not the previous `next_obs` begins a new stream. `episode_start` marks
    the rows whose `obs` came from a reset: by default the first, and each one after an ending.
    Tuple and dict observations become rows of numbers, with the keys sorted.
    """

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    behavior_prob: np.ndarray | None
    action_mask: np.ndarray | None
    next_action_mask: np.ndarray | None
    episode_start: np.ndarray

    def __init__(
        self,
        obs: Element,
        action: Element,
        reward: ArrayLike,
        next_obs: Element,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
        behavior_prob: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
        next_action_mask: ArrayLike | None = None,
        episode_start: ArrayLike | None = None,
    ) -> None:
        reward = validation.finite("reward", reward)
        if reward.ndim != 1:
            raise ValueError(f"reward must hold one number per row, not shape {reward.shape}")
        rows = reward.shape
        columns: dict[str, Any] = {
            "obs": _numbers("obs", obs, len(reward)),
            "action": _numbers("action", action, len(reward)),
            "reward": reward,
            "next_obs": _numbers("next_obs", next_obs, len(reward)),
            "terminated": validation.flags("terminated", terminated, rows),
            "truncated": validation.flags("truncated", _or_false(truncated, rows), rows),
            "behavior_prob": _probabilities(behavior_prob, rows),
            "action_mask": _masks("action_mask", action_mask, len(reward)),
            "next_action_mask": _masks("next_action_mask", next_action_mask, len(reward)),
        }
        validation.shaped("next_obs", columns["next_obs"], columns["obs"].shape)
        if episode_start is None:
            episode_start = np.roll(columns["terminated"] | columns["truncated"], 1)
            episode_start[:1] = True
        columns["episode_start"] = validation.flags("episode_start", episode_start, rows)
        for name, column in columns.items():
            own = None if column is None else validation.frozen(np.array(column, order="C"))
            vars(self)[name] = own

    @classmethod
    def from_dataframe(cls, frame: "pd.DataFrame") -> "Trajectory":
        """From columns named as the arguments; a vector spreads over `obs_0`, `obs_1`, …"""
        from asyncrl.trajectory import tabular  # pandas is slow to import

        return cls(**tabular.from_dataframe(frame))

    @classmethod
    def from_minari(cls, dataset: Any, behavior_prob: str = "behavior_prob") -> "Trajectory":
        """From a Minari dataset. `behavior_prob` names the info entry that holds it, if any."""
        return cls(**sources.from_minari(dataset, behavior_prob))

    @classmethod
    def from_replay_buffer(cls, buffer: Any) -> "Trajectory":
        """From a Stable-Baselines3 ReplayBuffer: each environment's rows in turn, oldest first."""
        return cls(**sources.from_replay_buffer(buffer))

    @classmethod
    def load(cls, path: PathLike) -> "Trajectory":
        """Read a `.npz` or a `.csv` whose arrays or columns are named as the arguments."""
        if is_table(path):
            from asyncrl.trajectory import tabular

            with archive.blame(path):
                return cls(**tabular.read(path))
        _, columns = archive.read(path, "trajectory", plain=True)
        with archive.blame(path):
            return cls(**columns)

    def save(self, path: PathLike) -> None:
        if is_table(path):
            from asyncrl.trajectory import tabular

            tabular.write(path, self._columns())
        else:
            archive.write(path, "trajectory", {}, self._columns())

    def to_dataframe(self) -> "pd.DataFrame":
        from asyncrl.trajectory import tabular

        return tabular.to_dataframe(self._columns())

    def replace(self, **columns: Any) -> "Trajectory":
        """A copy with some columns changed, such as `behavior_prob`."""
        return Trajectory(**self._columns() | columns)

    def with_estimated_behavior(self) -> "Trajectory":
        """A copy whose `behavior_prob` is the action's frequency among rows of the same `obs`."""
        if self.obs.dtype.kind == "f":
            raise ValueError("counting needs discrete observations: supply behavior_prob instead")
        states, actions = _number_rows(self.obs), _number_rows(self.action)
        pairs = _number_rows(states * (actions.max(initial=0) + 1) + actions)
        return self.replace(behavior_prob=np.bincount(pairs)[pairs] / np.bincount(states)[states])

    @property
    def stream_start(self) -> np.ndarray:
        """The rows that do not follow on from the row before."""
        jumps = self.obs[1:] != self.next_obs[:-1]
        starts = self.episode_start.copy()
        starts[1:] |= jumps.any(axis=tuple(range(1, jumps.ndim)))
        starts[1:] |= self.terminated[:-1] | self.truncated[:-1]
        starts[:1] = True
        return starts

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: Any) -> "Trajectory":
        return Trajectory(**{name: column[rows] for name, column in self._columns().items()})

    def __repr__(self) -> str:
        return f"Trajectory({len(self):,} steps, {self.episode_start.sum():,} episode starts)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Trajectory, tuple(getattr(self, field.name) for field in fields(self))

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}


def _numbers(name: str, values: Any, n_rows: int) -> np.ndarray:
    """Whole numbers as int64, and anything else as float64."""
    if isinstance(values, list) and values and isinstance(values[0], tuple | Mapping):
        values = [sources.flatten(value) for value in values]
    array = sources.side_by_side(values) if isinstance(values, Mapping) else np.asarray(values)
    if array.shape[:1] != (n_rows,):
        raise ValueError(f"{name} must have {n_rows} rows, as reward has, not shape {array.shape}")
    if array.dtype.kind in "bi" or (array.dtype.kind == "u" and array.dtype.itemsize < 8):
        return array.astype(np.int64, copy=False)
    array = validation.finite(name, array)
    whole = (array == np.floor(array)).all() and np.abs(array).max(initial=0) < 2**53
    return array.astype(np.int64) if whole else array


def _or_false(flags: Any, shape: tuple[int, ...]) -> Any:
    return np.zeros(shape, bool) if flags is None else flags


def _probabilities(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if values is None:
        return None
    array = validation.finite("behavior_prob", values, shape)
    if (bad := (array < LEAST_PROBABILITY) | (array > MOST_PROBABILITY)).any():
        row = int(np.argmax(bad))
        raise ValueError(f"behavior_prob must lie in (0, 1], but is {array[row]} in row {row}")
    return array


def _masks(name: str, values: Any, n_rows: int) -> np.ndarray | None:
    if values is None:
        return None
    return validation.flags(name, values, (n_rows, *np.shape(values)[-1:]))


def _number_rows(values: np.ndarray) -> np.ndarray:
    axis = 0 if values.ndim > 1 else None
    return np.unique(values, axis=axis, return_inverse=True)[1].ravel()
