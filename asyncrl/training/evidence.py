"""What the run itself says of a tabular policy, when there is no model to judge it by."""

import numpy as np

from asyncrl.frames.base import Frame
from asyncrl.frames.tabular.exploration import GreedyPlay
from asyncrl.frames.tabular.explorer import GREEDY_STRETCH
from asyncrl.frames.tabular.frame import TabularFrame
from asyncrl.loops.trials import Trials

_SETTLED = 0.95  # of the earlier greedy choices
_FEWEST_CHOICES = 100


def describe(frame: TabularFrame) -> list[str]:
    """Lines on the greedy return, on whether the policy has settled, and on the coverage."""
    if frame.exploration is None:
        return [_coverage(frame)]
    play = frame.exploration.greedy_play()
    if not len(play.returns):
        return [
            "greedy return: unknown, as learn has yet to finish a greedy episode",
            _coverage(frame),
        ]
    kind = f"stretches of {GREEDY_STRETCH:,} steps" if play.are_stretches else "episodes"
    return [
        _mean_return("greedy return", play.returns, kind),
        _settling(frame, play),
        _coverage(frame),
    ]


def describe_on_a_box(frame: Frame) -> list[str]:
    """The greedy return in a copy of the environment, or failing that the return in training."""
    if len(returns := Trials(frame).returns()):
        return [_mean_return("greedy return", returns, "test episodes")]
    returns = frame.run.recent_episodes()[0]
    return [_mean_return("return while exploring", returns, "episodes")] if len(returns) else []


def _mean_return(title: str, returns: np.ndarray, kind: str) -> str:
    n, mean = len(returns), returns.mean()
    if n == 1:
        return f"{title}: {mean:.4g} in just one of its {kind}, too few for a standard error"
    error = returns.std(ddof=1) / np.sqrt(n)
    return f"{title}: {mean:.4g} +/- {error:.2g} (standard error) over the last {n} {kind}"


def _settling(frame: TabularFrame, play: GreedyPlay) -> str:
    if len(play.states) < _FEWEST_CHOICES:
        return "policy: too few greedy steps to tell whether it has settled"
    kept = np.mean(frame.policy(frame.snapshot(play.states)).argmax(axis=1) == play.actions)
    return (
        f"policy: {'settled' if kept >= _SETTLED else 'NOT settled'}; it would repeat {kept:.0%} "
        "of its greedy choices from the later part of the run"
    )


def _coverage(frame: TabularFrame) -> str:
    visits = frame.state["visits"][: frame.observations.size]
    [seen] = np.nonzero(visits.any(axis=1))
    if not len(seen):
        return "coverage: nothing has been tried"
    tries = visits[seen][frame.legal[seen]]
    listed = f" of {frame.observations.size:,}" if frame.problem.states else ""
    return (
        f"coverage: acted in {len(seen):,}{listed} states, and tried {np.count_nonzero(tries):,} "
        f"of the {len(tries):,} actions there; the least tried has {int(tries.min()):,} visits"
    )
