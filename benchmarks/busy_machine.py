"""The time of one iteration of examples/rsl_rl_walk.py beside two busy processes, over its time on an idle machine."""

import contextlib
import io
import runpy
import statistics
import subprocess
import sys
import tempfile

from timing import ROOT, seconds

TURNS = 5
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent:\n    sum(range(10**6))"


@contextlib.contextmanager
def busy_processes(count):
    processes = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
    sys.argv[1:] = ["--iterations", "1", "--out", folder]
    runner = runpy.run_path(str(ROOT / "examples/rsl_rl_walk.py"))["runner"]
    idle = []
    busy = []
    for _ in range(TURNS):
        idle.append(seconds(lambda: runner.learn(1)))
        with busy_processes(2):
            busy.append(seconds(lambda: runner.learn(1)))

ratios = [slow / fast for slow, fast in zip(busy, idle, strict=True)]
print(
    f"an iteration takes {statistics.median(idle):.2f} s idle, and {statistics.median(busy):.2f} s beside two processes"
)
print(f"that is {statistics.median(ratios):.1f} times as long ({min(ratios):.1f} to {max(ratios):.1f})")
