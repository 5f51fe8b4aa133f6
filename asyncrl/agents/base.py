"""The interface that every learner has."""

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from asyncrl import assumptions, policies, validation
from asyncrl.agents import checkpoint
from asyncrl.agents.core import Core
from asyncrl.agents.reporter import Reporter
from asyncrl.agents.session import Hooks, Session
from asyncrl.agents.storable import Storable
from asyncrl.aliases import Element
from asyncrl.files import PathLike
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.replayed import Replayer
from asyncrl.loops.simulated import Simulator
from asyncrl.loops.stepped import Stepper, refuse_reward
from asyncrl.loops.vectorised import VectorStepper
from asyncrl.schedules import PowerLaw
from asyncrl.trajectory import Trajectory
from asyncrl.trajectory.log import LEAST_PROBABILITY, MOST_PROBABILITY
from asyncrl.validation import MAX_MAGNITUDE

Self = TypeVar("Self", bound="Agent")
ENGINES = ("auto", "compiled", "python")


class Agent(Storable):
    """Learns from one running trajectory: its own (`learn`), yours (`update`) or a log."""

    def __new__(cls: type[Self], *arguments: Any, **keywords: Any) -> Self:
        leading = arguments[0] if arguments else keywords.get("policy")
        if isinstance(leading, str) and leading.endswith("Policy"):
            raise TypeError(
                f"{cls.__name__} has no network to choose: drop {leading!r}, and call "
                f"{cls.__name__}(env, ...)"
            )
        return super().__new__(cls)

    def __init__(
        self, core: Core, tensorboard_log: PathLike | None, engine: str, verbose: int, device: Any
    ) -> None:
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r}")
        self.core, self.verbose, self.device = core, verbose, "cpu"
        self._wanted_engine = engine
        self._choose_engine(None)
        root = None if tensorboard_log is None else Path(tensorboard_log)
        self._reporter = Reporter(core, root, type(self).__name__, self.hyperparameters)
        self._driver: Driver | None = None
        self._unchecked = 0
        assumptions.warn_of(self.assumptions())

    def learn(
        self: Self,
        total_timesteps: int,
        callback: Any = None,
        progress_bar: bool = False,
        *,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = False,
    ) -> Self:
        """Act and learn for `total_timesteps` more steps. Ctrl-C leaves a usable agent.

        Args:
            callback: `callback(agent)` runs at each logging point, and stops the run by returning
                False. Stable-Baselines3 callbacks work too, and so does a list of either.
            log_interval: steps between logging points, up to 1,000 points a call.
            tb_log_name: the name of the run's folder, in place of the class's.
            reset_num_timesteps: restart the counter and the log, but not the step sizes.
        """
        n_steps = validation.count("total_timesteps", total_timesteps)
        if log_interval is not None:
            log_interval = validation.count("log_interval", log_interval, low=1)
        if not self.core.world.can_step:
            raise ValueError("this agent has no environment to act in: pass env, or use learn_from")
        hooks = Hooks(callback, self)
        self._choose_engine(hooks.obstacle)
        if reset_num_timesteps or tb_log_name not in (None, self._reporter.name):
            self._new_log(tb_log_name or self._reporter.name, reset_num_timesteps)
        self._switch_to(self.engine)
        self._driver = self._driver or self._make_driver()
        self._drive(self._driver, n_steps, hooks, progress_bar, log_interval)
        return self

    def learn_from(
        self: Self, trajectory: Trajectory, callback: Any = None, progress_bar: bool = False
    ) -> Self:
        """Replay a log in compiled code. If any row is refused, nothing is learned."""
        if not isinstance(trajectory, Trajectory):
            raise TypeError(f"expected a Trajectory, not {type(trajectory).__name__}")
        hooks, replayer = Hooks(callback, self), Replayer(self.core, trajectory)
        with self._undone_on_error() if replayer.can_fail_midway else contextlib.nullcontext():
            replayer.prepare()
            self._switch_to("given")
            self._drive(replayer, len(trajectory), hooks, progress_bar, None)
        return self

    def update(
        self,
        obs: Element,
        action: Element,
        reward: float,
        next_obs: Element,
        terminated: bool = False,
        truncated: bool = False,
        behavior_prob: float | None = None,
        action_mask: Any = None,
        next_action_mask: Any = None,
    ) -> None:
        """Learn from one transition of your own loop."""
        core, reward = self.core, float(reward)  # as a float32, the bound would be infinite
        if not -MAX_MAGNITUDE <= reward <= MAX_MAGNITUDE:
            refuse_reward(reward)
        if terminated not in (False, True) or truncated not in (False, True):
            raise ValueError(f"terminated and truncated must be booleans: {terminated, truncated}")
        chance = 1.0 if behavior_prob is None else float(behavior_prob)
        if not LEAST_PROBABILITY <= chance <= MOST_PROBABILITY:
            raise ValueError(f"behavior_prob must lie in (0, 1], not {behavior_prob}")
        action, index = core.actions.index(action), core.observations.index
        state, next_state = index(obs), index(next_obs)
        if action_mask is None and next_action_mask is None:
            core.check_choices(state, action, behavior_prob is not None)
        else:
            masks = action_mask, None if terminated else next_action_mask
            core.check_and_restrict(state, action, behavior_prob is not None, next_state, *masks)
        if self._source != "given":
            self._switch_to("given")
        reporter = self._reporter
        if reporter.updates_left <= 0:
            reporter.on_update()
        reporter.updates_left -= 1
        move = (state, action, reward, next_state, terminated, truncated, behavior_prob or 0.0)
        if self._observe(core.learner, core.run, 0, *move) == kernels.DIVERGED:
            self._diverged()

    def predict(
        self,
        obs: Element,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Element, None]:
        """An action for one observation or a batch, and None, as in Stable-Baselines3.

        Samples as `learn` would, exploration included. `deterministic` takes the most likely
        action of the learned policy, or of the target.
        """
        core = self.core
        if deterministic:
            chosen = self.action_probabilities(obs, False, action_masks).argmax(axis=-1)
        elif action_masks is None and core.is_finite:
            chosen = self._explore(core.observations.indices(obs))
        else:
            table = self.action_probabilities(obs, True, action_masks)
            chosen = policies.sample(table, self._random)
        return core.actions.elements(chosen), None

    def action_probabilities(
        self, obs: Element, exploring: bool = False, action_masks: Any = None
    ) -> np.ndarray:
        """Under the learned (or target) policy, or with `exploring` under the behaviour."""
        if action_masks is None:
            return self.core.probabilities(obs, exploring)
        shape = self.core.probabilities(obs, exploring).shape
        masks = np.asarray(action_masks)
        masks = masks.reshape(shape) if masks.size == math.prod(shape) else masks
        masks = validation.flags("action_masks", masks, shape[-1:] if masks.ndim == 1 else shape)
        with np.errstate(invalid="ignore"):
            table = self.core.probabilities(obs, exploring, masks)
        if np.isnan(table).any():
            raise ValueError("action_masks leaves no legal action")
        return table

    def close(self) -> None:
        """Bring the log up to date. The agent stays usable, and the environment open."""
        self._reporter.close()

    def hyperparameters(self) -> dict[str, Any]:
        """The scalar settings, as TensorBoard's hparams view shows them."""
        settings = self.arguments().items()
        plain = {k: v for k, v in settings if isinstance(v, PowerLaw) or np.isscalar(v)}
        return {"algorithm": type(self).__name__, "env": self.core.world.name} | plain

    @property
    def gamma(self) -> float:
        return self.core.gamma

    @property
    def value(self) -> np.ndarray:
        """The estimate of V in each state."""
        self._check_finite()
        return validation.frozen(self.core.values())

    @property
    def visits(self) -> np.ndarray:
        """How often each state and action has been learned from."""
        return validation.frozen(self.core.visits())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.core.world.name}, {self.num_timesteps:,} steps)"

    def _choose_engine(self, callback_obstacle: str | None) -> None:
        obstacle = self.core.world.obstacle or callback_obstacle
        if self._wanted_engine == "python":
            obstacle = 'engine="python" was asked for'
        if obstacle and self._wanted_engine == "compiled":
            raise ValueError(f'engine="compiled" cannot be had: {obstacle}')
        self.engine = "python" if obstacle else "compiled"
        self.engine_reason = obstacle or "the model is known, and nothing needs to see each step"

    def _switch_to(self, source: str) -> None:
        if source != self._source:
            self.core.run.streams["state"] = kernels.NOWHERE
            self._source, self._driver = source, None

    def _make_driver(self) -> Driver:
        core, world = self.core, self.core.world
        if self.engine == "compiled":
            assert world.mdp is not None
            return Simulator(core.learner, core.run, world.mdp, core.time_limit)
        seed = (int(core.seeds[1]) + int(core.run.tally["seed"][0])) % 2**31
        return (VectorStepper if world.is_vector else Stepper)(world, core, core.time_limit, seed)

    def _drive(
        self, driver: Driver, n_steps: int, hooks: Hooks, bar: bool, interval: int | None
    ) -> None:
        core = self.core
        before, began = core.num_timesteps, time.perf_counter()
        try:
            Session(self, self._reporter, hooks, driver, self._diverged).run(n_steps, interval, bar)
        finally:
            self._rate = (core.num_timesteps - before) / (time.perf_counter() - began)
        # The TD error shows divergence at once; this catches the rest, at O(1) a step.
        self._unchecked += n_steps
        if self._unchecked >= 10_000 + core.n_parameters // 10:
            self._unchecked = 0
            self._check_finite()
        if self.verbose:
            print(self.summary())

    def _new_log(self, name: str, reset_counter: bool) -> None:
        self._reporter = self._reporter.successor(name)
        if not self.has_own_logger:
            self._logger = None
        if reset_counter:
            self.core.run.tally["steps"] = 0

    def _explore(self, states: np.ndarray) -> int | np.ndarray:
        if states.ndim == 0:
            return self._act(self.core.learner, states.item(), self._random.random())
        actions, draws = np.empty(states.size, np.int64), self._random.random(states.size)
        kernels.act_each(self.core.learner, states.flatten(), draws, actions)
        return actions.reshape(states.shape)

    @contextlib.contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        state = (*self.core.run, self.core.table, *self.core.arrays().values())
        before, observations = [array.copy() for array in state], copy.copy(self.core.observations)
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError):
            for array, saved in zip(state, before, strict=True):
                array[...] = saved
            if not self.core.is_finite:  # the rows of the stream under way are gone
                self.core.observations.last = None
                checkpoint.resume_stream(self.core, observations.last)
            raise

    @cached_property
    def _observe(self) -> Callable[..., int]:
        return kernels.bind_observe(self.core.learner, self.core.run)

    @cached_property
    def _act(self) -> Callable[..., int]:
        return kernels.act.bind(self.core.learner, 0, 0.0)
