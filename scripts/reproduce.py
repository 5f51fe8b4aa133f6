"""Regenerate the published comparisons: tables on stdout, and figures in `figures/`.

python scripts/reproduce.py [STUDY ...]
"""

import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib import pyplot

import asyncrl
from asyncrl import (
    GTD2,
    TD,
    TDC,
    TDRC,
    ActorCritic,
    DoubleQLearning,
    EmphaticTD,
    FiniteMDP,
    QLearning,
    Sarsa,
    envs,
    plots,
    sweep,
)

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


def episodes(learner, mdp, n_episodes, seed, step):
    """Each episode's first action and return, with epsilon = 0.1 and a constant step."""
    env, agent = envs.FiniteMDPEnv(mdp), learner(mdp, epsilon=0.1, critic_step=step, seed=seed)
    env.reset(seed=seed)
    for _ in range(n_episodes):
        (obs, _), actions, total, terminated = env.reset(), [], 0.0, False
        while not terminated:
            actions.append(agent.predict(obs)[0])
            next_obs, reward, terminated, _, _ = env.step(actions[-1])
            agent.update(obs, actions[-1], reward, next_obs, terminated)
            obs, total = next_obs, total + reward
        yield actions[0], total


def cliff_walking():
    """Sutton and Barto (2018), example 6.6."""
    mdp, (figure, ax) = FiniteMDP.from_env("CliffWalking-v1", gamma=1), panels(1, 1)
    print("\nCliff walking, mean return of episodes 301 to 500")
    for learner in (Sarsa, QLearning):
        runs = np.array([list(episodes(learner, mdp, 500, seed, 0.5)) for seed in range(50)])
        returns = runs[..., 1].mean(axis=0)
        print(f"{learner.__name__} {returns[300:].mean():.1f}")
        smooth = np.convolve(returns, np.ones(10) / 10, "valid")
        ax.plot(np.arange(10, 501), smooth, label=learner.__name__)
    ax.set(title="Cliff walking", xlabel="episodes", ylabel="return, over 10 episodes")
    ax.set_ylim(-100, 0)
    ax.legend(frameon=False)
    return figure


def maximisation_bias():
    """Sutton and Barto (2018), figure 6.5. Going left leads to ten bets that each lose 0.1."""
    P, R, noise = np.zeros((3, 10, 3)), np.zeros((3, 10)), [0, 1, 0]
    P[:, :, 2], P[0, 0], R[1] = 1, (0, 1, 0), -0.1
    mdp = FiniteMDP(P, R, 1, 0, [2], np.arange(10) < np.array([[2], [10], [10]]), noise)
    figure, ax = panels(1, 1)
    print("\nMaximisation bias, share of left actions at its peak and in episodes 291 to 300")
    for learner in (QLearning, DoubleQLearning):
        runs = np.array([list(episodes(learner, mdp, 300, seed, 0.1)) for seed in range(500)])
        left = 100 * (runs[..., 0] == 0).mean(axis=0)
        print(f"{learner.__name__} {left.max():.0f}% and {left[-10:].mean():.1f}%")
        ax.plot(np.arange(1, 301), left, label=learner.__name__)
    ax.axhline(5, color="grey", linestyle="--", label="optimal")
    ax.set(title="Maximisation bias", xlabel="episodes", ylabel="% left actions", ylim=(0, 100))
    ax.legend(frameon=False)
    return figure


def control(n_seeds=10, n_steps=10**7):
    figure, axes = panels(2, 4)
    names = [name for name, entry in envs.LIBRARY.items() if entry.task == "control"]
    points = np.geomspace(100, n_steps, 21).round().astype(int)
    print(f"\nDefault control: mean relative regret after {points[12]:,} and {n_steps:,} steps")
    for name, ax in zip(names, axes.flat, strict=True):
        result = sweep(
            [ActorCritic, QLearning], name, seeds=n_seeds, total_timesteps=n_steps, points=points
        )
        actor, greedy = result.curves["relative_regret"].mean(axis=1)[:, [12, -1]].round(4)
        print(f"{name:<22} ActorCritic {actor}  QLearning {greedy}")
        plots.learning_curves(result, ax=ax).set(title=name, xscale="log", yscale="linear")
        ax.autoscale(axis="y")
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore", asyncrl.AssumptionWarning)
    Path("figures").mkdir(exist_ok=True)
    for study in (baird, random_walk, collision, cliff_walking, maximisation_bias, control):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study().savefig(f"figures/{study.__name__}.png")
