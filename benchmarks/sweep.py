"""A 25-point sweep, compilation included: `envspec.evaluate` against a loop over Brax's own wrappers."""

import itertools

import jax
import jax.numpy as jnp
from brax import envs
from timing import load, seconds

import envspec

MASSES, GEARS, EPISODES, LENGTH = [0.25, 0.5, 1, 2, 4], [0.25, 0.5, 1, 2, 4], 64, 200


def policy(obs):
    return jnp.clip(obs @ jnp.array([[0.1], [2.0], [0.2], [0.3]]), -1, 1)


def with_envspec():
    terms = {
        "mass": {"target": "body.mass", "select": "pole", "scale": 1},
        "gear": {"target": "actuator.gear", "scale": 1},
    }
    spec = {"env": {"kind": "brax", "id": "inverted_pendulum"}, "episode": {"length": LENGTH}, "randomize": terms}
    pipeline = load(spec | {"eval": {"grid": {"sweep": {"mass": MASSES, "gear": GEARS}}}})
    return envspec.evaluate(pipeline, jax.jit(policy), EPISODES, variants=["grid"])


def stock_point(mass, gear):
    env = envs.get_environment("inverted_pendulum", backend="mjx")
    env.sys = env.sys.replace(body_mass=env.sys.body_mass.at[2].mul(mass), actuator_gear=env.sys.actuator_gear * gear)
    env = envs.training.EvalWrapper(envs.training.wrap(env, episode_length=LENGTH))

    def rollout(keys):
        state = jax.lax.fori_loop(0, LENGTH, lambda _, state: env.step(state, policy(state.obs)), env.reset(keys))
        return state.info["eval_metrics"].episode_metrics["reward"].mean()

    return float(jax.jit(rollout)(jax.random.split(jax.random.PRNGKey(0), EPISODES)))


if __name__ == "__main__":
    ours = seconds(with_envspec)
    theirs = seconds(lambda: list(itertools.starmap(stock_point, itertools.product(MASSES, GEARS))))
    print(
        f"25 points: envspec {ours:.0f} s, a loop over stock wrappers {theirs:.0f} s: {theirs / ours:.1f} times as fast"
    )
