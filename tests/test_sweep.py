import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import one_state
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from threadpoolctl import threadpool_info

import asyncrl
from asyncrl import (
    GTD2,
    TD,
    TDC,
    TDRC,
    ActorCritic,
    PowerLaw,
    QLearning,
    SweepResult,
    blas,
    envs,
    plots,
    sweep,
)
from asyncrl.experiments import workers

WALK = "asyncrl/RandomWalk-v0"


def test_a_sweep_is_its_runs():
    result = sweep(ActorCritic, "FrozenLake-v1", {"epsilon": [0.2, 0.9]}, [3, 8], 4000, points=4)
    table = result.to_dataframe()
    assert (len(table), table["step"].unique().tolist()) == (20, [0, 1000, 2000, 3000, 4000])
    row = table.query("epsilon == 0.9 and seed == 8 and step == 4000").iloc[0]
    alone = ActorCritic("FrozenLake-v1", epsilon=0.9, seed=8).learn(4000)
    assert row["policy_loss"] == pytest.approx(alone.errors()["policy_loss"])


def test_the_best_setting_by_area_and_by_final_error():
    steps = [PowerLaw(0.9, 3), 0.05]  # the first is quick, then stops short
    result = sweep(TD, one_state(1, 0), {"theta_step": steps}, 2, 60, target_policy=[[1]])
    assert result.best(by="area")["theta_step"].tolist() == [repr(steps[0])]
    assert result.best(by="final")["theta_step"].tolist() == [0.05]


def test_the_interval_is_students():
    from scipy import stats

    result = sweep(TD, WALK, {}, 7, 300)
    finals, row = result.curves["rmspbe"][0, :, -1], result.summary(by="final").iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(
        stats.t.interval(0.95, 6, finals.mean(), stats.sem(finals))
    )


def test_a_diverged_run_neither_stops_the_sweep_nor_leaves_the_mean(tmp_path):
    result = sweep(
        [TD, TDC],
        "asyncrl/Baird-v0",
        {"theta_step": [0.005], "w_step": [0.05]},
        3,
        10**5,
        tensorboard_log=tmp_path,
    )
    assert result.diverged.sum(axis=1).tolist() == [3, 0]
    assert result.summary()["mean"][0] == np.inf
    assert result.best()["learner"].tolist() == ["TDC", "TD"]
    assert EventAccumulator(str(tmp_path / "TDC_1")).Reload().PluginTagToContent("hparams")
    assert "3 of 3 diverged" in plots.learning_curves(result).get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("tabular", [(0.0983, 5), (0.0779, 4), (0.0632, 5), (0.0660, 5)]),
        ("inverted", [(0.0889, 3), (0.0734, 3), (0.0730, 3), (0.0697, 3)]),
        ("dependent", [(0.0465, 4), (0.0433, 4), (0.0363, 5), (0.0379, 5)]),
    ],
)
def test_the_random_walk_table(features, expected):
    grids = {
        learner: {"theta_step": [2.0**-k], "w_step": [2.0**-k]}
        for learner, (_, k) in zip((GTD2, TDC, TD, TDRC), expected, strict=True)
    }
    result = sweep(
        grids, envs.prediction.random_walk(features), None, 200, 3000, points=range(1, 3000, 100)
    )
    np.testing.assert_allclose(
        result.summary()["mean"], [value for value, _ in expected], atol=0.0015
    )


def test_an_unknown_model_is_scored_by_its_return():
    result = sweep([ActorCritic, QLearning], "Blackjack-v1", {}, 2, 300, points=2)
    assert list(result.curves) == ["policy_return", "episode_return"]
    assert result.best()["mean"].is_monotonic_decreasing


def test_a_misspelt_setting_fails_before_any_run():
    with pytest.raises(ValueError, match="'thetastep'"):
        sweep(TDC, WALK, {"thetastep": [0.1]})


def test_a_resume_redoes_nothing_and_another_experiment_is_refused(tmp_path, monkeypatch):
    def study(env=WALK, **changes):
        return sweep(TD, env, {"theta_step": [0.1, 0.2, 0.3]}, 4, 200, output=tmp_path, **changes)

    whole, redone, original = study(), [], workers.run_batch
    (tmp_path / "runs-0000004.npz").unlink()
    with pytest.raises(ValueError, match="only 8 of 12"):
        SweepResult.load(tmp_path)
    monkeypatch.setattr(
        workers, "run_batch", lambda plan, runs, quiet: redone.extend(runs) or original(plan, runs)
    )
    pd.testing.assert_frame_equal(study().to_dataframe(), whole.to_dataframe())
    assert redone == [4, 5, 6, 7]
    for changes in (
        {"gamma": 0.5},
        {"points": 3},
        {"theta0": 1},
        {"env": envs.prediction.random_walk("inverted")},
    ):
        with pytest.raises(ValueError, match="different experiment"):
            study(**changes)


def test_threads_and_processes_give_the_serial_results(monkeypatch):
    monkeypatch.setattr(workers, "_PROCESS_START", 0)
    for n_steps in (1000, 10**5):
        serial, parallel = (
            sweep(TDC, "asyncrl/Collision-v0", {"lam": [0, 0.2]}, 4, n_steps, n_jobs=n)
            for n in (1, 2)
        )
        pd.testing.assert_frame_equal(
            serial.to_dataframe(), parallel.to_dataframe(), check_exact=True
        )


def test_a_cluster_gives_the_local_results_even_if_a_worker_dies(tmp_path):
    from distributed import Client, LocalCluster

    study = (ActorCritic, "asyncrl/Garnet-v0", {"epsilon": [0.3, 0.6]}, 12, 3 * 10**6)
    local = sweep(*study).to_dataframe()
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim, seen = next(iter(client.run(os.getpid).values())), []

        def kill_midway():
            while not any(tmp_path.glob("runs-*.npz")):
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)
            seen.extend(tmp_path.glob("runs-*.npz"))

        threading.Thread(target=kill_midway, daemon=True).start()
        pd.testing.assert_frame_equal(
            sweep(*study, client=client, output=tmp_path).to_dataframe(), local, check_exact=True
        )
        assert 0 < len(seen) < 24
        pd.testing.assert_frame_equal(
            sweep(*study, client=cluster.scheduler_address).to_dataframe(), local, check_exact=True
        )


def test_the_grid_plot_points_along_the_policy():
    ax = asyncrl.plots.grid_policy(envs.grid_world("S.G", slip=0))
    arrows = [
        (x, dx > 0, dy)
        for quiver in ax.collections
        for x, dx, dy in zip(quiver.X, quiver.U, quiver.V, strict=True)
    ]
    assert arrows == [(0, True, 0), (1, True, 0)]


def test_an_unwritable_log_folder_is_refused_before_any_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        sweep(TD, "asyncrl/Boyan-v0", output=tmp_path / "out", tensorboard_log=tmp_path / "file/x")
    assert not (tmp_path / "out").exists()


def test_one_name_cannot_stand_for_two_values():
    def run(*values):
        grids = [{"epsilon": {"some": value}} for value in values]
        return asyncrl.sweep(asyncrl.QLearning, "asyncrl/Forest-v0", grids, 1, 10)

    assert len(run(asyncrl.PowerLaw(1, 0.5), asyncrl.PowerLaw(1, 0.5)).settings) == 1
    with pytest.raises(ValueError, match="both named 'some'"):
        run(0.1, 0.9)


def test_each_thread_in_turn_can_keep_blas_to_one_thread():
    def count():
        with blas.one_thread():
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        assert first.submit(count).result() == second.submit(count).result() == {1}
