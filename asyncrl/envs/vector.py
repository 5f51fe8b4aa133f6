"""Many copies of one FiniteMDP, stepped by one compiled loop."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from asyncrl import validation
from asyncrl.envs.finite import FiniteMDPEnv, PredictionProblem, take_action
from asyncrl.envs.grid import GridMap
from asyncrl.jit import Kernel
from asyncrl.mdp import FiniteMDP
from asyncrl.mdp.sampler import Sampler

type Columns = tuple[np.ndarray, np.ndarray, np.ndarray]


class FiniteMDPVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """What `gym.make_vec` gives for our ids. Its arguments are FiniteMDPEnv's, and a few more."""

    def __init__(
        self,
        mdp: FiniteMDP | PredictionProblem | GridMap,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.single = FiniteMDPEnv(mdp, max_episode_steps, render_mode)
        self.mdp, self.max_episode_steps = self.single.mdp, self.single.max_episode_steps
        self.num_envs = validation.count("num_envs", num_envs, 1, 2**24)
        self.autoreset_mode, self.render_mode = AutoresetMode(autoreset_mode), render_mode
        self.metadata = self.single.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = self.single.observation_space
        self.single_action_space = self.single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._states, self._elapsed = np.zeros((2, self.num_envs), np.int64)
        self._ended = np.zeros(self.num_envs, bool)
        self._kernels: Any = None

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"reset_mask": mask}` resets only some copies."""
        chosen = (options or {}).get("reset_mask")
        if chosen is None:
            chosen = np.ones(self.num_envs, bool)
        elif self._kernels is None:
            raise gym.error.ResetNeeded("reset all the copies before resetting some")
        chosen = validation.flags("reset_mask", chosen, (self.num_envs,))
        if np.ndim(seed):  # one generator serves all the copies
            seed = int(np.random.SeedSequence([part or 0 for part in seed]).generate_state(1)[0])
        super().reset(seed=seed)
        if self._kernels is None:
            self._bind()
        self._restart(chosen)
        return self._states.copy(), self._info(chosen.copy())

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._kernels is None:
            raise gym.error.ResetNeeded("call reset before step")
        actions = validation.indices("action", actions, self.mdp.n_actions)
        actions = np.array(validation.shaped("actions", actions, (self.num_envs,)))
        if self.autoreset_mode is AutoresetMode.DISABLED and self._ended.any():
            raise gym.error.ResetNeeded(f"copy {self._ended.argmax()} has ended: reset it first")
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        outcome = (np.zeros(self.num_envs), terminated, truncated)
        self._kernels[0](*self._step_arguments(actions, outcome))
        info = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended.copy()
            info = {"final_obs": self._states.copy(), "final_info": self._info(ended)}
            info |= {"_final_obs": ended, "_final_info": ended}
            self._restart(ended)
        return self._states.copy(), *outcome, info | self._info(np.ones(self.num_envs, bool))

    def action_masks(self) -> np.ndarray:
        return self.mdp.action_mask[self._states]

    def render(self) -> Any:
        frames = []
        for state in self._states.tolist():
            self.single.s = state
            frames.append(self.single.render())
        return tuple(frames)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kernels": self._kernels and ()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._kernels is not None:
            self._bind()

    def _bind(self) -> None:
        outcome = (np.zeros(1), self._ended, self._ended)
        arguments = self._step_arguments(self._states, outcome)
        restart = _restart.bind(self.mdp.sampler, arguments[3], self._ended, np.uint64(0))
        self._kernels = _step.bind(*arguments[:-1], np.uint64(0)), restart

    def _step_arguments(self, actions: np.ndarray, outcome: Columns) -> tuple[Any, ...]:
        model = (self.mdp.sampler, self.single.masks, self.mdp.terminal)
        copies = (self._states, self._elapsed, self._ended)
        bits = self.np_random.bit_generator.random_raw()
        return *model, copies, self.max_episode_steps or 0, actions, outcome, bits

    def _restart(self, chosen: np.ndarray) -> None:
        copies, bits = (self._states, self._elapsed, self._ended), self.np_random.bit_generator
        self._kernels[1](self.mdp.sampler, copies, chosen.copy(), bits.random_raw())

    def _info(self, present: np.ndarray) -> dict[str, Any]:
        return {
            "action_mask": self.single.masks.take(self._states, axis=0),
            "_action_mask": present,
        }


@Kernel
def _step(
    model: Sampler,
    masks: np.ndarray,
    terminal: np.ndarray,
    copies: Columns,
    time_limit: int,
    actions: np.ndarray,
    outcome: Columns,
    seed: np.uint64,
) -> None:
    states, elapsed, ended = copies
    rewards, terminated, truncated = outcome
    for i in range(len(states)):
        if ended[i]:
            (states[i], seed), elapsed[i] = model.start(seed), 0
        else:
            states[i], rewards[i], terminated[i], seed = take_action(
                model, masks, terminal, states[i], actions[i], seed
            )
            elapsed[i] += 1
            truncated[i] = elapsed[i] == time_limit
        ended[i] = terminated[i] | truncated[i]


@Kernel
def _restart(model: Sampler, copies: Columns, chosen: np.ndarray, seed: np.uint64) -> None:
    states, elapsed, ended = copies
    for i in range(len(states)):
        if chosen[i]:
            (states[i], seed), elapsed[i], ended[i] = model.start(seed), 0, False
