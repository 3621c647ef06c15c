"""The lifting task on `native`, with `rest` and `apart`, against the physics alone. Arguments: numbers of lanes.

Episodes last 100 steps, and are staggered. The physics alone takes the same actions from the keyframe, on the nominal
model, and is reset as often.
"""

import sys

import numpy as np
from mujoco.batch import Batch
from timing import ROOT, print_rates, take_turns

import envspec
from envspec.pipeline import program_of

STEPS = 100
SPECS = {
    "one cube": (ROOT / "examples/lift.yaml", {"start.cube.apart": True, "episode.length": STEPS}),
    "three objects": (ROOT / "benchmarks/lift_apart.yaml", {}),
}


def physics_alone(pipeline, actions):
    program = program_of(pipeline)
    opened = program.opened_env(program.training)
    batch = Batch(opened.model, actions.shape[1])
    controls = batch.ctrl

    layout = pipeline.layout.actions
    targets = [np.broadcast_to(opened.model.key_ctrl[opened.keyframe], controls.shape)]
    for action in actions:
        targets.append(np.clip(targets[-1] + action * layout.scale, *np.transpose(layout.target_ranges)))

    def work():
        batch.reset(None, opened.keyframe)
        for target in targets[1:]:
            controls[:] = target
            batch.step(nstep=opened.substeps)
        return STEPS * batch.nsim

    return work


def whole_env(pipeline, actions):
    env = pipeline.make_train(actions.shape[1])
    env.reset(seed=0)

    def work():
        for action in actions:
            env.step(action)
        return STEPS * env.num_envs

    return work


def compare(name, lanes):
    pipeline = envspec.load(*SPECS[name])
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, lanes, *pipeline.layout.actions.shape)).astype(np.float32)
    contenders = {"the physics alone": physics_alone(pipeline, actions), "the env": whole_env(pipeline, actions)}
    take_turns(contenders, turns=1)
    print_rates(f"{name}, {lanes} lanes", take_turns(contenders, turns=5), "the physics alone")


if __name__ == "__main__":
    for count in sys.argv[1:] or (512,):
        for spec in SPECS:
            compare(spec, int(count))
