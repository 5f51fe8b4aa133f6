"""Names for the kinds of argument that take many forms. Each is checked where it comes in."""

from typing import Any

import numpy as np

type Arrays = dict[str, np.ndarray]

type Matrix = Any
"""Whatever NumPy makes an array of, or a SciPy sparse array."""

type Environment = Any
"""An id, an Env, a vector of them, a FiniteMDP, or anything with the two spaces."""

type Policy = Any
"""A table, an action per state, a function of the observation, an agent or an SB3 model."""

type Features = Any
"""A Matrix with a row per state, or a function of the observation."""

type Element = Any
"""An observation or an action as its space has it, or where the name says so a batch of them."""
