"""The kinds of policy that users pass: a table, a dict, a function, an agent, or an SB3 model."""

import copy
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from asyncrl import policies, validation
from asyncrl.aliases import Policy
from asyncrl.integrations import sb3_policy as sb3
from asyncrl.spaces import Numbering


def is_agent(policy: Policy) -> bool:
    return hasattr(policy, "action_probabilities")


def has_spaces(policy: Policy) -> bool:
    return is_agent(policy) or sb3.is_policy(policy)


def is_plain_function(policy: Policy) -> bool:
    return callable(policy) and not sb3.is_policy(policy)


def heeds_masks(policy: Policy) -> bool:
    """Whether it is meant to be played among the legal actions, and may not know them yet."""
    return is_agent(policy) or sb3.is_maskable(policy)


def as_function(
    name: str, policy: Policy, actions: Numbering, exploring: bool
) -> Callable[[Any], np.ndarray]:
    """A function from a batch of observations to a table, untouched by later learning."""
    if is_agent(policy):
        frozen = copy.copy(policy)
        return lambda batch: frozen.action_probabilities(batch, exploring)
    if sb3.is_policy(policy):
        return sb3.action_probabilities(policy, exploring)
    if not callable(policy):
        raise TypeError(f"{name} cannot be a table here: pass a function of the observation")
    return lambda batch: policies.tabulate(name, policy, batch, actions)


def as_table(
    name: str,
    policy: Policy,
    states: Numbering,
    actions: Numbering,
    legal: np.ndarray,
    ignored: np.ndarray | bool,
    exploring: bool,
) -> np.ndarray:
    is_masked_here = heeds_masks(policy)
    if is_agent(policy):
        if policy.problem.states:
            states.check_labels(policy.problem.states, f"the agent given as {name}")
        actions.check_labels(policy.problem.actions, f"the agent given as {name}")
        policy = policy.action_probabilities(states.elements(np.arange(states.size)), exploring)
    elif sb3.is_policy(policy):
        # It one-hot encodes its input, so a batch of all states would be quadratic in size.
        function, numbers = sb3.action_probabilities(policy, exploring), np.arange(states.size)
        blocks = np.array_split(numbers, -(-states.size // 256))
        policy = np.concatenate([function(states.elements(block)) for block in blocks])
    elif callable(policy):
        needed = ~np.broadcast_to(ignored, states.size)
        observations = list(itertools.compress(states.all_elements(), needed))
        rows = policies.tabulate(name, policy, observations, actions)
        policy = np.zeros(legal.shape)
        policy[needed] = rows
    elif np.shape(policy) == (states.size,):
        policy = actions.indices(policy)
    if is_masked_here:
        policy = policies.restricted(validation.shaped(name, policy, legal.shape), legal)
    if not isinstance(policy, Mapping):
        return policies.as_table(name, policy, legal, ignored)
    state_labels, action_labels = (each.names(range(each.size)) for each in (states, actions))
    return policies.as_table(
        name, policy, legal, ignored, state_labels=state_labels, action_labels=action_labels
    )
