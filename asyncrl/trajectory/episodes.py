"""A table's rows, put into episodes and into order, each with the state that it led to."""

import numpy as np
import pandas as pd

from asyncrl.aliases import Arrays
from asyncrl.files import times
from asyncrl.files.header import Header, column_key
from asyncrl.files.tables import Table
from asyncrl.trajectory import labelling
from asyncrl.trajectory.starts import ASK_FOR_EPISODE, after_endings

_ID_NAMES = ("ep", "trajectory", "traj", "customer", "client", "user", "patient", "session")
_EPISODES = {name + ending for name in _ID_NAMES for ending in ("", "id")}
_TIMES = {"t", "step", "timestep", "timestamp", "date", "datetime", "period"}
_CALENDAR = {"year", "quarter", "month", "week", "day", "hour"}  # which may wrap round
_ASK_FOR_TIME = (
    "name the column that orders them, as in time='date', or pass "
    "columns={'time': None} to keep the table's order"
)
_OFTEN = 5


def arrange(
    table: Table, header: Header, columns: Arrays, is_final: np.ndarray, last_row: str | None
) -> Arrays:
    """Trajectory's columns. `is_final` marks the rows that only show an episode's last state."""
    if last_row not in (None, "terminated", "truncated"):
        raise ValueError(f"last_row must be 'terminated' or 'truncated', not {last_row!r}")
    if not len(table):
        return {"next_obs": columns["obs"], "terminated": np.zeros(0, bool)} | columns
    rows = _Rows(table, header, columns, is_final)
    columns, first, is_final = rows.columns, rows.first, rows.is_final
    has_flags = "terminated" in columns or "terminated" in header.given
    none = np.zeros(len(first), bool)
    terminated, truncated = columns.get("terminated", none), columns.get("truncated", none)
    last = np.roll(first, -1)
    if not has_flags and rows.are_grouped:
        rows.check_no_column_ends(last_row)
    if last_row == "terminated":
        if not rows.are_grouped:
            raise ValueError(f"last_row needs episodes: {ASK_FOR_EPISODE}")
        terminated = terminated | (last & ~truncated)
    unknown = none
    if "next_obs" not in columns:
        columns["next_obs"] = np.roll(columns["obs"], -1, axis=0)
        columns["next_obs"][last] = columns["obs"][last]
        before_final = np.roll(is_final, -1) & ~last
        terminated = terminated | (before_final & np.roll(terminated, -1))
        unknown = last & ~terminated & ~is_final
        if last_row and not has_flags and is_final.any() and (last & ~is_final & ~truncated).any():
            _check_no_closing_state(columns, ~is_final, before_final)
    if not has_flags and last_row is None:
        terminated = _enter_dead_ends(columns, ~is_final, ~unknown & ~is_final)
        if (unknown & ~truncated).any() and not terminated.any() and not rows.stop_together():
            raise ValueError(
                "no column says how the episodes end. If only some are over, name a column that is "
                "true on their last rows, as in columns={'terminated': 'churned'}. Pass "
                "last_row='terminated' if all are over, or last_row='truncated' if all go on unseen"
            )
    if rows.are_grouped:
        columns.setdefault("episode_start", first | after_endings(terminated))
    kept = ~is_final & ~unknown & ~_matching_share(first, unknown, terminated, is_final)
    if not kept.any():
        raise ValueError("no row shows what followed it: pass last_row='terminated' if nothing did")
    if rows.are_grouped:
        truncated = truncated | ((last | ~np.roll(kept, -1)) & ~terminated)
    columns |= {"terminated": terminated, "truncated": truncated}
    return columns if kept.all() else {name: column[kept] for name, column in columns.items()}


class _Rows:
    """The columns in order, and the `first` row of each episode."""

    def __init__(self, table: Table, header: Header, columns: Arrays, is_final: np.ndarray) -> None:
        self._table, self._header = table, header
        self.columns, self.is_final = dict(columns), is_final
        self._order = np.arange(len(table))
        self._has_next = "next_obs" in columns
        episode = self._column("episode", _EPISODES)
        self._episodes = _ids(table, episode) if episode else np.zeros(len(table), np.int64)
        self._time: np.ndarray | None = None
        if (np.diff(self._episodes) < 0).any():
            self._reorder(_stable_order(self._episodes))
        # Rows that follow on from each other are in order, whatever a column may seem to say.
        if "time" in header.given or not self._has_next or self._breaks().any():
            self._follow_time(bool(episode))
        self.are_grouped = bool(episode) or not self._has_next or bool(self._episodes[-1])
        self.first = self._starts()
        if not (
            episode or self._has_next or "episode" in header.given or "episode_start" in columns
        ):
            self._check_not_interleaved()
        if episode and "terminated" in columns and "episode_start" not in columns:
            self._check_endings()
        if self._time is None and "time" not in header.given:
            self._check_order(bool(episode))

    def stop_together(self) -> bool:
        """Whether the episodes all have one length or one last time, as when they are cut off."""
        [last] = np.nonzero(np.roll(self.first, -1))
        lengths = np.diff(last, prepend=-1)
        return not np.ptp(lengths) or (self._time is not None and not np.ptp(self._time[last]))

    def check_no_column_ends(self, last_row: str | None) -> None:
        """Refuse to guess the endings while a column that is true only on last rows goes unread."""
        last = np.roll(self.first, -1)
        closing = last | (np.roll(self.is_final, -1) & ~last)
        for name, title in self._table.others.items():
            if closing.all() or self._table.column(name).nunique() > _OFTEN:
                continue
            if self._table.holds_flags(name):
                flags = self._table.flags(name)[self._order]
                is_settled = last_row is not None and flags[last].all()
                if flags.any() and closing[flags].all() and not is_settled:
                    raise ValueError(
                        f"{title!r} is true only on last rows, so it seems to say how the episodes "
                        f"end: pass columns={{'terminated': {title!r}}}, or "
                        "columns={'terminated': None} if it does not"
                    )

    def _check_endings(self) -> None:
        ends = self.columns["terminated"]
        together = self._continues()
        late = together & np.roll(ends, 1) & ~self.is_final
        if not late.any() or ends.all():  # if all do, each row is a decision of its own
            return
        title = self._table.title("terminated")
        if (ends == np.roll(ends, 1))[together & ~self.is_final].all():
            self._refuse(
                late, f"{title} is true on all of this episode's rows: keep it only on the last"
            )
        if self._time is not None and not self._has_next:
            self._refuse(
                late,
                f"by its time, this row comes after the one where {title} is true: check the "
                "times (dates are safest as 2024-01-31), or give each episode an id of its own",
            )

    def _column(self, name: str, usual: set[str]) -> str | None:
        """The column that was named, or else the one with a usual name."""
        if name in self._header.given:
            return name if name in self._table else None
        if "episode_start" in self.columns:
            return None
        found = [own for own, title in self._table.others.items() if column_key(title) in usual]
        if name not in self._table and len(found) > 1:
            one, other = (self._table.others[own] for own in found[:2])
            raise ValueError(
                f"both {one!r} and {other!r} could be the {name}: pass {name}={one!r}, or the other"
            )
        return name if name in self._table else next(iter(found), None)

    def _reorder(self, order: np.ndarray) -> None:
        self.columns = {name: column[order] for name, column in self.columns.items()}
        self._order, self._episodes = self._order[order], self._episodes[order]
        self.is_final = self.is_final[order]

    def _follow_time(self, has_episodes: bool) -> None:
        if not (name := self._column("time", _TIMES)):
            return
        time = times.read(self._table, name)[self._order]
        if not has_episodes and self._counts_steps(name, time):
            self._episodes = np.cumsum(time == time[0]) - 1
        together = self._episodes[1:] == self._episodes[:-1]
        is_sorted = not (together & (time[1:] < time[:-1])).any()
        order = slice(None) if is_sorted else _by_episode_and_time(self._episodes, time)
        tied = np.append(False, together & (time[order][1:] == time[order][:-1]))
        if tied.any() and not has_episodes and self._has_next and "time" not in self._header.given:
            return  # learning needs no order, and whatever needs episodes will ask for them
        if isinstance(order, np.ndarray):
            self._reorder(order)
        self._time = time[order]
        is_doubtful = self._breaks().any() if self._has_next else not (is_sorted and has_episodes)
        if is_doubtful and not is_sorted and (meaning := times.other_meaning(time)):
            raise ValueError(
                f"{self._table.title(name)} holds values such as {time[0]:g}, which could be "
                f"numbers or {meaning}, and those sort differently: save dates as 2024-01-31, "
                "and other times as whole numbers"
            )
        if tied.any() and is_doubtful:
            problem = f"another row has the same {self._table.title(name)}"
            advice = "sort the table, or name a finer time" if has_episodes else ASK_FOR_EPISODE
            self._refuse(tied, f"{problem}{' in this episode' * has_episodes}: {advice}")

    def _counts_steps(self, name: str, time: np.ndarray) -> bool:
        """Whether it runs 0, 1, 2, 0, 1, …, as in a table that lists one episode after another."""
        if time[0] not in (0, 1) or not self._table.is_numeric(name):
            return False
        steps_on = np.append(False, time[1:] == time[:-1] + 1) & ~self._starts()
        is_enough = steps_on.any() or "terminated" in self.columns
        return bool(is_enough and (steps_on | (time == time[0])).all())

    def _starts(self) -> np.ndarray:
        first = after_endings(self.is_final | (self._episodes != np.roll(self._episodes, -1)))
        for name in ("terminated", "truncated"):
            if name in self.columns:
                first |= after_endings(self.columns[name]) & ~self.is_final
        return first | self.columns.get("episode_start", False)

    def _continues(self) -> np.ndarray:
        """The rows that have the same id as the row before."""
        return np.append(False, self._episodes[1:] == self._episodes[:-1])

    def _breaks(self) -> np.ndarray:
        """The rows that do not begin where the episode's previous row ended."""
        jumps = self.columns["obs"] != np.roll(self.columns["next_obs"], 1, axis=0)
        return jumps.reshape(len(jumps), -1).any(axis=1) & ~self._starts()

    def _check_order(self, has_episodes: bool) -> None:
        if has_episodes and "episode_start" not in self.columns:
            if self._has_next:
                bad, problem = self._breaks(), "the episode's rows do not follow on from each other"
            else:
                bad, problem = (
                    self._continues() & self.first,
                    "this row comes after its episode has ended",
                )
            if bad.any():
                self._refuse(bad, f"{problem}: {_ASK_FOR_TIME}")
        if self._has_next:
            return
        for name, title in self._table.others.items():
            if column_key(title) in _CALENDAR and self._table.is_numeric(name):
                time = self._table.numbers(name, optional=True)[self._order]
                if (bad := ~self.first & (time < np.roll(time, 1))).any():
                    self._refuse(
                        bad, f"{title} goes back, so the rows may be out of order: {_ASK_FOR_TIME}"
                    )

    def _check_not_interleaved(self) -> None:
        """With no next_obs, interleaved rows would silently lead into each other's states."""
        ends = np.roll(self.first, -1)
        if ends.sum() == 1 and self._time is None and not np.any(self.columns.get("terminated")):
            raise ValueError(
                f"the table has no next_obs, and nothing shows where its episodes end: "
                f"{ASK_FOR_EPISODE}, or pass columns={{'episode': None}} if it is one episode"
            )
        for name, title in self._table.others.items():
            ids = pd.factorize(self._table.column(name))[0][self._order]
            is_last = ~pd.Series(ids).duplicated(keep="last").to_numpy()
            could_be_ids = (ids >= 0).all() and is_last[ends].all() and is_last.mean() < 0.75
            if could_be_ids and ends.sum() >= _OFTEN and (~ends & (ids != np.roll(ids, -1))).any():
                raise ValueError(
                    f"the rows seem to belong to several episodes at once: pass episode={title!r}, "
                    "or columns={'episode': None} if they do not"
                )

    def _refuse(self, bad: np.ndarray, problem: str) -> None:
        in_table = np.zeros(len(bad), bool)
        in_table[self._order[bad]] = True
        self._table.refuse(in_table, problem)


def _ids(table: Table, name: str) -> np.ndarray:
    """Each row's episode, numbered by its id, so that shuffling the table changes nothing."""
    parts = []
    for part in table.parts(name) if name in table else [name]:
        if (blank := table.blanks(part)).any():
            table.refuse(blank, f"{table.title(part)} is missing")
        if (column := table.column(part)).dtype.kind in "iuf":
            parts.append(column.to_numpy())
        else:
            codes, cells = table.distinct(part)
            parts.append(np.unique(cells.to_numpy(str), return_inverse=True)[1][codes])
    return labelling.distinct(parts[0] if len(parts) == 1 else np.column_stack(parts))[1]


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """Sorting the keys with their row numbers attached is several times quicker than argsort."""
    return np.sort(keys * len(keys) + np.arange(len(keys))) % len(keys)


def _by_episode_and_time(episodes: np.ndarray, time: np.ndarray) -> np.ndarray:
    by_time = _stable_order(labelling.distinct(time)[1])
    return by_time[_stable_order(episodes[by_time])]


def _enter_dead_ends(columns: Arrays, acts: np.ndarray, leads_on: np.ndarray) -> np.ndarray:
    """The rows that enter a state which is often entered, and in which no action is ever taken."""
    found, places = labelling.distinct(np.concatenate([columns["obs"], columns["next_obs"]]))
    here, there = np.split(places, 2)
    left, entered = (np.bincount(x, minlength=len(found)) for x in (here[acts], there[leads_on]))
    return ((left == 0) & (entered >= _OFTEN))[there] & leads_on


def _check_no_closing_state(columns: Arrays, acts: np.ndarray, closes: np.ndarray) -> None:
    if _enter_dead_ends(columns, acts, closes).any():
        raise ValueError(
            "only some episodes close in a state that is never acted in, so they do not all end "
            "alike: leave out last_row to end just those, or add columns={'terminated': None}"
        )


def _matching_share(
    first: np.ndarray, unknown: np.ndarray, terminated: np.ndarray, is_final: np.ndarray
) -> np.ndarray:
    """Terminating rows to leave out, in the same share as the others, at each step of an episode.

    A row that goes on to an unknown state is of no use. Dropping only those would make
    terminations look more frequent than they are.
    """
    dropped = np.zeros(len(first), bool)
    if unknown.sum() < 2 * _OFTEN or not terminated.any():
        return dropped
    step = np.arange(len(first)) - np.flatnonzero(first)[np.cumsum(first) - 1]
    lost, going_on = (np.bincount(step, rows) for rows in (unknown, ~terminated & ~is_final))
    [ends] = np.nonzero(terminated & ~is_final)
    ends = ends[np.argsort(step[ends], kind="stable")]
    due = np.cumsum((lost / np.maximum(going_on, 1))[step[ends]])
    dropped[ends] = np.diff(np.floor(due + 0.5), prepend=0) > 0
    return dropped
