"""Stable-Baselines3's callbacks, logger and policies."""

import copy
import numbers
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from asyncrl.loops.kernels import NO_LIMIT
from asyncrl.policies import deterministic
from asyncrl.wrappers import class_name, inherits

_CALLBACKS = "stable_baselines3.common.callbacks"
_EVALUATORS = {
    f"{_CALLBACKS}.EvalCallback",
    "sb3_contrib.common.maskable.callbacks.MaskableEvalCallback",
}
_TIMERS = {f"{_CALLBACKS}.EveryNTimesteps", f"{_CALLBACKS}.LogEveryNTimesteps"}
_CHECKPOINT, _LIST = f"{_CALLBACKS}.CheckpointCallback", f"{_CALLBACKS}.CallbackList"
_STOPPERS = {
    f"{_CALLBACKS}.StopTrainingOn{what}" for what in ("RewardThreshold", "NoModelImprovement")
}


class Model(Protocol):
    """What the callbacks are given as their `model`."""

    n_envs: int

    @property
    def num_timesteps(self) -> int: ...


def is_callback(value: Any) -> bool:
    return inherits(value, f"{_CALLBACKS}.BaseCallback")


def is_policy(value: Any) -> bool:
    kinds = ("base_class.BaseAlgorithm", "policies.BasePolicy")
    return any(inherits(value, f"stable_baselines3.common.{kind}") for kind in kinds)


class Callbacks:
    """Calls the stock callbacks only on the steps where they act, with their counters kept true."""

    def __init__(self, callbacks: list[Any], model: Model) -> None:
        from stable_baselines3.common.callbacks import CallbackList

        self._root, self._model = CallbackList(callbacks), model
        self._counters = list(_called_each_step(self._root))
        strangers = (each for each in self._counters if not _can_skip(each))
        stranger = next(strangers, None)
        self.obstacle = stranger and f"the callback {type(stranger).__name__} may watch every step"

    def start(self, total_timesteps: int) -> None:
        self._root.init_callback(self._model)  # type: ignore[arg-type]
        self._root.on_training_start({"self": self._model, "total_timesteps": total_timesteps}, {})
        self._root.on_rollout_start()

    def calls_until_due(self) -> int:
        """In vector steps, which is what `eval_freq` and `save_freq` count."""
        return 1 if self.obstacle else min(map(self._wait, self._counters))

    def after_steps(self, n_calls: int, last_step: Callable[[], dict[str, Any]]) -> bool:
        """False if a callback asks to stop."""
        for callback in self._counters:
            callback.n_calls += n_calls - 1
        if self.obstacle:
            self._root.update_locals(last_step())
        return self._root.on_step()

    def at_logging_point(self) -> None:
        self._root.on_rollout_end()
        self._root.on_rollout_start()

    def finish(self) -> None:
        self._root.on_rollout_end()
        self._root.on_training_end()

    def _wait(self, callback: Any) -> int:
        name = class_name(type(callback))
        if name in _TIMERS:
            steps = callback.last_time_trigger + callback.n_steps - self._model.num_timesteps
            return max(1, -(-int(steps) // self._model.n_envs))
        if name == _LIST:
            return NO_LIMIT
        period = int(callback.save_freq if name == _CHECKPOINT else callback.eval_freq)
        return period - callback.n_calls % period if period > 0 else NO_LIMIT


def make_logger(folder: str | None, write: Callable[[int, dict[str, float]], None]) -> Any:
    """A real Logger whose numbers go to `write(step, scalars)`."""
    from stable_baselines3.common.logger import KVWriter, Logger

    class Forward(KVWriter):
        def write(self, key_values: Any, key_excluded: Any, step: int = 0) -> None:
            scalars = {}
            for key, value in key_values.items():
                if "tensorboard" in (key_excluded.get(key) or ()):
                    continue
                if isinstance(value, numbers.Real):
                    scalars[key] = float(value)
                elif folder:
                    warnings.warn(f"{key} is not a number: use set_logger to log it", stacklevel=3)
            write(step, scalars)

        def close(self) -> None:
            pass

    return Logger(folder, [Forward()])


def as_vec_env(env: Any) -> Any:
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda: env])


def find_vec_normalize(env: Any) -> Any:
    from stable_baselines3.common.vec_env import unwrap_vec_normalize

    return unwrap_vec_normalize(env)


def action_probabilities(model: Any, exploring: bool) -> Callable[[Any], np.ndarray]:
    """A frozen copy of the policy, as a function of a batch. DQN is greedy unless `exploring`."""
    import torch

    policy = getattr(model, "policy", model)
    last_output = getattr(getattr(policy, "action_dist", None), "distribution", None)
    frozen = copy.deepcopy(policy, {id(last_output): None})  # that holds a graph, and won't copy
    frozen.set_training_mode(False)
    epsilon = getattr(model, "exploration_rate", 0.0) if exploring else 0.0

    def probabilities(observations: Any) -> np.ndarray:
        tensor, _ = frozen.obs_to_tensor(observations)
        with torch.no_grad():
            if hasattr(frozen, "q_net"):
                values = frozen.q_net(tensor).cpu().numpy()
                best = deterministic(values.argmax(axis=1), values.shape[1])
                return (1 - epsilon) * best + epsilon / values.shape[1]
            table = frozen.get_distribution(tensor).distribution.probs.cpu().double().numpy()
        return table / table.sum(axis=1, keepdims=True)

    return probabilities


def _called_each_step(callback: Any) -> Iterator[Any]:
    yield callback
    if class_name(type(callback)) == _LIST:
        for member in callback.callbacks:
            yield from _called_each_step(member)


def _can_skip(callback: Any, is_child: bool = False) -> bool:
    name = class_name(type(callback))
    children = [getattr(callback, key, None) for key in ("callback", "callback_on_new_best")]
    if name == f"{_CALLBACKS}.LogEveryNTimesteps" or (is_child and name in _STOPPERS):
        return True
    if name == _LIST:
        children = callback.callbacks if is_child else []
    known = name in _EVALUATORS | _TIMERS | {_CHECKPOINT, _LIST}
    return known and all(_can_skip(child, is_child=True) for child in children if child is not None)
