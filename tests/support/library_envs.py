"""Factories, wrappers, sources and opponents for the kinds gymnax, jumanji and pgx."""

import jax
import jax.numpy as jnp


class Keyed:
    """Shows the key of the reset, in halves that float32 can hold, so that the library itself can play the episode."""

    def __init__(self, env):
        self.env = env

    def reset(self, key):
        state = self.env.reset(key)
        return state.replace(info=state.info | {"key": halves(key)})

    def step(self, state, action):
        new = self.env.step(state, action)
        return new.replace(info=new.info | {"key": state.info["key"]})

    def __getattr__(self, name):
        return getattr(vars(self).get("env"), name)


def halves(key):
    return jnp.concatenate([key >> 16, key & 0xFFFF]).astype(float)


def whole(parts):
    parts = jnp.asarray(parts).astype(jnp.uint32)
    return parts[:2] << 16 | parts[2:]


def first_legal(state, key):
    return jnp.argmax(state.legal_action_mask)


def last_legal(state, key):
    return state.legal_action_mask.size - 1 - jnp.argmax(state.legal_action_mask[::-1])


def always_the_centre(state, key):
    return 4


def logits(state, key):
    return jnp.zeros(9)


def folds(state, key):
    return jnp.where(state.legal_action_mask[2], 2, jnp.argmax(state.legal_action_mask))


def folds_before_any_bet(state, key):
    return jnp.where(state._step_count == 0, 2, jnp.argmax(state.legal_action_mask))


def flattened_cartpole():
    import gymnax
    from gymnax.wrappers import FlattenObservationWrapper

    return FlattenObservationWrapper(gymnax.make("CartPole-v1")[0])


def low_gravity():
    import gymnax

    env, params = gymnax.make("Pendulum-v1")
    return env, params.replace(g=2.0, max_steps_in_episode=7)


def self_resetting_snake():
    import jumanji
    from jumanji.wrappers import AutoResetWrapper

    return AutoResetWrapper(jumanji.make("Snake-v1"))


def foragers_as_one():
    import jumanji
    from jumanji.wrappers import MultiToSingleWrapper

    return MultiToSingleWrapper(jumanji.make("LevelBasedForaging-v0", time_limit=5))


def random_moves(mask, seed):
    return jax.random.categorical(jax.random.key(seed), jnp.where(mask, 0.0, -jnp.inf))
