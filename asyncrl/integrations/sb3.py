"""Stable-Baselines3's callbacks and logger."""

import numbers
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from asyncrl.wrappers import class_name, inherits

_NEVER = 2**62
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

    @property
    def n_envs(self) -> int: ...

    @property
    def num_timesteps(self) -> int: ...


def is_callback(value: object) -> bool:
    return inherits(value, f"{_CALLBACKS}.BaseCallback")


class Callbacks:
    """Calls the stock callbacks only on the steps where they act, with their counters kept true."""

    def __init__(self, callbacks: list[Any], model: Model) -> None:
        from stable_baselines3.common.callbacks import CallbackList

        self._root, self._model = CallbackList(callbacks), model
        self._counters = list(_called_each_step(self._root))
        strangers = (each for each in self._counters if not _can_skip(each))
        stranger = next(strangers, None)
        self.watcher = stranger and f"the callback {type(stranger).__name__} may watch every step"

    def start(self, total_timesteps: int) -> None:
        """`total_timesteps` counts those of earlier calls too, as in Stable-Baselines3."""
        self._root.init_callback(self._model)  # type: ignore[arg-type]
        self._root.on_training_start({"self": self._model, "total_timesteps": total_timesteps}, {})
        self._root.on_rollout_start()

    def calls_until_due(self) -> int:
        """In vector steps, which is what `eval_freq` and `save_freq` count."""
        return 1 if self.watcher else min(map(self._wait, self._counters))

    def after_steps(self, n_calls: int, last_step: Callable[[], dict[str, Any]]) -> bool:
        """False if a callback asks to stop."""
        for callback in self._counters:
            callback.n_calls += n_calls - 1
        if self.watcher:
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
            return _NEVER
        period = int(callback.save_freq if name == _CHECKPOINT else callback.eval_freq)
        return period - callback.n_calls % period if period > 0 else _NEVER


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
