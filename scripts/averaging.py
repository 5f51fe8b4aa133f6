"""Polyak–Ruppert averaging attains the best rate, n^(−1/2), without tuning the steps.

The recursion is x += a(n)·(noise − Ax), whose root is 0, and the noise has covariance I. Theory:

    the iterate's covariance tends to a(n)·P, where AP + PAᵀ = I, so it falls only as the steps do;
    the average's tends to A⁻¹A⁻ᵀ/n, whatever the steps (Polyak and Juditsky 1992).
"""

from pathlib import Path

import numba
import numpy as np
from matplotlib import pyplot
from scipy.linalg import solve_continuous_lyapunov

from asyncrl import PowerLaw, sa

A = np.array([[1.0, 0.8], [0.0, 2.0]])
STEP, N_STEPS, N_SEEDS = PowerLaw(0.5, 0.6), 30_000, 1000


@numba.njit
def drift(x):
    return -A[0, 0] * x[0] - A[0, 1] * x[1], -A[1, 0] * x[0] - A[1, 1] * x[1]


paths = sa.run(sa.Iterate([1, 1], drift, STEP, noise=1.0), N_STEPS, n_records=100, seeds=N_SEEDS)
steps = paths[0].steps[1:]
best = np.linalg.inv(A.T @ A)
spread = solve_continuous_lyapunov(A, np.eye(2))
figure, (rates, cloud) = pyplot.subplots(1, 2, figsize=(9, 4), dpi=150, layout="constrained")

for name, points, variance, exponent in (
    ("iterate", [path.x[1:] for path in paths], spread.trace() * STEP(steps), -STEP.exponent / 2),
    ("average", [path.averages[1:] for path in paths], best.trace() / steps, -0.5),
):
    error, late = np.sqrt(np.square(points).sum(axis=2).mean(axis=0)), steps >= 1000
    slope = np.polyfit(np.log(steps[late]), np.log(error[late]), 1)[0]
    print(f"the {name}'s error falls as n to the power {slope:.3f}; theory {exponent:.3f}")
    rates.loglog(steps, error, label=name)
    (theory,) = rates.loglog(steps, np.sqrt(variance), "k--", linewidth=0.9)
theory.set_label("theory")
rates.set(xlabel="steps, n", ylabel="root mean square error", title="The rate")
rates.legend(frameon=False)

scaled = np.sqrt(N_STEPS) * np.array([path.average for path in paths])
found = np.cov(scaled.T)
print(f"n times the average's covariance: {found.round(3).tolist()}")
print(f"                          theory: {best.round(3).tolist()}")
print(f"its trace is {found.trace():.3f}; theory {best.trace():.3f}")

angles = np.linspace(0, 2 * np.pi, 200)
circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])  # holds 95%
cloud.plot(*scaled.T, ".", color="grey", markersize=2, label="one seed")
cloud.plot(*np.linalg.cholesky(found) @ circle, "C1", label="95%, measured")
cloud.plot(*np.linalg.cholesky(best) @ circle, "k--", linewidth=0.9, label="95%, theory")
cloud.set(xlabel="√n · average[0]", ylabel="√n · average[1]", title="The average's covariance")
cloud.axis("equal")
cloud.legend(frameon=False)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/averaging.png")
