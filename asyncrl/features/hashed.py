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
from asyncrl.jit import Records, compiled

N_SLOTS, WARM_UP = 2048, 2000
_AXES_PER_TILING = 4
_NARROWEST, _WIDEST = 0.5, 4.0  # of the tiles, in standard deviations
_EVEN_RANGE = 3.0  # standard deviations; farther out, tiles widen in proportion to the distance
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


_SCALE = np.dtype([("count", np.int64), ("mean", np.float64), ("variance", np.float64)], align=True)
_TILING = np.dtype(
    [
        ("axes", np.uint64, _AXES_PER_TILING),  # those that it covers
        ("densities", np.float64, _AXES_PER_TILING),  # tiles per standard deviation, or 0 if unused
        ("shifts", np.float64, _AXES_PER_TILING),
        ("keys", np.uint64, _AXES_PER_TILING),  # odd numbers that the coordinates are multiplied by
    ],
    align=True,
)


@compiled
class HashEncoder(NamedTuple):
    scales: Records  # of each axis
    tilings: Records
    n_slots: int
    warm_up: int

    def notice(self, x: np.ndarray) -> bool:
        """Welford's recursion. An axis's warm-up waits until that axis first moves."""
        has_changed = False
        for axis in range(len(x)):
            scale = self.scales[axis]
            n, gap = scale["count"] + 1, x[axis] - scale["mean"]
            if n <= self.warm_up and (n != 2 or gap != 0):
                scale["count"], has_changed = n, True
                scale["mean"] += gap / n
                scale["variance"] += (gap * gap * (n - 1) / n - scale["variance"]) / n
        return has_changed

    def write(self, x: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        for axis in range(len(x)):
            unit = _EVEN_RANGE * math.sqrt(self.scales[axis]["variance"])
            far = (x[axis] - self.scales[axis]["mean"]) / unit if unit > 0 else 0.0
            x[axis] = _EVEN_RANGE * math.asinh(far)
        for number in range(len(self.tilings)):
            tiling, code = self.tilings[number], np.uint64(0)
            for k in range(_AXES_PER_TILING):
                place = x[tiling.axes[k]] * tiling.densities[k] + tiling.shifts[k]
                code += tiling.keys[k] * np.uint64(math.floor(place))
            code = ((code ^ (code >> _HALF)) * _MIXER) >> _HALF
            slot = np.int64((code * np.uint64(self.n_slots)) >> _HALF)
            indices[number] = number * self.n_slots + slot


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
        n_slots: int = N_SLOTS,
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
        tilings = np.zeros(n_tilings, _TILING)
        shape = tilings["axes"].shape
        tilings["axes"], is_covered = _choose_axes(self.n_axes, n_tilings, generator)
        widths = _NARROWEST * (_WIDEST / _NARROWEST) ** generator.random(shape)
        tilings["densities"], tilings["shifts"] = is_covered / widths, generator.random(shape)
        tilings["keys"] = generator.integers(2**64, size=shape, dtype=np.uint64) | np.uint64(1)
        self.encoder = HashEncoder(np.zeros(self.n_axes, _SCALE), tilings, n_slots, warm_up)

    def fit(self, observations: ArrayLike) -> HashedTiles:
        """Take the scale from all of `observations`, and keep it fixed from now on."""
        points, scales = self._points(observations), self.encoder.scales
        if len(points) < 2:
            raise ValueError(f"fit needs at least 2 observations, not {len(points)}")
        moves = np.ptp(points, axis=0) > 0
        scales["mean"] = np.where(moves, points.mean(axis=0), points[0])
        scales["variance"] = points.var(axis=0) * moves
        scales["count"] = np.where(moves, self.encoder.warm_up, 1)
        return self

    def active(self, observations: ArrayLike) -> np.ndarray:
        if not self.encoder.scales["count"].any():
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
