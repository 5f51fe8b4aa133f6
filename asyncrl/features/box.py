"""What the built-in feature maps on a Box share."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import validation
from asyncrl.aliases import Matrix
from asyncrl.features.tabular import binary
from asyncrl.jit import Kernel

MAX_AXES = 256  # of the default features
_MAX_AXES_OF_A_GRID = 128  # a table with more entries is taken for an image

type Encoder = Any
"""A `@compiled` NamedTuple with two methods, each given one flat float64 observation `x`.

`notice(x)` lets the map take its scale from what a learner meets, and says whether it changed.
`write(x, indices, values)` fills in the indices of the features that are 1, or for a dense map the
value of every feature. It may overwrite `x`.
"""


class BoxFeatures:
    """A function of an observation from a Box."""

    n_features: int
    n_tilings = 0  # how many features are 1, the rest being 0; or 0 if the map is dense
    encoder: Encoder

    def __init__(self, space: spaces.Box, **settings: float) -> None:
        """`settings` are the arguments that decide the shapes of the encoder's arrays."""
        if not isinstance(space, spaces.Box):
            raise ValueError(f"{type(self).__name__} needs a Box, not {space}")
        self.n_axes, self.settings = space.low.size, settings

    def __call__(self, observation: ArrayLike) -> np.ndarray:
        row = self.matrix(np.asarray(observation)[None])
        return (row.toarray() if sparse.issparse(row) else row)[0]

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value}" for name, value in self.settings.items())
        return f"{type(self).__name__}(<{self.n_axes} axes>{settings})"

    def matrix(self, observations: ArrayLike) -> Matrix:
        """One row per observation."""
        if self.n_tilings:
            return binary(self.active(observations), self.n_features)
        return self.encode(observations)[1]

    def active(self, observations: ArrayLike) -> np.ndarray:
        """The tiles that are 1, with one row per observation."""
        return self.encode(observations)[0]

    def encode(self, observations: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """What the encoder writes, with one row per observation."""
        points = self._points(observations)
        indices = np.empty((len(points), self.n_tilings), np.int64)
        values = np.empty((len(points), 0 if self.n_tilings else self.n_features))
        _write_rows(self.encoder, points, indices, values)
        return indices, values

    def _points(self, observations: ArrayLike) -> np.ndarray:
        """A checked copy, with a flat row per observation."""
        points = validation.finite("obs", observations)
        if points.ndim == 0 or points.size != len(points) * self.n_axes:
            raise ValueError(
                f"expected {self.n_axes} numbers per observation, not shape {points.shape}"
            )
        return np.array(points.reshape(-1, self.n_axes), order="C")

    def _set_size(self, n_features: int) -> None:
        validation.fits_in_memory(f"{n_features:,} features", 64 * n_features)
        self.n_features = n_features


def refuse_images(space: spaces.Box) -> None:
    size, is_grid = space.low.size, sum(side > 1 for side in space.shape) > 1
    has_pixels = space.dtype == np.uint8 and space.high.min() == 255
    advice = "pass features, a function that picks out what matters, or use a neural network"
    if is_grid and (has_pixels or size > _MAX_AXES_OF_A_GRID):
        raise ValueError(
            f"observations of shape {space.shape} look like images, which the default features "
            f"cannot learn from: {advice}"
        )
    if not 0 < size <= MAX_AXES:
        raise ValueError(
            f"the default features take 1 to {MAX_AXES} numbers per observation, not {size:,}. "
            f"If these are flattened images, {advice}"
        )


@Kernel
def _write_rows(
    encoder: Encoder, points: np.ndarray, indices: np.ndarray, values: np.ndarray
) -> None:
    for row in range(len(points)):
        encoder.write(points[row], indices[row], values[row])


@Kernel
def multiply(
    encoder: Encoder,
    indices: np.ndarray,
    values: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    products: np.ndarray,
) -> None:
    """products += Φ·weights, without storing Φ. The second and third are room for one row."""
    for row in range(len(points)):
        encoder.write(points[row], indices, values)
        for column in range(weights.shape[1]):
            for index in indices:
                products[row, column] += weights[index, column]
            for index in range(len(values)):
                products[row, column] += values[index] * weights[index, column]
