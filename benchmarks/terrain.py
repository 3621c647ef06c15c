"""The quadruped with a scan of 187 points at 512 lanes: on terrains, against the same task on a plane.

It also gives what a terrain adds to the start and to the memory, each in a new process. `--threads N` sets the threads.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from timing import ROOT, load, print_rates, take_turns

LANES = 512
MIXED = {
    "steps": {"shape": "stairs", "share": 2, "height": {"uniform": [-0.1, 0.1]}, "width": 0.3},
    "hill": {"shape": "slope", "grade": {"uniform": [-0.4, 0.4]}},
    "gravel": {"shape": "bumps", "height": {"uniform": [0, 0.06]}, "width": 0.2},
}
MORE = {
    "level": {"shape": "flat"},
    "swell": {"shape": "waves", "height": {"uniform": [0, 0.2]}, "width": {"uniform": [1.5, 3]}},
    "paving": {"shape": "blocks", "height": {"uniform": [0, 0.08]}},
}
STONES = {"ford": {"shape": "stones", "gap": {"uniform": [0, 0.1]}}}
GROUNDS = {"plane": None, "mixed": MIXED, "six shapes": MIXED | MORE, "and stones": MIXED | MORE | STONES}


def started(tiles, lanes, threads):
    """The robots start all over the tile, and the task has no absolute heights."""
    grid = {"x": [-0.8, 0.8], "y": [-0.5, 0.5], "step": 0.1}
    anywhere = {"uniform": [-3, 3]}
    spec = {
        "extends": str(ROOT / "examples" / "quadruped.yaml"),
        "env": {"terminations": {"sunk": "scan[93] > -0.12"}},
        "signals": {"scan": {"from": "terrain.height", "select": "trunk", "grid": grid}},
        "observations": {"policy": {"terms": ["inherited", {"name": "scan", "from": "signal.scan"}]}},
        "start": {"place": {"target": "joint.position", "select": "trunk", "axes": ["x", "y"], "add": anywhere}},
    }
    env = load(spec | ({"terrain": {"tiles": tiles}} if tiles else {})).make_train(lanes, threads=threads)
    env.reset(seed=0)
    return env


def stepping(env, steps=10):
    random = np.random.default_rng(0)

    def work():
        for _ in range(steps):
            env.step(random.normal(0, 0.5, env.action_space.shape).astype(np.float32))
        return steps * env.num_envs

    return work


def cost_of_starting(tiles, lanes, threads):
    """Give the CPU seconds from the spec to the first observation, and the peak of memory in MB after some steps."""
    began = time.process_time()
    env = started(tiles, lanes, threads)
    seconds = time.process_time() - began
    stepping(env, 3)()
    return np.array([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024])


def main(threads):
    print("what the terrain adds to the start")
    for lanes in (LANES, 8 * LANES):
        costs = {}
        for name, tiles in GROUNDS.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                costs[name] = process.submit(cost_of_starting, tiles, lanes, threads).result()
            if tiles:
                seconds, megabytes = costs[name] - costs["plane"]
                print(f"  {name:12}{lanes:5} lanes {seconds:6.2f} s {megabytes:5.0f} MB", flush=True)

    contenders = {name: stepping(started(tiles, LANES, threads)) for name, tiles in GROUNDS.items()}
    take_turns(contenders, 4)  # by then the host has traced the stages
    print_rates(f"{LANES} lanes", take_turns(contenders, 5, slices=2), "plane")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int)
    main(parser.parse_args().threads)
