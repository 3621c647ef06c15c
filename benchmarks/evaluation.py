"""`evaluate` against the physics alone, and the time of a search for margins. Arguments: any of the names in `CASES`.

"The physics alone" steps one batch as large as the evaluation's, on the same model and with the same controls, until
it has taken as many steps as all the episodes have.
"""

import sys
from importlib.resources import files

import mujoco
import numpy as np
from mujoco.batch import Batch
from timing import ROOT, load, print_rates, seconds, take_turns

import envspec
from envspec.stats.statistics import fresh_stats

QUADRUPED = ROOT / "examples/quadruped.yaml"
ASSETS = files("gymnasium") / "envs/mujoco/assets"


class Still:
    """A policy of zeros, which notes the size of its batch."""

    def __init__(self, actions):
        self.actions = actions
        self.lanes = 0

    def __call__(self, obs):
        self.lanes = len(obs["policy"] if isinstance(obs, dict) else obs)
        return np.zeros((self.lanes, self.actions), np.float32)


def against_bare(title, pipeline, model, substeps, episodes, variants=None):
    policy = Still(model.nu)
    stats = fresh_stats(pipeline.layout)

    def lengths():
        report = envspec.evaluate(pipeline, policy, episodes, stats=stats, variants=variants)
        return np.concatenate([report[name].episodes.lengths for name in report.variants])

    played = lengths()
    batch = Batch(model, policy.lanes)
    length = round(played.mean())
    rounds = round(len(played) / policy.lanes)

    def bare():
        for _ in range(rounds):
            batch.reset(None, model.nkey - 1)
            for _ in range(length):
                batch.step(nstep=substeps)
        return rounds * length * policy.lanes

    rates = take_turns({"the physics alone": bare, "evaluate": lambda: int(lengths().sum())}, turns=3)
    print_rates(f"{title}: {len(played)} episodes of {length} steps, {policy.lanes} lanes", rates, "the physics alone")


def quadruped():
    pipeline = envspec.load(QUADRUPED)
    model = mujoco.MjModel.from_xml_path(str(QUADRUPED.with_suffix(".xml")))
    against_bare("the quadruped's 8 variants", pipeline, model, 4, 32)


def sweep(name, substeps, height, episodes):
    """It falls at a time that depends on its start and its masses, so the episodes differ in length."""
    path = str(ASSETS / f"{name}.xml")
    spec = {
        "env": {"kind": "mujoco", "model": path, "substeps": substeps, "reward": {"alive": 1}},
        "signals": {"torso": {"from": "body.position", "select": "torso"}},
        "episode": {"length": 300},
        "start": {"moving": {"target": "joint.velocity", "add": {"uniform": [-0.1, 0.1]}}},
        "randomize": {"mass": {"target": "body.mass", "scale": {"uniform": [0.8, 1.2]}}},
        "eval": {"masses": {"sweep": {"mass": np.linspace(0.5, 2, 40).tolist()}}},
    }
    spec["env"]["terminations"] = {"fallen": f"torso[2] < {height}"}
    model = mujoco.MjModel.from_xml_path(path)
    against_bare(f"40 points on {name}", load(spec), model, substeps, episodes, ["masses"])


def margins():
    pipeline = envspec.load(QUADRUPED, {"episode.length": 250})
    stats = fresh_stats(pipeline.layout)
    least = 0.8 * envspec.evaluate(pipeline, Still(12), 8, stats=stats, variants=["nominal"])["nominal"].mean.value
    taken = seconds(lambda: envspec.evaluate(pipeline, Still(12), 8, stats=stats, variants=["nominal"], margins=least))
    print(f"\nthe quadruped's margins, with 8 episodes of 250 steps: {taken:.1f} s")


CASES = {
    "quadruped": quadruped,
    "hopper": lambda: sweep("hopper", 4, 0.7, 16),
    "humanoid": lambda: sweep("humanoid", 5, 1.0, 4),
    "margins": margins,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        CASES[case]()
