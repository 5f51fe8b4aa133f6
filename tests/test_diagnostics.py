import warnings

import numpy as np
import pytest
from helpers import make, random_mdp

import asyncrl
from asyncrl import (
    TD,
    TDC,
    TDRC,
    ActorCritic,
    FiniteMDP,
    PowerLaw,
    ScaledPowerLaw,
    check,
    envs,
    exact,
    features,
    sa,
)
from asyncrl.diagnostics import follow, limit

LAKE, SHORT = "FrozenLake-v1", ScaledPowerLaw(0.2, 0.9, 1e5)


def failures(report):
    return {finding.name for finding in report.findings if finding.holds is False}


@pytest.mark.parametrize(
    "name", [LAKE, "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4", "Blackjack-v1"]
)
def test_ordinary_runs_raise_no_alarm(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert check(ActorCritic(name, seed=0).learn(1000)).ok


def test_ordinary_prediction_raises_no_alarm():
    assert check(TDC(LAKE, target_policy=np.full((16, 4), 0.25))).ok
    assert check(TDC("asyncrl/ThetaTwoTheta-v0"), 10**6).ok
    assert check(TDC("asyncrl/RandomWalk-v0", seed=0).learn(10**7)).converged


@pytest.mark.parametrize(
    ("build", "broken"),
    [
        (lambda: ActorCritic(LAKE, critic_step=0.1), {"critic_step"}),
        (lambda: ActorCritic(LAKE, actor_step=PowerLaw(1, 1.1)), {"actor_step"}),
        (lambda: ActorCritic(LAKE, actor_step=PowerLaw(1, 0.6)), {"timescale order"}),
        (lambda: ActorCritic(LAKE, epsilon=0), {"exploration"}),
        (lambda: TDC("asyncrl/RandomWalk-v0", w_step=PowerLaw(0.1, 0.5)), {"w_step"}),
        (lambda: TDC("asyncrl/RandomWalk-v0", lam=0.9), {"bound on lam"}),
    ],
)
def test_a_broken_assumption_warns_runs_and_is_reported(build, broken):
    with pytest.warns(asyncrl.AssumptionWarning) as caught:
        agent = build()
    assert caught[0].filename == __file__
    assert (failures(check(agent)), check(agent).ok) == (broken, False)
    assert agent.learn(100).num_timesteps == 100


def test_what_the_model_breaks():
    swing = FiniteMDP([[[0, 1]], [[1, 0]]], [0, 1], 0.9)
    assert failures(check(ActorCritic(swing))) == {"aperiodic"}
    assert check(TDC(swing, target_policy=[0, 0])).ok  # TDC's theorem allows a period
    assert failures(check(ActorCritic(envs.FiniteMDPEnv(envs.river_swim(), 3)))) == {
        "least update share"
    }
    assert failures(check(TDC("asyncrl/Baird-v0"))) == {"A nonsingular", "C nonsingular"}
    assert failures(check(TD("asyncrl/ThetaTwoTheta-v0"))) == {"stable"}
    assert "2.4e-05" in check(TDC("asyncrl/Baird-v0", theta_step=SHORT))["enough steps"].figure


@pytest.mark.parametrize("problem", ["Baird", "Garnet"])
def test_a_tiny_mspbe_is_not_taken_for_convergence(problem):
    garnet = envs.garnet()
    given = (garnet, features.random(100, 8), exact.solve(garnet).pi)
    agent = TDC(*given if problem == "Garnet" else ["asyncrl/Baird-v0"], theta_step=SHORT, seed=0)
    first = agent.errors()["rmspbe"]
    assert "enough steps" in failures(check(agent, 10**7))
    report = check(agent.learn(10**7))
    assert (report.ok, report.converged) == (False, False)
    assert "NOT converged" in agent.summary()
    assert problem == "Garnet" or agent.errors()["rmspbe"] < first / 100


@pytest.mark.parametrize("learner", [TD, TDC, TDRC])
def test_the_forecast_comes_true(learner):
    garnet = envs.garnet(20, gamma=0.9)
    step = PowerLaw(0.002 if learner is TDC else 0.0002, 1, 10**4)
    steps = {"theta_step": step} | ({} if learner is TD else {"w_step": PowerLaw(0.01, 0.6, 10**5)})
    agent = learner(garnet, features.random(20, 3), garnet.uniform_policy, seed=0, **steps)
    forecast = float(check(agent, 10**6)["enough steps"].figure.split("be ")[1].split("%")[0]) / 100
    assert 0.1 < forecast < 0.9
    assert agent.learn(10**6).errors()["relative_distance"] == pytest.approx(forecast, abs=0.05)


@pytest.mark.parametrize("learner", [ActorCritic, TDC])
def test_an_agents_path_closes_in_on_its_limit(learner):
    mdp = random_mdp(1, gamma=0.8)
    steps = (
        {"actor_step": PowerLaw(0.05, 0.9, 10)}
        if learner is ActorCritic
        else {"theta_step": PowerLaw(0.1, 0.8, 100)}
    )
    agent = make(learner, mdp, mdp, **steps)
    theory, (slow, fast) = limit(agent), follow(agent, 3 * 10**6)
    early, late = (
        sa.pseudo_trajectory_gap(slow, theory.field, step, 2, 200) for step in (10, 10**5)
    )
    tracking = sa.tracking_error(slow, fast, theory.equilibrium)
    assert late < early / 4
    assert tracking[-50:].mean() < tracking[20:70].mean() / 4
    descent = [
        theory.lyapunov(x) for x in sa.integrate(theory.field, slow.x[0], 3, 60, inclusion=True)[1]
    ]
    assert (np.diff(descent) < 0).all()
