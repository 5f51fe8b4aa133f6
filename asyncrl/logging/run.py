"""One run's log, written without holding up the learner."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import blas
from asyncrl.logging import heatmap, summaries
from asyncrl.logging.events import EventFile
from asyncrl.logging.point import Parameter, Point

_MAX_CURVES = 16
_MAX_BACKLOG = 32  # bursts
_BURST_SECONDS = 0.005
_Pending = tuple[int, Callable[[], Point], float]  # the step, its measurement and the time


class RunLog:
    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self._file = EventFile(folder)
        self._settings, self._has_begun = settings, False
        self._worker: ThreadPoolExecutor | None = None  # started by the first point that needs it
        self._is_deferring = False
        self._backlog: deque[Future[None]] = deque()
        self._waiting: list[_Pending] = []
        self._handed_over = 0.0

    def add(self, step: int, measure: Callable[[], Point]) -> None:
        """Log what `measure` returns. It may run later, so it must work on copies."""
        self._waiting.append((step, measure, time.time()))
        # Points that come in a burst wait for its end, or the two threads would trade the GIL.
        if not self._is_deferring or time.monotonic() > self._handed_over + _BURST_SECONDS:
            self._hand_over()

    @contextlib.contextmanager
    def in_background(self) -> Iterator[None]:
        """Measure and write on another core while compiled code runs; finish on leaving."""
        self._is_deferring, self._handed_over = True, time.monotonic()
        try:
            yield
        finally:
            worker, self._worker, self._is_deferring = self._worker, None, False
            backlog, self._backlog = self._backlog, deque()
            if worker:
                worker.shutdown()
            self._hand_over()
        for job in backlog:
            job.result()

    def flush(self) -> None:
        """Wait until every point so far is in the file."""
        self._hand_over()
        while self._backlog:
            self._backlog.popleft().result()

    def _hand_over(self) -> None:
        self._handed_over = time.monotonic()
        if not self._is_deferring:
            burst, self._waiting = self._waiting, []
            self._write(burst)
            return
        self._worker = self._worker or ThreadPoolExecutor(1)
        self._backlog.append(self._worker.submit(self._write, tuple(self._waiting)))
        self._waiting = []  # only now, so that Ctrl-C loses none
        while self._backlog and (self._backlog[0].done() or len(self._backlog) > _MAX_BACKLOG):
            self._backlog.popleft().result()

    def _write(self, burst: Sequence[_Pending]) -> None:
        if not burst:
            return
        with blas.one_thread():
            for step, measure, wall_time in burst:
                point = measure()
                values = [] if self._has_begun else summaries.hyperparameters(self._settings)
                values += summaries.scalars(point.scalars)
                for name, parameter in point.parameters.items():
                    values += _views(name, parameter)
                self._file.write(step, values, wall_time)
                self._has_begun = True


def _views(name: str, parameter: Parameter) -> Iterator[Any]:
    sample, whole, shown, limits, states, actions = parameter
    numbers = sample.ravel() if shown is None else sample[shown]
    if whole is not None:
        yield summaries.tensor(f"{name}/tensor", whole)
    if numbers.size == 0 or not np.isfinite(numbers).all():
        return
    yield summaries.histogram(f"{name}/histogram", numbers)
    if shown is not None:
        low, high = limits or (numbers.min(), numbers.max())
        picture = heatmap.draw(sample, shown, low, high, states, actions)
        yield summaries.image(f"{name}/heatmap", picture)
    elif numbers.size <= _MAX_CURVES:
        yield from summaries.scalars({f"{name}/{i}": x for i, x in enumerate(numbers.tolist())})
