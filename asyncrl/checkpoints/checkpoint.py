"""What a checkpoint holds, and the checks that it belongs to the problem it is loaded into."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.checkpoints import arguments, migrations, spaces
from asyncrl.files import PathLike, archive, labels
from asyncrl.frames.base import Frame
from asyncrl.problem import Problem
from asyncrl.spaces import Numbering

_SPACES = ("observation_space", "action_space")


class Checkpoint(NamedTuple):
    header: dict[str, Any]
    arrays: Arrays

    @classmethod
    def of(cls, frame: Frame, given: dict[str, Any], notes: dict[str, Any]) -> Checkpoint:
        """`given` is what the constructor needs to make the same agent again."""
        arrays, problem = frame.saved(), frame.problem
        named = {"obs": problem.states and problem.states.labels, "action": problem.actions.labels}
        header = {
            "version": archive.FORMAT_VERSION,
            "arguments": {name: arguments.encode(name, given[name], arrays) for name in given},
            **{name: spaces.to_json(getattr(problem, name)) for name in _SPACES},
            "labels": {name: own and labels.to_json(tuple(own)) for name, own in named.items()},
            "predict_generator": frame.random.bit_generator.state,
        }
        return cls(header | notes, arrays)

    @classmethod
    def read(cls, path: PathLike) -> Checkpoint:
        header, arrays = archive.read(path, "checkpoint")
        return cls(migrations.header_of(header), arrays)

    def write(self, path: PathLike) -> Path:
        return archive.write(path, "checkpoint", *self)

    def arguments(self, overrides: dict[str, Any]) -> dict[str, Any]:
        stored = {k: v for k, v in self.header["arguments"].items() if k not in overrides}
        if missing := " and ".join(k for k, v in stored.items() if v == arguments.FUNCTION):
            raise ValueError(f"functions and other agents are not saved, so pass {missing} to load")
        return {k: arguments.decode(k, v, self.arrays) for k, v in stored.items()} | overrides

    def fitted(self, problem: Problem | None) -> Problem:
        """`problem` if it is like the one saved, with the labels that it lacks; or that one."""
        saved = {name: spaces.from_json(self.header[name]) for name in _SPACES}
        problem = problem or Problem.of(SimpleNamespace(**saved))
        for name in _SPACES:
            if not spaces.is_same(self.header[name], spaces.to_json(own := getattr(problem, name))):
                raise ValueError(f"it was saved with the {name} {saved[name]}, not {own}")
        actions, states = self._numbering(problem.action_space, "action", problem.actions), None
        if "legal" in self.arrays and "states" not in self.arrays:
            states = self._numbering(problem.observation_space, "obs", problem.states)
            # The header must not ask for more room than the file accounts for.
            validation.shaped("legal", self.arrays["legal"], (states.size, actions.size))
        return replace(problem, states=states, actions=actions)

    def restore(self, frame: Frame) -> None:
        frame.restore(migrations.arrays_of(*self, frame.saved()))
        frame.adopt(frame.problem)
        frame.random.bit_generator.state = self.header["predict_generator"]

    def _numbering(self, space: Any, name: str, own: Numbering | None) -> Numbering:
        saved = Numbering(space, name, labels.from_json(self.header["labels"][name]))
        if saved.labels and len(saved.labels) != saved.size:
            raise ValueError(f"it has {len(saved.labels):,} labels for {space}")
        if own is None or not own.labels:
            return saved
        own.check_labels(saved, "it")
        return own
