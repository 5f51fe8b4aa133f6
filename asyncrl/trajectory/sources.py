"""Trajectory's arguments from other libraries' containers, read without importing them."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def flatten(element: Any) -> list[Any]:
    """The numbers in one tuple or dict observation."""
    if isinstance(element, Mapping):
        element = tuple(element[key] for key in sorted(element))
    if isinstance(element, tuple):
        return [number for part in element for number in flatten(part)]
    return np.ravel(element).tolist()


def side_by_side(batch: Any) -> np.ndarray:
    """A tuple or dict of batches as one batch of rows."""
    if isinstance(batch, Mapping):
        batch = tuple(batch[key] for key in sorted(batch))
    if not isinstance(batch, tuple):
        return np.asarray(batch)
    return np.column_stack([part.reshape(len(part), -1) for part in map(side_by_side, batch)])


def from_minari(dataset: Any, probability_key: str) -> dict[str, Any]:
    return _join([_minari_episode(episode, probability_key) for episode in dataset])


def _minari_episode(episode: Any, probability_key: str) -> dict[str, Any]:
    seen, infos, n_steps = side_by_side(episode.observations), episode.infos or {}, len(episode)
    columns = {
        "obs": seen[:-1],
        "action": side_by_side(episode.actions),
        "reward": episode.rewards,
        "next_obs": seen[1:],
        "terminated": episode.terminations,
        "truncated": episode.truncations,
        "episode_start": np.arange(n_steps) == 0,
    }
    if probability_key in infos:
        columns["behavior_prob"] = infos[probability_key][-n_steps:]  # the first is the reset's
    if "action_mask" in infos:
        masks = np.asarray(infos["action_mask"])
        if len(masks) != n_steps + 1:
            raise ValueError("an episode must record an action_mask with each of its observations")
        columns |= {"action_mask": masks[:-1], "next_action_mask": masks[1:]}
    return columns


def from_replay_buffer(buffer: Any) -> dict[str, Any]:
    if not hasattr(buffer, "timeouts"):
        raise TypeError(
            f"expected a ReplayBuffer, not {type(buffer).__name__}; a RolloutBuffer will not do, "
            "since its rewards have value estimates added at time limits"
        )
    if buffer.optimize_memory_usage:
        raise ValueError(
            "with optimize_memory_usage the buffer overwrites each episode's last observation "
            "and does not record time limits: collect without it"
        )
    if not buffer.handle_timeout_termination:
        raise ValueError(
            "with handle_timeout_termination=False the buffer stores a time limit as a "
            "termination, which makes values wrong: collect with it set to True"
        )
    size = buffer.buffer_size
    order = (buffer.pos + np.arange(size)) % size if buffer.full else np.arange(buffer.pos)

    def column(stored: Any, copy: int, space: Any) -> np.ndarray:
        if isinstance(stored, Mapping):
            return side_by_side({key: column(stored[key], copy, space[key]) for key in stored})
        return stored[order, copy].reshape(len(order), *space.shape)

    streams = []
    for copy in range(buffer.n_envs):
        done, timed_out = buffer.dones[order, copy] > 0, buffer.timeouts[order, copy] > 0
        starts, cut = np.roll(done, 1), timed_out.copy()
        starts[:1] = not buffer.full  # after wrapping, the oldest row may be mid-episode
        cut[-1:] |= ~done[-1:]  # the next environment's rows do not follow on
        streams.append(
            {
                "obs": column(buffer.observations, copy, buffer.observation_space),
                "action": column(buffer.actions, copy, buffer.action_space),
                "reward": buffer.rewards[order, copy],
                "next_obs": column(buffer.next_observations, copy, buffer.observation_space),
                "terminated": done & ~timed_out,
                "truncated": cut,
                "episode_start": starts,
            }
        )
    return _join(streams)


def _join(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    if not pieces:
        raise ValueError("the dataset has no episodes")
    if any(piece.keys() != pieces[0].keys() for piece in pieces):
        raise ValueError("only some of the episodes record behaviour probabilities or masks")
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
