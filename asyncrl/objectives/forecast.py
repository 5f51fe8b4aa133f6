"""Whether a linear learner's run is long enough, and what to do if it is not."""

import math
from collections.abc import Callable

from asyncrl.assumptions import Finding
from asyncrl.objectives.base import TOLERANCE
from asyncrl.objectives.mean_path import MeanPath, Position

_FAR_FUTURE = 1e12
_AIM = TOLERANCE / 2  # advice leaves room for what the forecast leaves out


def enough_steps(
    path: MeanPath, planned: int, binding: bool, by_default: Callable[[], MeanPath]
) -> list[Finding]:
    """Unless the plan is `binding`, falling short of it is a note and not a failure.

    `by_default` gives the path of a new agent like this one, but with no step given.
    """
    frame, rate = path.frame, ""
    if not frame.plan.is_table:  # where the mean update is known to be stable
        if (slowest := path.slowest_rate()) is None:
            return []
        if slowest < 0:
            figure = f"the mean update has the eigenvalue {slowest:.2g}, so theta diverges"
            return [Finding("stable", False, figure, "use TDC")]
        rate = f" (slowest rate {slowest:.2g})"
    done, now = frame.num_timesteps, path.now()
    end = path.advance(now, now.n + max(planned - done, 0))
    error = path.error(end)
    figure = (
        f"after {max(planned, done):,} steps the values {'are' if planned <= done else 'will be'} "
        f"{error:.2%} from their limit{rate}"
    )
    if error <= TOLERANCE:
        return [Finding("enough steps", True, figure)]
    remedies = []
    if needed := _steps_needed(path, now, end):
        remedies.append(f"learn for {needed:,} more steps")
    if not frame.plan.is_default:
        other = by_default()
        if other.error(other.advance(other.start(), max(planned, done))) <= _AIM:
            remedies.append("start again with no step sizes given")
    advice = "; or ".join([*remedies, "use LSTD, which has no such lag, though as much noise"])
    return [Finding("enough steps", False if binding else None, figure, advice)]


def _steps_needed(path: MeanPath, now: Position, ahead: Position) -> int | None:
    """Beyond `now`, rounded up to one digit. What the mean path does not explain is noise.

    The run may have been lucky so far, so at least the usual noise is expected.
    """
    noise = 0.0
    if now.n:
        explained = path.error(path.advance(path.start(), now.n))
        noise = math.sqrt(max(path.error(now) ** 2 - explained**2, 0))
    step, is_averaged = path.frame.steps["theta_step"], path.frame.plan.is_default
    usual = path.noise(1)
    while ahead.n < _FAR_FUTURE:
        ahead = path.advance(ahead, max(2 * ahead.n, 1000))
        # An average's variance falls like 1/n, and the last iterate's like its step.
        left = now.n / ahead.n if is_averaged else step(ahead.n) / (step(now.n + 1) or 1)
        expected = max(noise * math.sqrt(left), usual / math.sqrt(ahead.n))
        if math.hypot(path.error(ahead), expected) <= _AIM:
            unit = 10 ** int(math.log10(ahead.n - now.n))
            return math.ceil((ahead.n - now.n) / unit) * unit
    return None
