import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from helpers import one_state, seeds
from hypothesis import given
from hypothesis import strategies as st

from asyncrl import FiniteMDP, envs, exact, features, record


@pytest.mark.parametrize("name", envs.LIBRARY)
def test_the_registry_passes_both_checkers(name):
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    env = gym.make(name)
    check_env(env.unwrapped)
    check_for_sb3(env)
    assert env.spec.max_episode_steps
    assert isinstance(gym.make_vec(name, 2), envs.FiniteMDPVectorEnv)


def countdown():
    """Deterministic, so that every vector environment must give the same answers."""
    rows = [(s, "down", s - 1, 1, s) for s in (1, 2, 3)] + [(3, "stay", 3, 1, 0.5)]
    return FiniteMDP.from_transitions(rows, 0.9, initial=3)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_environment_behaves_as_gymnasiums(mode):
    ours = envs.FiniteMDPVectorEnv(countdown(), 4, 4, mode)
    theirs = gym.vector.SyncVectorEnv(
        [lambda: envs.FiniteMDPEnv(countdown(), 4)] * 4, autoreset_mode=mode
    )
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for actions in np.random.default_rng(0).integers(2, size=(60, 4)):
        ours = pickle.loads(pickle.dumps(ours))
        (*mine, info), (*reference, expected) = ours.step(actions), theirs.step(actions)
        np.testing.assert_array_equal(mine, reference)
        np.testing.assert_array_equal(info["action_mask"], expected["action_mask"])
        done = mine[2] | mine[3]
        if done.any() and mode is AutoresetMode.SAME_STEP:
            assert info["final_obs"][done].tolist() == expected["final_obs"][done].tolist()
        if done.any() and mode is AutoresetMode.DISABLED:
            np.testing.assert_array_equal(
                *(v.reset(options={"reset_mask": done})[0] for v in (ours, theirs))
            )


def test_actions_out_of_range_are_refused_and_illegal_ones_become_legal():
    env = envs.FiniteMDPEnv(countdown())
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(options={"state": 2})
    for action in (2, -1, 0.5):
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert env.step(1)[:2] == (1, 2.0)


def test_reward_noise_has_its_deviation():
    copies = envs.FiniteMDPVectorEnv(FiniteMDP([[[1]]], [3], 0.9, reward_std=2), 100_000)
    copies.reset(seed=0)
    rewards = copies.step(np.zeros(100_000, int))[1]
    assert (rewards.mean(), rewards.std()) == pytest.approx((3, 2), abs=0.03)


def test_a_grid_from_a_map():
    grid = envs.grid_world("S#G\n..$", slip=0, rewards={"$": 0.1}, step_reward=-1, gamma=1)
    solution = exact.solve(grid.mdp)
    assert solution.values[0, 0] == pytest.approx(-4 + 0.1 + 1)
    assert solution.policy[0, 0] == "down"
    env = envs.FiniteMDPEnv(grid, render_mode="ansi")
    env.reset()
    assert env.render() == "@#G\n..$\n"
    assert grid.image(0).shape == (64, 96, 3)


def test_a_grid_slips_as_frozen_lake_does():
    lake = gym.make("FrozenLake-v1")
    grid = envs.grid_world(["SFFF", "FHFH", "FFFH", "HFFG"], slip=2 / 3, rewards={"H": 0})
    np.testing.assert_allclose(grid.mdp.P.toarray(), FiniteMDP.from_env(lake).P.toarray())
    assert exact.solve(grid.mdp).V[0] == pytest.approx(0.542026, abs=1e-6)


@pytest.mark.parametrize(
    ("layout", "message"), [("S.\n.", "row 2"), ("S?", "'\\?'"), ("##", "no open")]
)
def test_a_bad_map_is_refused(layout, message):
    with pytest.raises(ValueError, match=message):
        envs.grid_world(layout)


def test_garnets_have_distinct_successors_and_inventory_orders_what_fits():
    assert (np.diff(envs.garnet(20, 3, 15).P.indptr) == 15).all()
    assert envs.inventory(5).action_mask.sum(axis=1).tolist() == [6, 5, 4, 3, 2, 1]


def test_the_time_limit_truncates():
    env = envs.FiniteMDPEnv(one_state(), max_episode_steps=2)
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]


def test_built_in_features():
    box = gym.spaces.Box(-1, 1, (2,))
    tiles = features.TileCoding(box, n_tilings=4, n_tiles=2)
    assert tiles([1, 1]).sum() == tiles([-5, 0]).sum() == 4
    assert tiles([0.01, 0.01]) @ tiles([0.02, 0.02]) == 4
    assert tiles([-1, -1]) @ tiles([1, 1]) == 0
    np.testing.assert_allclose(features.Fourier(box, 1)([1, 0]), [1, 0, -1, 0], atol=1e-12)
    waves = features.RandomFourier(box, 50_000, bandwidth=0.5)
    assert waves([0, 0]) @ waves([1, 0]) == pytest.approx(np.exp(-0.5), abs=0.02)
    assert features.aggregation(4, 2).toarray().tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    with pytest.raises(ValueError, match="finite bounds"):
        features.Fourier(gym.spaces.Box(-np.inf, 1, (2,)))


@given(seeds, st.integers(1, 3), st.integers(1, 9), st.integers(1, 9))
def test_a_tile_holds_its_point(seed, n_axes, n_tilings, n_tiles):
    tiles = features.TileCoding(gym.spaces.Box(-1, 3, (n_axes,)), n_tilings, n_tiles)
    points = np.random.default_rng(seed).uniform(-2, 4, (20, n_axes))
    shape = (n_tilings, *[n_tiles + 1] * n_axes)
    tilings, *cells = np.unravel_index(tiles.active(points), shape)
    assert (tilings == np.arange(n_tilings)).all()
    for axis, cell in enumerate(reversed(cells)):
        shift = tilings * (2 * axis + 1) / n_tilings % 1
        place = (points[:, [axis]].clip(-1, 3) + 1) / 4 * n_tiles + shift
        assert ((cell <= place) & (place < cell + 1)).all()


@pytest.mark.parametrize("kind", [features.TileCoding, features.Fourier, features.RandomFourier])
def test_features_refuse_a_nan(kind):
    with pytest.raises(ValueError, match="obs must be finite"):
        kind(gym.spaces.Box(0, 1, (2,)))([0.5, np.nan])


@pytest.mark.parametrize("shape", [(3, 2, 3), (20_000, 2, 5), (40_000, 1, 7)])
def test_outcomes_come_with_their_probabilities(shape):
    mdp, n = envs.garnet(*shape), 200_000
    last = FiniteMDP(mdp.P, mdp.R, 0.9, initial=mdp.n_states - 1)
    log = record(envs.FiniteMDPEnv(last, max_episode_steps=1), np.zeros(shape[0]), n, seed=0)
    expected = mdp.P[[(shape[0] - 1) * shape[1]]].toarray()[0]
    shares = np.bincount(log.next_obs, minlength=shape[0]) / n
    assert (np.abs(shares - expected) <= 5 * np.sqrt(expected * (1 - expected) / n)).all()
