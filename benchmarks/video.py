"""The time that a video takes without a GPU, against the length of its episode. It needs OSMesa.

`replay --video` is timed as a whole command. `eval --video` counts what it adds to `eval`, for its two videos.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import ROOT, seconds

sys.path.append(str(ROOT / "tests/support"))
from large_meshes import humanoid_spec, write_humanoid

EPISODE = 20  # seconds


def specs(folder):
    """Each with the length of its control period. No episode ends early."""
    quadruped = {"version": 1, "name": "quadruped", "extends": str(ROOT / "examples/quadruped.yaml")}
    quadruped["actions"] = {"range": [-0.2, 0.2]}  # so that random actions do not throw it over
    yield "quadruped", quadruped, 0.02
    yield "quadruped at 200 Hz", quadruped | {"env": {"substeps": 1}}, 0.005
    yield "humanoid of 400,000 triangles", humanoid_spec(write_humanoid(folder, 400_000)), 0.015
    hopper = {"kind": "gymnasium", "id": "Hopper-v5", "kwargs": {"terminate_when_unhealthy": False}}
    yield "Hopper-v5", {"version": 1, "name": "hopper", "env": hopper}, 0.008


def envspec(folder, command, *options):
    line = [sys.executable, "-m", "envspec", command, "spec.json", "--policy", "random", "--variant", "default"]
    environment = os.environ | {"MUJOCO_GL": "osmesa"}
    printed = subprocess.check_output([*line, *options], cwd=folder, env=environment, text=True)
    steps = json.loads((folder / "spec.json").read_text())["episode"]["length"]
    assert command == "eval" or f"length: {steps}\n" in printed, "the episode has ended early"


def main(folder):
    for name, spec, period in specs(folder):
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        (folder / "spec.json").write_text(json.dumps(spec | {"episode": {"length": round(EPISODE / period)}}))
        replay = seconds(partial(envspec, folder, "replay", "--video", "a.mp4"))
        evaluate = partial(envspec, folder, "eval", "--episodes", "4", "--out", "report")
        clips = seconds(partial(evaluate, "--video")) - seconds(evaluate)
        print(f"{name:32} replay {replay / EPISODE:.2f}, eval {clips / 2 / EPISODE:.2f} of the episode", flush=True)


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
