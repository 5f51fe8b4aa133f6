"""Running a policy in an environment, and keeping what happens."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asyncrl import policies, spaces, validation
from asyncrl.agents import given_policy
from asyncrl.aliases import Element, Environment, Policy
from asyncrl.jit import Records, aligned_zeros, compiled, rows
from asyncrl.jit.lanes import padded
from asyncrl.loops.kernels import NOWHERE, Run, Transition
from asyncrl.loops.simulated import Simulator
from asyncrl.loops.stepped import mask_reader
from asyncrl.loops.world import World
from asyncrl.mdp import FiniteMDP
from asyncrl.trajectory import Trajectory

Chances = Callable[[Element], np.ndarray]
_COLUMNS = {"obs": "i8", "action": "i8", "reward": "f8", "next_obs": "i8", "terminated": "?"}
_ROW = np.dtype([*_COLUMNS.items(), ("first", "?")], align=True)
_CHUNK = 2**22


def record(env: Environment, policy: Policy, n_steps: int, seed: int | None = None) -> Trajectory:
    """`n_steps` of `policy` in one environment, with the probability of each action taken.

    `policy` is a table, a function, a Stable-Baselines3 model, an agent (which explores), or
    None for uniform. A known model is simulated in compiled code.
    """
    n_steps, world = validation.count("n_steps", n_steps, low=1), World(env)
    if world.is_vector or not world.can_step:
        raise TypeError("record takes one environment, not a vector of them or only their spaces")
    validation.fits_in_memory(f"a log of {n_steps:,} steps", 100 * n_steps)
    actions, random = spaces.Numbering(world.action_space, "action"), np.random.default_rng(seed)
    if world.mdp is None:
        chances_at = _policy_function(world, policy, actions)
        return _step_through(world, chances_at, actions, n_steps, random)
    mdp, states = world.mdp, spaces.Numbering(world.observation_space, "obs")
    given = mdp.uniform_policy if policy is None else policy
    setting = (states, actions, mdp.action_mask, mdp.terminal)
    table = given_policy.as_table("policy", given, *setting, exploring=True)
    if world.obstacle:
        return _step_through(world, table.__getitem__, actions, n_steps, random)
    return _simulate(mdp, table, world.horizon(table), n_steps, random)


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
    layout = np.dtype([("cumulative", np.float64, padded(mdp.n_actions))], align=True)
    policy, log = aligned_zeros((mdp.n_states,), layout), np.zeros(n_steps, _ROW)
    policy["cumulative"] = 1
    policy["cumulative"][:, : mdp.n_actions] = policies.cumulative(table)
    run = Run.begin(1, random.integers(2**64, dtype=np.uint64))
    simulator = Simulator(_Recorder(policy, log, np.zeros(1, int)), run, mdp, limit)
    for done in range(0, n_steps, _CHUNK):
        simulator.advance(min(_CHUNK, n_steps - done))
    ended = np.append(log["first"][1:], run.streams["state"] == NOWHERE)
    masked = not mdp.action_mask.all()
    return Trajectory(
        **{name: log[name] for name in _COLUMNS},
        truncated=ended & ~log["terminated"],
        behavior_prob=table[log["obs"], log["action"]],
        action_mask=mdp.action_mask[log["obs"]] if masked else None,
        next_action_mask=mdp.action_mask[log["next_obs"]] if masked else None,
    )


def _policy_function(world: World, policy: Policy, actions: spaces.Numbering) -> Chances:
    if policy is None:
        return lambda obs: np.full(actions.size, 1 / actions.size)
    if given_policy.is_plain_function(policy):
        return lambda obs: policies.tabulate("policy", policy, [obs], actions)[0]
    if spaces.is_finite(world.observation_space):
        states = spaces.Numbering(world.observation_space, "obs")
        legal = np.ones((states.size, actions.size), bool)
        table = given_policy.as_table(
            "policy", policy, states, actions, legal, False, exploring=True
        )
        return lambda obs: table[states.index(obs)]
    function = given_policy.as_function("policy", policy, actions, exploring=True)
    return lambda obs: function(np.asarray(obs)[None])[0]


def _step_through(
    world: World,
    chances_at: Chances,
    actions: spaces.Numbering,
    n_steps: int,
    random: np.random.Generator,
) -> Trajectory:
    env, elements, log, masks = world.env, actions.all_elements(), [], []
    obs, info = env.reset(seed=int(random.integers(2**31)))
    read_mask = mask_reader(env, info)
    for _ in range(n_steps):
        chances = chances_at(obs)
        if read_mask:
            masks.append(validation.flags("action_mask", read_mask(info), chances.shape).copy())
            chances = policies.restricted(chances, masks[-1])
        choice, before = int(policies.sample(chances, random)), copy.copy(obs)
        obs, reward, terminated, truncated, info = env.step(elements[choice])
        move = (before, elements[choice], reward, copy.copy(obs))
        log.append((*move, terminated, truncated, chances[choice]))
        if terminated or truncated:
            obs, info = env.reset()
    names = (*_COLUMNS, "truncated", "behavior_prob")
    columns = dict(zip(names, map(list, zip(*log, strict=True)), strict=True))
    return Trajectory(**columns, action_mask=masks if masks and not np.all(masks) else None)
