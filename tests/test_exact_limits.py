"""Exact answers at the edges: unentered terminal states, near-endless episodes, and traps."""

import contextlib
import itertools
import pickle

import numpy as np
import pytest
from helpers import random_mdp, seeds
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from asyncrl import FiniteMDP, envs, exact
from asyncrl.exact.linear import TooRareError

REFUSALS = (ValueError, exact.NotConvergedError)


@pytest.mark.parametrize("method", exact.METHODS)
def test_a_walled_off_goal_is_worth_nothing(method):
    mdp = envs.grid_world("S..#G", step_reward=-1, gamma=0.9999).mdp
    solution = exact.solve(mdp, method=method, max_iterations=10)
    np.testing.assert_allclose(solution.V, [-10_000] * 3 + [0])
    assert solution.V[3] == 0
    assert solution.Q[3].tolist() == [0] * 4


@given(seeds, st.sampled_from(exact.METHODS), st.integers(0, 5))
def test_an_unused_terminal_state_changes_no_other_value(seed, method, place):
    plain = random_mdp(seed, gamma=0.999)
    P = np.insert(np.insert(plain.P.toarray().reshape(5, 3, 5), place, 0, 0), place, 0, 2)
    P[place, :, place] = 1
    mdp = FiniteMDP(P, np.insert(plain.R, place, 0, 0), 0.999)
    solution = exact.solve(mdp, method=method, max_iterations=200)
    truth = np.insert(exact.evaluate(plain, exact.solve(plain).pi), place, 0)
    np.testing.assert_allclose(solution.V, truth, rtol=0, atol=1e-8)


def ring(length, chance, *more):
    """Go round until, with `chance` in each lap, the episode ends and pays 1."""
    rows = [(s, "wait", s + 1, 1, 0) for s in range(length - 1)]
    rows += [(length - 1, "wait", 0, 1 - chance, 0), (length - 1, "wait", -1, chance, 1)]
    return FiniteMDP.from_transitions([*rows, *more], 1)


@pytest.mark.parametrize("chance", [1e-6, 1e-10, 1e-14, 1e-16, 1e-40])
@pytest.mark.parametrize("length", [1, 2, 100, 400, 4000])
def test_a_near_endless_episode_is_right_or_refused(length, chance):
    mdp, is_easy = ring(length, chance), length == 1 or chance == 1e-6
    with contextlib.suppress(*REFUSALS * (not is_easy and length > 400)):
        np.testing.assert_allclose(exact.evaluate(mdp, None)[1:], 1, rtol=1e-9)
        np.testing.assert_allclose(exact.stationary_distribution(mdp)[1:], 1 / length, rtol=1e-6)
    with contextlib.suppress(*REFUSALS * (not is_easy)):
        np.testing.assert_allclose(exact.solve(mdp).V[1:], 1, rtol=1e-9)


@pytest.mark.parametrize("chance", [1e-6, 1e-10, 1e-14, 1e-16, 1e-40])
@pytest.mark.parametrize("length", [1, 2, 5])
def test_a_rare_prize_is_not_missed_for_a_quick_one(length, chance):
    mdp = ring(length, chance, *((s, "quit", -1, 1, 0.5) for s in range(length)))
    with contextlib.suppress(*REFUSALS * (length > 1 and chance < 1e-9)):
        np.testing.assert_allclose(exact.solve(mdp).V[1:], 1, rtol=1e-9)


def test_a_policy_that_rarely_leaves():
    rows = [("here", "wait", "here", 1, 0), ("here", "leave", "out", 1, 1)]
    mdp = FiniteMDP.from_transitions(rows, 1)
    for chance in (1e-14, 1e-16):
        assert exact.evaluate(mdp, [[1 - chance, chance], [1, 0]])[0] == pytest.approx(1, abs=1e-14)


def test_a_discount_next_to_one():
    gamma, mdp = 1 - 2.0**-50, random_mdp(0)
    V = exact.evaluate(FiniteMDP(mdp.P, np.ones(5), gamma), None)
    np.testing.assert_allclose(V, 2.0**50, rtol=1e-12)


def test_a_long_random_walk_lasts_as_long_as_it_should():
    n = 30_000
    P = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(n + 1, n + 1))
    steps = exact.evaluate(FiniteMDP(P, np.ones(n + 1), 1, terminal=[0, n]), None)
    np.testing.assert_allclose(steps, np.arange(n + 1) * np.arange(n, -1, -1), rtol=1e-11)


def with_trap(*loop):
    rows = [
        ("start", "safe", "goal", 1, -5),
        ("start", "risky", "goal", 0.99, 100),
        ("start", "risky", 0, 0.01, 0),
        ("brink", "risky", "goal", 0.5, 0),
        ("brink", "risky", 0, 0.5, 0),
        ("lucky", "risky", 0, 1, 3, True),
        *((k, "safe", (k + 1) % len(loop), 1, reward) for k, reward in enumerate(loop)),
    ]
    return FiniteMDP.from_transitions(rows, 1, "start")


@pytest.mark.parametrize("loop", [(-1,), (0, -1), (2, -3)])
def test_a_trap_that_costs_for_ever_is_worth_minus_infinity(loop):
    mdp = with_trap(*loop)
    solution = exact.solve(mdp)
    doomed = dict.fromkeys(["brink", *range(len(loop))], -np.inf)
    assert solution.values == {"start": -5, "lucky": 3, "goal": 0} | doomed
    assert solution.Q[[0, 2]].tolist() == [[-5, -np.inf], [-np.inf, 3]]
    np.testing.assert_array_equal(exact.evaluate(mdp, solution.pi), solution.V)
    assert exact.evaluate(mdp, None)[:3].tolist() == [-np.inf, -np.inf, 3]


@pytest.mark.parametrize("loop", [(1,), (1, -1), (3, -2)])
def test_a_trap_that_does_not_lose_has_no_value(loop):
    for answer in (exact.solve, lambda mdp: exact.evaluate(mdp, None)):
        with pytest.raises(ValueError, match="no finite value"):
            answer(with_trap(*loop))


@pytest.mark.parametrize("method", exact.METHODS)
def test_solve_names_the_solvers_for_a_model_that_never_ends(method):
    with pytest.raises(ValueError, match=r"solve_finite_horizon.*solve_average_reward"):
        exact.solve(envs.garnet(gamma=1), method=method)


@settings(max_examples=150)
@given(seeds)
def test_traps_and_values_match_a_search_over_all_policies(seed):
    random, n = np.random.default_rng(seed), 5
    P = np.zeros((n + 1, 2, n + 1))
    for state, action in np.ndindex(n, 2):
        np.add.at(P[state, action], random.integers(max(state - 1, 0), n + 1, 2) % (n + 1), 0.5)
    stuck = random.integers(n)
    P[stuck], P[0, 0], P[n] = np.eye(n + 1)[stuck], np.eye(n + 1)[n], np.eye(n + 1)[n]
    R = -random.integers(3, size=(n + 1, 2)) * (np.arange(n + 1) < n)[:, None]
    best = np.full(n + 1, -np.inf)
    for actions in itertools.product((0, 1), repeat=n):
        moves, total = P[range(n + 1), (*actions, 0)], R[range(n + 1), (*actions, 0)]
        for _ in range(30):  # the total of 2³⁰ steps
            moves, total = moves @ moves, total + moves @ total
        best = np.maximum(best, np.where(total < -1e5, -np.inf, total))
    mdp = FiniteMDP(P, R, 1, terminal=[n])
    solution = exact.solve(mdp)
    np.testing.assert_allclose(solution.V, best, atol=1e-9)
    np.testing.assert_allclose(exact.evaluate(mdp, solution.pi), best, atol=1e-9)


def test_a_refusal_can_come_back_from_a_worker_process():
    assert "too rarely" in str(pickle.loads(pickle.dumps(TooRareError())))
