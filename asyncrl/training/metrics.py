"""What a logging point measures. On a large model it samples, so that logging stays cheap."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from asyncrl import exact
from asyncrl.frames.base import Frame, Snapshot
from asyncrl.frames.run import Run
from asyncrl.logging.point import Parameter, Point
from asyncrl.loops.simulated import sample_return
from asyncrl.loops.trials import Trials
from asyncrl.objectives import Objective

_SAMPLED_ENTRIES = 4096
_SAMPLED_STARTS = 500
_ENTRIES_PER_POINT = 1024  # the budget for exact tensors; larger ones are logged less often
_CLOSING_ENTRIES = 2**18
_CHEAP_STATES, _CHEAP_TRANSITIONS = 2000, 50_000
_LONGEST_EPISODE = 1000  # for the learned policy's return, where there is no time limit
_STEPS_PER_SAMPLED_STEP = 50


class Metrics:
    def __init__(self, objective: Objective) -> None:
        self._objective, self._frame, self._mdp = objective, objective.frame, objective.problem.mdp
        self._spare_entries = 0
        controls_a_box = objective.seeks_a_policy and not self._frame.has_states
        self._trials = Trials(self._frame) if controls_a_box else None
        self.start_clock()

    def start_clock(self) -> None:
        tally = self._frame.run.tally[0]
        self._marks = (int(tally["steps"]), float(tally["error"]), time.perf_counter())

    def read(self, new_steps: int, closing: bool) -> Callable[[], Point]:
        """Copy the learner's numbers, and return the function that makes a point of them."""
        frame, is_small = self._frame, self._is_small
        starts, weights = self._start_states if self._mdp else (np.array(frame.starts, int), None)
        scalars = self._progress() | self._sampled_return(new_steps)
        scalars |= self._trials.scalars(new_steps, closing) if self._trials else {}
        run, schedules = Run(frame.run.streams, frame.run.tally.copy()), frame.effective_steps()
        states = self._sampled_states if self._mdp else self._spread(range(frame.observations.size))
        sample, at_starts = frame.snapshot(states), frame.snapshot(starts)
        logs_whole = self._can_afford_tensors(closing)
        whole = frame.snapshot() if is_small or (logs_whole and frame.tables) else sample
        clocks = {name: frame.clocks(name, sample) for name in schedules}

        @functools.cache
        def measure() -> Point:
            legal = frame.legal[states]
            for name, counts in clocks.items():  # local clocks give the mean over those in use
                scalars[f"train/{name}"] = np.mean(
                    schedules[name](counts[counts > 0] if counts.any() else 1)
                )
            if frame.has_states and len(legal):
                scalars["train/coverage"] = np.count_nonzero(sample.visits * legal) / legal.sum()
            if frame.has_states and len(starts):
                scalars["eval/estimated_value"] = np.average(
                    frame.values(at_starts), weights=weights
                )
            views = {}
            for name, array in sample.parameters.items():
                if name in frame.numbers:
                    scalars[f"train/{name}"] = array.item()
                else:
                    tensor = whole.parameters[name] if logs_whole else None
                    views[name] = _view(frame, name, array, tensor, states)
            return Point(scalars | _episodes(run) | (self._exact(whole) if is_small else {}), views)

        return measure

    def _can_afford_tensors(self, closing: bool) -> bool:
        self._spare_entries += _ENTRIES_PER_POINT
        if self._frame.n_parameters > self._spare_entries + closing * _CLOSING_ENTRIES:
            return False
        self._spare_entries -= self._frame.n_parameters
        return True

    def _progress(self) -> dict[str, float]:
        before = self._marks
        self.start_clock()
        steps, error, seconds = (new - old for new, old in zip(self._marks, before, strict=True))
        if steps <= 0:
            return {}
        return {"train/td_error": error / steps, "time/fps": steps / max(seconds, 1e-9)}

    def _sampled_return(self, new_steps: int) -> dict[str, float]:
        mdp, effort = self._objective.problem.model.mdp, new_steps // _STEPS_PER_SAMPLED_STEP
        if mdp is None:  # then only a frame that plays greedy episodes can tell
            returns: Sequence[float] = getattr(self._frame, "greedy_returns", tuple)()
            return {"eval/policy_return": float(np.mean(returns))} if len(returns) else {}
        if self._is_small:
            return {}
        learner = self._frame.greedy_learner()
        return {"eval/policy_return": sample_return(learner, mdp, self._episode_length, effort)}

    def _exact(self, whole: Snapshot) -> dict[str, float]:
        policy = self._frame.policy(whole)
        earned = exact.episode_return(self._objective.mdp, policy, self._episode_length)
        with np.errstate(all="ignore"):
            errors = self._objective.errors(whole) if self._has_cheap_answer else {}
        finite = {f"exact/{name}": error for name, error in errors.items() if math.isfinite(error)}
        return {"eval/policy_return": earned} | finite

    def _spread(self, states: np.ndarray | range) -> np.ndarray:
        return _spread_out(states, max(16, _SAMPLED_ENTRIES // self._frame.actions.size))

    @cached_property
    def _has_cheap_answer(self) -> bool:
        with contextlib.suppress(ValueError, exact.NotConvergedError):  # infinite at γ = 1
            return self._objective.is_cheap and self._objective.answer is not None
        return False

    @cached_property
    def _is_small(self) -> bool:
        if self._mdp is None or self._mdp.n_states > _CHEAP_STATES:
            return False
        return len(self._mdp.transitions.rewards) <= _CHEAP_TRANSITIONS

    @cached_property
    def _episode_length(self) -> int:
        limit = self._objective.problem.model.time_limit
        return _LONGEST_EPISODE if limit is None else min(limit, 100 * _LONGEST_EPISODE)

    @cached_property
    def _sampled_states(self) -> np.ndarray:
        mdp = self._objective.mdp
        return self._spread(
            np.flatnonzero(exact.reachable(mdp) if self._is_small else ~mdp.terminal)
        )

    @cached_property
    def _start_states(self) -> tuple[np.ndarray, np.ndarray]:
        initial = self._objective.mdp.initial
        states = _spread_out(np.flatnonzero(initial), _SAMPLED_STARTS)
        return states, initial[states]


def _spread_out(items: np.ndarray | range, at_most: int) -> np.ndarray:
    return np.asarray(items[:: max(1, -(-len(items) // at_most))], getattr(items, "dtype", int))


def _episodes(run: Run) -> dict[str, float]:
    returns, lengths = run.recent_episodes()
    if not len(returns):
        return {}
    return {"rollout/ep_rew_mean": returns.mean(), "rollout/ep_len_mean": lengths.mean()}


def _view(
    frame: Frame, name: str, sample: np.ndarray, whole: np.ndarray | None, states: np.ndarray
) -> Parameter:
    if name in frame.tables and sample.ndim == 2:
        labels = getattr(frame.observations, "labels", None)
        rows = [labels[state] for state in states] if labels else states.tolist()
        limits = (0, 1) if name == "pi" else None
        return Parameter(sample, whole, frame.legal[states], limits, rows, frame.actions.labels)
    return Parameter(_spread_out(sample.ravel(), _SAMPLED_ENTRIES), whole)
