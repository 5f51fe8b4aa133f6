"""When an agent logs, and into which folder."""

import atexit
import contextlib
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from asyncrl.integrations import sb3
from asyncrl.logging.point import Point
from asyncrl.training.metrics import Metrics

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger

    from asyncrl.logging.run import RunLog
    from asyncrl.training.agent import Agent

_EVEN_POINTS = (20, 100)  # after the dense early ones; a longer run affords more
_CHEAP_SPACING = 500_000
_MOST_POINTS = 1000
_CLOSING_POINTS = 100  # so many calls of `learn` each end on a point, however short they are
_UNFLUSHED: set[Reporter] = set()  # whose last steps are not in their logs yet


class Reporter:
    """With no `root` it writes nothing, but still spaces the points at which callbacks run."""

    def __init__(self, agent: Agent, root: Path | None, name: str) -> None:
        self._agent, self._frame, self.root, self.name = agent, agent.frame, root, name
        self.users_logger: Logger | None = None
        self.folder: Path | None = None
        self.last_step, self.next_step = -1, 0
        self.updates_left = 0 if root else math.inf  # before `on_update` must be called
        self._metrics = Metrics(agent.objective)
        self._log: RunLog | None = None
        self._latest: Callable[[], Point] = lambda: Point({}, {})
        self._n_closings = 0

    @property
    def logger(self) -> Logger:
        return self.users_logger or self._own_logger

    def dump(self) -> None:
        """Empty the Stable-Baselines3 logger. A user's own is given our figures too."""
        if self.users_logger:
            for tag, value in self._scalars().items():
                self.logger.record(tag, value)
        self.logger.dump(self._frame.num_timesteps)

    def follow_objective(self) -> None:
        """Take note that the agent has a new one."""
        self._metrics = Metrics(self._agent.objective)

    def claim_folder(self) -> Path | None:
        if self.folder is None and self.root is not None:
            from asyncrl.logging.events import new_run_folder  # TensorBoard is slow to import

            self.folder = new_run_folder(self.root, self.name)
        return self.folder

    def place(self) -> dict[str, str | None]:
        """The run's folder, and a token that tells it from a namesake made after it was moved."""
        if self.folder is None or not self.folder.is_dir():
            return {"log_dir": None, "log_token": None}
        token = min((path.name for path in self.folder.glob("events.out.tfevents.*")), default="")
        return {"log_dir": self.folder.name, "log_token": token}

    def resume(self, run_name: str | None, token: str | None) -> None:
        """Go on in an earlier run's folder, if it is there under this root."""
        if self.root is not None and run_name and token is not None:
            folder = self.root / Path(run_name).name
            if folder.is_dir() and (folder / Path(token).name).exists():
                self.folder, self.name = folder, folder.name.rpartition("_")[0]

    def successor(self, name: str) -> Reporter:
        """Close this run's log, and begin another."""
        self.close()
        new = Reporter(self._agent, self.root, name)
        new.users_logger = self.users_logger
        if self.last_step < 0 and name == self.name and self.folder:
            new.folder = None if any(self.folder.iterdir()) else self.folder
        return new

    def plan(self, end: int, interval: int | None = None, total: int = 0) -> None:
        """Set `next_step`: half as far on again each time, up to an even spacing."""
        now = self._frame.num_timesteps
        if interval is None:
            self.next_step = now + max(10, int(min(now / 2, _even_spacing(end))))
        else:
            self.next_step = now + max(interval, total // _MOST_POINTS)

    def has_plan_for(self, end: int) -> bool:
        return 0 < self.next_step - self._frame.num_timesteps <= _even_spacing(end)

    @contextlib.contextmanager
    def during_call(self) -> Iterator[None]:
        """Around `learn` or `learn_from`, which begin and end on a point."""
        try:
            with self._open().in_background():
                self._metrics.start_clock()
                if self.last_step < 0:
                    self.record()
                try:
                    yield
                finally:
                    self.record_end_of_call()
        finally:
            self.updates_left = 0
            (_UNFLUSHED.add if self._is_behind else _UNFLUSHED.discard)(self)

    def on_update(self) -> None:
        now = self._frame.num_timesteps
        if now >= self.next_step:
            if self._is_behind:
                self.record()
            self.plan(end=2 * now)
        self.updates_left = self.next_step - now
        _UNFLUSHED.add(self)

    def record(self, closing: bool = False) -> None:
        """Copy what is needed now; the slower part may run beside the learner."""
        if self.root:
            now = self._frame.num_timesteps
            self._latest = self._metrics.read(now - self.last_step, closing)
            self._open().add(now, self._latest)
            self.last_step = now  # last, so that a point cut short by Ctrl-C is taken again

    def record_end_of_call(self) -> None:
        if self.root and self._is_behind:
            self._n_closings += 1
            has_grown = self._frame.num_timesteps >= 1.02 * self.last_step
            if self._n_closings <= _CLOSING_POINTS or has_grown:
                self.record(closing=True)

    def flush(self) -> None:
        if self._log:
            self._log.flush()

    def close(self) -> None:
        _UNFLUSHED.discard(self)
        if self.root:
            self.updates_left = 0
            if self._is_behind and self.last_step >= 0:
                self.record(closing=True)

    def _scalars(self) -> dict[str, float]:
        """The figures of this moment, for another logger."""
        now = self._frame.num_timesteps
        if self._is_behind:
            self._latest = self._metrics.read(now - self.last_step, closing=False)
            self.last_step = now
        return self._latest().scalars | {"time/total_timesteps": now}

    def _add_scalars(self, step: int, scalars: dict[str, float]) -> None:
        if scalars and self.root:
            self._open().add(step, lambda: Point(scalars, {}))

    @cached_property
    def _own_logger(self) -> Logger:
        folder = self.claim_folder()
        return sb3.make_logger(str(folder) if folder else None, self._add_scalars)

    @property
    def _is_behind(self) -> bool:
        return self._frame.num_timesteps > self.last_step

    def _open(self) -> RunLog:
        if self._log is None:
            from asyncrl.logging.run import RunLog

            folder = self.claim_folder()
            assert folder is not None
            self._log = RunLog(folder, self._agent.hyperparameters())
        return self._log


def _even_spacing(end: int) -> float:
    fewest, most = _EVEN_POINTS
    return max(min(end / fewest, _CHEAP_SPACING), end / most, 10)


@atexit.register
def _flush_logs() -> None:
    for reporter in list(_UNFLUSHED):
        with contextlib.suppress(OSError):  # its folder may be a temporary one, long gone
            reporter.close()
