"""The default features on a Box: hashed tiles, scaled from the observations themselves.

Each axis is measured in standard deviations from its mean, so bounds and units play no part.
Each tiling is a randomly shifted grid over a few of the axes, so the cost does not explode with
their number. A tile's coordinates are hashed to one of the tiling's slots, so memory is fixed.
"""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from asyncrl import validation
from asyncrl.features.box import BoxFeatures, refuse_images
from asyncrl.jit import compiled

WARM_UP = 2000
_AXES_PER_TILING = 4
_NARROWEST, _WIDEST = 0.5, 4.0  # of the tiles, in standard deviations
_EVEN_RANGE = 3.0  # standard deviations; farther out, tiles widen in proportion to the distance
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@compiled
class HashEncoder(NamedTuple):
    counts: np.ndarray  # of the observations that each axis's mean and variance rest on
    means: np.ndarray
    variances: np.ndarray
    axes: np.ndarray  # those that each tiling covers
    densities: np.ndarray  # its tiles per standard deviation along them; 0 fills a short row
    shifts: np.ndarray
    keys: np.ndarray  # odd numbers that its coordinates are multiplied by
    n_slots: int
    warm_up: int

    def notice(self, x: np.ndarray) -> bool:
        """Welford's recursion. An axis's warm-up waits until that axis first moves."""
        has_changed = False
        for axis in range(len(x)):
            n, gap = self.counts[axis] + 1, x[axis] - self.means[axis]
            if n <= self.warm_up and (n != 2 or gap != 0):
                self.counts[axis], has_changed = n, True
                self.means[axis] += gap / n
                self.variances[axis] += (gap * gap * (n - 1) / n - self.variances[axis]) / n
        return has_changed

    def write(self, x: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        for axis in range(len(x)):
            unit = _EVEN_RANGE * math.sqrt(self.variances[axis])
            far = (x[axis] - self.means[axis]) / unit if unit > 0 else 0.0
            x[axis] = _EVEN_RANGE * math.asinh(far)
        for tiling in range(len(self.axes)):
            code = np.uint64(0)
            for k in range(_AXES_PER_TILING):
                place = x[np.uint64(self.axes[tiling, k])] * self.densities[tiling, k]
                code += self.keys[tiling, k] * np.uint64(math.floor(place + self.shifts[tiling, k]))
            code = ((code ^ (code >> _HALF)) * _MIXER) >> _HALF
            slot = np.int64((code * np.uint64(self.n_slots)) >> _HALF)
            indices[tiling] = tiling * self.n_slots + slot


class HashedTiles(BoxFeatures):
    """Tiles for any Box of up to 256 numbers, bounded or not, in any units.

    Args:
        n_tilings: how many features are 1 at a time; by default 64, or 4 per axis if that is more.
        n_slots: the features of each tiling. Tiles that hash to one slot share its weight.
        warm_up: a learner scales its own copy of the tiles from this many observations, the first
            that it meets, and then keeps them fixed. `fit` scales them in advance.
    """

    encoder: HashEncoder

    def __init__(
        self,
        space: spaces.Box,
        n_tilings: int | None = None,
        n_slots: int = 2048,
        warm_up: int = WARM_UP,
        seed: int | np.random.Generator | None = 0,
    ) -> None:
        super().__init__(space)
        refuse_images(space)
        n_tilings = max(64, 4 * self.n_axes) if n_tilings is None else n_tilings
        self.n_tilings = n_tilings = validation.count("n_tilings", n_tilings, 1, 2**16)
        n_slots = validation.count("n_slots", n_slots, 1, 2**31)
        warm_up = validation.count("warm_up", warm_up, low=2)
        self.settings = {"n_tilings": n_tilings, "n_slots": n_slots, "warm_up": warm_up}
        self._set_size(n_tilings * n_slots)
        generator = np.random.default_rng(seed)
        axes, is_covered = _choose_axes(self.n_axes, n_tilings, generator)
        widths = _NARROWEST * (_WIDEST / _NARROWEST) ** generator.random(axes.shape)
        keys = generator.integers(2**64, size=axes.shape, dtype=np.uint64) | np.uint64(1)
        scale = np.zeros(self.n_axes, np.int64), np.zeros(self.n_axes), np.zeros(self.n_axes)
        grids = axes, is_covered / widths, generator.integers(2**16, size=axes.shape) / 2**16, keys
        self.encoder = HashEncoder(*scale, *grids, n_slots, warm_up)

    def fit(self, observations: ArrayLike) -> "HashedTiles":
        """Take the scale from all of `observations`, and keep it fixed from now on."""
        points, scale = self._points(observations), self.encoder
        if len(points) < 2:
            raise ValueError(f"fit needs at least 2 observations, not {len(points)}")
        moves = np.ptp(points, axis=0) > 0
        scale.means[:] = np.where(moves, points.mean(axis=0), points[0])
        scale.variances[:] = points.var(axis=0) * moves
        scale.counts[:] = np.where(moves, scale.warm_up, 1)
        return self

    def active(self, observations: ArrayLike) -> np.ndarray:
        if not self.encoder.counts.any():
            raise ValueError("these HashedTiles have no scale yet: call fit(observations) first")
        return super().active(observations)


def _choose_axes(
    n_axes: int, n_tilings: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The tilings cover 1, 2, 3 and 4 axes in turn; those of one size use every axis as often."""
    sizes = 1 + np.arange(n_tilings) % min(n_axes, _AXES_PER_TILING)
    axes = np.zeros((n_tilings, _AXES_PER_TILING), np.int64)
    uses = np.zeros((_AXES_PER_TILING + 1, n_axes))
    for row, size in zip(axes, sizes, strict=True):
        row[:size] = np.argsort(uses[size] + generator.random(n_axes))[:size]
        uses[size, row[:size]] += 1
    return axes, np.arange(_AXES_PER_TILING) < sizes[:, None]
