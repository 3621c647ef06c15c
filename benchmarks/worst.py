"""`eval --worst` on tasks with a known bad corner: how often it is found, and with how many episodes.

Twelve terms are drawn. The corner lies in the last tenth of the ranges of a few, and the others change nothing. The
episodes are all that `--worst` plays: to search, to measure the effects and to confirm.
"""

import numpy as np

import envspec

TERMS = 12
SEEDS = 10
MODEL = "package://gymnasium/envs/mujoco/assets/inverted_pendulum.xml"


def task(reward):
    terms = {f"k{i}": {"target": "body.mass", "select": "cart", "add": {"uniform": [0, 1]}} for i in range(TERMS)}
    signals = {name: {"from": f"param.{name}"} for name in terms} | {
        "x": {"from": "joint.position", "select": "slider"}
    }
    start = {"x": {"target": "joint.position", "select": "slider", "set": {"uniform": [-0.5, 0.5]}}}
    env = {"kind": "mujoco", "model": MODEL, "reward": {"all": reward}}
    keys = {"env": env, "episode": {"length": 1}, "randomize": terms, "signals": signals, "start": start}
    return envspec.load({"version": 1, "name": "corner"} | keys)


def measure(title, paths, factor, noise):
    closeness = [f"k{i}" if i % 2 else f"(1 - k{i})" for i in range(paths)]
    pipeline = task(f"x - {' * '.join(map(factor.format, closeness))} + {noise} * sin(900 * (x + k10 + k11))")
    found = 0
    episodes = []
    for seed in range(SEEDS):
        (case,) = envspec.evaluate(pipeline, "zero", seed=seed, variants="default", worst=True).worst
        values = {each["path"]: each["value"] for each in case["values"] if each["matters"]}
        found += all(abs(values.get(f"k{i}", 0.5) - i % 2) < 0.1 for i in range(paths))
        episodes.append(case["search_episodes"] + case["episodes"])
    print(
        f"{title} of {paths} paths, noise {noise}: found {found} of {SEEDS} times, "
        f"in {np.mean(episodes):.0f} episodes; random draws need {10**paths:,}"
    )


if __name__ == "__main__":
    for paths in (4, 6):
        for noise in (0, 0.1):
            measure("cliff", paths, "({} > 0.9)", noise)
            measure("slope", paths, "{}", noise)
