import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import make, random_mdp

import asyncrl
from asyncrl import TDC, ActorCritic, PowerLaw, sa
from asyncrl.sa import repeats


@pytest.fixture(params=["python", "compiled"])
def jit(request):
    return numba.njit if request.param == "compiled" else lambda function: function


def test_each_component_has_its_own_clock(jit):
    """Steps of 1/n make each component the mean of the values that it was shown."""
    walk = sa.Markov(0, jit(lambda x, z, rng: z + 1))
    iterate = sa.Iterate(
        [0, 0], jit(lambda x, z: z - x), PowerLaw(1, 1), jit(lambda x, z: int(z % 3 == 2)), walk
    )
    path = sa.run(iterate, 6)
    np.testing.assert_allclose(path.final, [np.mean([0, 1, 3, 4]), np.mean([2, 5])])
    np.testing.assert_allclose(path.update_shares, [4 / 6, 2 / 6])
    np.testing.assert_allclose(np.diff(path.times), [1, 1 / 2, 1, 1 / 3, 1 / 4, 1 / 2])
    np.testing.assert_allclose(path.relative_steps[:3], [[1, 0], [1, 0], [0, 1]])
    np.testing.assert_allclose(path.at(1.25), [0.25, 0])


def test_relative_steps_masks_and_a_function_as_the_step(jit):
    active = jit(lambda x, z: np.array([True, z > 0]))
    iterate = sa.Iterate(
        [0, 0],
        jit(lambda x, z: (1.0, 1.0)),
        jit(lambda n: 1 / n),
        active,
        sa.Markov(0, jit(lambda x, z, rng: 1)),
    )
    np.testing.assert_allclose(sa.run(iterate, 3).relative_steps, [[1, 0], [1 / 2, 1], [2 / 3, 1]])


def test_a_set_valued_field_with_noise_and_a_vanishing_bias(jit):
    @jit
    def toward_two(x):
        return np.array([-1.0, 1.0]) if x == 2 else np.array([np.sign(2 - x)])

    noise, bias = jit(lambda x, rng: rng.uniform(-1, 1)), jit(lambda n: 5 / n)
    path = sa.run(
        sa.Iterate(2.0, toward_two, PowerLaw(1, 0.8), noise=noise, bias=bias, select="mean"),
        20_000,
        seed=0,
    )
    assert 4 <= path.x[1, 0] - 2 <= 6  # the centre of the set, the noise, and a bias of 5
    assert path.final == pytest.approx(2, abs=0.01)


def test_controlled_noise_on_two_timescales(jit):
    """z is 1 with the probability u, which is 0.2 or 0.6; y tracks E[z] − x, and x follows y."""
    control = jit(lambda x, y, z, rng: 0.2 + 0.4 * (rng.random() < 0.5))
    coin = sa.Markov(0, jit(lambda x, y, z, u, rng: int(rng.random() < u)), control)
    slow = sa.Iterate(0.0, jit(lambda x, y: y), PowerLaw(1, 1))
    fast = sa.Iterate(0.0, jit(lambda x, y, z: z - x - y), PowerLaw(1, 0.6), markov=coin)
    x, y = sa.run_two_timescales(slow, fast, 40_000, seed=0)
    assert x.final == pytest.approx(0.4, abs=0.02)
    states, shares = y.occupation()
    np.testing.assert_allclose(states, [[0, 0.2], [0, 0.6], [1, 0.2], [1, 0.6]])
    np.testing.assert_allclose(shares, [0.3, 0.3, 0.2, 0.2], atol=0.015)
    errors = sa.tracking_error(x, y, lambda x: 0.4 - x)
    assert errors[-200:].mean() < errors[10:100].mean() / 3


def test_compiled_and_plain_runs_agree():
    def iterate(jit):
        return sa.Iterate(
            [1, 2], jit(lambda x: -x), PowerLaw(1, 0.7), jit(lambda x: int(x[0] < x[1])), noise=0.5
        )

    plain, compiled = (sa.run(iterate(jit), 5000, seed=1) for jit in (lambda f: f, numba.njit))
    np.testing.assert_allclose(plain.x, compiled.x, atol=1e-9)


def test_faults_name_the_function_and_the_step(jit):
    @jit
    def too_long(x):
        return np.ones(2 + (x[0] > 1.2))

    @jit
    def not_finite(x, z, rng):
        return np.nan if x > 1.2 else 0.0

    with pytest.raises(
        ValueError, match="drift function too_long returned the wrong shape at step 3"
    ):
        sa.run(sa.Iterate([0, 0], too_long, PowerLaw(1, 1)), 9)
    with pytest.raises(
        ValueError, match="move function not_finite returned a non-finite value at step 3"
    ):
        sa.run(
            sa.Iterate(0, jit(lambda x, z: 1), PowerLaw(1, 1), markov=sa.Markov(0.0, not_finite)), 9
        )
    with pytest.raises(ValueError, match=r"active function .* at step 1"):
        sa.run(sa.Iterate([0, 0], jit(lambda x: x), 0.1, jit(lambda x: 2)), 9)


def test_integration_matches_closed_forms():
    times, path = sa.integrate(lambda x: np.array([x[1], -x[0]]), [0, 1], 6)
    np.testing.assert_allclose(path[:, 0], np.sin(times), atol=1e-6)
    times, path = sa.integrate(lambda x: -np.sign(x), 1.0, 3, inclusion=True)
    np.testing.assert_allclose(path[:, 0], np.maximum(1 - times, 0), atol=0.002)


def test_the_gap_shrinks_for_the_right_field_only():
    turn = np.array([[0.0, 1], [-1, 0]])
    drift = numba.njit(lambda x: (x[1] + x[0] * (1 - x @ x), -x[0] + x[1] * (1 - x @ x)))
    path = sa.run(sa.Iterate([1, 0], drift, PowerLaw(0.3, 0.7), noise=1.0), 10**6, seed=0)
    early, late = (sa.pseudo_trajectory_gap(path, drift, step, 2) for step in (100, 500_000))
    assert late < min(early / 3, 0.03)
    assert sa.pseudo_trajectory_gap(path, lambda x: -turn @ x, 500_000, 2) > 1


MDP = random_mdp(4, episodic=True)
LOG = asyncrl.record(MDP, None, 400, seed=0)
ROW = sa.Markov(0, lambda x, y, t, rng: t + 1)


def test_the_actor_critic_is_an_asynchronous_two_timescale_recursion():
    def best_response(pi, Q, t):
        row = Q.reshape(5, 3)[LOG.obs[t]]
        return (row == row.max()) / (row == row.max()).sum() - pi.reshape(5, 3)[LOG.obs[t]]

    def td_error(pi, Q, t):
        ahead = (pi * Q).reshape(5, 3)[LOG.next_obs[t]].sum() * ~LOG.terminated[t]
        return LOG.reward[t] + 0.9 * ahead - Q[3 * LOG.obs[t] + LOG.action[t]]

    critic, actor = PowerLaw(1, 0.8, 3), PowerLaw(0.5, 0.9, 3)
    agent = ActorCritic(MDP, epsilon=0.5, critic_step=critic, actor_step=actor).learn_from(LOG)
    pi, Q = sa.run_two_timescales(
        sa.Iterate(
            np.full(15, 1 / 3),
            best_response,
            actor,
            lambda pi, Q, t: 3 * LOG.obs[t] + np.arange(3),
            ROW,
        ),
        sa.Iterate(
            np.zeros(15), td_error, critic, lambda pi, Q, t: 3 * LOG.obs[t] + LOG.action[t], ROW
        ),
        len(LOG),
    )
    np.testing.assert_allclose(Q.final, agent.Q.ravel(), atol=1e-12)
    np.testing.assert_allclose(pi.final, agent.pi.ravel(), atol=1e-12)


def test_tdc_is_a_two_timescale_recursion_under_markov_noise():
    agent = make(TDC, MDP, MDP).learn_from(LOG)
    phi, ahead = (
        agent.features[LOG.obs],
        0.9 * agent.features[LOG.next_obs] * ~LOG.terminated[:, None],
    )
    rho = agent.target_policy[LOG.obs, LOG.action] / LOG.behavior_prob

    def delta(theta, t):
        return LOG.reward[t] + (ahead[t] - phi[t]) @ theta

    agent = make(
        TDC, MDP, MDP, theta_step=PowerLaw(0.1, 0.9, 50), w_step=PowerLaw(0.2, 0.6)
    ).learn_from(LOG)
    slow, fast = agent.step_sizes.values()
    theta, w = sa.run_two_timescales(
        sa.Iterate(
            np.zeros(3),
            lambda x, w, t: rho[t] * (delta(x, t) * phi[t] - phi[t] @ w * ahead[t]),
            slow,
            markov=ROW,
        ),
        sa.Iterate(
            np.zeros(3),
            lambda x, w, t: (rho[t] * delta(x, t) - phi[t] @ w) * phi[t],
            fast,
            markov=ROW,
        ),
        len(LOG),
    )
    np.testing.assert_allclose([theta.final, w.final], [agent.theta, agent.w], atol=1e-12)


def test_the_average_is_of_every_step_even_for_idle_and_projected_components(jit):
    @jit
    def into_the_ball(x):
        x /= max(1.0, np.sqrt(x @ x))  # in place, as people do
        return x

    active = jit(lambda x: int(x[0] > x[1]))
    iterate = sa.Iterate([0, 0], jit(lambda x: 3 - x), 0.1, active, noise=2, project=into_the_ball)
    whole, sparse = (sa.run(iterate, 500, seed=0, n_records=n) for n in (500, 4))
    means = whole.x[1:].cumsum(axis=0) / whole.steps[1:, None]
    np.testing.assert_allclose(whole.averages[1:], means, atol=1e-12)
    np.testing.assert_allclose(sparse.average, means[-1], atol=1e-12)
    assert np.linalg.norm(whole.x, axis=1).max() == pytest.approx(1)


def test_a_projection_holds_the_run_and_its_limit_at_the_boundary():
    rising = sa.Iterate(0.0, lambda x: 1.0, 0.25, project=lambda x: min(x, 0.6))
    path = sa.run(rising, 4)
    assert (path.x.ravel().tolist(), path.average) == (
        [0, 0.25, 0.5, 0.6, 0.6],
        pytest.approx(1.95 / 4),
    )
    times, limit = sa.limit_from(path, lambda x: 1.0, 0, 1)
    np.testing.assert_allclose(limit.ravel(), np.minimum(times, 0.6))
    with pytest.raises(ValueError, match="project function <lambda> returned the wrong shape"):
        sa.run(sa.Iterate([0, 0], lambda x: x, 0.1, project=lambda x: 1.0), 4)


def test_many_seeds_are_the_single_runs_on_any_number_of_cores(jit, monkeypatch):
    @jit
    def move(x, z, rng):
        z[0] += rng.random()  # in place, so each run needs a state of its own
        return z

    monkeypatch.setattr(repeats, "_WORTH_PROCESSES", 0)
    walk = sa.Markov([0.0], move)
    iterate = sa.Iterate(0.0, jit(lambda x, z: z[0] - x), PowerLaw(1, 1), markov=walk, noise=1)
    alone = [sa.run(iterate, 3000, seed).final for seed in range(5)]
    for n_jobs in (1, 2):
        assert [path.final for path in sa.run(iterate, 3000, seeds=5, n_jobs=n_jobs)] == alone
    assert [path.final for path in sa.run(iterate, 3000, seeds=[4, 1], n_jobs=1)] == alone[::-3]
    families = [sa.run(iterate, 9, seed, seeds=3, n_jobs=1) for seed in (0, 1, 0)]
    assert len({path.final for paths in families for path in paths}) == 6


def test_many_seeds_on_two_timescales_give_pairs_and_a_fault_names_its_seed():
    slow, fast = (sa.Iterate(x, lambda x, y: 0, 0.1) for x in (1, 2))
    pairs = sa.run_two_timescales(slow, fast, 5, seeds=2)
    assert [(x.average, y.average) for x, y in pairs] == [(1, 2)] * 2
    with pytest.raises(ValueError, match="at step 1 of seed 7"):
        sa.run(sa.Iterate(0, lambda x: np.nan, 0.1), 5, seeds=[7, 8])


CACHED = """
import sys, numba
from asyncrl import PowerLaw, sa

def toward(goal):
    @numba.njit
    def distance(x, depth):  # recursive, so that it stays a symbol of its own in the cached code
        if depth < 2:
            return goal - x
        return max(distance(x, depth - 1), distance(x, depth - 2))
    return numba.njit(lambda x: distance(x, 5 + int(x)))

def final(drift):
    return sa.run(sa.Iterate(0.0, drift, PowerLaw(1, 1)), 1).final

GOAL = float(sys.argv[1])
frozen = numba.njit(lambda x: GOAL - x)
if sys.argv[2:] == ["stale"]:
    frozen(0.0)
    GOAL += 1
print(*([final(toward(float(x))) for x in sys.argv[3:]] or [final(frozen)]))
"""


def test_a_scripts_recursion_is_compiled_once_and_never_mistaken_for_another(tmp_path):
    def run(*words):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", CACHED, *words]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
        return done.stdout.strip(), "compiling" in done.stderr

    assert run("1", "stale") == ("1.0", True)  # Numba froze the global before it became 2
    assert run("2") == ("2.0", True)
    assert [run("0", "goals", goal) for goal in "34"] == [("3.0", True), ("4.0", True)]
    assert run("0", "goals", "3", "4") == ("3.0 4.0", False)


def test_the_averaging_script_agrees_with_theory(tmp_path):
    """A variance from 1,000 seeds has a standard error of 4.5%."""
    script = Path(__file__).parents[1] / "scripts" / "averaging.py"
    out = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    found = [float(number) for number in re.findall(r"(\S+); theory", out)]
    assert found[:2] == pytest.approx([-0.3, -0.5], abs=0.03)
    assert found[2] == pytest.approx(1 + 0.4**2 + 0.5**2, rel=0.15)  # the squares of A's inverse


def test_a_function_with_the_wrong_parameters_is_told_the_right_ones(jit):
    noise = jit(lambda x, z, rng: rng.normal())
    with pytest.raises(TypeError, match=re.escape("called as noise(x, rng)")):
        sa.run(sa.Iterate(0.0, jit(lambda x: -x), PowerLaw(1, 0.7), noise=noise), 10)
