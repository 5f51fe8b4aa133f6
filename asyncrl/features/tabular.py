"""Feature matrices, with a row per state."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix


def one_hot(n_states: int) -> Matrix:
    """One feature per state, which makes a linear learner tabular."""
    return aggregation(n_states, n_states)


def aggregation(n_states: int, groups: ArrayLike) -> Matrix:
    """One feature per group. `groups` is each state's group, or a number of even runs of states."""
    n_states = validation.count("n_states", n_states, low=1)
    validation.fits_in_memory(f"features for {n_states:,} states", 32 * n_states)
    if np.ndim(groups) == 0:
        groups = np.arange(n_states) * validation.count("groups", groups, 1, n_states) // n_states
    groups = validation.shaped("groups", validation.indices("group", groups, n_states), (n_states,))
    return binary(groups[:, None], int(groups.max()) + 1)


def random(
    n_states: int,
    n_features: int,
    seed: int | np.random.Generator | None = 0,
    constant: bool = True,
) -> np.ndarray:
    """Features uniform on [0, 1]; with `constant`, the first is 1 everywhere."""
    n_states = validation.count("n_states", n_states, low=1)
    shape = n_states, validation.count("n_features", n_features, low=1)
    validation.fits_in_memory(f"features of shape {shape}", 8 * shape[0] * shape[1])
    matrix = np.random.default_rng(seed).random(shape)
    if constant:
        matrix[:, 0] = 1.0
    return matrix


def binary(active: np.ndarray, n_features: int) -> Matrix:
    """The sparse matrix whose rows are 1 in the columns that `active` lists."""
    offsets = np.arange(len(active) + 1) * active.shape[1]
    parts = np.ones(active.size), active.ravel(), offsets
    return sparse.csr_array(parts, shape=(len(active), n_features))
