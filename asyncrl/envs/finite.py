"""One FiniteMDP, stepped the Gymnasium way."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from asyncrl import validation
from asyncrl.envs.grid import GridMap
from asyncrl.jit import Kernel, inline
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.sampler import Sampler
from asyncrl.spaces import Numbering


@dataclass(frozen=True, eq=False)
class PredictionProblem:
    """A model with what a prediction learner needs besides. Learners take these as defaults."""

    mdp: FiniteMDP
    features: np.ndarray | Callable[[np.random.Generator], np.ndarray]  # or drawn for each run
    target_policy: np.ndarray
    behavior_policy: np.ndarray
    theta0: np.ndarray | None = None


class FiniteMDPEnv(gym.Env[Any, Any]):
    """Observations and actions are numbers from 0; `info["action_mask"]` marks the legal ones.

    An illegal action acts as the legal one nearest in number, so that tools which know nothing
    of masks still run, and gain nothing by it. `mdp` may also be a PredictionProblem or a GridMap.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        mdp: FiniteMDP | PredictionProblem | GridMap,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.problem = mdp if isinstance(mdp, PredictionProblem) else None
        self.grid = mdp if isinstance(mdp, GridMap) else None
        self.mdp = mdp.mdp if isinstance(mdp, PredictionProblem | GridMap) else mdp
        if not isinstance(self.mdp, FiniteMDP):
            raise TypeError(f"expected a FiniteMDP, not {type(mdp).__name__}")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'ansi' or 'rgb_array', not {render_mode!r}")
        if max_episode_steps is not None:
            max_episode_steps = validation.count("max_episode_steps", max_episode_steps, low=1)
        self.max_episode_steps, self.render_mode = max_episode_steps, render_mode
        self.observation_space = gym.spaces.Discrete(self.mdp.n_states)
        self.action_space = gym.spaces.Discrete(self.mdp.n_actions)
        self.masks = self.mdp.action_mask.view(np.int8)
        self._actions = Numbering(self.action_space, "action")
        self.s: int | None = None
        self._elapsed = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """`options={"state": s}` starts in a chosen state."""
        chosen = (options or {}).get("state")
        if chosen is not None:
            chosen = Numbering(self.observation_space, "state").index(chosen)
        super().reset(seed=seed)
        start, _ = self._kernels
        bits = self.np_random.bit_generator.random_raw()
        state = start(self.mdp.sampler, bits) if chosen is None else chosen
        self.s, self._elapsed = state, 0
        return state, {"action_mask": self.masks[state].copy()}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.s is None:
            raise gym.error.ResetNeeded("call reset before step")
        mdp, bits = self.mdp, self.np_random.bit_generator.random_raw()
        state, reward, terminated, _ = self._kernels[1](
            mdp.sampler, self.masks, mdp.terminal, int(self.s), self._actions.index(action), bits
        )
        self.s = state
        self._elapsed += 1
        truncated = self.max_episode_steps is not None and self._elapsed >= self.max_episode_steps
        return state, reward, terminated, truncated, {"action_mask": self.masks[state].copy()}

    @property
    def default_gamma(self) -> float:
        """The model's discount, under a name that can be asked of a worker process."""
        return self.mdp.gamma

    def action_masks(self) -> np.ndarray:
        """The legal actions now, as sb3-contrib asks for them."""
        return self.mdp.action_mask[self._state()].copy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self.grid is not None:
            draw = self.grid.text if self.render_mode == "ansi" else self.grid.image
            return draw(self._state())
        if self.render_mode == "ansi":
            return f"state {self.mdp.state_labels[self._state()]!r}\n"
        strip = np.full((32, 512, 3), 235, np.uint8)  # the states in a row, the current one dark
        left = 512 * self._state() // self.mdp.n_states
        strip[:, left : left + max(1, 512 // self.mdp.n_states)] = 40
        return strip

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kernels"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, masks=state["mdp"].action_mask.view(np.int8))

    def _state(self) -> int:
        if self.s is None:
            raise gym.error.ResetNeeded("call reset first")
        return self.s

    @cached_property
    def _kernels(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        sampler, seed = self.mdp.sampler, np.uint64(0)
        step = _step.bind(sampler, self.masks, self.mdp.terminal, 0, 0, seed)
        return _start.bind(sampler, seed), step


@inline
def take_action(
    model: Sampler,
    masks: np.ndarray,
    terminal: np.ndarray,
    state: int,
    action: int,
    seed: np.uint64,
) -> tuple[int, float, bool, np.uint64]:
    """`Sampler.step`, safe for an illegal action and for a state where the episode has ended."""
    if not 0 <= state < len(terminal):
        raise ValueError("the environment's state has been set out of range")
    if terminal[state]:
        return state, 0.0, True, seed
    nearest, distance = action, 0
    while not masks[state, nearest]:
        distance += 1
        below = max(action - distance, 0)
        nearest = below if masks[state, below] else min(action + distance, model.n_actions - 1)
    return model.step(state, nearest, seed)


_step = Kernel(take_action)


@Kernel
def _start(model: Sampler, seed: np.uint64) -> int:
    return model.start(seed)[0]
