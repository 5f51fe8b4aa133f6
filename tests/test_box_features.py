import json

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from asyncrl import features
from asyncrl.features import stored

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


ALL_MAPS = [*BOUNDED_MAPS, features.HashedTiles]
seeds = st.integers(0, 2**32 - 1)


def unbounded(n_axes):
    return Box(-np.inf, np.inf, (n_axes,), np.float64)


def noticed(tiles, points):
    for point in points:
        tiles.encoder.notice(point)
    return tiles


@given(seeds, st.integers(1, 30))
def test_hashed_tiles_ignore_units_and_origins(seed, n_axes):
    random = np.random.default_rng(seed)
    points = random.normal(size=(50, n_axes))
    moved = (points + random.uniform(-100, 100, n_axes)) * 10 ** random.uniform(-9, 9, n_axes)
    plain, other = (
        noticed(features.HashedTiles(unbounded(n_axes)), each).active(each)
        for each in (points, moved)
    )
    np.testing.assert_array_equal(plain, other)
    assert (plain // 2048 == np.arange(plain.shape[1])).all()


def test_the_scale_is_that_of_the_warm_up_and_waits_for_an_axis_to_move():
    points = np.random.default_rng(0).normal(3, 2, (100, 2))
    points[:50, 1] = 7
    scale = noticed(features.HashedTiles(unbounded(2), warm_up=20), points).encoder.scales
    counted = np.array([points[:20, 0], points[49:69, 1]])
    np.testing.assert_allclose(scale["mean"], counted.mean(axis=1))
    np.testing.assert_allclose(scale["variance"], counted.var(axis=1))


def test_hashed_tiles_are_shared_by_near_points_only():
    tiles = features.HashedTiles(unbounded(4))
    with pytest.raises(ValueError, match="no scale yet"):
        tiles(np.zeros(4))
    tiles.fit(np.random.default_rng(0).normal(size=(1000, 4)))
    assert tiles(np.zeros(4)) @ tiles(np.full(4, 0.01)) >= 58
    for far in (5, 1e6, 1e99):
        assert tiles(np.full(4, -far)) @ tiles(np.full(4, far)) <= 1


@pytest.mark.parametrize(
    "space",
    [
        Box(0, 255, (84, 84, 3), np.uint8),
        Box(0, 255, (7, 7), np.uint8),
        Box(0, 1, (1, 28, 28)),
        Box(0, 1, (784,)),
    ],
)
def test_the_default_features_refuse_images(space):
    with pytest.raises(ValueError, match="images"):
        features.HashedTiles(space)
    with pytest.raises(ValueError, match="images"):
        features.SmoothBasis(np.zeros((3, *space.shape), space.dtype))


@pytest.mark.parametrize("kind", ALL_MAPS)
def test_a_described_map_is_rebuilt(kind):
    points = np.random.default_rng(0).uniform(-3, 5, (30, 2))
    has_seed = kind in (features.RandomFourier, features.HashedTiles)
    original = noticed(kind(Box(-2, 4, (2,)), 5, **{"seed": None} if has_seed else {}), points)
    header, arrays = stored.describe(original)
    copy = stored.rebuild(json.loads(json.dumps(header)), arrays)
    np.testing.assert_array_equal(*(features.dense(m.matrix(points)) for m in (original, copy)))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (features.HashedTiles, "tilings.axes", 2),
        (features.HashedTiles, "scales.mean", np.nan),
        (features.TileCoding, "shifts", 1.0),
    ],
)
def test_a_damaged_map_is_refused(kind, name, value):
    header, arrays = stored.describe(kind(Box(0, 1, (2,))))
    arrays[f"feature_map.{name}"][0] = value
    with pytest.raises(ValueError, match=name.split(".")[-1]):
        stored.rebuild(header, arrays)


def test_a_smooth_basis_spans_smooth_functions_and_marks_what_lies_outside():
    x = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    units = np.array([1e-6, 1e6])
    basis = features.SmoothBasis(x * units)
    Phi, target = basis.matrix(x * units), 1 + x[:, 0] * np.sin(2 * x[:, 1])
    assert abs(Phi @ np.linalg.lstsq(Phi, target)[0] - target).max() < 0.01
    assert not Phi[:, -1].any()
    assert basis([0, 3e6])[-1] == 1
