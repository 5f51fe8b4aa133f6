"""Reading a run's log back into NumPy."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asyncrl.files import PathLike


class Series(NamedTuple):
    steps: np.ndarray
    values: np.ndarray  # one scalar or tensor per step


def read_log(log_dir: PathLike) -> dict[str, Series]:
    """Every scalar and exact tensor of one run, by tag, such as `read_log(path)["Q/tensor"]`."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    files = sorted(Path(log_dir).glob("events.out.tfevents.*"))
    if not files:
        raise FileNotFoundError(f"{log_dir} holds no log: pass one run's folder, as agent.log_dir")
    points: dict[str, dict[int, Any]] = defaultdict(dict)
    for event in (event for file in files for event in LegacyEventFileLoader(str(file)).Load()):
        if event.session_log.status == event.session_log.START:  # a resume replaces what follows
            for series in points.values():
                for step in [step for step in series if step >= event.step]:
                    del series[step]
        for value in event.summary.value:
            if value.HasField("simple_value"):
                points[value.tag][event.step] = value.simple_value
            elif value.metadata.plugin_data.plugin_name == "asyncrl":
                points[value.tag][event.step] = make_ndarray(value.tensor)
    return {
        tag: Series(np.array([*series]), np.array([*series.values()]))
        for tag, series in points.items()
        if series
    }
