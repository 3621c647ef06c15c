"""What a curriculum costs of a step, on the cheapest envs of both engines and on a bare model."""

import jax
import jax.numpy as jnp
import numpy as np
from host_engine import started, stepping
from timing import ROOT, print_rates, take_turns

import envspec


def pipelines(name, paths, steps_in_ramp):
    """The schedule and the adaptive levels keep moving throughout, which is when they cost most."""
    ramp = {"of": paths, "schedule": [{"step": 0, "level": 0.5}, {"step": steps_in_ramp, "level": 1}]}
    adaptive = {"of": paths, "level": 0.5, "adaptive": {"above": 0, "step": 0.002}}
    plain = {"of": paths, "level": 0.5}
    spec, entries = ROOT / f"examples/{name}.yaml", {"by hand": plain, "schedule": ramp, "adaptive": adaptive}
    return {"none": envspec.load(spec)} | {
        key: envspec.load(spec, {"curriculum.c": each}) for key, each in entries.items()
    }


def on_host(pipeline, lanes, steps):
    env = pipeline.make_train(lanes)
    env.action_space.seed(0)
    return stepping(started(env), np.stack([env.action_space.sample() for _ in range(100)]), steps)


def on_jax(pipeline, lanes, steps):
    env = pipeline.make_train(lanes)
    action, states = jnp.zeros((lanes, env.action_size)), [env.reset(jax.random.key(0))]
    run = jax.jit(lambda state: jax.lax.fori_loop(0, steps, lambda _, state: env.step(state, action), state))

    def work():
        states.append(jax.block_until_ready(run(states.pop())))
        return lanes * steps

    work()
    return work


def main():
    for name, paths, make, lanes, steps in [
        ("cartpole", ["cart_mass", "observations.policy.cart.noise"], on_host, 64, 20),
        ("hopper_task", ["start.pose", "start.speed"], on_host, 256, 2),
        ("cartpole_balance", ["pole_mass"], on_jax, 256, 100),
    ]:
        contenders = {key: make(each, lanes, steps) for key, each in pipelines(name, paths, 2e6).items()}
        print_rates(f"{name}, {lanes} lanes", take_turns(contenders, turns=9, slices=15), "none")


if __name__ == "__main__":
    main()
