"""The quadruped as a trainer calls it. Arguments: the number of lanes, and any of native, mjx and warp.

On `native` it is compared with the physics alone. On the others, rsl_rl's adapter is compared with the same env
inside one `scan`; run those on a GPU, with XLA_PYTHON_CLIENT_PREALLOCATE=false.
"""

import sys

import mujoco
import numpy as np
from mujoco.batch import Batch
from timing import ROOT, print_rates, take_turns

import envspec

STEPS = 20
SPEC = ROOT / "examples/quadruped.yaml"


def native(actions):
    lanes = actions.shape[1]
    model = mujoco.MjModel.from_xml_path(str(SPEC.with_suffix(".xml")))
    batch = Batch(model, lanes)
    env = envspec.load(SPEC).make_train(lanes)
    batch.reset(None, model.key("home").id)
    env.reset(seed=0)

    def bare():
        for action in actions:
            batch.ctrl = model.key("home").ctrl + 0.3 * action
            batch.step(nstep=4)
        return STEPS * lanes

    def stepped():
        for action in actions:
            env.step(action)
        return STEPS * lanes

    for _ in range(5):  # the statistics cost more in the first hundred steps
        stepped()
    return {"the physics alone": bare, "the env": stepped}


def on_jax(backend, actions):
    import jax
    import torch

    from envspec.adapters import rsl_rl

    lanes = actions.shape[1]
    pipeline = envspec.load(SPEC, {"env.backend": backend})
    env = pipeline.make_train(lanes)
    adapter = rsl_rl.make_env(pipeline, lanes)
    states = [env.reset(jax.random.key(0))]
    for_jax = jax.device_put(actions)
    for_torch = torch.as_tensor(actions, device=adapter.device)

    def step(state, action):
        state = env.step(state, action)
        return state, (state.obs, state.reward)

    rollout = jax.jit(lambda state, actions: jax.lax.scan(step, state, actions))

    def scanned():
        states[0], _ = jax.block_until_ready(rollout(states[0], for_jax))
        return STEPS * lanes

    def stepped():
        for action in for_torch:
            reward = adapter.step(action)[1]
        reward.sum().item()  # waits for the device
        return STEPS * lanes

    return {"inside a scan": scanned, "rsl_rl's adapter": stepped}


def main(lanes, backends):
    actions = np.random.default_rng(0).normal(0, 0.5, (STEPS, lanes, 12)).astype(np.float32)
    for backend in backends:
        contenders = native(actions) if backend == "native" else on_jax(backend, actions)
        take_turns(contenders, turns=2)  # these compile
        print_rates(f"{backend}, {lanes} lanes", take_turns(contenders, turns=9), next(iter(contenders)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 512, sys.argv[2:] or ["native"])
