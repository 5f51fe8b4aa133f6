"""Reading a run's log back into NumPy."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from asyncrl.files import PathLike


class Series(NamedTuple):
    steps: np.ndarray
    values: np.ndarray  # one scalar or tensor per step


def read_log(log_dir: PathLike) -> dict[str, Series]:
    """Every scalar and exact tensor of one run, by tag, such as `read_log(path)["Q/tensor"]`."""
    from tensorboard.backend.event_processing import event_accumulator as reading
    from tensorboard.util.tensor_util import make_ndarray

    if not any(Path(log_dir).glob("events.out.tfevents.*")):
        raise FileNotFoundError(
            f"{log_dir} holds no log: pass one run's folder, as agent.log_dir is"
        )
    log = reading.EventAccumulator(str(log_dir), {reading.SCALARS: 0, reading.TENSORS: 0}).Reload()
    points = {tag: [(e.step, e.value) for e in log.Scalars(tag)] for tag in log.Tags()["scalars"]}
    for tag in log.Tags()["tensors"]:
        if not tag.startswith("_hparams_"):
            points[tag] = [(e.step, make_ndarray(e.tensor_proto)) for e in log.Tensors(tag)]
    return {
        tag: Series(*map(np.array, zip(*pairs, strict=True)))
        for tag, pairs in points.items()
        if pairs
    }
