"""gymnax's CartPole under random actions: envspec with a draw for each episode, against gymnax's own auto-reset."""

import gymnax
import jax
from timing import load, print_rates, take_turns

STEPS = 500
POLE = {"target": "attr.length", "scale": {"uniform": [0.5, 1.5]}}


def rollout(step, state, lanes):
    """Both contenders keep what a trainer stores of each step, so that XLA can leave out none of it."""
    actions = jax.random.randint(jax.random.key(1), (STEPS, lanes), 0, 2)
    run, states = jax.jit(lambda state: jax.lax.scan(step, state, actions)), [state]

    def work():
        states.append(jax.block_until_ready(run(states.pop()))[0])
        return lanes * STEPS

    work()
    return work


def with_envspec(lanes):
    env = load({"env": {"kind": "gymnax", "id": "CartPole-v1"}, "randomize": {"pole": POLE}}).make_train(lanes)

    def step(state, action):
        state = env.step(state, action)
        return state, (state.obs, state.final_obs, state.reward, state.terminated, state.truncated)

    return rollout(step, env.reset(jax.random.key(0)), lanes)


def with_gymnax(lanes):
    env, params = gymnax.make("CartPole-v1")

    def step(carry, action):
        key, step_key = jax.random.split(carry[0])
        keys = jax.random.split(step_key, lanes)
        obs, state, reward, *ends, info = jax.vmap(env.step, (0, 0, 0, None))(keys, carry[1], action, params)
        return (key, state), (obs, info["final_observation"], reward, *ends)

    start = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), lanes), params)[1]
    return rollout(step, (jax.random.key(2), start), lanes)


def main():
    for lanes in (256, 4096):
        contenders = {"gymnax": with_gymnax(lanes), "envspec": with_envspec(lanes)}
        print_rates(f"gymnax's CartPole, {lanes} lanes", take_turns(contenders, turns=9, slices=3), "gymnax")


if __name__ == "__main__":
    main()
