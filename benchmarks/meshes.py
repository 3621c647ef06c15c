"""The time and the peak memory that a humanoid with large meshes takes, each command in a process of its own.

Its 400,000 triangles are as many as Unitree's G1 has. Give the path of another spec to measure that.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from timing import ROOT

sys.path.append(str(ROOT / "tests/support"))
from large_meshes import humanoid_spec, write_humanoid

TRAIN = "import envspec, sys; env = envspec.load(sys.argv[1]).make_train(512); env.reset(seed=0)"
EVALUATE = ["--policy", "random", "--episodes", "8", "--set", "episode.length=50"]


def measure(name, arguments, folder):
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{name} failed"
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{name:40}{time.perf_counter() - began:6.1f} s{megabytes:6.0f} MB", flush=True)


with tempfile.TemporaryDirectory() as temporary:
    spec = Path(temporary, "spec.json")
    if sys.argv[1:]:
        spec = Path(sys.argv[1]).resolve()
    else:
        with ProcessPoolExecutor(1, get_context("fork")) as other:  # a child's peak memory begins at its parent's
            model = other.submit(write_humanoid, spec.parent, 400_000).result()
        spec.write_text(json.dumps(humanoid_spec(model)))
    measure("check", ["-m", "envspec", "check", spec], temporary)
    measure("eval", ["-m", "envspec", "eval", spec, *EVALUATE], temporary)
    measure("make_train(512)", ["-c", TRAIN, spec], temporary)
    measure('the same, with get_attr("model")[0]', ["-c", TRAIN + "; env.get_attr('model')[0]", spec], temporary)
