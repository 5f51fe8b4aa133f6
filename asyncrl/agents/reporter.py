"""When an agent logs, and what it measures then."""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import exact
from asyncrl.agents.core import Arrays, Core
from asyncrl.exact import NotConvergedError
from asyncrl.loops import kernels
from asyncrl.loops.simulated import sample_return

_EVEN_POINTS = (20, 100)  # after the dense early ones; a longer run affords more
_CHEAP_SPACING = 500_000
_MOST_POINTS = 1000
_TABLES = ("Q", "pi")
_CLOSING_POINTS = 100  # so many calls of `learn` each end on a point, however short they are
_SAMPLED_ENTRIES = 4096
_ENTRIES_PER_POINT = 1024  # the budget for exact tensors; larger ones are logged less often
_CLOSING_ENTRIES = 2**18
_CHEAP_STATES, _CHEAP_TRANSITIONS, _CHEAP_FEATURES = 2000, 50_000, 512
_LONGEST_EPISODE = 1000  # for the learned policy's return, where there is no time limit


class Reporter:
    def __init__(self, core: Core, root: Path | None, name: str, settings: Any) -> None:
        self._core, self.root, self.name, self._settings = core, root, name, settings
        self.folder: Path | None = None
        self.last_step = -1
        self.next_step = 0
        self._log: Any = None
        self._latest: Any = None
        self._n_points = self._n_closings = self._entries_logged = 0
        self._marks = (0, 0.0, time.perf_counter())  # steps, summed TD error and time

    def claim_folder(self) -> Path | None:
        if self.folder is None and self.root is not None:
            from asyncrl.logging.events import new_run_folder

            self.folder = new_run_folder(self.root, self.name)
        return self.folder

    def token(self) -> str | None:
        """Tells this run's folder from a namesake made after it was deleted or moved."""
        if self.folder is None or not self.folder.is_dir():
            return None
        return min((path.name for path in self.folder.glob("events.out.tfevents.*")), default="")

    def resume(self, run_name: str, token: str | None) -> None:
        """Go on in an earlier run's folder, if it is there under this root."""
        if self.root is not None and token is not None:
            folder = self.root / Path(run_name).name
            if folder.is_dir() and (folder / Path(token).name).exists():
                self.folder, self.name = folder, folder.name.rpartition("_")[0]

    @property
    def log(self) -> Any:
        if self._log is None and (folder := self.claim_folder()):
            from asyncrl.logging.run import RunLog

            self._log = RunLog(folder, self._settings())
        return self._log

    def start_clock(self) -> None:
        tally = self._core.run.tally[0]
        self._marks = (int(tally["steps"]), float(tally["error"]), time.perf_counter())

    def plan(self, now: int, end: float, interval: int | None = None, total: int = 0) -> None:
        """Points half as far apart again each time, up to an even spacing."""
        if interval is None:
            self.next_step = now + max(10, int(min(now / 2, even_spacing(end))))
        else:
            self.next_step = now + max(interval, total // _MOST_POINTS)

    def wants_closing(self, now: int) -> bool:
        self._n_closings += 1
        return self._n_closings <= _CLOSING_POINTS or now >= 1.02 * self.last_step

    def record(self, closing: bool = False) -> None:
        """Copy what is needed now; the slower part may run beside the learner."""
        self.log.add(int(self._core.run.tally["steps"][0]), self._snapshot(closing))

    def scalars(self) -> dict[str, float]:
        """The figures of this moment, for another logger."""
        step = int(self._core.run.tally["steps"][0])
        measure = self._latest if step == self.last_step else self._snapshot(closing=False)
        return measure().scalars | {"time/total_timesteps": step}

    def add_scalars(self, step: int, scalars: dict[str, float]) -> None:
        from asyncrl.logging.run import Point

        if scalars and self.log:
            self.log.add(step, lambda: Point(scalars, {}))

    def _snapshot(self, closing: bool) -> Callable[[], Any]:
        from asyncrl.logging.run import Point

        core, tally, is_small = self._core, self._core.run.tally.copy()[0], self._is_small
        step, states, logs_whole = (
            int(tally["steps"]),
            self._sampled_states,
            self._tensor_budget(closing),
        )
        starts, weights = (
            self._start_states if core.mdp else (np.array(core.starts, np.int64), None)
        )
        scalars, step_sizes = self._progress() | self._sampled_return(step), core.step_sizes()
        whole = core.parameters() if logs_whole or is_small else {}
        visits = core.visits() if is_small else core.visits(states)
        parts = None if whole else (core.parameters(states), core.parameters(starts))

        @functools.cache
        def measure() -> Point:
            sample, at_starts = parts or (_rows(whole, states), _rows(whole, starts))
            counts, legal = visits[states] if is_small else visits, core.legal[states]
            scalars.update({f"train/{name}": size for name, size in step_sizes(counts).items()})
            if core.is_finite:
                scalars["train/coverage"] = np.count_nonzero(counts * legal) / legal.sum()
            if core.is_finite and len(starts):
                estimates = core.values_of(at_starts, starts)
                scalars["eval/estimated_value"] = np.average(estimates, weights=weights)
            views = {
                name: _view(name, sample, whole if logs_whole else {}, legal) for name in sample
            }
            return Point(scalars | _episodes(tally) | self._exact(whole), views)

        self._latest, self.last_step = measure, step
        return measure

    def _tensor_budget(self, closing: bool) -> bool:
        self._n_points += 1
        allowed = self._n_points * _ENTRIES_PER_POINT + closing * _CLOSING_ENTRIES
        if self._entries_logged + self._core.n_parameters > allowed:
            return False
        self._entries_logged += self._core.n_parameters
        return True

    def _progress(self) -> dict[str, float]:
        (steps, error, then), scalars = self._marks, dict[str, float]()
        self.start_clock()
        if (elapsed := self._marks[0] - steps) > 0:
            scalars["train/td_error"] = (self._marks[1] - error) / elapsed
            scalars["time/fps"] = elapsed / max(self._marks[2] - then, 1e-9)
        return scalars

    def _sampled_return(self, step: int) -> dict[str, float]:
        mdp, effort = self._core.world.mdp, (step - self.last_step) // 50
        if mdp is None or self._is_small:
            return {}
        learner = self._core.greedy_learner()
        return {"eval/policy_return": sample_return(learner, mdp, self._episode_length, effort)}

    def _exact(self, parameters: Arrays) -> dict[str, float]:
        core, scalars = self._core, {}
        if core.mdp is not None and self._is_small:
            policy = core.policy(parameters)
            scalars["eval/policy_return"] = exact.episode_return(
                core.mdp, policy, self._episode_length
            )
        if self._is_cheap and self._has_truth:
            with np.errstate(all="ignore"):
                errors = core.errors(parameters).items()
            scalars |= {f"exact/{name}": error for name, error in errors if math.isfinite(error)}
        return scalars

    @cached_property
    def _has_truth(self) -> bool:
        with contextlib.suppress(ValueError, NotConvergedError):  # infinite values at γ = 1
            return self._core.truth is not None
        return False

    @cached_property
    def _is_small(self) -> bool:
        mdp = self._core.mdp
        if mdp is None or mdp.n_states > _CHEAP_STATES:
            return False
        return len(mdp.transitions.rewards) <= _CHEAP_TRANSITIONS

    @cached_property
    def _is_cheap(self) -> bool:
        encoding = getattr(self._core, "encoding", None)
        return self._is_small and (encoding is None or encoding.n_features <= _CHEAP_FEATURES)

    @cached_property
    def _episode_length(self) -> int:
        limit = self._core.world.time_limit
        return _LONGEST_EPISODE if limit is None else min(limit, 100 * _LONGEST_EPISODE)

    @cached_property
    def _sampled_states(self) -> np.ndarray:
        core, mdp = self._core, self._core.mdp
        used = np.ones(len(core.legal), bool) if mdp is None else ~mdp.terminal
        if mdp is not None and self._is_small:
            used = exact.reachable(mdp)
        return _spread_out(np.flatnonzero(used), max(16, _SAMPLED_ENTRIES // core.actions.size))

    @cached_property
    def _start_states(self) -> tuple[np.ndarray, Any]:
        assert self._core.mdp is not None
        initial = self._core.mdp.initial
        states = _spread_out(np.flatnonzero(initial), 500)
        return states, initial[states]


def even_spacing(end: float) -> float:
    fewest, most = _EVEN_POINTS
    return max(min(end / fewest, _CHEAP_SPACING), end / most, 10)


def _spread_out(items: np.ndarray, at_most: int) -> np.ndarray:
    return items[:: -(-len(items) // at_most)]


def _rows(parameters: Arrays, states: np.ndarray) -> Arrays:
    return {name: p[states] if name in _TABLES else p for name, p in parameters.items()}


def _episodes(tally: Any) -> dict[str, float]:
    returns, lengths = kernels.recent_episodes(tally)
    if not len(returns):
        return {}
    return {"rollout/ep_rew_mean": returns.mean(), "rollout/ep_len_mean": lengths.mean()}


def _view(name: str, sample: Arrays, whole: Arrays, legal: np.ndarray) -> Any:
    from asyncrl.logging.run import Parameter

    if name in _TABLES:
        return Parameter(sample[name], whole.get(name), legal, (0, 1) if name == "pi" else None)
    return Parameter(_spread_out(sample[name].ravel(), _SAMPLED_ENTRIES), whole.get(name))
