"""Names for the kinds of argument that take many forms. Each is checked where it comes in."""

from typing import Any, TypeAlias

import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]

Matrix: TypeAlias = Any
"""Whatever NumPy makes an array of, or a SciPy sparse array."""

Environment: TypeAlias = Any
"""An id, an Env, a vector of them, a FiniteMDP, or anything with the two spaces."""

Policy: TypeAlias = Any
"""A table, an action per state, a function of the observation, an agent or an SB3 model."""

Features: TypeAlias = Any
"""A Matrix with a row per state, or a function of the observation."""

Element: TypeAlias = Any
"""An observation or an action as its space has it, or where the name says so a batch of them."""
