"""The features that least squares uses by default on a log of continuous observations.

Within a tile, a model forgets where the state was, which biases TD(0) however long the log is.
Smooth features do so far less, and least squares can afford that they are dense.
"""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.features.box import BoxFeatures, refuse_images

_MOST_WAVES, _FEWEST_WAVES = 256, 16
_ROWS_PER_WAVE = 20
_MAX_ENTRIES = 2**26  # of the matrix of a whole log
_MAX_SAMPLE = 20_000
_LEAST_VARIANCE = 1e-9  # of a direction that is kept, as a share of the largest


class SmoothBasis(BoxFeatures):
    """A constant and random waves, scaled to `observations` and orthonormal on them.

    The last feature is 1 only well outside their range, so a fit can tell that it knows nothing
    there.
    """

    def __init__(self, observations: ArrayLike) -> None:
        batch = np.asarray(observations)
        dtype = np.uint8 if batch.dtype == np.uint8 else np.float64
        space = spaces.Box(0, 255, batch.shape[1:], dtype)
        refuse_images(space)
        super().__init__(space)
        points = self._points(batch)
        validation.count("the number of observations", len(points), low=1)
        low, high = points.min(axis=0), points.max(axis=0)
        self._middle, self._reach = (low + high) / 2, high - low
        self._mean, self._unit = (
            points.mean(axis=0),
            np.where(high > low, points.std(axis=0), np.inf),
        )

        affordable = min(len(points) // _ROWS_PER_WAVE, max(_MAX_ENTRIES // len(points), 64))
        n_waves = int(np.clip(affordable, _FEWEST_WAVES, _MOST_WAVES))
        generator = np.random.default_rng(0)
        sizes = 2 ** generator.uniform(-1, 1, n_waves) / np.sqrt(self.n_axes)
        self._frequencies = generator.normal(size=(self.n_axes, n_waves)) * sizes
        self._phases = generator.uniform(0, 2 * np.pi, n_waves)
        self._frequencies[:, 0] = self._phases[0] = 0.0

        sample = self._waves(generator.choice(points, min(len(points), _MAX_SAMPLE), replace=False))
        variances, directions = np.linalg.eigh(sample.T @ sample / len(sample))
        kept = variances > _LEAST_VARIANCE * variances[-1]
        whitening = directions[:, kept] / np.sqrt(variances[kept])
        self._whitening = np.column_stack([whitening, np.zeros(n_waves)])
        self._set_size(self._whitening.shape[1])

    def matrix(self, observations: ArrayLike) -> np.ndarray:
        points = self._points(observations)
        rows = self._waves(points) @ self._whitening
        rows[:, -1] = (abs(points - self._middle) > self._reach).any(axis=1)
        return rows

    def _waves(self, points: np.ndarray) -> np.ndarray:
        # arcsinh draws outliers in, and leaves the first few standard deviations as they are.
        angles = 3 * np.arcsinh((points - self._mean) / (3 * self._unit)) @ self._frequencies
        angles += self._phases
        return np.cos(angles, out=angles)
