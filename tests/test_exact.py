import gymnasium as gym
import numpy as np
import pytest
from helpers import one_state, random_mdp, random_policy, seeds
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from asyncrl import FiniteMDP, envs, exact
from asyncrl.envs import prediction


def model(name, gamma, **options):
    return FiniteMDP.from_env(gym.make(name, **options), gamma)


@pytest.mark.parametrize("method", exact.METHODS)
@pytest.mark.parametrize(
    ("name", "options", "gamma", "value"),
    [
        ("FrozenLake-v1", {}, 0.99, "0.542026"),
        ("FrozenLake8x8-v1", {}, 0.99, "0.414640"),
        ("CliffWalking-v1", {}, 0.99, "-12.247898"),
        ("CliffWalking-v1", {}, 0.9, "-7.4581"),
        ("CliffWalkingSlippery-v1", {}, 0.99, "-46.3527"),
        ("Taxi-v4", {}, 0.99, "6.327464"),
        ("Taxi-v4", {"is_rainy": True}, 0.99, "2.2476"),
        ("asyncrl/Forest-v0", {}, 0.9, "26.244"),
    ],
)
def test_known_optimal_values(name, options, gamma, value, method):
    mdp = model(name, gamma, **options)
    solution, digits = exact.solve(mdp, method=method), len(value.partition(".")[2])
    assert f"{mdp.initial @ solution.V:.{digits}f}" == value
    np.testing.assert_allclose(exact.evaluate(mdp, solution.pi), solution.V, atol=1e-7)


@pytest.mark.parametrize("method", exact.METHODS)
def test_values_are_right_in_level_and_ties_end_the_search(method):
    assert pytest.approx([100], abs=1e-9) == exact.solve(one_state(1, 0.99), method=method).V
    twins = FiniteMDP(np.full((3, 2, 3), 1 / 3), np.ones((3, 2)), 0.9)
    assert pytest.approx([10] * 3, abs=1e-9) == exact.solve(twins, method=method).V
    masked = FiniteMDP([[[1], [1]]], [[-1, 0]], 0.9, action_mask=[[True, False]])
    solution = exact.solve(masked, method=method)
    assert (solution.V, solution.pi.tolist()) == (pytest.approx([-10]), [[1, 0]])


@given(
    seeds,
    st.sampled_from(exact.METHODS),
    st.sampled_from([0, 0.5, 0.99]),
    st.booleans(),
    st.sampled_from([1e-1, 1e-8]),
)
def test_solvers_agree_with_quantecon_within_their_bound(seed, method, gamma, episodic, tol):
    from quantecon.markov import DiscreteDP

    mdp = random_mdp(seed, 8, 3, gamma, episodic, masked=True)
    P = mdp.P.toarray().reshape(8, 3, 8)
    P[P.sum(axis=2) == 0, -1] = 1
    truth = DiscreteDP(np.where(mdp.action_mask, mdp.R, -np.inf), P, gamma).solve("pi").v
    solution = exact.solve(mdp, tol, method)
    assert np.abs(solution.V - truth).max() <= solution.error_bound + 1e-11
    assert solution.error_bound <= tol


@pytest.mark.parametrize("gamma", [0.99, 0.99999])
@pytest.mark.parametrize("kind", ["garnet", "grid", "ring"])
def test_large_models_meet_the_bellman_equation(kind, gamma):
    ring = sparse.eye_array(3000, k=1) + sparse.eye_array(3000, k=-2999)
    mdp = {
        "garnet": lambda: envs.garnet(45_000, gamma=gamma),
        "grid": lambda: envs.grid_world(["." * 40] * 39 + ["." * 39 + "G"], gamma=gamma).mdp,
        "ring": lambda: FiniteMDP(ring, np.arange(3000) == 0, gamma),
    }[kind]()
    solution = exact.solve(mdp, tol=1e-5)
    np.testing.assert_allclose(
        exact.action_values(mdp, solution.V).max(axis=1), solution.V, atol=2e-5
    )
    np.testing.assert_allclose(exact.evaluate(mdp, solution.pi), solution.V, atol=4e-5, rtol=0)


def test_an_unmet_tolerance_is_an_error():
    with pytest.raises(exact.NotConvergedError, match="after 3 iterations"):
        exact.solve(envs.garnet(), 1e-9, "value_iteration", max_iterations=3)
    with pytest.raises(exact.NotConvergedError, match="rounding"):
        exact.solve(envs.garnet(), 1e-20)


def loop_or_leave(loop, leave):
    rows = [("here", "loop", "here", 1, loop), ("here", "leave", "out", 1, leave)]
    return FiniteMDP.from_transitions(rows, 1)


@pytest.mark.parametrize(("loop", "leave", "value"), [(-1, -1, -1), (0, -1, 0), (0, 2, 2)])
def test_undiscounted_loops(loop, leave, value):
    mdp = loop_or_leave(loop, leave)
    solution = exact.solve(mdp)
    assert solution.V[0] == exact.evaluate(mdp, solution.pi)[0] == value


def test_a_long_undiscounted_problem_takes_few_linear_solves():
    layout = ["." * 60] * 59 + ["." * 59 + "G"]
    mdp = envs.grid_world(layout, slip=0.2, step_reward=-1, gamma=1).mdp
    solution = exact.solve(mdp)
    best = exact.action_values(mdp, solution.V).max(axis=1)
    np.testing.assert_allclose(best, solution.V, rtol=0, atol=1e-9)
    np.testing.assert_allclose(exact.evaluate(mdp, solution.pi), solution.V, rtol=0, atol=1e-9)
    assert solution.iterations < 10


def test_undiscounted_values_that_are_not_finite_name_the_state():
    with pytest.raises(ValueError, match="'here'"):
        exact.solve(loop_or_leave(1, -1))
    with pytest.raises(ValueError, match="'here'"):
        exact.evaluate(loop_or_leave(-1, -1), [[1, 0], [1, 0]])
    assert exact.evaluate(loop_or_leave(0, -1), [[1, 0], [1, 0]]).tolist() == [0, 0]


def test_undiscounted_ties_do_not_trap_the_policy():
    lake = model("FrozenLake8x8-v1", 1)
    solution = exact.solve(lake)
    assert solution.V[0] == pytest.approx(1)
    np.testing.assert_allclose(exact.evaluate(lake, solution.pi), solution.V, atol=1e-9)
    bold_play = exact.solve(envs.gambler()).V[[25, 50, 75]]  # p², p and p + (1 − p)p
    np.testing.assert_allclose(bold_play, [0.16, 0.4, 0.64])


@given(seeds)
def test_undiscounted_solutions_beat_every_deterministic_policy(seed):
    random = np.random.default_rng(seed)
    rows = [
        (s, a, int(random.integers(5)), 1, -int(random.integers(2)))
        for s in range(4)
        for a in range(2)
    ]
    mdp = FiniteMDP.from_transitions([*rows, *((s, 2, 4, 1, random.normal()) for s in range(4))], 1)
    best = np.full(5, -np.inf)
    for choice in np.ndindex(3, 3, 3, 3):
        for start in range(4):
            state, total = start, 0.0
            for _ in range(200):
                if state < 4:
                    k = mdp.transitions.offsets[3 * state + choice[state]]
                    state, total = (
                        mdp.transitions.next_states[k],
                        total + mdp.transitions.rewards[k],
                    )
            best[start] = max(best[start], total)
    solution = exact.solve(mdp)
    np.testing.assert_allclose(solution.V[:4], best[:4], atol=1e-9)
    np.testing.assert_allclose(exact.evaluate(mdp, solution.pi), solution.V, atol=1e-9)


def fixed_point(problem, features=None, **options):
    features = problem.features if features is None else features
    return exact.td_fixed_point(
        problem.mdp, features, problem.target_policy, problem.behavior_policy, **options
    )


@pytest.mark.parametrize("limit", [None, 1000])
def test_published_fixed_points(limit):
    options = {"max_episode_steps": limit}
    baird = prediction.baird()
    assert fixed_point(baird, **options).mspbe(baird.theta0) ** 0.5 == pytest.approx(
        8.22141, abs=1e-5
    )
    small = fixed_point(prediction.theta_two_theta(), **options)
    assert (small.A.item(), small.C.item()) == pytest.approx((2.5 - 3 * 0.9, 2.5))
    np.testing.assert_allclose(
        fixed_point(prediction.boyan(), **options).theta, [-24, -16, -8, 0], atol=1e-9
    )
    for features, theta in {
        "tabular": [-0.26917, 0.21805, 0.54286, 0.75940, 0.90376],
        "inverted": [1.61579, 0.64135, -0.00827, -0.44135, -0.73008],
        "dependent": [-0.18755, 0.32498, 0.71920],
    }.items():
        walk = fixed_point(prediction.random_walk(features), **options)
        np.testing.assert_allclose(walk.theta, theta, atol=1e-5)
        np.testing.assert_allclose(walk.distribution, np.array([1, 2, 3, 2, 1]) / 9)
    collision = fixed_point(prediction.collision(), np.eye(8), **options)
    np.testing.assert_allclose(collision.theta, 0.9 ** np.arange(7, -1, -1))
    np.testing.assert_allclose(collision.distribution, np.array([2, 4, 6, 8, 8, 4, 2, 1]) / 35)


@given(seeds, st.booleans())
def test_lambda_one_is_the_projection_and_units_do_not_matter(seed, episodic):
    mdp = random_mdp(seed, 6, episodic=episodic)
    target, behavior = random_policy(1, mdp), random_policy(2, mdp)
    Phi, units = np.random.default_rng(seed).normal(size=(6, 2)), np.array([1e-8, 1e8])
    point = exact.td_fixed_point(mdp, Phi * units, target, behavior, lam=1)
    root = np.sqrt(point.distribution)
    projection = np.linalg.lstsq(root[:, None] * Phi, root * exact.evaluate(mdp, target))[0]
    np.testing.assert_allclose(point.theta * units, projection, atol=1e-8)


def cycle(n):
    return FiniteMDP(np.roll(np.eye(n), 1, axis=1)[:, None], np.ones(n), 0.9, initial=0)


def test_distributions_periods_and_classes():
    np.testing.assert_allclose(exact.stationary_distribution(cycle(3)), [1 / 3] * 3)
    np.testing.assert_allclose(exact.stationary_distribution(cycle(3), None, 4), [0.5, 0.25, 0.25])
    np.testing.assert_allclose(
        exact.stationary_distribution(cycle(2), None, 101), [51 / 101, 50 / 101]
    )
    assert [exact.period(cycle(n)) for n in (1, 2, 6)] == [1, 2, 6]
    assert (
        exact.period(FiniteMDP.from_transitions([(s, 0, s + 1, 1, 0) for s in range(3)], 1, 0)) == 3
    )
    fork = FiniteMDP([[[0, 0.25, 0.75]], [[0, 1, 0]], [[0, 0, 1]]], [0, 1, 2], 0.9, initial=0)
    assert [members.tolist() for members in exact.communicating_classes(fork)] == [[0], [1], [2]]
    np.testing.assert_allclose(exact.stationary_distribution(fork), [0, 0.25, 0.75])
    assert [exact.reachable(model(name, 0.9)).sum() for name in ("FrozenLake-v1", "Taxi-v4")] == [
        11,
        400,
    ]


def test_a_large_stationary_distribution_is_stationary():
    mdp = envs.garnet(5000, 1)
    d = exact.stationary_distribution(mdp)
    np.testing.assert_allclose(d @ mdp.P, d, atol=1e-14)


def test_a_policy_may_be_a_dict_of_labels():
    mdp = loop_or_leave(0, 2)
    assert exact.evaluate(mdp, {"here": "leave"}).tolist() == [2, 0]
    assert exact.episode_return(mdp, {"here": {"loop": 0.5, "leave": 0.5}}, 2) == 1.5
