"""The driver that steps one Gymnasium environment from Python."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.adapters import SingleEnv, masks
from asyncrl.adapters.vector import Info, one_per_copy
from asyncrl.aliases import Element
from asyncrl.frames.base import Frame
from asyncrl.frames.run import NOWHERE
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.points import REFUSED, Shortcut
from asyncrl.validation import MAX_MAGNITUDE

_NUMBERS = (float, int, np.float64)


class Stepper(Driver):
    def __init__(self, frame: Frame, adapter: SingleEnv, seed: int) -> None:
        super().__init__(frame)
        self._adapter, self._seed, self._n_resets = adapter, seed, 0
        self._actions = list(frame.actions.all_elements())
        if not frame.has_states:  # classic control checks a NumPy integer sooner than Python's
            self._actions = [*map(frame.actions.elements, range(frame.actions.size))]
        self._shortcut = Shortcut.of(frame, None)
        self._choose = kernels.choose.bind(frame.learner, frame.run, 0)
        # A known model's masks are in place already.
        self._masks = None if frame.problem.mdp else adapter.mask_reader(frame.actions)
        self._pending: tuple[int, int, int] | None = None  # state, action, steps in the episode
        self._last: tuple[Any, ...] = ()
        self._left_at: list[object] = []

    def advance(self, n_rounds: int) -> bool:
        if self._pending and self._adapter.usage() != self._left_at:
            self._pending = None  # someone else has used the environment
        state, action, length = self._pending or self._reset()[1:]
        self._pending = None  # after an exception, the environment's state is unknown
        frame, run, index = self.frame, self.frame.run, self.frame.observations.index
        step, actions = self._adapter.env.step, self._actions
        dtype, shape, rounds, observe_point, listeners = self._shortcut
        reader, limit = self._masks, frame.episode_limit or kernels.NO_LIMIT
        always_asks, key, largest = reader and reader.ask, masks.KEY, MAX_MAGNITUDE
        is_plain = dtype is not None and not (always_asks or frame.is_masked)
        for _ in range(n_rounds):
            taken = action
            obs, reward, terminated, truncated, info = step(actions[taken])
            if type(reward) not in _NUMBERS or not abs(reward) <= largest:
                reward = validation.reward(reward)
            length, fresh, action = length + 1, None, REFUSED
            truncated = truncated or (length >= limit and length >= run.streams["least_length"][0])
            if is_plain and key not in info and type(obs) is np.ndarray:  # noqa: SIM102
                if obs.dtype is dtype and obs.shape == shape:
                    next_state = state ^ 1  # a free row
                    for listener in listeners:
                        listener(slice(next_state, next_state + 1), obs[None])
                    action = observe_point(
                        frame.learner, run, obs, rounds, state, taken, reward, next_state,
                        terminated, truncated,
                    )  # fmt: skip
            if action == REFUSED:
                next_state = index(obs)
                if reader and not terminated and (always_asks or key in info):
                    frame.restrict(next_state, reader(info.get(key)))
                    is_plain = False
                action = self._observe(
                    frame.learner, run, 0, state, taken, reward, next_state, terminated, truncated,
                    0.0,
                )  # fmt: skip
            if action == kernels.DIVERGED:
                return False
            state = next_state
            if terminated or truncated:
                fresh, state, action, length = self._reset()
                is_plain &= not frame.is_masked
        self._pending, self._left_at = (state, action, length), self._adapter.usage()
        self._last = taken, obs, reward, terminated, truncated, info, fresh
        return True

    def last_step(self) -> Info:
        """The last step as a VecEnv of one copy would have reported it."""
        action, obs, reward, terminated, truncated, info, fresh = self._last
        if done := terminated or truncated:
            info, obs = self._last_info(0, obs, info, not terminated), fresh
        columns = {"new_obs": obs, "rewards": reward, "dones": done}
        return {name: _batch_of_one(value) for name, value in columns.items()} | {
            "actions": one_per_copy(self.frame.actions, np.array([action])),
            "infos": [{"TimeLimit.truncated": False} | info],
        }

    @cached_property
    def _observe(self) -> Callable[..., int]:
        """Compiled only when needed, since the shortcut may serve every step."""
        return kernels.bind_observe(self.frame.learner, self.frame.run)

    def _reset(self) -> tuple[Element, int, int, int]:
        frame = self.frame
        obs, info = self._adapter.env.reset(seed=None if self._n_resets else self._seed)
        self._n_resets += 1
        frame.run.streams["state"] = NOWHERE
        state = frame.observations.index(obs)
        frame.starts.append(state)
        if self._shortcut.dtype is None and not frame.has_states:
            self._shortcut = Shortcut.of(frame, obs)
        if self._masks:
            frame.restrict(state, self._masks(info.get(masks.KEY)))
        return obs, state, self._choose(frame.learner, frame.run, state), 0


def _batch_of_one(value: Element) -> Element:
    if isinstance(value, dict):
        return {key: _batch_of_one(part) for key, part in value.items()}
    return tuple(map(_batch_of_one, value)) if isinstance(value, tuple) else np.array([value])
