"""The part of an agent that saves, loads and copies it."""

import contextlib
import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from asyncrl.agents import checkpoint
from asyncrl.agents.judged import Judged
from asyncrl.agents.sb3_model import SB3Model
from asyncrl.aliases import Arrays, Environment
from asyncrl.files import PathLike, archive
from asyncrl.loops.world import World

Self = TypeVar("Self", bound="Storable")


class Storable(Judged, SB3Model):
    verbose: int
    _wanted_engine: str
    _source: str | None = None  # of the latest transitions; streams end when it changes

    def save(self, path: PathLike) -> Path:
        """Write arrays and JSON to one `.npz`, all or nothing, and return its path."""
        self._check_finite()
        return archive.write(path, "checkpoint", *self._pack())

    @classmethod
    def load(cls: type[Self], path: PathLike, env: Environment = None, **overrides: Any) -> Self:
        """Go on from a checkpoint. Without `env` the agent can predict and learn from logs.

        `overrides` replace constructor arguments; functions are not stored, so pass them again.
        """
        header, arrays = archive.read(path, "checkpoint")
        return cls._unpack(path, header, arrays, env, overrides)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this agent again. Subclasses add theirs."""
        return {"gamma": self.core.gamma, "seed": self.core.seed, **self.core.steps}

    def functions(self) -> dict[str, Any]:
        """The `arguments` that a checkpoint cannot hold, and that `load` needs again."""
        return {k: v for k, v in self.arguments().items() if not checkpoint.can_store(v)}

    @classmethod
    def argument_names(cls) -> set[str]:
        constructors = filter(None, (vars(base).get("__init__") for base in cls.__mro__[:-1]))
        names = {name for init in constructors for name in inspect.signature(init).parameters}
        return names - {"self", "core", "env", "arguments", "keywords"}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy goes through the checkpoint format, and logs to a run of its own."""
        header, arrays = self._pack()
        state = (header | {"log_dir": None}, arrays)
        return self._unpack, ("the copy", *state, self.env, self.functions())

    def _pack(self) -> tuple[dict[str, Any], Arrays]:
        running = {
            "tensorboard_log": self._reporter.root,
            "engine": self._wanted_engine,
            "verbose": self.verbose,
        }
        header, arrays = checkpoint.pack(self.core, self.arguments() | running)
        folder = self._reporter.folder
        return header | {
            "class": type(self).__name__,
            "source": self._source,
            "log_dir": folder and folder.name,
            "log_token": self._reporter.token(),
            "predict_generator": self._random.bit_generator.state,
        }, arrays

    @classmethod
    def _unpack(
        cls: type[Self],
        path: PathLike,
        header: Any,
        arrays: Arrays,
        env: Environment,
        overrides: Any,
    ) -> Self:
        world = None if env is None else World(env)
        with archive.blame(path):
            if header["class"] != cls.__name__:
                raise ValueError(f"it holds a {header['class']}, not a {cls.__name__}")
            arguments, functions = checkpoint.stored_arguments(header, arrays)
            if missing := " and ".join(name for name in functions if name not in overrides):
                raise ValueError(f"functions are not saved, so pass {missing} to load")
            if world is None:
                world, arguments["engine"] = World(checkpoint.stored_spaces(header, arrays)), "auto"
            checkpoint.check_spaces(header, world)
        constructor: Callable[..., Self] = cls
        with contextlib.nullcontext() if overrides else archive.blame(path):
            agent = constructor(world, **arguments | overrides)
        with archive.blame(path):
            checkpoint.restore(agent.core, arrays)
            agent._source = header["source"]
            agent._random.bit_generator.state = header["predict_generator"]
            if header["log_dir"]:
                agent._reporter.resume(header["log_dir"], header["log_token"])
        if overrides.get("seed") not in (None, arguments["seed"]):
            agent.core.run.tally["seed"] = agent.core.seeds[0]
            del agent._random
        return agent

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.core.seeds[2])
