"""A validated log of transitions."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.aliases import Element
from asyncrl.files import PathLike, archive, is_table, labels
from asyncrl.files.header import Columns
from asyncrl.trajectory import labelling, sources, starts
from asyncrl.trajectory.labelling import Labels, Unnumbered

if TYPE_CHECKING:
    import pandas as pd

MISSING_PROBABILITIES = (
    "importance weights need the probability with which each action was chosen: pass "
    "behavior_prob, or behavior_policy (the target itself for on-policy data), or estimate them "
    "from counts with Trajectory.with_estimated_behavior()"
)
_LABELS = ("state_labels", "action_labels")
LEAST_PROBABILITY, MOST_PROBABILITY = 1e-30, 1 + validation.SUM_TOLERANCE


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Trajectory:
    """Transitions as read-only columns, one row each, in the order in which they happened.

    A row whose `obs` is not the previous `next_obs` begins a new stream. `episode_start` marks
    the rows whose `obs` came from a reset: by default the first, and each one after an ending.
    Tuple and dict observations become rows of numbers, with the keys sorted.

    States and actions may be text. The columns then hold positions in `state_labels` and
    `action_labels`, which are None for plain numbers. Pass those to give positions yourself.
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
    state_labels: Labels | None
    action_labels: Labels | None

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
        *,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
    ) -> None:
        reward = validation.finite("reward", reward)
        if reward.ndim != 1:
            raise ValueError(f"reward must hold one number per row, not shape {reward.shape}")
        rows = reward.shape
        terminated = validation.flags("terminated", terminated, rows)
        next_obs = labelling.fill_blanks(next_obs, obs, terminated)
        (obs, next_obs), states = labelling.encode(
            "state_labels", state_labels, obs=obs, next_obs=next_obs
        )
        if action_labels is None and action_mask is not None and labelling.is_text(action):
            raise ValueError("masks need numbered actions: give positions, and action_labels")
        (action,), actions = labelling.encode("action_labels", action_labels, action=action)
        vars(self).update(state_labels=states, action_labels=actions)
        columns: dict[str, Any] = {
            "obs": _numbers("obs", obs, len(reward)),
            "action": _numbers("action", action, len(reward)),
            "reward": reward,
            "next_obs": _numbers("next_obs", next_obs, len(reward)),
            "terminated": terminated,
            "truncated": validation.flags("truncated", _or_false(truncated, rows), rows),
            "behavior_prob": _probabilities(behavior_prob, rows),
            "action_mask": _masks("action_mask", action_mask, len(reward)),
            "next_action_mask": _masks("next_action_mask", next_action_mask, len(reward)),
        }
        validation.shaped("next_obs", columns["next_obs"], columns["obs"].shape)
        if episode_start is None:
            episode_start = starts.after_endings(terminated | columns["truncated"])
        columns["episode_start"] = validation.flags("episode_start", episode_start, rows)
        for name, column in columns.items():
            own = None if column is None else validation.frozen(np.array(column, order="C"))
            vars(self)[name] = own

    @classmethod
    def from_dataframe(
        cls,
        frame: pd.DataFrame,
        episode: str | None = None,
        time: str | None = None,
        columns: Columns | None = None,
        *,
        last_row: str | None = None,
    ) -> Trajectory:
        """From a table with one row per step. The other arguments are as for `load`."""
        from asyncrl.trajectory import tabular  # pandas is slow to import

        return cls(
            **tabular.from_dataframe(frame, tabular.header(episode, time, columns), last_row)
        )

    @classmethod
    def from_minari(cls, dataset: Any, behavior_prob: str = "behavior_prob") -> Trajectory:
        """From a Minari dataset. `behavior_prob` names the info entry that holds it, if any."""
        return cls(**sources.from_minari(dataset, behavior_prob))

    @classmethod
    def from_replay_buffer(cls, buffer: Any) -> Trajectory:
        """From a Stable-Baselines3 ReplayBuffer: each environment's rows in turn, oldest first."""
        return cls(**sources.from_replay_buffer(buffer))

    @classmethod
    def load(
        cls,
        path: PathLike,
        episode: str | None = None,
        time: str | None = None,
        columns: Columns | None = None,
        *,
        last_row: str | None = None,
    ) -> Trajectory:
        """Read a table with one row per step (CSV, Parquet or Excel), or a `.npz`.

        Args:
            episode: the column that says whose row it is, such as a customer's id.
            time: the column that orders an episode's rows: numbers or dates.
            columns: from our names to the table's, where it does not use the usual ones.
            last_row: "terminated" if each episode is over after its last row, or "truncated" if
                it goes on unseen. For a table that has no column to say so.
        """
        if is_table(path):
            from asyncrl.trajectory import tabular

            wanted = tabular.header(episode, time, columns)
            with archive.blame(path):
                return cls(**tabular.read(path, wanted, last_row))
        if episode or time or columns or last_row:
            raise ValueError(f"{path} is not a table, so it has no columns to name")
        header, arrays = archive.read(path, "trajectory", plain=True)
        with archive.blame(path):
            named: dict[str, Any] = {
                name: (tuple if header[name]["numbered"] else Unnumbered)(
                    labels.from_json(header[name]["labels"])
                )
                for name in _LABELS
                if name in header
            }
            return cls(**arrays | named)

    def save(self, path: PathLike) -> None:
        if is_table(path):
            from asyncrl.trajectory import tabular

            tabular.write(path, self._columns(), self.state_labels, self.action_labels)
        else:
            header = {
                name: {
                    "labels": labels.to_json(tuple(own)),
                    "numbered": not isinstance(own, Unnumbered),
                }
                for name, own in self._labels().items()
            }
            archive.write(path, "trajectory", header, self._columns())

    def to_dataframe(self) -> pd.DataFrame:
        from asyncrl.trajectory import tabular

        return tabular.to_dataframe(self._columns(), self.state_labels, self.action_labels)

    def replace(self, **columns: Any) -> Trajectory:
        """A copy with some columns changed, such as `behavior_prob`.

        New states, or new actions, do not inherit the labels of the old ones.
        """
        kept = self._labels()
        if columns.keys() >= {"obs", "next_obs"}:
            kept.pop("state_labels", None)
        if "action" in columns:
            kept.pop("action_labels", None)
        return Trajectory(**self._columns() | kept | columns)

    def renumbered(
        self, state_labels: Sequence[Hashable] | None, action_labels: Sequence[Hashable] | None
    ) -> Trajectory:
        """The log with positions in a model's labels. None leaves those columns as they are.

        Plain numbers are taken for labels or for positions, whichever they can be. If they can
        be either, and it matters, that is an error.
        """
        changes = labelling.renumber(
            self._columns(), (self.state_labels, self.action_labels), (state_labels, action_labels)
        )
        return self.replace(**changes) if changes else self

    def with_numbers_as_labels(self) -> Trajectory:
        """A copy whose plain numbers are labels, as text is, and never positions."""
        changes: dict[str, Any] = {}
        if self.state_labels is None:
            (obs, next_obs), found = labelling.by_value(self.obs, self.next_obs)
            changes |= {"obs": obs, "next_obs": next_obs, "state_labels": found}
        if self.action_labels is None:
            (action,), found = labelling.by_value(self.action)
            changes |= {"action": action, "action_labels": found}
            for name, mask in self._columns().items():
                if name.endswith("mask"):
                    changes[name] = mask[:, labelling.mask_columns(found, mask.shape[1])]
        return self.replace(**changes)

    def with_estimated_behavior(self) -> Trajectory:
        """A copy whose `behavior_prob` is the action's frequency among rows of the same `obs`."""
        if self.obs.dtype.kind == "f":
            raise ValueError("counting needs discrete observations: supply behavior_prob instead")
        states, actions = labelling.distinct(self.obs)[1], labelling.distinct(self.action)[1]
        pairs = labelling.distinct(states * (actions.max(initial=0) + 1) + actions)[1]
        return self.replace(behavior_prob=np.bincount(pairs)[pairs] / np.bincount(states)[states])

    @property
    def stream_start(self) -> np.ndarray:
        """The rows that do not follow on from the row before."""
        jumps = self.obs[1:] != self.next_obs[:-1]
        first = self.episode_start | starts.after_endings(self.terminated | self.truncated)
        first[1:] |= jumps.any(axis=tuple(range(1, jumps.ndim)))
        return first

    def start_weights(self) -> np.ndarray:
        """The distribution of the episodes' starts, as a weight for each row.

        Unless `episode_start` says otherwise, each stream is taken for an episode. Rows that
        are shuffled or interleaved show no starts, and are an error.
        """
        marked = self.episode_start
        if not marked.any():
            raise ValueError("the log holds no episode start: pass start")
        if (marked != starts.after_endings(self.terminated | self.truncated)).any():
            return marked / marked.sum()
        return starts.of_streams(self.obs, self.next_obs, marked, self.stream_start)

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: Any) -> Trajectory:
        columns = {name: column[rows] for name, column in self._columns().items()}
        return Trajectory(**columns | self._labels())

    def __repr__(self) -> str:
        return f"Trajectory({len(self):,} steps, {self.episode_start.sum():,} episode starts)"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Trajectory, **self._columns() | self._labels()), ()

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def _labels(self) -> dict[str, Any]:
        return {name: own for name in _LABELS if (own := getattr(self, name)) is not None}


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
