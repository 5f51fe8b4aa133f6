"""What one logging point holds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Parameter(NamedTuple):
    """`sample` is at most a few thousand entries; `whole` is None if it is not to be logged."""

    sample: np.ndarray
    whole: np.ndarray | None
    shown: np.ndarray | None = None  # for a table of states and actions, the entries in use
    limits: tuple[float, float] | None = None
    row_labels: Sequence[Hashable] | None = None  # the states of `sample`; by default 0, 1, ...
    column_labels: Sequence[Hashable] | None = None  # its actions


class Point(NamedTuple):
    scalars: dict[str, float]
    parameters: Mapping[str, Parameter]
