"""Fresh episodes against the stock wrappers' replayed ones, with the same env, draws and actions.

bare        a vmapped step on per-lane models, without episodes
stock       Brax's or Playground's own wrappers: physics drawn once, one start replayed
full_reset  Playground's wrappers with full_reset=True: a new start, and the same physics
envspec     a new start and new physics in every episode, final observations, NaN containment
+ stages    the same, with noise, delay, three frames of history and normalization
"""

import argparse
import functools
import sys
import time
import warnings

import jax
import jax.numpy as jnp
from brax.envs.wrappers import training
from mujoco_playground import wrapper
from timing import ROOT, load, print_rates, ratio, take_turns

from envspec.adapters.brax import randomization_fn
from envspec.compat.warp import ready_to_step
from envspec.pipeline import program_of

sys.path.append(str(ROOT / "tests/support"))  # for Go1 without its download

# The env; and on a CPU, its lanes and its time limit. A GPU runs 8,192 lanes of 1,000 steps.
TASKS = {
    "CartpoleBalance": ({"kind": "playground", "id": "CartpoleBalance"}, 256, 1000),
    "CheetahRun": ({"kind": "playground", "id": "CheetahRun"}, 16, 1000),
    "hopper": ({"kind": "brax", "id": "hopper"}, 64, 100),
    "humanoid": ({"kind": "brax", "id": "humanoid"}, 16, 100),
    "CartpoleBalance/warp": ({"kind": "playground", "id": "CartpoleBalance", "kwargs": {"impl": "warp"}}, 256, 100),
    "HopperHop/warp": ({"kind": "playground", "id": "HopperHop", "kwargs": {"impl": "warp"}}, 64, 100),
    "Go1": ({"kind": "playground", "factory": "jax_envs:go1"}, 16, 200),
}
SLICES = 20
DRAWS = {
    "mass": {"target": "body.mass", "scale": {"uniform": [0.8, 1.2]}},
    "friction": {"target": "geom.friction", "scale": {"uniform": [0.5, 1.2]}, "shared": True},
}


def staged(name):
    term = {"name": "state", "from": "obs.state" if name == "Go1" else "obs", "noise": {"normal": {"std": 0.01}}}
    groups = {"policy": {"history": 3, "normalize": True, "terms": [term | {"delay": {"integers": [0, 2]}}]}}
    return groups | (
        {"critic": {"terms": [{"name": "state", "from": "obs.privileged_state"}]}} if name == "Go1" else {}
    )


def contenders(name, lanes, length):
    """For each: a function that gives the first state, and the step."""
    spec = {"env": TASKS[name][0], "randomize": DRAWS, "episode": {"length": length}}
    pipeline, keys = load(spec), jax.random.split(jax.random.PRNGKey(0), lanes)
    env = program_of(pipeline).opened_env(program_of(pipeline).training).env
    if name.endswith("/warp"):  # or the stock wrappers would lose time to Warp's printing
        env._mjx_model = ready_to_step(env.mjx_model, ())
    draw = functools.partial(randomization_fn(pipeline), rng=keys)
    ages = jnp.arange(lanes) * length // lanes  # time limits fall all through the run, as in long training
    on_brax = spec["env"]["kind"] == "brax"
    wrap = training.wrap if on_brax else wrapper.wrap_for_brax_training

    def stock(**options):
        wrapped = wrap(env, episode_length=length, randomization_fn=draw, **options)

        def start():
            state = wrapped.reset(keys)
            return state.replace(info=state.info | {"steps": ages.astype(float)})

        return start, wrapped.step

    def ours(pipeline):
        made = pipeline.make_train(lanes)

        def start():
            state = made.reset(keys[0])
            current = state._lanes.current
            current = current._replace(episode=current.episode._replace(step_count=ages))
            return state.replace(_lanes=state._lanes._replace(current=current))

        return start, made.step

    bare = (training.DomainRandomizationVmapWrapper if on_brax else wrapper.BraxDomainRandomizationVmapWrapper)(
        env, draw
    )
    found = {"bare": (lambda: bare.reset(keys), bare.step), "stock": stock(), "envspec": ours(pipeline)}
    if name in ("hopper", "Go1"):
        found["+ stages"] = ours(load(spec | {"observations": staged(name)}))
    if name in ("CartpoleBalance", "CheetahRun"):
        found["full_reset"] = stock(full_reset=True)
    return found, env.action_size


class Rollout:
    """Each call goes on for `steps` more steps of random actions."""

    def __init__(self, start, step, steps, shape):
        def body(carry, _):
            key, own = jax.random.split(carry[1])
            state = step(carry[0], jax.random.uniform(own, shape, minval=-1, maxval=1))
            # What a trainer reads, so that none of it is dead code.
            return (state, key), [leaf.sum() for leaf in jax.tree.leaves((state.obs, state.reward, state.done))]

        began = time.perf_counter()
        first = jax.jit(lambda: (start(), jax.random.PRNGKey(1))).lower().compile()
        self.run = jax.jit(lambda carry: jax.lax.scan(body, carry, length=steps)).lower(first.out_info).compile()
        self.compiling, self.work = time.perf_counter() - began, steps * shape[0]
        self.carry = jax.block_until_ready(first())

    def __call__(self):
        self.carry, _ = jax.block_until_ready(self.run(self.carry))
        return self.work

    def costs(self, lanes):
        size, memory = sum(leaf.nbytes for leaf in jax.tree.leaves(self.carry[0])), self.run.memory_analysis()
        peak = (memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes) / 1e6
        return f"   compile {self.compiling:4.0f} s   state {size // lanes:7,} bytes a lane   peak {peak:7.1f} MB"


def measure(name, lanes, length, turns):
    found, action_size = contenders(name, lanes, length)
    rollouts = {}
    for label, (start, step) in found.items():
        # A turn lasts two time limits, so that refills are counted. The cost of full_reset is the same at every step.
        steps = 1 if (label, name) == ("full_reset", "CheetahRun") else 2 * length // SLICES
        jax.clear_caches()
        rollouts[label] = Rollout(start, step, steps, (lanes, action_size))
    rates = take_turns(rollouts, turns, SLICES)
    notes = {label: rollout.costs(lanes) for label, rollout in rollouts.items()}
    print_rates(f"{name}: {lanes} lanes, a time limit of {length}", rates, "stock", notes)
    for label, reference in (("envspec", "bare"), ("envspec", "full_reset"), ("+ stages", "envspec")):
        if label in rates and reference in rates:
            print(f"  {label} is {ratio(rates, label, reference)} of {reference}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--lanes", type=int)
    parser.add_argument("--turns", type=int, default=9)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}")
    for name in options.tasks:
        lanes, length = TASKS[name][1:] if jax.default_backend() == "cpu" else (8192, 1000)
        measure(name, options.lanes or lanes, length, options.turns)


if __name__ == "__main__":
    main()
