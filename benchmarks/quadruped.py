"""The quadruped's env on `native`, as a trainer calls it, against the physics alone. Arguments: numbers of lanes.

The env runs as it is, and with contact forces and air time on its four feet.

It also prints the time that a step spends outside MuJoCo, as a share of what one core needs for the physics. That part
runs on one core, so it says what many cores can gain.
"""

import statistics
import sys
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import mujoco
import numpy as np
from mujoco.batch import Batch
from timing import ROOT, print_rates, seconds, take_turns

import envspec
from envspec.compat.mujoco import call_untimed

SPEC = ROOT / "examples/quadruped.yaml"
WITH_CONTACTS = ROOT / "benchmarks/quadruped_feet.yaml"


def physics_alone(actions, threads=0):
    model = mujoco.MjModel.from_xml_path(str(SPEC.with_suffix(".xml")))
    home = model.key("home")
    batch = Batch(model, actions.shape[1], threads)
    batch.reset(None, home.id)
    controls = batch.ctrl
    targets = home.ctrl + 0.3 * actions

    def work():
        for target in targets:
            controls[:] = target
            batch.step(nstep=4)
        return len(actions) * batch.nsim

    return work


def whole_env(actions, spec=SPEC):
    lanes = actions.shape[1]
    env = envspec.load(spec).make_train(lanes)
    env.reset(seed=0)
    for step in range(max(100, 4000 // lanes)):  # a run's first samples cost more, while the statistics settle
        env.step(actions[step % len(actions)])

    def work():
        for action in actions:
            env.step(action)
        return len(actions) * lanes

    return work


def seconds_outside_mujoco(work):
    inside = []

    def timed(method):
        def call(*args, **kwargs):
            began = time.perf_counter()
            method(*args, **kwargs)
            inside.append(time.perf_counter() - began)

        return call

    with ExitStack() as patches:
        for name in ("step", "rollout", "forward", "reset", "set_const"):
            patches.enter_context(patch.object(Batch, name, timed(getattr(Batch, name))))
        return seconds(work) - sum(inside)


def compare(lanes):
    steps = int(np.clip(20_000 // lanes, 10, 500))
    actions = np.random.default_rng(0).normal(0, 0.5, (steps, lanes, 12)).astype(np.float32)
    contenders = {
        "the physics alone": physics_alone(actions),
        "that, untimed": partial(call_untimed, physics_alone(actions)),  # as the env runs it, without MuJoCo's profiler
        "the env": whole_env(actions),
        "the env with contacts": whole_env(actions, WITH_CONTACTS),
    }
    take_turns(contenders, turns=1)
    print_rates(f"native, {lanes} lanes", take_turns(contenders, turns=9), "the physics alone")

    on_one_core = physics_alone(actions, threads=1)
    on_one_core()
    physics = seconds(on_one_core)
    outside = statistics.mean(seconds_outside_mujoco(contenders["the env"]) for _ in range(5))
    each = 1e6 * outside / (steps * lanes)
    print(f"  outside MuJoCo: {each:.2f} microseconds for a lane's step, {outside / physics:.1%} of one core's physics")


if __name__ == "__main__":
    for count in sys.argv[1:] or (1, 32, 512, 4096):
        compare(int(count))
