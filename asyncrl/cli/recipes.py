"""From the words of a command line or a TOML file to environments, policies and agents."""

import ast
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
import numpy as np

from asyncrl import agents, exact, features
from asyncrl.agents import LEARNERS, Agent
from asyncrl.aliases import Environment, Features, Policy
from asyncrl.envs import FiniteMDPEnv
from asyncrl.files import PathLike, archive, is_table
from asyncrl.mdp import FiniteMDP
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw, Step
from asyncrl.spaces import Numbering

FEATURE_KINDS = "one-hot, random:N, aggregation:N, tiles:N, fourier:N or a .npy"


def literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except ValueError, SyntaxError:
        return text


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def key_values(pairs: tuple[str, ...]) -> dict[str, Any]:
    if stray := [pair for pair in pairs if "=" not in pair]:
        raise click.UsageError(f"expected KEY=VALUE, not {stray[0]!r}")
    return {key: literal(value) for key, _, value in (pair.partition("=") for pair in pairs)}


def is_model_file(name: str) -> bool:
    return is_table(name) or Path(name).suffix.lower() == ".npz"


def refuse_imports(name: object, source: Path) -> None:
    if isinstance(name, str) and ":" in name and not is_model_file(name):
        raise ValueError(
            f"{source} names the environment {name!r}, which imports a module: pass it as --env"
        )


def make_env(name: str | None, arguments: dict[str, Any], gamma: float | None) -> Environment:
    if name is None:
        raise click.UsageError("missing option --env")
    model = FiniteMDP.load(name, gamma) if is_model_file(name) else None
    looks_like_path = Path(name).exists() or (Path(name).suffix and ":" not in name)
    try:
        return gym.make(name, **arguments) if model is None else FiniteMDPEnv(model, **arguments)
    except Exception as error:  # a constructor may raise anything
        if model is None and looks_like_path and name not in gym.registry:
            kinds = "a Gymnasium id, or a model in a .csv or .npz file"
            raise ValueError(f"--env takes {kinds}, and {name} is neither") from error
        if isinstance(error, gym.error.UnregisteredEnv):
            raise
        if isinstance(error, ModuleNotFoundError) and Path(f"{name.partition(':')[0]}.py").exists():
            raise ValueError(f"to import {name} from this folder, set PYTHONPATH=.") from error
        given = " with " * bool(arguments) + ", ".join(f"{k}={v!r}" for k, v in arguments.items())
        cause = str(error).partition(" was raised from the environment creator")[0]
        cause = f"it knows no {cause}" if isinstance(error, KeyError) else cause
        raise ValueError(f"{name} could not be made{given}: {cause or repr(error)}") from error


def input_files(words: Iterable[Any]) -> list[Path]:
    """The files that these words name. A checkpoint may be named without its suffix."""
    paths = [Path(word) for word in words if isinstance(word, str | Path) and Path(word).name]
    spellings = (each for path in paths for each in (path, archive.with_suffix(path)))
    return [path for path in dict.fromkeys(spellings) if os.path.isfile(path)]


def refuse_overwrite(output: PathLike | None, *inputs: Any) -> None:
    """No command writes over what it reads, by any name or link. Other words are passed over."""
    if output is not None and Path(output).exists():
        for path in input_files(inputs):
            if path.samefile(output):
                raise click.UsageError(f"writing {output} would overwrite the input {path}")


def find_learner(name: str) -> type[Agent]:
    spellings = {key.replace("-", ""): learner for key, learner in LEARNERS.items()}
    if (key := re.sub(r"[\s_-]", "", str(name)).lower()) not in spellings:
        raise click.UsageError(f"the learner must be one of {', '.join(LEARNERS)}, not {name!r}")
    return spellings[key]


def interpret(name: str, value: Any, env: Environment, gamma: float | None) -> Any:
    """One of a learner's arguments, from its text."""
    if (name.endswith("_step") or name == "epsilon") and value is not None:
        return step(name, value)
    if name in ("lam", "beta", "gamma") and isinstance(value, str):
        return literal(value)
    if name == "features" and isinstance(value, str):
        return feature_map(value, Problem.of(env).observation_space)
    if name.endswith("_policy") and isinstance(value, str):
        return policy(value, env, gamma)
    return value


def interpret_all(words: dict[str, Any], env: Environment, gamma: float | None) -> dict[str, Any]:
    """The arguments that were given, from their text."""
    return {k: interpret(k, v, env, gamma) for k, v in words.items() if v is not None}


def default_target(learner: type[Agent], env: Environment) -> dict[str, str]:
    problem = Problem.of(env)
    if "target_policy" not in learner.argument_names() or problem.benchmark:
        return {}
    return {"target_policy": "uniform" if problem.mdp is None else "optimal"}


def make_agent(
    name: str, env: Environment, gamma: float | None, texts: dict[str, Any], **more: Any
) -> Agent:
    learner: Any = find_learner(name)
    given = default_target(learner, env) | {k: v for k, v in texts.items() if v is not None}
    if stray := sorted(given.keys() - learner.argument_names()):
        raise click.UsageError(f"{name} takes no {stray[0]}")
    return learner(env, gamma=gamma, **interpret_all(given, env, gamma), **more)


def step(name: str, value: Any) -> Step:
    parts = literal(value.strip().removeprefix("PowerLaw")) if isinstance(value, str) else value
    if isinstance(parts, list | tuple) and len(parts) in (2, 3):
        return PowerLaw(*parts)
    if not isinstance(parts, int | float):
        raise ValueError(f"{name} must be a number or INITIAL,EXPONENT[,OFFSET], not {value!r}")
    return float(parts)


def feature_map(text: str, space: Any) -> Features:
    if Path(text).suffix.lower() == ".npy":
        return _read_array(text)
    kind, _, number = text.lower().partition(":")
    size = [literal(number)] if number else []
    if kind in ("tiles", "fourier"):
        return (features.TileCoding if kind == "tiles" else features.Fourier)(space, *size)
    if kind == "one-hot":
        return None
    if kind not in ("random", "aggregation") or not size:
        raise ValueError(f"features must be {FEATURE_KINDS}, not {text!r}")
    return getattr(features, kind)(Numbering(space, "obs").size, *size)


def policy(text: str, env: Environment, gamma: float | None) -> Policy:
    problem = None if env is None else Problem.of(env)
    mdp = problem.mdp if problem else None
    if text.lower() in ("optimal", "uniform"):
        if problem is None:
            raise click.UsageError(f"the {text} policy needs --env")
        if text.lower() == "optimal":
            return exact.solve(FiniteMDP.from_env(env, gamma)).pi
        n_actions = problem.actions.size
        return mdp.uniform_policy if mdp else lambda obs: np.full(n_actions, 1 / n_actions)
    if is_table(text):
        from asyncrl.cli.policy_table import PolicyTable  # pandas is slow to import

        with archive.blame(text):
            return PolicyTable(text).as_array(mdp)
    return _read_array(text) if Path(text).suffix.lower() == ".npy" else agents.load(text)


def _read_array(path: str) -> np.ndarray:
    with archive.blame(path):  # mapped first, so that a false header allocates nothing
        return np.array(np.lib.format.open_memmap(path, mode="r"))
