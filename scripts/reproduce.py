"""Regenerate the published comparisons: tables on stdout, and figures in `figures/`."""

import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib import pyplot

import asyncrl
from asyncrl import GTD2, TD, TDC, TDRC, ActorCritic, EmphaticTD, QLearning, envs, plots, sweep

# For each feature set and learner: the reference mean RMSPBE, and k in the step size 2⁻ᵏ.
RANDOM_WALK = {
    "tabular": {GTD2: (0.0983, 5), TDC: (0.0779, 4), TD: (0.0632, 5), TDRC: (0.0660, 5)},
    "inverted": {GTD2: (0.0889, 3), TDC: (0.0734, 3), TD: (0.0730, 3), TDRC: (0.0697, 3)},
    "dependent": {GTD2: (0.0465, 4), TDC: (0.0433, 4), TD: (0.0363, 5), TDRC: (0.0379, 5)},
}


def panels(n_rows, n_columns):
    size = (4.5 * n_columns, 3.8 * n_rows)
    return pyplot.subplots(n_rows, n_columns, figsize=size, dpi=120, layout="constrained")


def baird():
    grids = {TD: {"theta_step": [0.01]}, TDC: {"theta_step": [0.005], "w_step": [0.05]}}
    result = sweep(grids, "asyncrl/Baird-v0", seeds=100, total_timesteps=1000, points=100)
    figure, axes = panels(1, 2)
    for metric, ax in zip(("rmspbe", "rmsve"), axes, strict=True):
        plots.learning_curves(result, metric, ax=ax).set_title("Baird's counterexample")
        print(f"\nBaird, final {metric}\n{result.summary(metric, 'final').to_string(index=False)}")
    return figure


def random_walk():
    figure, axes = panels(1, 3)
    print("\nRandom walk, mean RMSPBE: ours (reference)")
    for (features, row), ax in zip(RANDOM_WALK.items(), axes, strict=True):
        grids = {
            learner: {"theta_step": [2.0**-k], "w_step": [2.0**-k]}
            for learner, (_, k) in row.items()
        }
        env = gym.make("asyncrl/RandomWalk-v0", features=features)
        result = sweep(grids, env, seeds=200, total_timesteps=3000, points=range(1, 3000, 100))
        means = zip(row.items(), result.summary()["mean"], strict=True)
        cells = [
            f"{learner.__name__} {ours:.4f} ({theirs:.4f})"
            for (learner, (theirs, _)), ours in means
        ]
        print(f"{features:<10}", "  ".join(cells))
        plots.learning_curves(result, ax=ax).set_title(f"Random walk, {features} features")
    return figure


def collision():
    steps = (2.0 ** -np.arange(0, 14)).tolist()
    grid = [{"theta_step": [step], "w_step": [step]} for step in steps]
    result = sweep(
        [TD, TDC, GTD2, TDRC, EmphaticTD], "asyncrl/Collision-v0", grid, 50, 20_000, points=100
    )
    print(f"\nCollision, best mean RMSVE\n{result.best('rmsve').to_string(index=False)}")
    figure, (left, right) = panels(1, 2)
    plots.sensitivity(result, "theta_step", "rmsve", ax=left).set(
        title="Collision", ylim=(0, 0.8), yscale="linear"
    )
    plots.learning_curves(result, "rmsve", ax=right).set_title("Collision, at the best steps")
    return figure


def control():
    figure, axes = panels(2, 3)
    names = [name for name, entry in envs.LIBRARY.items() if entry.task == "control"]
    points = np.geomspace(100, 10**7, 21).round().astype(int)
    print("\nControl with default settings: mean policy loss after 10^5 and 10^7 steps")
    for name, ax in zip(names, axes.flat, strict=True):
        result = sweep(
            [ActorCritic, QLearning], name, seeds=10, total_timesteps=10**7, points=points
        )
        actor, greedy = result.curves["policy_loss"].mean(axis=1)[:, [12, -1]].round(4)
        print(f"{name:<22} ActorCritic {actor}  QLearning {greedy}")
        plots.learning_curves(result, ax=ax).set(title=name, xscale="log", yscale="linear")
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore", asyncrl.AssumptionWarning)
    Path("figures").mkdir(exist_ok=True)
    for study in (baird, random_walk, collision, control):
        study().savefig(f"figures/{study.__name__}.png")
