"""A bare model on a GPU, as trainers call it. Arguments: a spec, the number of lanes, and any of mjx and warp.

rsl_rl's adapter, and the JAX env called step by step, are compared with the same env inside one `scan`.
"""

import sys

import jax
import numpy as np
import torch
from timing import print_rates, take_turns

import envspec
from envspec.adapters import rsl_rl

STEPS = 24  # as in an iteration of rsl_rl's PPO


def contenders(pipeline, lanes):
    env = pipeline.make_train(lanes)
    adapter = rsl_rl.make_env(pipeline, lanes)
    actions = np.random.default_rng(0).normal(0, 0.5, (STEPS, lanes, env.action_size)).astype(np.float32)
    for_jax = jax.device_put(actions)
    one_by_one = list(for_jax)
    for_torch = torch.as_tensor(actions, device=adapter.device)
    states = dict.fromkeys(["scan", "loop"], env.reset(jax.random.key(0)))

    def step(state, action):
        state = env.step(state, action)
        return state, (state.obs, state.reward)

    rollout = jax.jit(lambda state, actions: jax.lax.scan(step, state, actions))

    def scanned():
        states["scan"], _ = jax.block_until_ready(rollout(states["scan"], for_jax))
        return STEPS * lanes

    def looped():
        for action in one_by_one:
            states["loop"] = env.step(states["loop"], action)
        jax.block_until_ready(states["loop"])
        return STEPS * lanes

    def adapted():
        for action in for_torch:
            reward = adapter.step(action)[1]
        reward.sum().item()  # waits for the device
        return STEPS * lanes

    return {"inside a scan": scanned, "rsl_rl's adapter": adapted, "the JAX env in a loop": looped}


def main(spec, lanes, backends):
    for backend in backends:
        each = contenders(envspec.load(spec, {"env.backend": backend}), lanes)
        take_turns(each, turns=2)  # these compile
        print_rates(f"{spec} on {backend}, {lanes} lanes", take_turns(each, turns=9), "inside a scan")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
