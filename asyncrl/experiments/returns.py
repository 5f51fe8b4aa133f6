"""The return of what an agent has learned, without exploration: exact, or from test episodes."""

import copy
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from asyncrl import exact, policies, validation, wrappers
from asyncrl.adapters import SingleEnv, Vector, masks
from asyncrl.agents import Agent
from asyncrl.aliases import Element
from asyncrl.mdp import FiniteMDP
from asyncrl.problem import Problem

_LONGEST_EPISODE = 1000  # where there is no time limit, since a greedy policy may loop for ever
type Chooser = Callable[[Element, np.ndarray | None], np.ndarray]


class PolicyReturn:
    """Undiscounted. The policy is the greedy one, or the target of a prediction learner.

    One of these serves the runs of one setting. Test episodes are played in an environment of
    their own, which `make_problem` gives, so they change nothing in the run.
    """

    def __init__(self, make_problem: Callable[[], Problem], n_episodes: int, predicts: bool):
        self._make_problem, self._n_episodes, self._predicts = make_problem, n_episodes, predicts
        self._tested: Problem | None = None
        self._latest: tuple[Agent | None, float] = (None, math.nan)
        self._solved: tuple[FiniteMDP | None, bytes, float] = (None, b"", math.nan)  # by policy

    def __call__(self, agent: Agent, seed: int) -> float:
        if self._predicts and self._latest[0] is agent:  # a target does not change
            return self._latest[1]
        mdp, limit = agent.problem.model.mdp, agent.problem.model.time_limit or _LONGEST_EPISODE
        earned = self._played(agent, seed) if mdp is None else self._exact(agent, mdp, limit)
        self._latest = agent, earned
        return earned

    def _exact(self, agent: Agent, mdp: FiniteMDP, limit: int) -> float:
        policy = agent.frame.policy(agent.frame.snapshot())
        if not self._predicts:
            policy = policies.deterministic(policy.argmax(axis=1), mdp.n_actions)
        if self._solved[:2] != (key := (mdp, policy.tobytes())):
            self._solved = (*key, exact.episode_return(mdp, policy, limit))
        return self._solved[2]

    def _played(self, agent: Agent, seed: int) -> float:
        self._tested = self._tested or self._make_problem()
        adapter, random = self._tested.adapter, np.random.default_rng([seed, agent.num_timesteps])
        _copy_normalization(agent.env, adapter.env)

        def choose(obs: Element, allowed: np.ndarray | None) -> np.ndarray:
            with np.errstate(invalid="ignore"):  # a copy that has ended may allow nothing
                if self._predicts:
                    return policies.sample(agent.frame.probabilities(obs, False, allowed), random)
                return agent.frame.most_likely(obs, allowed)

        play = _play_vector if isinstance(adapter, Vector) else _play
        is_repeatable = play is _play and agent.frame.has_states and not self._predicts
        chooser = _remembered(choose) if is_repeatable else choose
        seeds = random.integers(2**31, size=math.ceil(self._n_episodes / adapter.n_envs)).tolist()
        return float(np.mean([play(self._tested, chooser, each) for each in seeds]))


def _play(problem: Problem, choose: Chooser, seed: int) -> float:
    adapter, elements, total = problem.adapter, problem.actions.all_elements(), 0.0
    assert isinstance(adapter, SingleEnv)
    obs, info = adapter.env.reset(seed=seed)
    read_mask = adapter.mask_reader(problem.actions)
    for _ in range(_time_limit(problem)):
        action = elements[int(choose(obs, read_mask(info.get(masks.KEY))))]
        obs, reward, terminated, truncated, info = adapter.env.step(action)
        total += validation.reward(reward)
        if terminated or truncated:
            break
    return total


def _play_vector(problem: Problem, choose: Chooser, seed: int) -> float:
    """The first episode of each copy. Taking whichever end first would favour short ones."""
    adapter = problem.adapter
    assert isinstance(adapter, Vector)
    (obs, infos), going, total = adapter.reset(seed), np.ones(adapter.n_envs, bool), 0.0
    read_masks = adapter.mask_reader(problem.actions)
    for _ in range(_time_limit(problem)):
        chosen = choose(obs, read_masks(adapter.reported_masks(infos)[0]))
        outcome = adapter.step(adapter.batch_actions(problem.actions, chosen))
        obs, infos = outcome.obs, outcome.infos
        total += np.sum(outcome.rewards, where=going, dtype=float)
        going &= ~(outcome.terminated | outcome.truncated)
        if not going.any():
            break
    return total / adapter.n_envs


def _remembered(choose: Chooser) -> Chooser:
    choices: dict[Hashable, np.ndarray] = {}

    def recall(obs: Element, allowed: np.ndarray | None) -> np.ndarray:
        if not isinstance(obs, int | np.integer):
            return choose(obs, allowed)
        if (key := (obs, None if allowed is None else allowed.tobytes())) not in choices:
            choices[key] = choose(obs, allowed)
        return choices[key]

    return recall


def _time_limit(problem: Problem) -> int:
    adapter = problem.adapter
    limits = [*map(wrappers.time_limit, adapter.copies)] or adapter.attribute("_max_episode_steps")
    return max((limit or _LONGEST_EPISODE for limit in limits), default=_LONGEST_EPISODE)


def _copy_normalization(source: Any, target: Any) -> None:
    """A policy learned on normalised observations must be shown them on the same scale."""
    for name in vars(source).keys() & {"obs_rms", "return_rms"}:
        setattr(target, name, copy.deepcopy(getattr(source, name)))
    if "norm_reward" in vars(source):  # Stable-Baselines3 tests on the rewards as they are
        target.norm_reward = target.training = False
    for name in ("env", "venv"):
        if hasattr(vars(source).get(name), "step"):
            _copy_normalization(getattr(source, name), getattr(target, name))
    for pair in zip(*(vars(each).get("envs", ()) for each in (source, target)), strict=True):
        _copy_normalization(*pair)
