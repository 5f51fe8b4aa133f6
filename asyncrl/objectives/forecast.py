"""How many steps a linear learner needs, from the spectrum of its averaged ODE.

The forecast is of the error left from the start. Noise comes on top of it.
"""

import numpy as np
from scipy import linalg

from asyncrl.assumptions import Finding
from asyncrl.exact.errors import PredictionErrors
from asyncrl.frames.prediction import PredictionFrame
from asyncrl.objectives.base import TOLERANCE

_FAR_FUTURE = 1e15


def enough_steps(
    frame: PredictionFrame, truth: PredictionErrors, gain: np.ndarray, planned: int, binding: bool
) -> list[Finding]:
    """Unless the plan is `binding`, falling short of it is a note and not a failure."""
    step, units = frame.effective_steps()["theta_step"], frame.encoding.units
    rates = gain @ truth.point.A
    spectrum = np.linalg.eigvals(rates / units[:, None] * units).real
    spectrum = spectrum[np.abs(spectrum) > 1e-13 * np.abs(spectrum).max(initial=0)]
    if (spectrum < 0).any():
        figure = f"the mean update has the eigenvalue {spectrum.min():.2g}, so theta diverges"
        return [Finding("stable", False, figure, "use TDC or TDRC")]
    if not len(spectrum):
        return []
    snapshot = frame.snapshot()
    done, offset = frame.num_timesteps, snapshot.parameters["theta"] - truth.point.theta
    clock = frame.clocks("theta_step", snapshot).item()

    def error_after(n_more: float) -> float:
        elapsed = min(step.total(clock + n_more) - step.total(clock), 50 / spectrum.min())
        left = linalg.expm(-elapsed * rates) @ offset
        return float(truth(truth.point.theta + left)["relative_distance"])

    error = error_after(max(planned - done, 0))
    figure = (
        f"after {max(planned, done):,} steps the values {'are' if planned <= done else 'will be'} "
        f"{error:.2%} from their limit (slowest rate {spectrum.min():.2g})"
    )
    if error <= TOLERANCE:
        return [Finding("enough steps", True, figure)]
    horizons = np.geomspace(max(planned, 1), _FAR_FUTURE, 12)
    needed = next((n for n in horizons if error_after(n) <= TOLERANCE), None)
    remedy = f"about {needed:.0e} more steps would do" if needed else "no number of steps would do"
    wanted = 4 / spectrum.min()
    advice = (
        f"{remedy}; or raise theta_step's offset, so that the steps sum to {wanted:.2g} "
        f"instead of {step.total(max(planned, 1)):.2g}"
    )
    return [Finding("enough steps", False if binding else None, figure, advice)]
