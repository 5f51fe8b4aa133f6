"""A sweep's folder: one file that says what the experiment is, and one per finished batch."""

from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.experiments.plan import Batch
from asyncrl.files import PathLike, archive

_MANIFEST = "sweep.npz"
_CURVE, _PARAMETER = "curve/", "parameter/"


def holds_sweep(folder: PathLike) -> bool:
    return Path(folder, _MANIFEST).exists()


def claim(folder: PathLike, description: dict[str, Any]) -> list[Batch]:
    """The batches already done. Refuses a folder that holds another experiment."""
    if not holds_sweep(folder):
        if any(Path(folder).glob("runs-*.npz")):
            raise ValueError(f"{folder} holds runs but no {_MANIFEST}: use another folder")
        archive.write(Path(folder, _MANIFEST), "sweep", description, {})
    stored, batches = read(folder)
    if different := [key for key, value in description.items() if stored.get(key) != value]:
        raise ValueError(
            f"{folder} holds a different experiment (its {different[0]} differ, or cannot be "
            "shown to be the same): use another folder, or read this one with SweepResult.load"
        )
    return batches


def add(folder: PathLike, batch: Batch) -> None:
    arrays = {"runs": batch.runs, "diverged": batch.diverged}
    arrays |= {f"{_CURVE}{name}": curve for name, curve in batch.curves.items()}
    for position, parameters in enumerate(batch.parameters):
        arrays |= {f"{_PARAMETER}{position}/{name}": array for name, array in parameters.items()}
    archive.write(Path(folder, f"runs-{batch.runs[0]:07d}.npz"), "batch of runs", {}, arrays)


def read(folder: PathLike) -> tuple[dict[str, Any], list[Batch]]:
    description, batches = archive.read(Path(folder, _MANIFEST), "sweep")[0], []
    with archive.blame(Path(folder, _MANIFEST)):
        n_runs = len(description["settings"]) * len(description["seeds"])
        n_points = len(description["steps"])
    for path in sorted(Path(folder).glob("runs-*.npz")):
        _, arrays = archive.read(path, "batch of runs")
        with archive.blame(path):
            runs = validation.indices("run", arrays.pop("runs"), n_runs)
            diverged = validation.flags("diverged", arrays.pop("diverged"), runs.shape)
            curves, parameters = {}, [dict[str, np.ndarray]() for _ in runs]
            for key, array in arrays.items():
                if key.startswith(_PARAMETER):
                    position, name = key.removeprefix(_PARAMETER).split("/", 1)
                    parameters[int(position)][name] = array
                else:  # version 1 has no prefix
                    validation.shaped(key, array, (len(runs), n_points))
                    curves[key.removeprefix(_CURVE)] = array
        batches.append(Batch(runs, diverged, curves, parameters if any(parameters) else ()))
    return description, batches
