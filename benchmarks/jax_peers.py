"""The same rules in tuned JAX: float64, uniforms drawn in bulk, one row read and written a step."""

import os

os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
)

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def row_of(table, index):
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def draw(cumulative, u):
    return jnp.sum(cumulative[:-1] <= u)


def packed_model(mdp):
    """A row per pair of a Garnet: cumulative probabilities, successors and the reward."""
    lists, n_pairs = mdp.transitions, mdp.R.size
    columns = (lists.probabilities.reshape(n_pairs, -1).cumsum(axis=1), lists.next_states, mdp.R)
    return jnp.asarray(np.hstack([column.reshape(n_pairs, -1) for column in columns]))


def transition(model, pair, u):
    row, width = row_of(model, pair), model.shape[1] // 2
    return row[width + draw(row[:width], u)].astype(jnp.int64), row[-1]


def power_law(law, n):
    return law.initial * (law.offset / (law.offset + n - 1)) ** law.exponent


def runner(step, start, n_steps, n_seeds=None):
    """A function that learns `n_steps` from `start`, for one seed or under `vmap`."""

    def scan(uniforms):
        return jax.lax.scan(lambda carry, u: (step(carry, u), None), start, uniforms)[0]

    compiled = jax.jit(scan if n_seeds is None else jax.vmap(scan))
    shape = (n_steps, 2) if n_seeds is None else (n_seeds, n_steps, 2)
    random = np.random.default_rng(0)
    return lambda: jax.block_until_ready(compiled(random.random(shape)))


def tabular(agent, n_steps, n_seeds=None):
    """The actor-critic, or Q-learning if `agent` has no actor. A row is Q, π and visits."""
    mdp, steps, epsilon = agent.problem.mdp, agent.step_sizes, agent.epsilon
    model, A = packed_model(mdp), mdp.n_actions

    def step(carry, u):
        table, state, row = carry
        Q, pi, visits = row[:A], row[A : 2 * A], row[2 * A :]
        action = draw(jnp.cumsum((1 - epsilon) * pi + epsilon / A), u[0])
        next_state, reward = transition(model, state * A + action, u[1])
        ahead, taken = row_of(table, next_state), jnp.arange(A) == action
        visits = visits + taken
        has_actor = "actor_step" in steps
        value = jnp.sum(ahead[:A] * ahead[A : 2 * A]) if has_actor else ahead[:A].max()
        delta = reward + mdp.gamma * value - Q[action]
        new_Q = Q + taken * power_law(steps["critic_step"], visits[action]) * delta
        if has_actor:
            best = Q.max() == Q
            pi = pi + power_law(steps["actor_step"], visits.sum()) * (best / best.sum() - pi)
        else:
            pi = (new_Q.max() == new_Q) / jnp.sum(new_Q.max() == new_Q)
        row = jnp.concatenate([new_Q, pi, visits])
        table = jax.lax.dynamic_update_slice(
            table, row[None], (state, 0), allow_negative_indices=False
        )
        return table, next_state, row_of(table, next_state)

    table = jnp.asarray(np.hstack([agent.Q, agent.pi, agent.visits]))
    return runner(step, (table, jnp.int64(0), table[0]), n_steps, n_seeds)


def linear(agent, n_steps):
    """TDC, or TD if `agent` has no w. The result begins with θ."""
    mdp, steps = agent.problem.mdp, agent.effective_steps
    model, A, Phi = packed_model(mdp), mdp.n_actions, jnp.asarray(agent.features)
    behavior = agent.behavior_policy
    policies = jnp.asarray(np.hstack([behavior.cumsum(axis=1), agent.target_policy / behavior]))

    def step(carry, u):
        theta, w, state, n = carry
        row = row_of(policies, state)
        action = draw(row[:A], u[0])
        next_state, reward = transition(model, state * A + action, u[1])
        phi, next_phi, rho = row_of(Phi, state), row_of(Phi, next_state), row[A + action]
        delta = reward + jnp.sum((mdp.gamma * next_phi - phi) * theta)
        alpha = power_law(steps["theta_step"], n)
        if "w_step" not in steps:
            return theta + alpha * rho * delta * phi, w, next_state, n + 1
        predicted = jnp.sum(phi * w)
        theta = theta + alpha * rho * (delta * phi - mdp.gamma * predicted * next_phi)
        w = w + power_law(steps["w_step"], n) * (rho * delta - predicted) * phi
        return theta, w, next_state, n + 1

    zeros = jnp.zeros(Phi.shape[1])
    return runner(step, (zeros, zeros, jnp.int64(0), jnp.float64(1)), n_steps)
