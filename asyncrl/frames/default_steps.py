"""Default step sizes for linear learners, from the features and γ alone.

A step must stay large until the slowest mode has decayed, and then fall to quell the noise.
When that is varies a thousandfold between problems. The slow mode is nearly always the level of
the values: if the features can express a share q of a constant, by weights c, then on a chain
that mixes at once the level moves at the rate (1 − γq)·q/‖c‖² under TD. The gradient methods
square the first factor. The model is not consulted, so every engine gets the same steps.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from asyncrl.frames.encoding import Encoding
from asyncrl.schedules import PowerLaw, ScaledPowerLaw, Step

_TIME_CONSTANTS = 4  # to wait before the step halves
_SAMPLED_ROWS = 2048


class Scales(NamedTuple):
    """What default steps may depend on."""

    encoding: Encoding
    horizon: float
    max_rho: float


def are_scaled(given: Mapping[str, Step | None]) -> bool:
    """Whether no step was fixed by the user, so that the features may be rescaled."""
    return all(isinstance(step, ScaledPowerLaw | None) for step in given.values())


def for_gradient_methods(scales: Scales) -> dict[str, PowerLaw]:
    """w's step falls more slowly than θ's, and not long before it, or θ would not be stable."""
    slow = _theta_step(scales, power=2)
    return {"theta_step": slow, "w_step": ScaledPowerLaw(0.2, 0.6, max(1e3, slow.offset / 100))}


def for_one_timescale(scales: Scales) -> dict[str, PowerLaw]:
    return dict.fromkeys(("theta_step", "w_step"), _theta_step(scales, power=1))


def _theta_step(scales: Scales, power: int) -> ScaledPowerLaw:
    settling_time = _settling_time(scales.encoding, scales.horizon, power)
    needed = _TIME_CONSTANTS * scales.max_rho * settling_time
    size = float(np.clip(needed / 2e6, 0.2, 0.6))
    return ScaledPowerLaw(size, 1.0, float(np.clip(needed / size, 5e3, 1e8)))


def _settling_time(encoding: Encoding, horizon: float, power: int) -> float:
    """The slowest mode's time constant, in steps of size 1/max‖φ‖²."""
    if encoding.matrix is None or not encoding.norms.any():
        return 40 * horizon**power
    [used] = np.nonzero(encoding.norms)
    stride = 1 if sparse.issparse(encoding.matrix) else -(-len(used) // _SAMPLED_ROWS)
    units = sparse.diags_array(encoding.units / np.sqrt(encoding.norms.max()))
    Phi = encoding.matrix[used[::stride]] @ units
    constant = sparse.linalg.lsqr(Phi, np.ones(Phi.shape[0]), iter_lim=20)[0]
    share = min(float(np.mean(Phi @ constant)), 1.0)
    level = constant @ constant / max(share, 1e-9) / (1 - share + share / horizon) ** power
    others = 2 * min(Phi.shape) * encoding.norms.max() / encoding.norms[used].mean()
    return float(f"{max(level, others):.2g}")  # rounded, so that rescaling changes no digit
