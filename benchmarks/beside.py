"""Compares this checkout with another, as before a change. Arguments: that checkout's folder, and any of the cases.

Each side runs in processes of its own, which take turns. The cases use only public names, and this checkout's examples.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from timing import ROOT, ratio, take_turns

import envspec

PROCESSES = 2  # for each side, as one process can be a few percent slower than its twin
RAMP = {"of": ["cart_mass"], "schedule": [{"step": 0, "level": 0.5}, {"step": 1e8, "level": 1}]}
ADAPTIVE = {"of": ["cart_mass", "observations.policy.cart.noise"], "level": 0.5, "adaptive": {"above": 0, "step": 1e-4}}


def example(name, overrides=None):
    return envspec.load(ROOT / f"examples/{name}.yaml", overrides)


def on_host(name, lanes, steps, overrides=None):
    env = example(name, overrides).make_train(lanes)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    return lambda: [env.step(action) for action in actions]


def through_sb3():
    from envspec.adapters import sb3

    env, _ = sb3.make_pair(example("cartpole"), 64)
    env.reset()
    actions = np.random.default_rng(0).integers(0, 2, (100, 64))
    return lambda: [env.step(action) for action in actions]


def through_rsl_rl(lanes, steps, backend):
    import torch

    from envspec.adapters import rsl_rl

    env = rsl_rl.make_env(example("hopper_task", {"env.backend": backend}), lanes)
    actions = torch.rand((steps, lanes, env.num_actions), generator=torch.Generator().manual_seed(0)) - 0.5
    return lambda: [float(env.step(action)[1].sum()) for action in actions]


def in_a_scan(name, lanes, steps, overrides=None):
    import jax

    env = example(name, overrides).make_train(lanes)
    action = np.zeros((lanes, env.action_size), np.float32)
    run = jax.jit(lambda state: jax.lax.fori_loop(0, steps, lambda _, state: env.step(state, action), state))
    first = env.reset(jax.random.key(0))
    return lambda: jax.block_until_ready(run(first))


def evaluating():
    pipeline = example("cartpole")
    env = pipeline.make_train(64)
    env.reset(seed=0)
    return lambda: envspec.evaluate(pipeline, lambda obs: np.zeros(len(obs), int), 32, stats=env.stats)


def validating():
    command = [sys.executable, "-m", "envspec", "validate", ROOT / "examples/hopper.yaml"]
    return lambda: subprocess.run(command, check=True, capture_output=True, cwd=os.environ["PYTHONPATH"])


CASES = {
    "cartpole-1": partial(on_host, "cartpole", 1, 500),
    "cartpole-64": partial(on_host, "cartpole", 64, 100),
    "curriculum": partial(on_host, "cartpole", 64, 100, {"curriculum.c": RAMP}),
    "adaptive": partial(on_host, "cartpole", 64, 100, {"curriculum.c": ADAPTIVE}),
    "sb3": through_sb3,
    "hopper-gymnasium": partial(on_host, "hopper_mujoco", 64, 10),
    "hopper": partial(on_host, "hopper_task", 256, 10),
    "ant": partial(on_host, "ant_task", 256, 4),
    "quadruped-1": partial(on_host, "quadruped", 1, 100),
    "quadruped-32": partial(on_host, "quadruped", 32, 30),
    "quadruped-512": partial(on_host, "quadruped", 512, 4),
    "rsl_rl": partial(through_rsl_rl, 256, 10, "native"),
    "rsl_rl-mjx": partial(through_rsl_rl, 16, 5, "mjx"),
    "playground": partial(in_a_scan, "cartpole_balance", 256, 50),
    "brax": partial(in_a_scan, "pendulum", 256, 50),
    "evaluate": evaluating,
    "load": lambda: lambda: [example("quadruped") for _ in range(3)],
    "validate": validating,
}


def serve(case):
    work = CASES[case]()
    for _ in sys.stdin:
        work()
        print("done", flush=True)


def ask(processes):
    for process in processes:
        print(file=process.stdin, flush=True)
        for line in process.stdout:
            if line == "done\n":
                break
        else:
            raise RuntimeError("a process has failed")
    return 1


def start(checkout, case):
    command = [sys.executable, __file__, "--serve", case]
    variables = os.environ | {"PYTHONPATH": os.path.realpath(checkout)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables)


def main(other, cases):
    for case in cases:
        sides = {"this": ROOT, "other": other}
        processes = {side: [start(folder, case) for _ in range(PROCESSES)] for side, folder in sides.items()}
        contenders = {side: partial(ask, own) for side, own in processes.items()}
        take_turns(contenders, turns=4)  # these compile, and fill the statistics
        print(f"{case:18} {ratio(take_turns(contenders, turns=9, slices=3), 'this', 'other')}", flush=True)
        for process in (*processes["this"], *processes["other"]):
            process.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        main(sys.argv[1], sys.argv[2:] or CASES)
