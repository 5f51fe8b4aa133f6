"""The methods that only larger models reach, against dense linear algebra."""

import signal
import threading
import time

import numpy as np
import pytest
from helpers import random_mdp, random_policy, seeds
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from asyncrl import FiniteMDP, envs, exact
from asyncrl.exact import chains, dense, linear
from asyncrl.exact.interrupts import interruptibly


def shaped_mdp(seed, shape, n, gamma, episodic):
    """Three actions with up to four successors each, some of them illegal."""
    random, states = np.random.default_rng(seed), np.arange(n)[:, None, None]
    size, chances = (n, 3, 4), random.dirichlet(np.full(4, 0.5), (n, 3))
    successors = {
        "random": random.integers(n, size=size),
        "line": np.clip(states + random.integers(-2, 3, size), 0, n - 1),
        "torus": (states + random.choice([-30, -1, 1, 30], size)) % n,
        "deterministic": random.integers(n, size=(n, 3, 1)).repeat(4, axis=2),
        "hub": np.where(np.arange(4) == 0, 0, (states + random.integers(3, size=size)) % n),
        "sticky": np.where(np.arange(4) == 0, states, random.integers(n, size=size)),
    }[shape]
    if shape == "sticky":
        chances[..., 0] += 10 ** random.uniform(0, 3, (n, 1))
        chances /= chances.sum(axis=2, keepdims=True)
    P = sparse.csr_array(
        (chances.ravel(), (np.arange(3 * n).repeat(4), successors.ravel())), (3 * n, n)
    )
    R = random.normal(size=(n, 3)) * (random.random((n, 1)) < random.choice([0.01, 1]))
    legal = (random.random((n, 3)) < 0.8) | (np.arange(3) == 1)
    return FiniteMDP(
        P, R + random.choice([-1, 0, 5]), gamma, terminal=[n - 1][:episodic], action_mask=legal
    )


shapes = st.sampled_from(["random", "line", "torus", "deterministic", "hub", "sticky"])


@given(seeds, shapes, st.sampled_from([300, 701]), st.sampled_from([0.9, 0.9999]), st.booleans())
def test_the_default_method_keeps_its_bound_on_every_shape(seed, shape, n, gamma, episodic):
    mdp = shaped_mdp(seed, shape, n, gamma, episodic)
    solution = exact.solve(mdp, 1e-6, max_iterations=1000)
    actions, states = solution.actions, np.arange(n)
    while True:
        moves = mdp.continuation[3 * states + actions].toarray()
        V = np.linalg.solve(np.eye(n) - gamma * moves, mdp.R[states, actions])
        Q = exact.action_values(mdp, V)
        if not (better := Q.max(axis=1) > Q[states, actions] + 2e-11).any():
            break
        actions = np.where(better, Q.argmax(axis=1), actions)
    assert np.abs(solution.V - V).max() <= solution.error_bound + 1e-11 * np.abs(V).max()
    np.testing.assert_allclose(
        exact.evaluate(mdp, actions), V, rtol=0, atol=1e-11 * np.abs(V).max()
    )


@given(seeds, shapes, st.sampled_from([0.9999, 0.999999]), st.booleans())
def test_a_tolerance_below_rounding_does_not_keep_the_search_going(seed, shape, gamma, episodic):
    solution = exact.solve(shaped_mdp(seed, shape, 900, gamma, episodic), max_iterations=500)
    assert solution.error_bound <= max(1e-9, 1e-14 * np.abs(solution.V).max() / (1 - gamma))
    assert solution.iterations < 500


@given(seeds)
def test_a_few_very_long_rows_among_short_ones(seed):
    random, n = np.random.default_rng(seed), 60
    P = np.eye(n)[random.integers(n, size=(n, 3))]
    is_long = random.random((n, 3)) < 0.03
    P[is_long] = random.dirichlet(np.ones(n), is_long.sum())
    mdp = FiniteMDP(P, random.random((n, 3)) + 0.3 * is_long, 0.8)
    V = np.zeros(n)
    for _ in range(150):
        V = (mdp.R + 0.8 * P @ V).max(axis=1)
    np.testing.assert_allclose(exact.solve(mdp).V, V, rtol=0, atol=1e-9)
    np.testing.assert_allclose(exact.solve_finite_horizon(mdp, 150).V[0], V, rtol=1e-12)


@settings(max_examples=25)
@given(seeds, shapes, st.booleans())
def test_a_large_stationary_distribution_balances_its_flows(seed, shape, episodic):
    mdp = shaped_mdp(seed, shape, 900, 0.9, episodic)
    d, moves = exact.stationary_distribution(mdp), chains.induce(mdp).moves
    arrivals = d @ moves
    np.testing.assert_allclose(arrivals + (1 - arrivals.sum()) * mdp.initial, d, atol=1e-13)
    assert d.sum() == pytest.approx(1)


@pytest.mark.parametrize(("n", "depth"), [(1000, 5), (1000, 30), (5000, 5)])
def test_a_distribution_that_gathers_far_from_where_it_first_seems_to(n, depth):
    # A dip at state 10 catches the early visits, on a slope that leads to the far end.
    up = np.where((np.arange(n) >= 10) & (np.arange(n) < 10 + depth), 0.1, 0.6)
    stays = np.bincount([0, n - 1], [1 - up[0], up[-1]])
    P = sparse.diags_array([1 - up[1:], stays, up[:-1]], offsets=[-1, 0, 1])
    d = exact.stationary_distribution(FiniteMDP(P, np.ones(n), 0.9))
    np.testing.assert_allclose(d[::-1][:50], (2 / 3) ** np.arange(50) / 3, atol=1e-13)


@pytest.mark.parametrize(("n", "n_columns"), [(50, 3), (400, 2), (400, 100), (900, 2)])
def test_sums_of_powers_in_both_directions(n, n_columns):
    M, b = 0.99 * envs.garnet(n, 1, 3).P, np.random.default_rng(0).normal(size=(n, n_columns))
    for matrix in (M, M.T):
        x = linear.sum_of_powers(matrix, b)
        np.testing.assert_allclose(x, np.linalg.solve(np.eye(n) - matrix.toarray(), b), atol=1e-10)


@settings(max_examples=200)
@given(seeds, st.sampled_from([3, 6, 40]), st.booleans())
def test_irreducible_means_one_communicating_class(seed, n, episodic):
    random = np.random.default_rng(seed)
    hidden = random.permutation(n)  # a ring in no order, with a few links astray
    successors = np.roll(hidden, 1)[np.argsort(hidden)].repeat(2)
    successors = np.where(
        random.random(2 * n) < 1.5 / n, random.integers(n, size=2 * n), successors
    )
    P, policy = np.eye(n)[successors].reshape(n, 2, n), random.integers(2, size=n)
    mdp = FiniteMDP(P, np.ones(n), 0.9, random.choice([None, 0]), [n - 1][:episodic])
    for given_policy in (None, policy):
        classes = exact.communicating_classes(mdp, given_policy)
        assert chains.is_irreducible(mdp, given_policy) == (len(classes) == 1)
        assert np.flatnonzero(exact.reachable(mdp, given_policy)).tolist() == sorted(
            np.hstack(classes)
        )


@given(
    seeds, st.sampled_from([0, 0.5, 1]), st.sampled_from([1, 7, 400]), st.booleans(), st.booleans()
)
def test_traces_under_a_time_limit_are_those_of_each_step_summed(
    seed, lam, limit, emphatic, episodic
):
    mdp = random_mdp(seed, 6, gamma=1.0 if episodic else 0.8, episodic=episodic)
    target, behavior = random_policy(1, mdp), random_policy(2, mdp)
    Phi, P = (
        np.random.default_rng(seed).normal(size=(6, 9)),
        mdp.continuation.toarray().reshape(6, 3, 6),
    )
    carry, moves = (np.einsum("sa,sat->ts", table, P) for table in (mdp.gamma * target, behavior))
    here, follow_on, trace, total, length = mdp.initial, np.zeros(6), np.zeros((6, 9)), 0, 0
    for _ in range(limit):
        follow_on = carry @ follow_on + here
        emphasis = lam * here + (1 - lam) * follow_on if emphatic else here
        trace = lam * carry @ trace + emphasis[:, None] * Phi
        total, length, here = total + trace, length + here.sum(), moves @ here
    expected = total.T @ (Phi - carry.T @ Phi) / length
    for given_limit in [limit, None][: 1 + (episodic and limit == 400)]:
        point = exact.td_fixed_point(
            mdp, Phi, target, behavior, given_limit, lam=lam, emphatic=emphatic
        )
        np.testing.assert_allclose(point.A, expected, atol=1e-10)


def test_the_one_hot_fixed_point_is_the_value():
    mdp = envs.garnet(300)
    target = random_policy(0, mdp)
    point = exact.td_fixed_point(mdp, None, target, None, 1000, lam=0.5)
    np.testing.assert_allclose(point.theta, exact.evaluate(mdp, target), rtol=1e-10)


@pytest.mark.parametrize(("size", "least", "rank"), [(9, 0.01, 9), (250, 0.01, 250), (250, 0, 249)])
def test_ranks_and_least_singular_values(size, least, rank):
    left, right = np.linalg.qr(np.random.default_rng(0).normal(size=(2, size, size)))[0]
    values = np.append(np.linspace(1, 0.02, size - 1), least)
    for matrix in (left * values @ right, np.diag(values)):
        assert dense.rank_and_least(matrix, 1e-12) == (rank, pytest.approx(least, 1e-3, 1e-14))


def test_ctrl_c_gets_out_of_a_call_that_ignores_it():
    release, main = threading.Event(), threading.main_thread().ident

    def job():
        time.sleep(0.05)
        signal.pthread_kill(main, signal.SIGINT)
        release.wait()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptibly(job)
    finally:
        release.set()
        signal.signal(signal.SIGINT, previous)
