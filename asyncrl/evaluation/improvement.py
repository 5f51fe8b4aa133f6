"""A better policy from a log, with a value that is measured on other rows than chose it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asyncrl import policies, validation
from asyncrl.evaluation import bootstrap, fits, intervals, ranges, safe_policy
from asyncrl.evaluation.intervals import Interval
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.evaluation.safe_policy import KEEP
from asyncrl.evaluation.weights import Weights
from asyncrl.trajectory import Trajectory, labelling
from asyncrl.trajectory.labelling import Labels

if TYPE_CHECKING:
    import pandas as pd

_LISTED_CHANGES = 10
_MOST_CELLS = 10**7  # of a table with a row for every number up to the largest state


class Change(NamedTuple):
    """The new action in one state, with the log's rows that show it and that show the state."""

    action: Hashable
    rows: int
    state_rows: int


@dataclass(frozen=True, eq=False)
class Improvement:
    """`pi` takes one action in the states of `changes`, and follows the logged behaviour elsewhere.

    `estimate`, `low` and `high` are its value at the logged starts, and `gain` is that less the
    behaviour's. Both come from `n_held_out` rows that had no part in choosing the changes.
    """

    estimate: float
    low: float
    high: float
    gain: Interval
    confidence: float
    n_steps: int
    n_held_out: int
    changes: dict[Hashable, Change] = field(repr=False)
    pi: np.ndarray = field(repr=False)
    counts: np.ndarray = field(repr=False)  # the log's rows for each state and action
    state_labels: Sequence[Hashable] = field(repr=False)
    action_labels: Sequence[Hashable] = field(repr=False)
    edge: str | None = field(repr=False)  # as on an Evaluation

    @property
    def policy(self) -> dict[Hashable, Hashable | dict[Hashable, float]]:
        """`pi` in each logged state: its one action, or the probabilities of those it mixes."""
        return {
            state: mix if len(mix) > 1 else next(iter(mix))
            for state, mix in self.probabilities.items()
        }

    @property
    def probabilities(self) -> dict[Hashable, dict[Hashable, float]]:
        """`pi` by label, in the logged states."""
        found: dict[Hashable, dict[Hashable, float]] = {}
        for s, a in zip(*np.nonzero(self.pi * self.counts), strict=True):
            found.setdefault(self.state_labels[s], {})[self.action_labels[a]] = self.pi[s, a].item()
        return found

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each action that `pi` takes in a logged state, the likeliest first."""
        import pandas as pd

        states, actions = np.nonzero(self.pi * self.counts)
        order = np.lexsort((-self.pi[states, actions], states))
        states, actions = states[order], actions[order]
        names = [self.state_labels[s] for s in states.tolist()]
        return pd.DataFrame(
            {
                "state": names,
                "action": [self.action_labels[a] for a in actions.tolist()],
                "probability": self.pi[states, actions],
                "changed": [name in self.changes for name in names],
                "rows": self.counts[states, actions],
                "state_rows": self.counts.sum(axis=1)[states],
            }
        )

    def __str__(self) -> str:
        n_states, n_changes = np.count_nonzero(self.counts.any(axis=1)), len(self.changes)
        lines = [f"value {Interval(self.estimate, self.low, self.high).describe(self.confidence)}"]
        if n_changes:
            lines.append(f"gain over the logged behaviour {self.gain.describe(self.confidence)}")
        rows = f"{self.n_held_out:,} of {self.n_steps:,} rows"
        lines.append(f"measured on {rows}, which did not choose the policy")
        if n_changes:
            rest = ", and carries on as before in the others" * bool(n_changes < n_states)
            lines.append(f"the policy changes {n_changes:,} of {n_states:,} states{rest}:")
        else:
            lines.append("the log supports no change: carry on as before")
        for state, (action, n, of) in list(self.changes.items())[:_LISTED_CHANGES]:
            lines.append(f"  in {state}: {action} (logged in {n:,} of its {of:,} rows)")
        if n_changes > _LISTED_CHANGES:
            lines.append(f"  and {n_changes - _LISTED_CHANGES:,} more")
        if n_changes and self.gain.low <= 0:
            lines.append("the held-out rows do not prove the gain: try the policy on a few first")
        return "\n".join([*lines, *intervals.edge_note(self.edge)])


def improve(
    log: Trajectory,
    gamma: float,
    confidence: float = 0.95,
    seed: int | None = None,
    *,
    reward_range: tuple[float, float] | None = None,
) -> Improvement:
    """A policy that leaves the logged behaviour only where the log supports it, and its value.

    States and actions must be discrete. No behaviour probabilities are needed, but the state
    must hold all that the behaviour went by. `seed` picks the episodes that are held out.
    """
    gamma, confidence = intervals.checked("improve", log, gamma, confidence)
    if log.obs.dtype.kind == "f":
        raise ValueError("improve needs discrete states: group these observations into a few")
    if gamma == 1 and not log.terminated.any():
        raise ValueError("gamma = 1 needs episodes that terminate, and the log has none")
    sample, random = NumberedLog(log), np.random.default_rng(seed)
    extent = ranges.of_log(log, gamma, reward_range)
    found, taken = labelling.distinct(log.action)
    if log.action.dtype.kind == "f" and len(found) > max(len(log) / safe_policy.LEAST_ROWS, 20):
        raise ValueError("improve needs discrete actions: group these into a few")
    shape = len(sample.places), len(found)
    validation.fits_in_memory(
        f"a policy for {shape[0]:,} states and {shape[1]:,} actions", 48.0 * shape[0] * shape[1]
    )
    is_held = _hold_out(sample.stream_start, random)
    columns = sample.here, taken, log.reward, sample.there, log.terminated
    training = safe_policy.Rows(*(column[~is_held] for column in columns))
    chosen = safe_policy.choose(training, sample.initial, gamma, confidence, random)

    fitted = _measure(sample.starting_in(is_held), taken, chosen, is_held, gamma, extent)
    value, gain = (
        intervals.of_fits(sample, each, extent, confidence, random) for each in (fitted[:1], fitted)
    )
    pairs = sample.here * shape[1] + taken
    counts = np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)
    pi = _behavior(sample, taken, counts)
    [changed] = np.nonzero(chosen != KEEP)
    changed = changed[np.argsort(-sample.n_rows[changed], kind="stable")]
    pi[changed] = policies.deterministic(chosen[changed], shape[1])
    states, rows = _layout(log.state_labels, sample.places, _MOST_CELLS // shape[1])
    actions, slots = _layout(log.action_labels, found, _MOST_CELLS // len(states))
    full_pi = np.zeros((len(states), len(actions)))
    full_counts = np.zeros(full_pi.shape, np.int64)
    full_pi[:, slots] = counts.sum(axis=0) / len(log)  # all that is known of a state never logged
    full_pi[np.ix_(rows, slots)], full_counts[np.ix_(rows, slots)] = pi, counts
    return Improvement(
        value.estimate if fitted[0].unsupported < 0.99 else np.nan,
        value.low,
        value.high,
        gain=gain if len(changed) else Interval(0.0, 0.0, 0.0),
        confidence=confidence,
        n_steps=len(log),
        n_held_out=int(is_held.sum()),
        changes={
            states[rows[s]]: Change(
                actions[slots[chosen[s]]], int(counts[s, chosen[s]]), int(sample.n_rows[s])
            )
            for s in changed
        },
        pi=full_pi,
        counts=full_counts,
        state_labels=states,
        action_labels=actions,
        edge=intervals.edge_of(fitted[:1], extent),
    )


def _hold_out(stream_start: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Whole blocks of episodes: a third of a thousand rows, and 15% of a large log."""
    starts, n_rows = bootstrap.block_starts(stream_start), len(stream_start)
    share = np.clip(n_rows ** (-1 / 6), 0.15, 0.5)
    is_held = (np.arange(len(starts)) * share + random.random()) % 1 < share  # evenly over time
    return np.repeat(is_held, np.diff(starts, append=n_rows))


def _measure(
    sample: NumberedLog,
    taken: np.ndarray,
    chosen: np.ndarray,
    is_held: np.ndarray,
    gamma: float,
    extent: ranges.Range,
) -> list[fits.Fit]:
    """The new policy and the behaviour, on the held-out rows.

    Where those lack the new action, the behaviour's rows stand in, so the change gets no credit.
    """
    agrees = is_held & (taken == chosen[sample.here])
    is_measured = np.bincount(sample.here, agrees, len(chosen)) > 0
    counted = np.where(is_measured[sample.here], agrees, is_held)
    unmeasured = (chosen != KEEP) & ~is_measured
    return [
        fits.tabular(sample, Weights.plain(sample, counted * 1.0), gamma, extent, unmeasured),
        fits.tabular(sample, Weights.plain(sample, is_held * 1.0), gamma, extent),
    ]


def _behavior(sample: NumberedLog, taken: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The logged probabilities where each action has just one, and otherwise the frequencies."""
    table = np.where(counts.any(axis=1, keepdims=True), counts, counts.sum(axis=0)) * 1.0
    if (chances := sample.log.behavior_prob) is not None:
        stated = np.zeros(counts.shape)
        stated[sample.here, taken] = chances
        varies = np.bincount(sample.here, stated[sample.here, taken] != chances, len(counts)) > 0
        is_usable = stated.any(axis=1) & ~varies & (stated.sum(axis=1) < 1.01)
        table[is_usable] = stated[is_usable]
    return policies.uniform(table)


def _layout(
    known: Labels | None, found: np.ndarray, room: int
) -> tuple[Sequence[Hashable], np.ndarray]:
    """The labels along one axis of `pi`, and where `found` are. A number is its own position."""
    if known is not None:
        return known, found
    if found.ndim == 1 and found.dtype.kind == "i" and 0 <= found[0] <= found[-1] < room:
        return range(found[-1] + 1), found
    return tuple(labelling.as_labels(found)), np.arange(len(found))
