"""A trained Stable-Baselines3 model as a policy."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrl.aliases import Element, Policy
from asyncrl.policies import deterministic
from asyncrl.wrappers import inherits


def is_policy(value: object) -> bool:
    kinds = ("base_class.BaseAlgorithm", "policies.BasePolicy")
    return any(inherits(value, f"stable_baselines3.common.{kind}") for kind in kinds)


def is_maskable(model: Policy) -> bool:
    kind = "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy"
    return is_policy(model) and inherits(getattr(model, "policy", model), kind)


def action_probabilities(model: Policy, exploring: bool) -> Callable[[Element], np.ndarray]:
    """A frozen copy of the policy, as a function of a batch. DQN is greedy unless `exploring`."""
    import torch

    policy = getattr(model, "policy", model)
    outputs = vars(getattr(policy, "action_dist", policy))  # they hold a graph, and won't copy
    stale = {id(outputs[key]): None for key in ("distribution", "distributions") if key in outputs}
    frozen: Any = copy.deepcopy(policy, stale)
    frozen.set_training_mode(False)
    epsilon = getattr(model, "exploration_rate", 0.0) if exploring else 0.0
    normalise = _normaliser(model)

    def probabilities(observations: Element) -> np.ndarray:
        tensor, _ = frozen.obs_to_tensor(normalise(observations))
        with torch.no_grad():
            if not hasattr(frozen, "get_distribution"):  # DQN and QRDQN
                best = frozen._predict(tensor, deterministic=True).cpu().numpy()
                n_actions = int(frozen.action_space.n)
                return (1 - epsilon) * deterministic(best, n_actions) + epsilon / n_actions
            table = functools.reduce(_joint, _parts(frozen.get_distribution(tensor)))
        return table / table.sum(axis=1, keepdims=True)

    return probabilities


def _normaliser(model: Policy) -> Callable[[Element], Element]:
    """What VecNormalize did to the observations in training, with its present statistics."""
    wrapper = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    if wrapper is None or not wrapper.norm_obs:
        return lambda observations: observations
    frozen = object.__new__(type(wrapper))  # a real copy would need an environment
    vars(frozen).update(vars(wrapper), obs_rms=copy.deepcopy(wrapper.obs_rms))
    return frozen.normalize_obs


def _parts(output: Any) -> list[np.ndarray]:
    """A table of probabilities for each part of the action."""
    parts = vars(output).get("distributions") or output.distribution
    if type(parts).__name__ == "Bernoulli":
        ones = parts.probs.cpu().double().numpy()
        return [np.column_stack([1 - column, column]) for column in ones.T]
    listed = parts if isinstance(parts, list) else [parts]
    return [part.probs.cpu().double().numpy() for part in listed]


def _joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)
