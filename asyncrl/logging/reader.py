"""Reading a run's log back into NumPy."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from asyncrl.files import PathLike


class Series(NamedTuple):
    steps: np.ndarray
    values: np.ndarray  # one scalar or tensor per step


def read_log(log_dir: PathLike) -> dict[str, Series]:
    """Every scalar and exact tensor of one run, by tag, such as `read_log(path)["Q/tensor"]`."""
    from tensorboard.util.tensor_util import make_ndarray

    from asyncrl.logging.events import read_events  # TensorBoard is slow to import

    if not (events := read_events(log_dir)):
        raise FileNotFoundError(f"{log_dir} holds no log: pass one run's folder, as agent.log_dir")
    points: dict[str, dict[int, Any]] = defaultdict(dict)
    for event in events:
        for value in event.summary.value:
            if value.HasField("simple_value"):
                points[value.tag][event.step] = value.simple_value
            elif value.metadata.plugin_data.plugin_name == "asyncrl":
                points[value.tag][event.step] = make_ndarray(value.tensor)
    return {
        tag: Series(np.array([*series]), _stacked([*series.values()]))
        for tag, series in points.items()
    }


def _stacked(values: list[Any]) -> np.ndarray:
    """A table that grows has NaN in the rows of the states that were not yet seen."""
    shape = max(map(np.shape, values))
    stack = np.full((len(values), *shape), np.nan)
    for index, value in enumerate(values):
        stack[index, ...][tuple(slice(size) for size in np.shape(value))] = value
    return stack
