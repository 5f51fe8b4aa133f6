"""Track the 0.9 quantile of an autoregressive signal, one dependent sample at a time.

The noise is Markov, not a martingale difference. The limit averages over its stationary law,
a Gaussian with distribution function F: q̇ = 0.9 − F(q).
"""

import math
from pathlib import Path

import numba
from scipy.stats import norm

from asyncrl import PowerLaw, plots, sa

LEVEL, MEMORY = 0.9, 0.8
law = norm(scale=1 / math.sqrt(1 - MEMORY**2))

quantile = sa.Iterate(
    start=-2.0,
    drift=numba.njit(lambda q, z: LEVEL - (z <= q)),
    step=PowerLaw(0.02, 0.8, 100),
    markov=sa.Markov(0.0, numba.njit(lambda q, z, rng: MEMORY * z + rng.standard_normal())),
)
path = sa.run(quantile, 5_000_000, seed=0)
print(f"quantile {path.final:.3f}; limit {law.ppf(LEVEL):.3f}")


def mean_field(q):
    return LEVEL - law.cdf(q)


for step in (100, 10_000, 1_000_000):
    gap = sa.pseudo_trajectory_gap(path, mean_field, step, window=5)
    print(f"gap to the ODE over 5 units of time from step {step:,}: {gap:.4f}")

ax = plots.path_and_limit(path, mean_field, labels=["estimate"])
ax.set(title="A quantile under Markov noise", ylabel="0.9 quantile")
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/quantile_tracking.png")
