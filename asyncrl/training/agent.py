"""The interface that every learner has."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import contextlib
import copy
import inspect
import math
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from asyncrl import assumptions, policies, validation
from asyncrl.adapters import SB3Vector, Vector
from asyncrl.adapters.vector import one_per_copy
from asyncrl.aliases import Arrays, Element, Environment
from asyncrl.assumptions import Finding
from asyncrl.checkpoints import Checkpoint, can_store
from asyncrl.exact import NotConvergedError
from asyncrl.files import PathLike, archive
from asyncrl.frames.base import Frame
from asyncrl.frames.fields import Field
from asyncrl.integrations import sb3
from asyncrl.loops import kernels
from asyncrl.loops.driver import Driver
from asyncrl.loops.replayed import Replayer, can_fail_midway
from asyncrl.objectives import Objective
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw
from asyncrl.spaces import WHOLE
from asyncrl.training import evidence, tables
from asyncrl.training.engine import Engine
from asyncrl.training.loop import Callback, Hooks, TrainingLoop
from asyncrl.training.reporter import Reporter
from asyncrl.trajectory import Trajectory
from asyncrl.trajectory.log import LEAST_PROBABILITY, MOST_PROBABILITY
from asyncrl.validation import MAX_MAGNITUDE

if TYPE_CHECKING:
    from pandas import DataFrame
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecEnv, VecNormalize


class DivergenceError(FloatingPointError):
    """A learner's parameters have left the range of floating point."""


def parameter(name: str, meaning: str = "A read-only copy of this field.") -> Any:
    """A property for one of the logged fields."""

    def read(agent: Agent) -> np.ndarray:
        if name not in (parameters := agent.parameters()):
            hint = "" if agent.frame.has_states else "; on a Box, use agent.value_of(observations)"
            raise AttributeError(f"this {type(agent).__name__} has no {name}{hint}")
        return parameters[name]

    return property(read, doc=meaning)


class _ConstructorSignature:
    """Some Pythons would show that of `__new__`, for a class that inherits its `__init__`."""

    def __get__(self, instance: object, owner: type[Agent]) -> inspect.Signature:
        return inspect.signature(partial(owner.__init__, None))  # type: ignore[arg-type]


class Agent:
    """Learns from one running trajectory: its own (`learn`), yours (`update`) or a log."""

    fields: ClassVar[Mapping[str, Field]] = {}  # the learner's state, beyond its frame's
    objective_class: ClassVar[type[Objective]] = Objective
    timescales: ClassVar[tuple[str, str] | None] = (
        None  # the slow and the fast step, if they differ
    )
    needs_square_summable: ClassVar[bool] = True
    likely_cause: ClassVar[str] = "the step sizes are too large"  # of a divergence
    __signature__ = _ConstructorSignature()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        leading = arguments[0] if arguments else keywords.get("policy")
        if isinstance(leading, str) and leading.endswith("Policy"):
            raise TypeError(
                f"{cls.__name__} has no network to choose: drop {leading!r}, and call "
                f"{cls.__name__}(env, ...)"
            )
        return super().__new__(cls)

    def __init_subclass__(cls) -> None:
        for name, field in cls.fields.items():
            if not isinstance(field, Field):
                raise TypeError(f"the field {name} must be made by a call, such as per_pair()")
            if field.logged and not hasattr(cls, name):
                setattr(cls, name, parameter(name))

    def __init__(
        self,
        frame: Frame,
        settings: dict[str, Any],
        tensorboard_log: PathLike | None,
        engine: str,
        verbose: int,
    ) -> None:
        """`settings` are the learner's own arguments, as they would make it again."""
        self.frame, self.problem, self.verbose, self.device = frame, frame.problem, verbose, "cpu"
        self._settings, self._engine = settings, Engine(engine, frame)
        vars(self).update({k: v for k, v in settings.items() if not hasattr(type(self), k)})
        self.objective = self.objective_class(self)
        root = None if tensorboard_log is None else Path(tensorboard_log)
        self._reporter = Reporter(self, root, type(self).__name__)
        self._rate, self._next_health_check = math.nan, 0
        self._fixed = {*settings, "engine", "engine_reason", "tensorboard_log", "Q0", "pi0"}
        assumptions.warn_of(self.assumptions())

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_fixed", ()):
            raise AttributeError(
                f"{name} is fixed when an agent is made. To go on with another, save the agent "
                f"and call {type(self).__name__}.load(path, env, {name}=...)"
            )
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.problem.adapter.name}, {self.num_timesteps:,} steps)"

    # Learning

    def learn(
        self,
        total_timesteps: int,
        callback: Callback = None,
        progress_bar: bool = False,
        *,
        until_converged: bool = False,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = False,
    ) -> Self:
        """Act and learn for `total_timesteps` more steps. Ctrl-C leaves a usable agent.

        Args:
            callback: `callback(agent)` runs at each logging point, and stops the run by returning
                False. Stable-Baselines3 callbacks work too, and so does a list of either.
            until_converged: stop sooner, at a logging point where `verdict()` says converged.
            log_interval: steps between logging points, up to 1,000 points a call.
            tb_log_name: the name of the run's folder, in place of the class's.
            reset_num_timesteps: restart the counter and the log, but not the step sizes.
        """
        n_steps = validation.count("total_timesteps", total_timesteps)
        if log_interval is not None:
            log_interval = validation.count("log_interval", log_interval, low=1)
        if not self.problem.adapter.can_step:
            raise ValueError("this agent has no environment to act in: pass env, or use learn_from")
        hooks = Hooks(callback, self)
        if until_converged:
            self._refresh()
            self.objective.require_verdict()
            hooks.functions.append(lambda agent: not agent.verdict()[0])

        def find_driver() -> Driver:
            self._refresh()
            return self._engine.driver(hooks.watcher)

        loop = TrainingLoop(self, find_driver, hooks, self._diverged)
        if reset_num_timesteps or tb_log_name not in (None, self._reporter.name):
            self._reporter = self._reporter.successor(tb_log_name or self._reporter.name)
            if reset_num_timesteps:
                self.frame.run.tally["steps"] = 0
        self._run(loop, n_steps, log_interval, progress_bar)
        return self

    def learn_from(
        self, trajectory: Trajectory, callback: Callback = None, progress_bar: bool = False
    ) -> Self:
        """Replay a log in compiled code. If any row is refused, nothing is learned."""
        if not isinstance(trajectory, Trajectory):
            raise TypeError(f"expected a Trajectory, not {type(trajectory).__name__}")
        log, hooks = tables.renumbered(trajectory, self.problem), Hooks(callback, self)
        with (
            self._undone_on_error()
            if can_fail_midway(self.frame, log)
            else contextlib.nullcontext()
        ):
            replayer = Replayer(self.frame, log)
            replayer.prepare()
            self._engine.switch_to("given")
            loop = TrainingLoop(self, lambda: replayer, hooks, self._diverged)
            self._run(loop, len(log), None, progress_bar)
        if len(log) >= self.frame.observations.size and tables.leans_on_untried(self.frame):
            warnings.warn(
                "the log never shows some actions, and their first Q looks best, which inflates "
                "the other values too. Leave epsilon, critic_step and Q0 unset to rule them out",
                stacklevel=2,
            )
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
        action_mask: ArrayLike | None = None,
        next_action_mask: ArrayLike | None = None,
    ) -> None:
        """Learn from one transition of your own loop."""
        if type(reward) is not float or not -MAX_MAGNITUDE <= reward <= MAX_MAGNITUDE:
            reward = validation.reward(reward)
        if terminated not in (False, True) or truncated not in (False, True):
            raise ValueError(f"terminated and truncated must be booleans: {terminated, truncated}")
        frame, chance, is_weighted = self.frame, 0.0, behavior_prob is not None
        if (
            is_weighted
            and not LEAST_PROBABILITY <= (chance := float(behavior_prob or 0)) <= MOST_PROBABILITY
        ):
            raise ValueError(f"behavior_prob must lie in (0, 1], not {behavior_prob}")
        action, states = frame.actions.index(action), frame.observations
        state, next_state = states.index(obs), states.index(next_obs)
        if action_mask is None and next_action_mask is None:
            frame.check_choices(state, action, is_weighted)
        else:
            given = (next_state, None if terminated else next_action_mask), (state, action_mask)
            masks = [(s, frame.actions.mask(mask)) for s, mask in given if mask is not None]
            frame.check_and_restrict(state, action, is_weighted, masks)
        if self._engine.source != "given":
            self._engine.switch_to("given")
        reporter = self._reporter
        if reporter.updates_left <= 0:
            reporter.on_update()
        reporter.updates_left -= 1
        if frame.state.pools:
            frame.reserve(1)
        outcome = self._observe(
            frame.learner, frame.run, 0, state, action, reward, next_state, terminated, truncated,
            chance,
        )  # fmt: skip
        if outcome == kernels.DIVERGED:
            self._diverged()

    def close(self) -> None:
        """Bring the log up to date. The agent stays usable, and the environment open."""
        self._reporter.close()

    # Acting

    def predict(
        self,
        obs: Element,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Element, None]:
        """An action for one observation or a batch, and None, as in Stable-Baselines3.

        Samples as `learn` would, exploration included. `deterministic` takes the most likely
        action of the learned policy, or of the target.
        """
        frame = self.frame
        if type(obs) is tuple:
            _refuse_result_of_reset(obs, self.observation_space)
        if deterministic and action_masks is None:
            chosen = frame.most_likely(obs)
        elif deterministic:
            chosen = self.action_probabilities(obs, False, action_masks).argmax(axis=-1)
        elif action_masks is None and frame.has_states:
            states = frame.problem.states
            found = states.index(obs) if type(obs) in WHOLE and states else frame.states.find(obs)
            if isinstance(found, int) or found.ndim == 0:
                action = self._act(frame.learner, int(found), frame.random.random())
                return frame.actions.elements(action), None
            chosen = self._act_in_each(found)
        else:
            table = self.action_probabilities(obs, True, action_masks)
            chosen = policies.sample(table, frame.random)
        if episode_start is not None:  # only Stable-Baselines3's loops pass it
            return one_per_copy(frame.actions, chosen), None
        return self.problem.adapter.batch_actions(frame.actions, chosen), None

    def action_probabilities(
        self, obs: Element, exploring: bool = False, action_masks: ArrayLike | None = None
    ) -> np.ndarray:
        """Under the learned (or target) policy, or with `exploring` under the behaviour."""
        table = self.frame.probabilities(obs, exploring)
        if action_masks is None:
            return table
        is_shared = table.ndim == 1 or np.ndim(action_masks) == 1
        allowed = self.frame.actions.mask(action_masks, () if is_shared else table.shape[:-1])
        with np.errstate(invalid="ignore"):
            table = self.frame.probabilities(obs, exploring, allowed)
        if np.isnan(table).any():
            raise ValueError("action_masks leaves no legal action")
        return table

    # What has been learned

    def parameters(self) -> Arrays:
        """Read-only copies of the logged fields, such as Q and pi, by name."""
        parameters = self.frame.parameters(slice(self.frame.observations.size))
        if not all(np.isfinite(array).all() for array in parameters.values()):
            self._diverged()
        return {name: validation.frozen(array) for name, array in parameters.items()}

    @property
    def value(self) -> np.ndarray:
        """The estimate of V in each state."""
        self._check_health()
        return validation.frozen(
            self.frame.values(self.frame.snapshot(slice(self.frame.states.size)))
        )

    @property
    def visits(self) -> np.ndarray:
        """How often each state and action has been learned from."""
        counts = self.frame.state["visits"][: self.frame.observations.size]
        return validation.frozen(counts.astype(np.int64))

    @property
    def policy(self) -> dict[Hashable, Hashable]:
        """The action that `predict(deterministic=True)` takes in each state, by their labels."""
        self._check_health()
        return tables.policy_by_label(self.frame)

    def to_dataframe(self) -> DataFrame:
        """A row for each state: its label, its action, its value and its visits."""
        self._check_health()
        return tables.to_dataframe(self.frame)

    # How far from converged

    def errors(self) -> dict[str, float]:
        """The distances from the exact answer, as logged under `exact/`. Needs a known model."""
        self._refresh()
        self._check_health()
        errors = self.objective.errors(self.frame.snapshot())
        return {name: float(error) for name, error in errors.items()}

    def verdict(self) -> tuple[bool | None, str]:
        """Whether the run has converged, or None if that cannot be known, and why in words."""
        self._refresh()
        self._check_health()
        try:
            converged, figures = self.objective.judge()
        except (ValueError, NotConvergedError) as error:
            return None, f"convergence unknown: {error}"
        return bool(converged), f"{'converged' if converged else 'NOT converged'}: {figures}"

    def summary(self) -> str:
        """The steps taken, and whether the run has converged where that can be known."""
        rate = "" if math.isnan(self._rate) else f" at {self._rate:,.0f} a second"
        lines = [f"{type(self).__name__}: {self.num_timesteps:,} steps{rate}", self.verdict()[1]]
        if self.objective.seeks_a_policy and not self.frame.has_states:
            lines += evidence.describe_on_a_box(self.frame)
        return "\n".join(lines)

    def assumptions(self) -> list[Finding]:
        """The conditions for convergence that need no model. `asyncrl.check` adds the rest."""
        steps = self.effective_steps
        found = [assumptions.step_size(*step, self.needs_square_summable) for step in steps.items()]
        if self.timescales:
            slow, fast = ((name, steps[name]) for name in self.timescales)
            found.append(assumptions.timescales(slow, fast))
        return found

    # Settings

    @property
    def gamma(self) -> float:
        return self.problem.gamma

    @property
    def num_timesteps(self) -> int:
        return self.frame.num_timesteps

    @property
    def engine(self) -> str:
        """Whether `learn` simulates the model ("compiled") or steps the environment ("python")."""
        return self._engine.name

    @property
    def engine_reason(self) -> str:
        return self._engine.reason

    @property
    def step_sizes(self) -> dict[str, PowerLaw]:
        """Each schedule, by the name of its argument."""
        return dict(self.frame.steps)

    @property
    def effective_steps(self) -> dict[str, PowerLaw]:
        """`step_sizes` as they act, with any scaling by the features and weights applied."""
        return self.frame.effective_steps()

    @property
    def log_dir(self) -> str | None:
        folder = self._reporter.claim_folder()
        return str(folder) if folder else None

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this agent again. A subclass adds its own."""
        return {"gamma": self.gamma, **self._settings}

    def functions(self) -> dict[str, Any]:
        """The `arguments` that a checkpoint cannot hold, and that `load` needs again."""
        return {name: value for name, value in self.arguments().items() if not can_store(value)}

    def hyperparameters(self) -> dict[str, Any]:
        """The scalar settings, as TensorBoard's hparams view shows them."""
        settings = (self.arguments() | self.step_sizes).items()
        plain = {k: v for k, v in settings if isinstance(v, PowerLaw) or np.isscalar(v)}
        return {"algorithm": type(self).__name__, "env": self.problem.adapter.name} | plain

    @classmethod
    def argument_names(cls) -> set[str]:
        names = set()
        for constructor in filter(None, (vars(base).get("__init__") for base in cls.__mro__)):
            parameters = inspect.signature(constructor).parameters.values()
            names |= {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
        return names - {"self", "env"}

    # Checkpoints

    def save(self, path: PathLike) -> Path:
        """Write arrays and JSON to one `.npz`, all or nothing, and return its path."""
        self._check_health()
        self._reporter.flush()  # or a run that is killed and resumed would have a gap in its log
        return self._checkpoint().write(path)

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: Environment = None,
        *,
        custom_objects: Mapping[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **overrides: Any,
    ) -> Self:
        """Go on from a checkpoint. Without `env` the agent can predict and learn from logs.

        `overrides` replace constructor arguments; functions are not stored, so pass them again.
        So do `custom_objects`, as in Stable-Baselines3, whose other two keywords are ignored.
        """
        custom = {k: v for k, v in (custom_objects or {}).items() if k in cls.argument_names()}
        return cls._resume(path, Checkpoint.read(path), env, custom | overrides)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy goes through the checkpoint format, and logs to a run of its own."""
        header, arrays = self._checkpoint()
        saved = Checkpoint(header | {"log_dir": None}, arrays)
        return self._resume, ("the copy", saved, self.env, self.functions())

    # The rest of Stable-Baselines3's interface

    @property
    def env(self) -> Environment:
        return self.problem.adapter.env if self.problem.adapter.can_step else None

    @property
    def n_envs(self) -> int:
        return self.problem.adapter.n_envs

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self.problem.observation_space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self.problem.action_space

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of each of the last 100 episodes."""
        returns, lengths = (part.tolist() for part in self.frame.run.recent_episodes())
        return [{"r": total, "l": length} for total, length in zip(returns, lengths, strict=True)]

    @property
    def logger(self) -> Logger:
        """A Stable-Baselines3 Logger. Unless one was set, it writes to this agent's log."""
        return self._reporter.logger

    def set_logger(self, logger: Logger) -> None:
        """Send the scalars, ours and the callbacks', to a logger from `configure`."""
        self._reporter.users_logger = logger

    def dump_logs(self) -> None:
        self._reporter.dump()

    def get_env(self) -> VecEnv | None:
        """The environment as a VecEnv."""
        is_single = self.env is not None and not isinstance(self.problem.adapter, Vector)
        return self._vec_env if is_single else self.env

    def get_vec_normalize_env(self) -> VecNormalize | None:
        is_sb3s = isinstance(self.problem.adapter, SB3Vector)
        return sb3.find_vec_normalize(self.env) if is_sb3s else None

    def set_env(self, env: Environment, force_reset: bool = True) -> None:
        """Go on in another environment with the same spaces, labels and number of copies."""
        problem = self._checkpoint().fitted(Problem.of(env, self.gamma))
        if problem.adapter.n_envs != self.n_envs:
            raise ValueError(
                f"set_env needs {self.n_envs} copies, not {problem.adapter.n_envs}: for another "
                f"number, save the agent and call {type(self).__name__}.load(path, env)"
            )
        self._adopt(problem)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Draw from this seed from now on, in the environment too."""
        if seed is not None:
            self.frame.reseed(seed)
            self._engine.switch_to(None)

    def get_parameters(self) -> dict[str, Arrays]:
        """Copies of all that has been learned, under "policy". The run's counters stay out."""
        return {"policy": {k: v.copy() for k, v in _learned(self.frame.saved()).items()}}

    def set_parameters(
        self,
        load_path_or_dict: PathLike | Mapping[str, Arrays],
        exact_match: bool = True,
        device: object = "auto",
    ) -> None:
        """Take over what `get_parameters` gave, or what a checkpoint's agent had learned."""
        given = load_path_or_dict
        if not isinstance(given, Mapping):
            given = self.load(given, self.problem, **self.functions()).get_parameters()
        arrays, own = dict(given.get("policy", {})), self.frame.saved()
        if exact_match and (different := arrays.keys() ^ _learned(own).keys()):
            raise ValueError(f"the parameters differ from this agent's in {sorted(different)}")
        with self._undone_on_error():
            self.frame.restore(copy.deepcopy(own | arrays))
            self.frame.adopt(self.problem)
        self._engine.switch_to(None)

    def _run(self, loop: TrainingLoop, n_steps: int, interval: int | None, bar: bool) -> None:
        frame, members = self.frame, self.__dict__  # a short call cannot afford `__setattr__`
        before, began = frame.num_timesteps, time.perf_counter()
        try:
            loop.run(self._reporter, n_steps, interval, bar)
        finally:
            members["_rate"] = (frame.num_timesteps - before) / (time.perf_counter() - began)
        # The TD error shows divergence at once; this catches the rest, at O(1) a step.
        members["_next_health_check"] -= n_steps
        if self._next_health_check < -100_000 - frame.n_parameters:
            self._next_health_check = 0
            self._check_health()
        if self.verbose:
            print(self.summary())

    def _refresh(self) -> None:
        if (problem := self.problem.refreshed()) is not self.problem:
            self._adopt(problem)

    def _adopt(self, problem: Problem) -> None:
        self.frame.adopt(problem)
        self.problem = problem
        self.objective = self.objective_class(self)
        vars(self).pop("_vec_env", None)
        self._engine.switch_to(None)
        self._engine.choose(None)
        self._reporter.follow_objective()

    def _checkpoint(self) -> Checkpoint:
        reporter, engine = self._reporter, self._engine
        running = {
            "tensorboard_log": reporter.root,
            "engine": engine.wanted,
            "verbose": self.verbose,
        }
        notes = {"class": type(self).__name__, "source": engine.source, **reporter.place()}
        return Checkpoint.of(self.frame, self.arguments() | running, notes)

    @classmethod
    def _resume(
        cls,
        path: PathLike,
        saved: Checkpoint,
        env: Environment,
        overrides: dict[str, Any],
    ) -> Self:
        problem = None if env is None else Problem.of(env, 0.0)
        with archive.blame(path):
            if saved.header["class"] != cls.__name__:
                raise ValueError(f"it holds a {saved.header['class']}, not a {cls.__name__}")
            arguments = saved.arguments(({"engine": "auto"} if env is None else {}) | overrides)
            problem = saved.fitted(problem).with_gamma(saved.header["arguments"]["gamma"])
        constructor: Callable[..., Self] = cls
        with contextlib.nullcontext() if overrides else archive.blame(path):
            agent = constructor(problem, **arguments)
        with archive.blame(path):
            saved.restore(agent.frame)
            agent._engine.source = saved.header["source"]
            agent._reporter.resume(saved.header["log_dir"], saved.header["log_token"])
        if overrides.get("seed") not in (None, saved.header["arguments"]["seed"]):
            agent.frame.reseed(overrides["seed"])
        return agent

    def _act_in_each(self, states: np.ndarray) -> np.ndarray:
        learner, random = self.frame.learner, self.frame.random
        actions = np.empty(states.size, np.int64)
        self._act_each(
            learner, states.astype(np.int64, "C").ravel(), random.random(states.size), actions
        )
        return actions.reshape(states.shape)

    @contextlib.contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        before = copy.deepcopy(self.frame.saved())
        try:
            yield
        except ValueError, TypeError, LookupError, AttributeError:
            self.frame.restore(before)
            raise

    def _check_health(self) -> None:
        if not self.frame.is_healthy():
            self._diverged()

    def _diverged(self) -> NoReturn:
        raise DivergenceError(
            f"{type(self).__name__} diverged by step {self.num_timesteps:,}; "
            f"most likely {self.likely_cause}"
        )

    @cached_property
    def _observe(self) -> Callable[..., int]:
        return kernels.bind_observe(self.frame.learner, self.frame.run)

    @cached_property
    def _act(self) -> Callable[..., int]:
        return kernels.act.bind(self.frame.learner, 0, 0.0)

    @cached_property
    def _act_each(self) -> Callable[..., None]:
        numbers = np.zeros(0, np.int64)
        return kernels.act_each.bind(self.frame.learner, numbers, np.zeros(0), numbers)

    @cached_property
    def _vec_env(self) -> VecEnv:
        return sb3.as_vec_env(self.env)


def _learned(saved: Arrays) -> Arrays:
    return {k: v for k, v in saved.items() if not k.startswith(("tally.", "streams.", "waiting."))}


def _refuse_result_of_reset(obs: tuple[Any, ...], space: gym.Space[Any]) -> None:
    ends_in_dict = isinstance(space, gym.spaces.Tuple) and isinstance(space[-1], gym.spaces.Dict)
    if len(obs) == 2 and isinstance(obs[1], dict) and not (ends_in_dict and obs[1]):
        raise ValueError(
            "predict was given (obs, info): unpack them, as in obs, info = env.reset()"
        )
