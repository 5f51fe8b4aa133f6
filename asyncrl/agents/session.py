"""One call of `learn` or `learn_from`: chunks short enough for Ctrl-C, and the hooks between."""

import contextlib
import time
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from asyncrl.agents.reporter import Reporter, even_spacing
from asyncrl.integrations import sb3

FIRST_CHUNK = 64
_CHUNK_SECONDS = 0.05


class Hooks:
    """A user's `callback` argument, sorted into plain functions and Stable-Baselines3's."""

    def __init__(self, callback: Any, agent: Any) -> None:
        given = callback if isinstance(callback, list | tuple) else [callback]
        given = [each for each in given if each is not None]
        self.functions = [each for each in given if not sb3.is_callback(each)]
        if stray := [each for each in self.functions if not callable(each)]:
            raise TypeError(f"callback must be a function or a BaseCallback, not {stray[0]!r}")
        theirs = [each for each in given if sb3.is_callback(each)]
        self.sb3 = sb3.Callbacks(theirs, agent) if theirs else None
        self.obstacle = self.sb3.obstacle if self.sb3 else None


class Session:
    """`driver.advance(n)` learns n steps, rounded up to whole steps of its `width` streams."""

    def __init__(
        self, agent: Any, reporter: Reporter, hooks: Hooks, driver: Any, width: int, chunk: int
    ) -> None:
        self._agent, self._reporter, self._hooks = agent, reporter, hooks
        self._driver, self._width, self.chunk = driver, width, chunk

    def run(
        self, n_steps: int, interval: int | None, progress_bar: bool, fail: Callable[[], NoReturn]
    ) -> None:
        """`fail` raises the error for a diverged learner."""
        agent, reporter, callbacks = self._agent, self._reporter, self._hooks.sb3
        now = agent.num_timesteps
        end, logs = now + n_steps, reporter.root is not None
        has_points = logs or callbacks or self._hooks.functions or agent.has_own_logger
        with contextlib.ExitStack() as stack:
            if logs:
                stack.enter_context(reporter.log.in_background())
                stack.callback(self._close_log)
                reporter.start_clock()
                if reporter.last_step < 0:
                    reporter.record()
            if has_points and (interval or not now < reporter.next_step <= now + even_spacing(end)):
                reporter.plan(now, end, interval, n_steps)
            bar = stack.enter_context(_progress_bar(n_steps)) if progress_bar else None
            if callbacks:
                callbacks.start(n_steps)
            going = True
            while going and now < end:
                n_calls = self._advance(
                    min(end, reporter.next_step) - now if has_points else end - now, fail
                )
                before, now = now, agent.num_timesteps
                if bar:
                    bar.update(min(now, end) - before)
                if callbacks:
                    going = callbacks.after_steps(n_calls, getattr(self._driver, "last_step", None))
                if has_points and going and (now >= reporter.next_step or now >= end):
                    going = self._logging_point(is_last=now >= end)
                    if now >= reporter.next_step:
                        reporter.plan(now, end, interval, n_steps)
            if callbacks:
                callbacks.finish()

    def _advance(self, wanted: int, fail: Callable[[], NoReturn]) -> int:
        """Learn up to `wanted` steps, and return how many vector steps that was."""
        n_calls = -(-min(wanted, self.chunk) // self._width)
        if self._hooks.sb3:
            n_calls = min(n_calls, self._hooks.sb3.calls_until_due())
        began = time.perf_counter()
        if not self._driver.advance(n_calls * self._width):
            fail()
        affordable = n_calls * self._width * _CHUNK_SECONDS / (time.perf_counter() - began + 1e-7)
        self.chunk = max(1, int(min(affordable, max(self.chunk, 32 * n_calls * self._width))))
        return n_calls

    def _logging_point(self, is_last: bool) -> bool:
        """False if a plain callback asks to stop."""
        if self._reporter.root is not None and is_last:
            self._close_log()
        elif self._reporter.root is not None:
            self._reporter.record()
        if self._agent.has_own_logger or self._hooks.sb3:
            self._agent.dump_logs()
        if self._hooks.sb3 and not is_last:
            self._hooks.sb3.at_logging_point()
        answers = [function(self._agent) for function in self._hooks.functions]
        return not any(answer is False or answer is np.False_ for answer in answers)

    def _close_log(self) -> None:
        now = self._agent.num_timesteps
        if now > self._reporter.last_step and self._reporter.wants_closing(now):
            self._reporter.record(closing=True)


def _progress_bar(total: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="step", unit_scale=True)
