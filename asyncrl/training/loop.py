"""One call of `learn` or `learn_from`: chunks short enough for Ctrl-C, and the hooks between."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from asyncrl.integrations import sb3
from asyncrl.loops.driver import Driver
from asyncrl.training.reporter import Reporter

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
    from tqdm import tqdm

    from asyncrl.training.agent import Agent

type Hook = Callable[[Agent], object] | BaseCallback
type Callback = Hook | Sequence[Hook] | None


class Hooks:
    """A user's `callback` argument, sorted into plain functions and Stable-Baselines3's."""

    def __init__(self, callback: Callback, agent: Agent) -> None:
        self.functions: list[Callable[[Agent], object]] = []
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
        self.watcher = self.sb3.watcher if self.sb3 else None


class TrainingLoop:
    """`find_driver` is asked again after a user's function; `fail` reports a diverged learner."""

    def __init__(
        self,
        agent: Agent,
        find_driver: Callable[[], Driver],
        hooks: Hooks,
        fail: Callable[[], NoReturn],
    ) -> None:
        self._agent, self._frame, self._hooks, self._fail = agent, agent.frame, hooks, fail
        self._find_driver, self._driver = find_driver, find_driver()

    def run(self, reporter: Reporter, n_steps: int, interval: int | None, has_bar: bool) -> None:
        has_hooks = self._hooks.sb3 or self._hooks.functions or reporter.users_logger
        try:
            if has_hooks or reporter.root or has_bar:
                with contextlib.ExitStack() as stack:
                    if reporter.root:
                        stack.enter_context(reporter.during_call())
                    bar = stack.enter_context(_progress_bar(n_steps)) if has_bar else None
                    self._run_with_hooks(reporter, n_steps, interval, bar)
            else:
                end, left = self._frame.num_timesteps + n_steps, n_steps
                while left > 0:
                    self._advance(left)
                    left = end - self._frame.num_timesteps
                self._driver.pause()
        except BaseException:
            self._driver.abandon()
            raise

    def _run_with_hooks(
        self, reporter: Reporter, n_steps: int, interval: int | None, bar: tqdm[Any] | None
    ) -> None:
        callbacks, now = self._hooks.sb3, self._frame.num_timesteps
        end, going = now + n_steps, True
        if interval or not reporter.has_plan_for(end):
            reporter.plan(end, interval, n_steps)
        if callbacks:
            callbacks.start(end)
        while going and now < end:
            n_rounds = self._advance(min(end, reporter.next_step) - now)
            before, now = now, self._frame.num_timesteps
            if bar:
                bar.update(min(now, end) - before)
            if callbacks:
                self._driver.pause()
                going = callbacks.after_steps(n_rounds, self._driver.last_step)
            if going and now >= min(end, reporter.next_step):
                going = self._logging_point(reporter, is_last=now >= end)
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
        if not driver.advance_timed(n_rounds):
            self._fail()
        return n_rounds

    def _logging_point(self, reporter: Reporter, is_last: bool) -> bool:
        """False if a plain callback asks to stop."""
        if is_last:
            reporter.record_end_of_call()
        else:
            reporter.record()
        if reporter.users_logger or self._hooks.sb3:
            reporter.dump()
        if self._hooks.sb3 and not is_last:
            self._hooks.sb3.at_logging_point()
        if self._hooks.functions:
            self._driver.pause()
        answers = [function(self._agent) for function in self._hooks.functions]
        if answers or self._hooks.sb3:
            self._driver = self._find_driver()
        return not any(answer is False or answer is np.False_ for answer in answers)


def _progress_bar(total: int) -> tqdm[Any]:
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="step", unit_scale=True)
