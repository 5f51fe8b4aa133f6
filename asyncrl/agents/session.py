"""One call of `learn` or `learn_from`: chunks short enough for Ctrl-C, and the hooks between."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from asyncrl.agents.reporter import Reporter
from asyncrl.integrations import sb3
from asyncrl.loops.driver import Driver


class Hooks:
    """A user's `callback` argument, sorted into plain functions and Stable-Baselines3's."""

    def __init__(self, callback: Any, agent: Any) -> None:
        self.functions: list[Callable[[Any], Any]] = []
        theirs = []
        for each in callback if isinstance(callback, (list, tuple)) else [callback]:
            if each is None:
                continue
            if sb3.is_callback(each):
                theirs.append(each)
            elif callable(each):
                self.functions.append(each)
            else:
                raise TypeError(f"callback must be a function or a BaseCallback, not {each!r}")
        self.sb3 = sb3.Callbacks(theirs, agent) if theirs else None
        self.obstacle = self.sb3.obstacle if self.sb3 else None


class Session:
    """`fail` raises the error for a diverged learner."""

    def __init__(
        self,
        agent: Any,
        reporter: Reporter,
        hooks: Hooks,
        driver: Driver,
        fail: Callable[[], NoReturn],
    ) -> None:
        self._agent, self._reporter, self._hooks = agent, reporter, hooks
        self._driver, self._fail = driver, fail

    def run(self, n_steps: int, interval: int | None, progress_bar: bool) -> None:
        has_hooks = self._hooks.sb3 or self._hooks.functions or self._agent.has_own_logger
        try:
            if has_hooks or self._reporter.root or progress_bar:
                with contextlib.ExitStack() as stack:
                    if self._reporter.root:
                        stack.enter_context(self._reporter.during_call())
                    bar = stack.enter_context(_progress_bar(n_steps)) if progress_bar else None
                    self._run_with_hooks(n_steps, interval, bar)
            else:
                end = self._agent.num_timesteps + n_steps
                while (left := end - self._agent.num_timesteps) > 0:
                    self._advance(left)
                self._driver.pause()
        except BaseException:
            self._driver.abandon()
            raise

    def _run_with_hooks(self, n_steps: int, interval: int | None, bar: Any) -> None:
        reporter, callbacks, now = self._reporter, self._hooks.sb3, self._agent.num_timesteps
        end, going = now + n_steps, True
        if interval or not reporter.has_plan_for(end):
            reporter.plan(end, interval, n_steps)
        if callbacks:
            callbacks.start(n_steps)
        while going and now < end:
            n_rounds = self._advance(min(end, reporter.next_step) - now)
            before, now = now, self._agent.num_timesteps
            if bar:
                bar.update(min(now, end) - before)
            if callbacks:
                if not callbacks.obstacle:  # before every step, it would cost more than the step
                    self._driver.pause()
                going = callbacks.after_steps(n_rounds, self._driver.last_step)
            if going and now >= min(end, reporter.next_step):
                going = self._logging_point(is_last=now >= end)
                if now >= reporter.next_step:
                    reporter.plan(end, interval, n_steps)
        self._driver.pause()
        if callbacks:
            callbacks.finish()

    def _advance(self, wanted: int) -> int:
        """Learn about `wanted` steps or fewer, and return how many rounds of the streams."""
        driver = self._driver
        n_rounds = -(-min(wanted, driver.chunk) // driver.width)
        if self._hooks.sb3:
            n_rounds = min(n_rounds, self._hooks.sb3.calls_until_due())
        if not driver.advance_timed(n_rounds * driver.width):
            self._fail()
        return n_rounds

    def _logging_point(self, is_last: bool) -> bool:
        """False if a plain callback asks to stop."""
        if is_last:
            self._reporter.record_end_of_call()
        else:
            self._reporter.record()
        if self._agent.has_own_logger or self._hooks.sb3:
            self._agent.dump_logs()
        if self._hooks.sb3 and not is_last:
            self._hooks.sb3.at_logging_point()
        if self._hooks.functions:
            self._driver.pause()
        answers = [function(self._agent) for function in self._hooks.functions]
        return not any(answer is False or answer is np.False_ for answer in answers)


def _progress_bar(total: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="step", unit_scale=True)
