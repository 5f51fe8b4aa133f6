"""The finite-horizon and the average-reward solver."""

import itertools

import numpy as np
import pytest
from helpers import random_mdp, seeds
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from asyncrl import FiniteMDP, envs, exact


@pytest.mark.filterwarnings("ignore:infinite horizon")
@given(seeds, st.sampled_from([0, 0.9, 1]), st.booleans(), st.sampled_from([2, 12]))
def test_finite_horizons_agree_with_quantecon(seed, gamma, episodic, size):
    from quantecon.markov import DiscreteDP, backward_induction

    mdp = random_mdp(seed, size, 6, 0.5, episodic, masked=True)
    P, final = mdp.P.toarray().reshape(size, 6, size), np.random.default_rng(seed).normal(size=size)
    P[P.sum(axis=2) == 0, -1] = 1
    peer = DiscreteDP(np.where(mdp.action_mask, mdp.R, -np.inf), P, gamma)
    V, actions = backward_induction(peer, 30, 10 * final)
    solution = exact.solve_finite_horizon(mdp, 30, gamma, 10 * final)
    np.testing.assert_allclose(solution.V, V, rtol=0, atol=1e-11)
    np.testing.assert_array_equal(solution.actions, actions)


@given(seeds, st.sampled_from([1, 2, 9]), st.sampled_from([3, 50]))
def test_backward_induction_takes_the_first_best_action(seed, width, horizon):
    garnet = envs.garnet(21, 5, width, seed=seed)
    twice = (np.arange(21)[:, None] * 5 + np.arange(10) % 5).ravel()  # so that every action ties
    mdp = FiniteMDP(garnet.P[twice], garnet.R.ravel()[twice].reshape(21, 10), 1)
    solution = exact.solve_finite_horizon(mdp, horizon)
    for t in range(horizon):
        Q = exact.action_values(mdp, solution.V[t + 1])
        np.testing.assert_allclose(solution.V[t], Q.max(axis=1), rtol=1e-13)
        np.testing.assert_array_equal(solution.actions[t], Q.argmax(axis=1))


def test_the_forest_agrees_with_the_toolbox():
    from mdptoolbox import example, mdp

    P, R = example.forest(8)
    model = FiniteMDP.from_mdptoolbox(P, R, 1)
    finite, average = mdp.FiniteHorizon(P, R, 1, 12), mdp.RelativeValueIteration(P, R, 1e-10)
    finite.run(), average.run()
    ours = exact.solve_finite_horizon(model, 12)
    np.testing.assert_allclose(ours.V, finite.V.T)
    np.testing.assert_array_equal(ours.actions, finite.policy.T)
    steady = exact.solve_average_reward(model)
    assert steady.gain == pytest.approx(average.average_reward, abs=1e-9)
    assert tuple(steady.actions) == average.policy


def test_a_deadline_changes_the_action():
    rows = [("poor", "work", "poor", 1, 1), ("poor", "study", "rich", 1, 0)]
    mdp = FiniteMDP.from_transitions([*rows, ("rich", "work", "rich", 1, 3)], 1)
    solution = exact.solve_finite_horizon(mdp, 2)
    assert [solution.policy_at(t)["poor"] for t in (0, 1)] == ["study", "work"]
    assert solution.to_dataframe().to_numpy().tolist() == [
        [0, "poor", "study", 3],
        [0, "rich", "work", 6],
        [1, "poor", "work", 1],
        [1, "rich", "work", 3],
    ]
    assert exact.solve_finite_horizon(mdp, 1, final_values={"rich": 5}).V[0].tolist() == [5, 8]
    assert exact.solve_finite_horizon(mdp, 0).V.tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": -1}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"horizon": 10**12}, "GiB"),
        ({"gamma": 2}, "gamma"),
        ({"final_values": [1, 2]}, "shape"),
        ({"final_values": [1, 2, np.nan]}, "finite"),
        ({"final_values": {"old": 1}}, "'old'"),
    ],
)
def test_a_bad_horizon_problem_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        exact.solve_finite_horizon(envs.forest(), **{"horizon": 3} | arguments)


@pytest.mark.parametrize("n", [2, 7, 5000])
def test_a_periodic_chain_has_its_mean_reward_as_gain(n):
    ring = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    solution = exact.solve_average_reward(FiniteMDP(ring, np.arange(n) == n - 1, 1))
    assert abs(solution.gain - 1 / n) <= solution.error_bound < 1e-10
    np.testing.assert_allclose(solution.bias, (np.arange(n) - (n - 1) / 2) / n, atol=1e-10)


def test_any_gain_outweighs_a_prize_paid_once():
    rows = [("in", "stay", "in", 1, 1e-3), ("in", "quit", "out", 1, 1e6)]
    solution = exact.solve_average_reward(FiniteMDP.from_transitions(rows, 1))
    assert (solution.gain, solution.policy) == (pytest.approx(1e-3), {"in": "stay"})


@settings(max_examples=150)
@given(seeds, st.sampled_from([1, 2]))
def test_gains_match_a_search_over_all_policies(seed, width):
    random, n = np.random.default_rng(seed), 5
    P, R = np.zeros((n, 2, n)), random.integers(-1, 2, (n, 2))
    for state, action in np.ndindex(n, 2):
        np.add.at(P[state, action], random.integers(n, size=width), 1 / width)

    def limit(actions):
        lazy = (P[range(n), actions] + np.eye(n)) / 2
        return np.linalg.matrix_power(lazy, 2**14)

    policies = itertools.product((0, 1), repeat=n)
    gains = np.max([limit(actions) @ R[range(n), actions] for actions in policies], axis=0)
    mdp = FiniteMDP(P, R, 1)
    if np.ptp(gains[~mdp.terminal]) > 1e-9:
        with pytest.raises(ValueError, match="depends on the start"):
            exact.solve_average_reward(mdp)
        return
    solution = exact.solve_average_reward(mdp)
    chosen, live = (range(n), solution.actions), ~mdp.terminal
    np.testing.assert_allclose(gains[live], solution.gain, atol=1e-9)
    np.testing.assert_allclose(limit(solution.actions) @ R[chosen], gains, atol=1e-9)
    np.testing.assert_allclose(limit(solution.actions) @ solution.bias, 0, atol=1e-9)
    ahead = R[chosen] + P[chosen] @ solution.bias
    np.testing.assert_allclose(ahead[live], solution.gain + solution.bias[live], atol=1e-9)
