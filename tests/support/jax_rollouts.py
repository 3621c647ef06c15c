"""A scanned rollout, for the tests of the JAX engine and for the processes that they start."""

import jax
import jax.numpy as jnp

STEPS = 40


def rollout(env, key, steps=STEPS):
    def step(state, _):
        state = env.step(state, jnp.zeros((len(state.reward), env.action_size)))
        return state, (state.obs, state.final_obs, state.terminated, state.truncated, state.params)

    return jax.lax.scan(step, env.reset(key), length=steps)
