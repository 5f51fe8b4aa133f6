"""A sweep's settings in a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from asyncrl.cli import recipes
from asyncrl.files import archive

_KINDS: dict[str, tuple[type, ...]] = {
    "learners": (str, list),
    "env": (str,),
    "env_args": (dict,),
    "gamma": (float,),
    "seeds": (float, list),
    "steps": (float,),
    "points": (float, list),
    "eval_episodes": (float,),
    "output": (str,),
    "logdir": (str,),
    "grid": (dict, list),
    "fixed": (dict,),
}
_KIND_NAMES = {str: "text", float: "a number", list: "a list", dict: "a table"}
_SYNONYMS = {"learner": "learners", "total_timesteps": "steps", "q0": "Q0"}


def read(path: Path) -> dict[str, Any]:
    with archive.blame(path):
        study = _respelled("the file", tomllib.loads(path.read_text(encoding="utf-8-sig")))
        study = {key: _checked(key, value) for key, value in study.items()}
        grids = recipes.listed(study.get("grid", {}))
        study["grid"] = [_respelled("grid", grid) for grid in grids]
        study["fixed"] = _respelled("fixed", study.get("fixed", {}))
    recipes.refuse_imports(study.get("env"), path)
    return study


def _respelled(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{name} must be a table, not {table!r}")
    respelled = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if (key := _SYNONYMS.get(key, key)) in respelled:
            raise ValueError(f"{name} gives {key} twice")
        respelled[key] = value
    return respelled


def _checked(key: str, value: Any) -> Any:
    if key not in _KINDS:
        raise ValueError(f"unknown key {key!r}: expected {', '.join(_KINDS)}")
    kinds = _KINDS[key]
    meant = recipes.literal(value) if isinstance(value, str) and float in kinds else value
    if (float if type(meant) is int else type(meant)) not in kinds:
        expected = " or ".join(_KIND_NAMES[kind] for kind in kinds)
        raise ValueError(f"{key} must be {expected}, not {value!r}")
    return meant
