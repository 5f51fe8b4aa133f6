"""How much more or less often a policy takes each logged action than the behaviour did."""

from typing import NamedTuple

import numpy as np

from asyncrl.aliases import Policy
from asyncrl.evaluation import policy_rows
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.evaluation.policy_rows import LOGGED, PolicyRows
from asyncrl.trajectory.log import MISSING_PROBABILITIES


class Weights(NamedTuple):
    rho: np.ndarray  # of each row
    missing: np.ndarray  # of each place: the share of the policy that its rows cannot stand for
    is_complete: np.ndarray  # of each place: whether it shows all that the behaviour does there
    policy: PolicyRows | None = None

    def gap(self, sample: NumberedLog, place: int) -> str:
        [name] = sample.names(sample.places[[place]])
        if self.policy is None or not sample.n_rows[place]:
            return f"what follows state {name}"
        untried = self.policy.table[place].copy()
        if not untried.any():
            return f"state {name}, where the policy gives no action"
        untried[self.policy.taken[sample.here == place]] = 0
        return f"action {self.policy.actions[untried.argmax()]} in state {name}"

    @classmethod
    def plain(cls, sample: NumberedLog, rho: np.ndarray) -> Weights:
        return cls(rho, np.zeros(len(sample.places)), np.zeros(len(sample.places), bool))


def _behavior_chances(sample: NumberedLog, behavior: Policy) -> np.ndarray:
    """The probability of each logged action."""
    if behavior is None:
        if sample.log.behavior_prob is None:
            raise ValueError(MISSING_PROBABILITIES)
        return sample.log.behavior_prob
    table, taken, _ = policy_rows.of_policy(sample, "behavior_policy", behavior, exploring=True)
    chances = table[sample.here, taken]
    if not chances.all():
        raise ValueError(f"behavior_policy never takes the action logged in row {chances.argmin()}")
    return chances


def of_policy(sample: NumberedLog, name: str, policy: Policy, behavior: Policy) -> Weights:
    if isinstance(policy, str) and policy == LOGGED:
        return Weights.plain(sample, np.ones(len(sample.log)))
    table, taken, _ = rows = policy_rows.of_policy(sample, name, policy, exploring=False)
    chances = _behavior_chances(sample, behavior)
    pairs = sample.here * table.shape[1] + taken
    rho = table.ravel()[pairs] / chances
    tries = np.bincount(pairs, minlength=table.size).reshape(table.shape)
    shown = np.bincount(pairs, chances, table.size).reshape(table.shape) / np.maximum(tries, 1)
    # What the behaviour left untried by chance is noise, not a gap, up to the weights seen there.
    is_complete = shown.sum(axis=1) > 1 - 1e-6
    has_choice = (tries > 0).sum(axis=1) > 1
    once = ((tries == 1).sum(axis=1) + 1) * has_choice  # Good and Turing's estimate
    by_chance = np.where(is_complete, once / np.maximum(sample.n_rows, 1), 1 - shown.sum(axis=1))
    heaviest = (table / np.where(tries > 0, shown, np.inf)).max(axis=1)
    missing = (table * (tries == 0)).sum(axis=1) - by_chance * heaviest
    return Weights(rho, np.where(missing > 1e-5, np.minimum(missing, 1), 0), is_complete, rows)
