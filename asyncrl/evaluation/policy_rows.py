"""A policy in any of its forms, as a row of probabilities for each observation of a log."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrl import given_policy, policies, validation
from asyncrl.aliases import Policy
from asyncrl.evaluation.numbered_log import NumberedLog
from asyncrl.files import labels
from asyncrl.spaces import Numbering
from asyncrl.trajectory import labelling
from asyncrl.trajectory.labelling import Unnumbered

LOGGED = "logged"
_BLOCK = 2**16  # observations per call of a policy


class PolicyRows(NamedTuple):
    """A policy at each of a log's places. A row is 0 where it gives no action."""

    table: np.ndarray
    taken: np.ndarray  # the column of each logged action
    actions: Sequence[Hashable]


def of_policy(sample: NumberedLog, name: str, policy: Policy, exploring: bool) -> PolicyRows:
    log, acted = sample.log, sample.n_rows > 0
    if isinstance(policy, str):
        raise ValueError(f"{name} must be a policy or {LOGGED!r}, not {policy!r}")
    if hasattr(policy, "to_dict") and np.ndim(policy) == 1:
        policy = policy.to_dict()  # a pandas Series goes by its index
    if given_policy.is_plain_function(policy):
        answers = [policy(obs) for obs in sample.observations(sample.places[acted])]
        if _are_labels(sample, answers):
            return _by_label(
                sample, name, dict(zip(sample.names(sample.places[acted]), answers, strict=True))
            )
        _require_numbered(name, log.action_labels, "probabilities")
        actions = sample.actions or _actions_of_answers(sample, answers)
        rows = policies.tabulate(name, lambda answer: answer, answers, actions)
    elif isinstance(policy, Mapping):
        return _by_label(sample, name, policy)
    elif _has_other_labels(sample, policy):
        return _by_label(sample, name, _agent_by_label(policy, exploring))
    else:
        for known in (log.state_labels, log.action_labels):
            _require_numbered(name, known, "an array, or an agent without labels,")
        rows, actions = _rows(sample, name, policy, exploring)
    table = np.zeros((len(acted), rows.shape[1]))
    table[acted] = rows
    if log.action_mask is not None and given_policy.heeds_masks(policy):
        legal = np.ones(table.shape, bool)
        legal[sample.here] = validation.shaped(
            "action_mask", log.action_mask, (len(log), rows.shape[1])
        )
        table[acted] = policies.restricted(rows, legal[acted])
    taken = validation.indices("action", actions.indices(log.action).reshape(-1), rows.shape[1])
    named = log.action_labels or ()
    return PolicyRows(table, taken, [*named, *range(len(named), rows.shape[1])])


def _rows(
    sample: NumberedLog, name: str, policy: Policy, exploring: bool
) -> tuple[np.ndarray, Numbering]:
    """A table's or an agent's probabilities, at the places where an action was taken."""
    places, states, actions = sample.places[sample.n_rows > 0], sample.states, sample.actions
    if actions is None or (states is None and not given_policy.has_spaces(policy)):
        states, actions = _numberings_of_table(sample, name, validation.floats(name, policy))
    if states is None:
        function = given_policy.as_function(name, policy, actions, exploring)
        blocks = np.array_split(places, -(-len(places) // _BLOCK))
        return np.concatenate([function(block) for block in blocks]), actions
    legal, needed = np.ones((states.size, actions.size), bool), states.indices(places).ravel()
    ignored = np.bincount(needed, minlength=len(legal)) == 0
    table = given_policy.as_table(name, policy, states, actions, legal, ignored, exploring)
    return table[needed], actions


def _has_other_labels(sample: NumberedLog, policy: Policy) -> bool:
    """Whether it is an agent of the same model, with the labels in another order."""
    problem = getattr(policy, "problem", None)
    if problem is None or problem.states is None or sample.states is None or sample.actions is None:
        return False
    pairs = (problem.states, sample.states), (problem.actions, sample.actions)
    return any(one.labels and other.labels and one.labels != other.labels for one, other in pairs)


def _agent_by_label(agent: Policy, exploring: bool) -> dict[Hashable, dict[Hashable, float]]:
    states, actions = agent.problem.states, agent.problem.actions
    rows = agent.action_probabilities(np.arange(states.size), exploring)
    names = actions.names(range(actions.size))
    entries = (dict(zip(names, row, strict=True)) for row in rows.tolist())
    return dict(zip(states.names(range(states.size)), entries, strict=True))


def _by_label(sample: NumberedLog, name: str, policy: Mapping[Hashable, Any]) -> PolicyRows:
    log, states = sample.log, sample.names(sample.places)
    if not sample.is_discrete:
        raise ValueError(f"{name} cannot be a dict, since the log's states are continuous")
    if _counts_from_zero(list(policy), log.state_labels):
        states = sample.places.tolist()
    given = list(dict.fromkeys(a for answer in policy.values() for a in policies.choices(answer)))
    if log.action_labels is None:
        found, taken = labelling.distinct(log.action)
        actions = labelling.as_labels(found)
    else:
        taken, actions = log.action, list(log.action_labels)
    columns = list(range(len(actions))) if _counts_from_zero(given, log.action_labels) else actions
    for kind, ours, theirs in (("state", states, list(policy)), ("action", columns, given)):
        is_alien = (labels.find(theirs, ours) < 0).all()
        if is_alien and (kind == "state" or labelling.is_text(ours) != labelling.is_text(theirs)):
            raise ValueError(
                f"{name} has the {kind}s {labels.listing(theirs)}, and the log has "
                f"{labels.listing(ours)}: name them alike, or pass the model as env"
            )
    if (
        sample.actions
        and log.state_labels
        and not _counts_from_zero(list(policy), log.state_labels)
    ):
        labels.positions(f"{name} has the state", policy, log.state_labels)
    others = [a for a, place in zip(given, labels.find(given, columns), strict=True) if place < 0]
    table = policies.from_dict(name, policy, list(policy), columns + others)
    rows = labels.find(states, list(policy))
    return PolicyRows(table[rows] * (rows >= 0)[:, None], taken, actions + others)


def _counts_from_zero(given: Sequence[Hashable], known: Sequence[Hashable] | None) -> bool:
    """Whether a dict counts from 0, as a recording does, in spite of the recording's labels."""
    if known is None or isinstance(known, Unnumbered):
        return False
    if not labelling.are_whole(given):
        return False
    return (0 in given and 0 not in known) or not any(type(label) is int for label in known)


def _are_labels(sample: NumberedLog, answers: list[Any]) -> bool:
    """Whether a function's answers name actions, rather than number them or give probabilities."""
    first = answers[0]
    if isinstance(first, Mapping | str) or labelling.is_text([first]):
        return True
    is_named = sample.acts_by_label or (
        sample.actions is None and sample.log.action.dtype.kind == "f"
    )
    return is_named and sample.is_discrete and np.ndim(first) == 0


def _require_numbered(name: str, known: Sequence[Hashable] | None, form: str) -> None:
    if isinstance(known, Unnumbered):
        raise ValueError(
            f"the log names {labels.listing(known)} in no particular order, so {form} cannot be "
            f"matched to them: give {name} as a dict by label, or pass the model as env"
        )


def _actions_of_answers(sample: NumberedLog, answers: list[Any]) -> Numbering:
    """As many as the log and the policy between them show."""
    if sample.log.action.ndim > 1:
        raise ValueError("these actions have several parts: pass env, which numbers them")
    if np.ndim(answers[0]):
        return Numbering.up_to(np.size(answers[0]), "action")
    numbers = np.append(validation.finite("the policy's action", answers), sample.log.action)
    return _actions_among(numbers, len(answers))


def _numberings_of_table(
    sample: NumberedLog, name: str, table: np.ndarray
) -> tuple[Numbering, Numbering]:
    log = sample.log
    if (
        table.ndim not in (1, 2)
        or not table.size
        or log.obs.size != len(log)
        or not sample.is_discrete
    ):
        raise ValueError(
            f"a table as {name} needs a row per state, and states that are numbers: "
            "pass env, which says how to number them, or a function"
        )
    states = Numbering.up_to(len(table), "obs")
    if table.ndim == 2:
        return states, Numbering.up_to(table.shape[1], "action")
    return states, _actions_among(np.append(validation.finite(name, table), log.action), len(table))


def _actions_among(numbers: np.ndarray, n_states: int) -> Numbering:
    size = int(numbers.max()) + 1
    validation.fits_in_memory(f"a policy with {size:,} actions", 64.0 * size * n_states)
    return Numbering.up_to(max(size, 1), "action")
