"""Ten times the lanes, ten times the steps, and a million steps: time and memory on both engines."""

import resource
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
from timing import ROOT, ratio, take_turns

import envspec


def on_host(pipeline, lanes, steps):
    def run():
        env = pipeline.make_train(lanes)
        env.reset(seed=0)
        for step in range(steps):
            env.step(np.full(lanes, step % 2))

    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return run, peak


def on_jax(pipeline, lanes, steps):
    env, action = pipeline.make_train(lanes), jnp.zeros((lanes, 1))
    state = env.reset(jax.random.key(0))
    run = (
        jax.jit(lambda state: jax.lax.fori_loop(0, steps, lambda _, state: env.step(state, action), state))
        .lower(state)
        .compile()
    )
    memory = run.memory_analysis()
    return lambda: jax.block_until_ready(run(state)), memory.temp_size_in_bytes + memory.output_size_in_bytes


def once(run):
    def work():
        run()
        return 1

    return work


def growth(step, calls):
    """Megabytes that the process gains after the first tenth of the calls."""
    for call in range(calls):
        if call == calls // 10:
            before = resident()
        step()
    return (resident() - before) / 1e6


def resident():
    with open("/proc/self/statm") as file:  # noqa: PTH123
        return int(file.read().split()[1]) * resource.getpagesize()


def main():
    host, balance = (envspec.load(ROOT / f"examples/{name}.yaml") for name in ("cartpole", "cartpole_balance"))
    for name, measure, pipeline, lanes, steps in (("host", on_host, host, 32, 100), ("JAX", on_jax, balance, 64, 1000)):
        sizes = {"base": (lanes, steps), "lanes": (10 * lanes, steps), "steps": (lanes, 10 * steps)}
        cases = {what: measure(pipeline, *size) for what, size in sizes.items()}
        rates = take_turns({what: once(run) for what, (run, _) in cases.items()}, turns=9)
        for what in ("lanes", "steps"):
            time, memory = ratio(rates, "base", what), cases[what][1] / cases["base"][1]
            print(f"{name}, ten times the {what}: {time} times the time, {memory:.1f} times the memory", flush=True)

    env, action = host.make_train(100), np.zeros(100, int)
    env.reset(seed=0)
    print(f"host, a million steps: {growth(lambda: env.step(action), 10_000):+.1f} MB")
    env, action = balance.make_train(100), jnp.zeros((100, 1))
    states = [env.reset(jax.random.key(0))]
    gained = growth(lambda: states.append(jax.block_until_ready(env.step(states.pop(), action))), 10_000)
    print(f"JAX, a million steps: {gained:+.1f} MB")


if __name__ == "__main__":
    main()
