"""Running a policy in an environment, and keeping what happens."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from asyncrl import given_policy, policies, validation
from asyncrl.adapters import SingleEnv, masks
from asyncrl.aliases import Element, Environment, Policy
from asyncrl.frames.fields import row_layout
from asyncrl.frames.run import NOWHERE, Run, Transition
from asyncrl.jit import Records, aligned_zeros, compiled, rows
from asyncrl.loops import kernels
from asyncrl.mdp import FiniteMDP
from asyncrl.problem import Problem
from asyncrl.trajectory import Trajectory

type Chances = Callable[[Element], np.ndarray]
_COLUMNS = {"obs": "i8", "action": "i8", "reward": "f8", "next_obs": "i8", "terminated": "?"}
_ROW = np.dtype([*_COLUMNS.items(), ("first", "?")], align=True)
_CHUNK = 2**22


def record(env: Environment, policy: Policy, n_steps: int, seed: int | None = None) -> Trajectory:
    """`n_steps` of `policy` in one environment, with the probability of each action taken.

    `policy` is a table, a function, a Stable-Baselines3 model, an agent (which explores), or
    None for uniform. A known model is simulated in compiled code.
    """
    n_steps, problem = validation.count("n_steps", n_steps, low=1), Problem.of(env)
    adapter, mdp, states, actions = problem.adapter, problem.mdp, problem.states, problem.actions
    if not isinstance(adapter, SingleEnv):
        raise TypeError("record takes one environment, not a vector of them or only their spaces")
    validation.fits_in_memory(f"a log of {n_steps:,} steps", 100 * n_steps)
    random = np.random.default_rng(seed)
    if mdp is None or states is None:
        return _step_through(problem, _policy_function(problem, policy), n_steps, random)
    given = mdp.uniform_policy if policy is None else policy
    setting = (states, actions, mdp.action_mask, mdp.terminal)
    table = given_policy.as_table("policy", given, *setting, exploring=True)
    if problem.model.why_stepped:
        return _step_through(problem, table.__getitem__, n_steps, random)
    return _simulate(mdp, table, problem.episode_limit(table), n_steps, random)


@compiled
class _Recorder(NamedTuple):
    policy: Records
    log: Records
    filled: np.ndarray

    def act(self, state: int, u: float) -> int:
        return rows.quantile(self.policy[state].cumulative, u)

    def update(self, step: Transition) -> float:
        row = self.log[self.filled[0]]
        row.obs, row.action, row.reward = step.state, step.action, step.reward
        row.next_obs, row.terminated, row.first = step.next_state, step.terminated, step.first
        self.filled[0] += 1
        return 0.0


def _simulate(
    mdp: FiniteMDP, table: np.ndarray, limit: int | None, n_steps: int, random: np.random.Generator
) -> Trajectory:
    layout = row_layout({"cumulative": (mdp.n_actions,)})
    policy, log = aligned_zeros((mdp.n_states,), layout), np.zeros(n_steps, _ROW)
    policy["cumulative"] = policies.cumulative(table)
    run = Run.begin(1, random.integers(2**64, dtype=np.uint64))
    setting = (
        _Recorder(policy, log, np.zeros(1, int)),
        run,
        mdp.sampler,
        limit or kernels.NO_LIMIT,
    )
    for done in range(0, n_steps, _CHUNK):
        kernels.simulate(*setting, None, None, min(_CHUNK, n_steps - done))
    ended = np.append(log["first"][1:], run.streams["state"] == NOWHERE)
    masked = not mdp.action_mask.all()
    return Trajectory(
        **{name: log[name] for name in _COLUMNS},
        truncated=ended & ~log["terminated"],
        behavior_prob=table[log["obs"], log["action"]],
        action_mask=mdp.action_mask[log["obs"]] if masked else None,
        next_action_mask=mdp.action_mask[log["next_obs"]] if masked else None,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def _policy_function(problem: Problem, policy: Policy) -> Chances:
    actions, states = problem.actions, problem.states
    if policy is None:
        return lambda obs: np.full(actions.size, 1 / actions.size)
    if given_policy.is_plain_function(policy):
        return lambda obs: policies.tabulate("policy", policy, [obs], actions)[0]
    if states:
        legal = np.ones((states.size, actions.size), bool)
        table = given_policy.as_table(
            "policy", policy, states, actions, legal, False, exploring=True
        )
        return lambda obs: table[states.index(obs)]
    function = given_policy.as_function("policy", policy, actions, exploring=True)

    def chances(obs: Element) -> np.ndarray:
        batch = [obs] if isinstance(obs, tuple | dict) else np.asarray(obs)[None]
        return function(batch)[0]

    return chances


def _step_through(
    problem: Problem, chances_at: Chances, n_steps: int, random: np.random.Generator
) -> Trajectory:
    adapter, actions = problem.adapter, problem.actions
    assert isinstance(adapter, SingleEnv)
    env, elements, log, legal = adapter.env, actions.all_elements(), [], []
    everything = np.ones(actions.size, bool)
    obs, info = env.reset(seed=int(random.integers(2**31)))
    read_mask = adapter.mask_reader(actions)

    def legal_now(info: dict[str, Any]) -> np.ndarray:
        mask = read_mask(info.get(masks.KEY))
        return everything if mask is None else mask.copy()

    mask = legal_now(info)
    for _ in range(n_steps):
        chances = chances_at(obs)
        if mask is not everything:
            chances = policies.restricted(chances, mask)
        choice, before = int(policies.sample(chances, random)), copy.deepcopy(obs)
        obs, reward, terminated, truncated, info = env.step(elements[choice])
        move = (before, elements[choice], validation.reward(reward), copy.deepcopy(obs))
        log.append((*move, terminated, truncated, chances[choice]))
        next_mask = everything if terminated else legal_now(info)
        legal.append((mask, next_mask))
        mask = next_mask
        if terminated or truncated:
            obs, info = env.reset()
            mask = legal_now(info)
    names = (*_COLUMNS, "truncated", "behavior_prob")
    columns = dict(zip(names, map(list, zip(*log, strict=True)), strict=True))
    if any(each is not everything and not each.all() for pair in legal for each in pair):
        columns["action_mask"], columns["next_action_mask"] = map(list, zip(*legal, strict=True))
    return Trajectory(
        **columns,
        state_labels=problem.states.labels if problem.states else None,
        action_labels=actions.labels,
    )
