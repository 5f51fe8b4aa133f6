"""Default step sizes for linear learners, from the features and γ alone.

A step must stay large until the slowest mode has decayed, and then fall to quell the noise.
When that is varies a thousandfold between problems. The slow mode is nearly always the level of
the values: if the features can express a share q of a constant, by weights c, then on a chain
that mixes at once the level moves at the rate (1 − γq)·q/‖c‖² under TD. The gradient methods
square the first factor. The model is not consulted, so every engine gets the same steps.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.frames.linear.encoding import Encoding
from asyncrl.frames.prediction.basis import fit_constant
from asyncrl.frames.prediction.feature_clocks import USUAL_HORIZON
from asyncrl.schedules import PowerLaw, ScaledPowerLaw

_TIME_CONSTANTS = 4  # to wait before the step halves
_MAX_RATIO = 80  # of θ's first step to w's step when θ's begins to fall
_OTHER_MODES = 6  # how much longer to wait once the level, which can be foreseen, is made quick


class Scales(NamedTuple):
    """What default steps may depend on."""

    encoding: Encoding
    horizon: float
    max_rho: float
    is_averaged: bool = False  # then θ's step falls more slowly, since the average quells noise
    is_conditioned: bool = False  # by `basis.conditioned`


def for_gradient_methods(scales: Scales, power: int = 2) -> dict[str, PowerLaw]:
    """w's step falls more slowly than θ's, and not long before it, or θ would not be stable."""
    slow = _theta_step(scales, power)
    # A large step of w biases θ, so where w is quick it falls as early as a bounded ratio allows.
    lead = (_MAX_RATIO * 0.2 / slow.initial) ** (1 / 0.6) if scales.is_conditioned else 100
    return {"theta_step": slow, "w_step": ScaledPowerLaw(0.2, 0.6, max(1e3, slow.offset / lead))}


def for_one_timescale(scales: Scales) -> dict[str, PowerLaw]:
    return dict.fromkeys(("theta_step", "w_step"), _theta_step(scales, power=1))


def for_feature_clocks(gamma: float) -> dict[str, PowerLaw]:
    """Under the step 2H/n, TD's slowest mode fades like n⁻², and larger steps only add bias.

    Beyond the usual horizon H is an estimate, so the step falls more slowly, to be safe.
    """
    is_known = gamma <= 1 - 1 / USUAL_HORIZON
    offset = round(2 / (1 - gamma) if is_known else 2 * USUAL_HORIZON)
    return {
        "theta_step": ScaledPowerLaw(1, 1 if is_known else 0.8, offset),
        "w_step": ScaledPowerLaw(0.2, 0.6, offset),
    }


def _theta_step(scales: Scales, power: int) -> ScaledPowerLaw:
    """`power` is 1 for TD, and 2 for gradient methods."""
    wait = _TIME_CONSTANTS * (_OTHER_MODES if scales.is_conditioned else 1)
    needed = wait * scales.max_rho * _settling_time(scales.encoding, scales.horizon, power)
    size, exponent = float(np.clip(needed / 2e6, 0.2, 0.6)), 0.8 if scales.is_averaged else 1.0
    return ScaledPowerLaw(size, exponent, float(np.clip(needed / size, 5e3, 1e8)))


def _settling_time(encoding: Encoding, horizon: float, power: int) -> float:
    """The slowest mode's time constant, in steps of size 1/max‖φ‖²."""
    if encoding.matrix is None or not encoding.norms.any():
        return 40 * horizon**power
    (constant, share), norms = fit_constant(encoding), encoding.norms[encoding.norms > 0]
    level = constant @ constant / max(share, 1e-9) / (1 - share + share / horizon) ** power
    others = 2 * min(len(norms), encoding.n_features) * norms.max() / norms.mean()
    return float(f"{max(level, others):.2g}")  # rounded, so that rescaling changes no digit
