import numpy as np
import pytest
from gymnasium.spaces import Box

from asyncrl import features

BOUNDED_MAPS = [features.TileCoding, features.Fourier, features.RandomFourier]


@pytest.mark.parametrize("kind", BOUNDED_MAPS)
@pytest.mark.parametrize(
    ("huge", "dtype"),
    [
        (np.finfo(np.float32).max, np.float32),
        (np.finfo(np.float32).max, np.float64),
        (np.finfo(np.float64).max, np.float64),
        (np.finfo(np.float16).max, np.float16),
        (np.iinfo(np.int32).max, np.int32),
        (np.iinfo(np.int32).max, np.float32),
        (np.iinfo(np.int64).max, np.int64),
        (1e20, np.float64),
    ],
)
def test_a_stand_in_for_infinity_is_no_bound(kind, huge, dtype):
    for low, high in ([-1, -huge], [1, huge]), ([0, 0], [1, huge]), ([-huge, 0], [0, 1]):
        with pytest.raises(ValueError, match="finite bounds"):
            kind(Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype))


@pytest.mark.parametrize("kind", BOUNDED_MAPS)
def test_large_units_are_still_bounds(kind):
    large, unit = kind(Box(0, 2.0**40, (1,), np.float64)), kind(Box(0, 1, (1,)))
    np.testing.assert_allclose(large([2.0**38]), unit([0.25]))
