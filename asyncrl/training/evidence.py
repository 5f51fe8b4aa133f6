"""What the run itself says of a tabular policy, when there is no model to judge it by."""

import numpy as np

from asyncrl.frames.tabular.exploration import GreedyPlay
from asyncrl.frames.tabular.explorer import GREEDY_STRETCH
from asyncrl.frames.tabular.frame import TabularFrame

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
    return [_greedy_return(play), _settling(frame, play), _coverage(frame)]


def _greedy_return(play: GreedyPlay) -> str:
    n, mean = len(play.returns), play.returns.mean()
    kind = f"stretches of {GREEDY_STRETCH:,} steps" if play.are_stretches else "episodes"
    if n == 1:
        return f"greedy return: {mean:.4g} in the last of its {kind}; one gives no error"
    error = play.returns.std(ddof=1) / np.sqrt(n)
    return f"greedy return: {mean:.4g} +/- {error:.2g} (standard error) over the last {n} {kind}"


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
