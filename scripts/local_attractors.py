"""Two timescales, where the fast iterate has two attractors and the start decides between them.

For |x| < 0.38, ẏ = y − y³ + x has one stable rest point near +1 and one near −1. The slow
iterate follows ẋ = y/4 − x on whichever branch y has found, to x = ±√5/8 and y = ±√5/2.
This is the setting of Karmakar and Bhatnagar's Theorem 2.7.
"""

from pathlib import Path

import numba
import numpy as np
from matplotlib import pyplot

from asyncrl import PowerLaw, sa

slow_drift = numba.njit(lambda x, y: y / 4 - x)
fast_drift = numba.njit(lambda x, y, z: y - y**3 + x + z)
# Zero on average, but it tends to keep its sign.
telegraph = sa.Markov(0.3, numba.njit(lambda x, y, z, rng: -z if rng.random() < 0.3 else z))

_, ax = pyplot.subplots(figsize=(6, 4), dpi=150, layout="constrained")
branch = np.linspace(-1.3, 1.3, 400)
is_stable = 3 * branch**2 > 1
ax.plot(
    np.where(is_stable, branch**3 - branch, np.nan),
    branch,
    "k--",
    lw=0.9,
    label="stable rest points of y",
)
ax.plot(
    np.where(is_stable, np.nan, branch**3 - branch), branch, "k:", lw=0.9, label="unstable ones"
)

for sign, colour in ((1, "#0072B2"), (-1, "#D55E00")):
    slow = sa.Iterate(-0.2 * sign, slow_drift, PowerLaw(0.001, 1, 2000), noise=0.1)
    fast = sa.Iterate(0.5 * sign, fast_drift, PowerLaw(0.02, 0.6, 1000), markov=telegraph)
    x, y = sa.run_two_timescales(slow, fast, 1_000_000, seed=0)
    limit = sign * np.sqrt(5) / np.array([8, 2])
    print(f"from y = {0.5 * sign:+}: x, y = {x.final:+.3f}, {y.final:+.3f}; limit {limit.round(3)}")
    ax.plot(x.x, y.x, color=colour, lw=0.8, label=f"from y = {0.5 * sign:+}")
    ax.plot(*limit, "o", color=colour, markeredgecolor="black")

ax.set(xlabel="slow x", ylabel="fast y", title="Two local attractors", xlim=(-0.5, 0.5))
ax.legend(frameon=False, fontsize="small", loc="center right", bbox_to_anchor=(1, 0.62))
ax.spines[["top", "right"]].set_visible(False)
Path("figures").mkdir(exist_ok=True)
ax.figure.savefig("figures/local_attractors.png")
