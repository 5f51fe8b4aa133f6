"""Feature maps on a bounded Box. Points outside are clipped to it."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from asyncrl import validation
from asyncrl.features.box import BoxFeatures
from asyncrl.jit import compiled, inline

_AS_GOOD_AS_INFINITE = 1e15  # about where float64 stops telling whole numbers apart
_LARGEST_OF_A_TYPE = (2**31 - 1, 2**31, 2**32 - 1, 2**32, 65504)  # int32, uint32 and float16


@compiled
class GridEncoder(NamedTuple):
    low: np.ndarray
    extent: np.ndarray
    shifts: np.ndarray  # of each tiling along each axis, in tiles
    n_tiles: int

    def notice(self, x: np.ndarray) -> bool:
        return False

    def write(self, x: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        _move_to_unit_cube(x, self.low, self.extent)
        for tiling in range(len(self.shifts)):
            tile = tiling
            for axis in range(len(x) - 1, -1, -1):
                cell = int(x[axis] * self.n_tiles + self.shifts[tiling, axis])
                tile = tile * (self.n_tiles + 1) + cell
            indices[tiling] = tile


@compiled
class WaveEncoder(NamedTuple):
    low: np.ndarray
    extent: np.ndarray
    frequencies: np.ndarray  # of each wave along each axis
    phases: np.ndarray
    amplitude: float

    def notice(self, x: np.ndarray) -> bool:
        return False

    def write(self, x: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
        _move_to_unit_cube(x, self.low, self.extent)
        for wave in range(len(self.phases)):
            angle = self.phases[wave]
            for axis in range(len(x)):
                angle += self.frequencies[wave, axis] * x[axis]
            values[wave] = self.amplitude * math.cos(angle)


@inline
def _move_to_unit_cube(x: np.ndarray, low: np.ndarray, extent: np.ndarray) -> None:
    for axis in range(len(x)):
        share = (x[axis] - low[axis]) / extent[axis]
        x[axis] = min(share, 1.0) if share > 0 else 0.0


class TileCoding(BoxFeatures):
    """`n_tilings` shifted grids of `n_tiles` cells a side, with one active feature in each."""

    def __init__(self, space: spaces.Box, n_tilings: int = 8, n_tiles: int = 8) -> None:
        self.n_tilings = n_tilings = validation.count("n_tilings", n_tilings, 1, 2**16)
        n_tiles = validation.count("n_tiles", n_tiles, low=1)
        super().__init__(space, n_tilings=n_tilings, n_tiles=n_tiles)
        low, extent = _bounds(self, space)
        self._set_size(n_tilings * (n_tiles + 1) ** self.n_axes)  # a shifted grid has a cell more
        # Shifts in the ratio 1 : 3 : 5 … avoid artefacts along the diagonal.
        shifts = np.outer(np.arange(n_tilings), 2 * np.arange(self.n_axes) + 1)
        self.encoder = GridEncoder(low, extent, shifts / n_tilings % 1, n_tiles)


class Fourier(BoxFeatures):
    """cos(π·c·x) for every whole vector c with entries up to `order`, on the unit cube."""

    def __init__(self, space: spaces.Box, order: int = 3) -> None:
        order = validation.count("order", order)
        super().__init__(space, order=order)
        low, extent = _bounds(self, space)
        self._set_size((order + 1) ** self.n_axes)
        frequencies = np.pi * np.array([*itertools.product(range(order + 1), repeat=self.n_axes)])
        self.encoder = WaveEncoder(low, extent, frequencies, np.zeros(self.n_features), 1.0)


class RandomFourier(BoxFeatures):
    """Random waves that approximate a Gaussian kernel; `bandwidth` is a share of each side."""

    def __init__(
        self,
        space: spaces.Box,
        n_features: int = 100,
        bandwidth: float = 0.2,
        seed: int | np.random.Generator | None = 0,
    ) -> None:
        n_features = validation.count("n_features", n_features, low=1)
        bandwidth = validation.positive("bandwidth", bandwidth)
        super().__init__(space, n_features=n_features, bandwidth=bandwidth)
        low, extent = _bounds(self, space)
        self._set_size(n_features)
        generator = np.random.default_rng(seed)
        frequencies = generator.normal(0, 1 / bandwidth, (self.n_axes, n_features)).T.copy()
        phases = generator.uniform(0, 2 * np.pi, n_features)
        self.encoder = WaveEncoder(low, extent, frequencies, phases, math.sqrt(2 / n_features))


def _bounds(owner: BoxFeatures, space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Where each side begins, and its length."""
    low, high = corners = np.array([space.low.ravel(), space.high.ravel()], np.float64)
    if (
        abs(corners).max() >= _AS_GOOD_AS_INFINITE
        or np.isin(abs(corners), _LARGEST_OF_A_TYPE).any()
    ):
        raise ValueError(
            f"{type(owner).__name__} needs a Box with finite bounds, not {space} (a bound such as "
            "float32's maximum counts as infinite): pass gymnasium.spaces.Box(low, high) with the "
            "range that matters, or use the default features, which need no bounds"
        )
    return low, np.where(high > low, high - low, 1.0)
