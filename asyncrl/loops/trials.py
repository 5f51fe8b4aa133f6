"""The greedy policy's return where there is no model: episodes in a copy of the environment."""

import copy
import inspect
from functools import cached_property
from typing import Any

import numpy as np

from asyncrl import wrappers
from asyncrl.adapters import SingleEnv, masks
from asyncrl.frames.base import Frame

_STEPS_PER_TRIAL_STEP = 20
_MOST_EPISODES, _LONGEST_EPISODE = 10, 1000  # at one point; where there is no time limit
_TRUSTED = ("gymnasium.", "stable_baselines3.common.monitor")


class Trials:
    """They take a twentieth as many steps as learning does, and leave the run as it would be."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._spare_steps = frame, 0.0
        self._seeds = np.random.default_rng(frame.seeds[2])

    def scalars(self, new_steps: int, closing: bool) -> dict[str, float]:
        self._spare_steps += new_steps / _STEPS_PER_TRIAL_STEP
        env, returns = self._copy, list[float]()
        if env is None:
            return {}
        while len(returns) < _MOST_EPISODES and (
            self._spare_steps > 0 or (closing and not returns)
        ):
            returns.append(self._play(env))
        return {"eval/policy_return": float(np.mean(returns))} if returns else {}

    def returns(self) -> np.ndarray:
        """Of a full set of episodes; none if the environment cannot be copied."""
        return np.array(
            [self._play(self._copy) for _ in range(_MOST_EPISODES)] if self._copy else []
        )

    def _play(self, copied: SingleEnv) -> float:
        env, frame, total = copied.env, self._frame, 0.0
        read_mask = copied.mask_reader(frame.actions)
        obs, info = env.reset(seed=int(self._seeds.integers(2**31)))
        for _ in range(wrappers.time_limit(env) or _LONGEST_EPISODE):
            action = frame.most_likely(obs, read_mask(info.get(masks.KEY)))
            obs, reward, terminated, truncated, info = env.step(frame.actions.elements(action))
            total, self._spare_steps = total + reward, self._spare_steps - 1
            if terminated or truncated:
                break
        return total

    @cached_property
    def _copy(self) -> SingleEnv | None:
        copies = self._frame.problem.adapter.copies
        if not copies or not all(map(_can_be_copied, wrappers.layers(copies[0]))):
            return None
        return SingleEnv(copy.deepcopy(copies[0]))


def _can_be_copied(layer: Any) -> bool:
    """Only Gymnasium's own code is known to drive no device, file or shared generator."""
    own = vars(layer)
    code = [type(layer), *filter(inspect.isroutine, own.values())]
    has_output = layer.render_mode == "human" or own.get("results_writer") or own.get("screen")
    draws = type(layer).__module__.endswith("rendering")
    return not (has_output or draws) and all(str(c.__module__).startswith(_TRUSTED) for c in code)
