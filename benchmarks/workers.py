"""Two workers against one process, beside the most that the machine gives: two processes that share nothing.

Arguments: the ids of Gymnasium envs.
"""

import multiprocessing
import sys

import numpy as np
from timing import load, print_rates, ratio, take_turns

LANES = 256
STEPS = 5
MASSES = {"mass": {"target": "body.mass", "scale": {"uniform": [0.8, 1.2]}}}


def stepping(env_id, lanes, **options):
    env = load({"env": {"kind": "gymnasium", "id": env_id}, "randomize": MASSES}).make_train(lanes, **options)
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def work():
        for _ in range(STEPS):
            env.step(rng.uniform(-1, 1, env.action_space.shape).astype(np.float32))
        return STEPS * lanes

    return work


def half_by_itself(env_id, first_lane, pipe):
    work = stepping(env_id, LANES // 2, first_lane=first_lane)
    while pipe.recv():
        pipe.send(work())


def compare(env_id):
    context = multiprocessing.get_context("spawn")
    pipes = []
    for first_lane in (0, LANES // 2):
        pipe, far_end = context.Pipe()
        context.Process(target=half_by_itself, args=(env_id, first_lane, far_end), daemon=True).start()
        pipes.append(pipe)

    def two_processes():
        for pipe in pipes:
            pipe.send(True)
        return sum(pipe.recv() for pipe in pipes)

    contenders = {
        "one process": stepping(env_id, LANES),
        "two workers": stepping(env_id, LANES, workers=2),
        "two processes": two_processes,
    }
    take_turns(contenders, turns=8)  # until episodes end at their usual rate
    rates = take_turns(contenders, turns=9, slices=4)
    print_rates(f"{env_id}, {LANES} lanes", rates, "one process")
    print(f"  two workers are {ratio(rates, 'two workers', 'two processes')} of two processes", flush=True)
    for pipe in pipes:
        pipe.send(False)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("Hopper-v5", "Ant-v5"):
        compare(name)
