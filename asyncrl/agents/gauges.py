"""What a logging point measures. On a large model it samples, so that logging stays cheap."""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from asyncrl import exact
from asyncrl.agents.core import Core
from asyncrl.aliases import Arrays
from asyncrl.jit import Records
from asyncrl.logging.point import Parameter, Point
from asyncrl.loops import kernels
from asyncrl.loops.simulated import sample_return

_TABLES = ("Q", "pi")
_SAMPLED_ENTRIES = 4096
_SAMPLED_STARTS = 500
_ENTRIES_PER_POINT = 1024  # the budget for exact tensors; larger ones are logged less often
_CLOSING_ENTRIES = 2**18
_CHEAP_STATES, _CHEAP_TRANSITIONS, _CHEAP_FEATURES = 2000, 50_000, 512
_LONGEST_EPISODE = 1000  # for the learned policy's return, where there is no time limit
_STEPS_PER_SAMPLED_STEP = 50


class Gauges:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._spare_entries = 0
        self._marks = (0, 0.0, time.perf_counter())  # steps, summed TD error and time

    def start_clock(self) -> None:
        tally = self._core.run.tally[0]
        self._marks = (int(tally["steps"]), float(tally["error"]), time.perf_counter())

    def read(self, new_steps: int, closing: bool) -> Callable[[], Point]:
        """Copy the learner's numbers, and return the function that makes a point of them."""
        core, states, is_small = self._core, self._sampled_states, self._is_small
        tally, step_sizes = core.run.tally.copy()[0], core.step_sizes()
        starts, weights = self._start_states if core.mdp else (np.array(core.starts, int), None)
        scalars = self._progress() | self._sampled_return(new_steps)
        logs_whole = self._can_afford_tensors(closing)
        whole = core.parameters() if logs_whole or is_small else {}
        parts = None if whole else (core.parameters(states), core.parameters(starts))
        visits = core.visits(states)

        @functools.cache
        def measure() -> Point:
            sample, at_starts = parts or (_rows(whole, states), _rows(whole, starts))
            legal, tensors = core.legal[states], whole if logs_whole else {}
            scalars.update({f"train/{name}": size for name, size in step_sizes(visits).items()})
            if core.is_finite:
                scalars["train/coverage"] = np.count_nonzero(visits * legal) / legal.sum()
            if core.is_finite and len(starts):
                estimates = core.values_of(at_starts, starts)
                scalars["eval/estimated_value"] = np.average(estimates, weights=weights)
            views = {name: _view(name, sample[name], tensors.get(name), legal) for name in sample}
            return Point(scalars | _episodes(tally) | self._exact(whole), views)

        return measure

    def _can_afford_tensors(self, closing: bool) -> bool:
        self._spare_entries += _ENTRIES_PER_POINT
        if self._core.n_parameters > self._spare_entries + closing * _CLOSING_ENTRIES:
            return False
        self._spare_entries -= self._core.n_parameters
        return True

    def _progress(self) -> dict[str, float]:
        before = self._marks
        self.start_clock()
        steps, error, seconds = (new - old for new, old in zip(self._marks, before, strict=True))
        if steps <= 0:
            return {}
        return {"train/td_error": error / steps, "time/fps": steps / max(seconds, 1e-9)}

    def _sampled_return(self, new_steps: int) -> dict[str, float]:
        mdp, effort = self._core.world.mdp, new_steps // _STEPS_PER_SAMPLED_STEP
        if mdp is None or self._is_small:
            return {}
        learner = self._core.greedy_learner()
        return {"eval/policy_return": sample_return(learner, mdp, self._episode_length, effort)}

    def _exact(self, parameters: Arrays) -> dict[str, float]:
        core = self._core
        if core.mdp is None or not self._is_small:
            return {}
        earned = exact.episode_return(core.mdp, core.policy(parameters), self._episode_length)
        with np.errstate(all="ignore"):
            errors = core.errors(parameters) if self._has_cheap_truth else {}
        finite = {f"exact/{name}": error for name, error in errors.items() if math.isfinite(error)}
        return {"eval/policy_return": earned} | finite

    @cached_property
    def _has_cheap_truth(self) -> bool:
        encoding = getattr(self._core, "encoding", None)
        if encoding is None or encoding.n_features <= _CHEAP_FEATURES:
            with contextlib.suppress(ValueError, exact.NotConvergedError):  # infinite at γ = 1
                return self._core.truth is not None
        return False

    @cached_property
    def _is_small(self) -> bool:
        mdp = self._core.mdp
        if mdp is None or mdp.n_states > _CHEAP_STATES:
            return False
        return len(mdp.transitions.rewards) <= _CHEAP_TRANSITIONS

    @cached_property
    def _episode_length(self) -> int:
        limit = self._core.world.time_limit
        return _LONGEST_EPISODE if limit is None else min(limit, 100 * _LONGEST_EPISODE)

    @cached_property
    def _sampled_states(self) -> np.ndarray:
        core, mdp = self._core, self._core.mdp
        if mdp is None:
            used = np.ones(len(core.legal), bool)
        else:
            used = exact.reachable(mdp) if self._is_small else ~mdp.terminal
        return _spread_out(np.flatnonzero(used), max(16, _SAMPLED_ENTRIES // core.actions.size))

    @cached_property
    def _start_states(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._core.mdp is not None
        initial = self._core.mdp.initial
        states = _spread_out(np.flatnonzero(initial), _SAMPLED_STARTS)
        return states, initial[states]


def _spread_out(items: np.ndarray, at_most: int) -> np.ndarray:
    return items[:: -(-len(items) // at_most)]


def _rows(parameters: Arrays, states: np.ndarray) -> Arrays:
    return {name: p[states] if name in _TABLES else p for name, p in parameters.items()}


def _episodes(tally: Records) -> dict[str, float]:
    returns, lengths = kernels.recent_episodes(tally)
    if not len(returns):
        return {}
    return {"rollout/ep_rew_mean": returns.mean(), "rollout/ep_len_mean": lengths.mean()}


def _view(name: str, sample: np.ndarray, whole: np.ndarray | None, legal: np.ndarray) -> Parameter:
    if name in _TABLES:
        return Parameter(sample, whole, legal, limits=(0, 1) if name == "pi" else None)
    return Parameter(_spread_out(sample.ravel(), _SAMPLED_ENTRIES), whole)
