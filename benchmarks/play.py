"""`envspec play` on the quadruped, on one core: how soon its page is up, and whether it keeps real time.

A client that only reads stands in for the browser, whose drawing is not envspec's work. It needs the extras `play` and
`rsl-rl`.
"""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import closing, suppress

from timing import ROOT

import envspec
from envspec.cli.play import OfferedPolicies
from envspec.play.page import Page
from envspec.play.playback import Playback
from envspec.play.server import serving

QUADRUPED = ROOT / "examples/quadruped.yaml"
ENVSPEC = [sys.executable, "-m", "envspec"]
SECONDS = 8
READER = """
import sys, viser, websockets.sync.client as client
with client.connect(sys.argv[1], subprotocols=[f"viser-v{viser.__version__}"], max_size=None, proxy=None) as socket:
    print(flush=True)
    for message in socket:
        pass
"""


def seconds_until_up(policy):
    """From the command to the whole page in the client's hands."""
    began = time.perf_counter()
    command = [*ENVSPEC, "play", QUADRUPED, "--policy", policy, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address = re.search(r"http://[^;]+", process.stdout.readline())[0]
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()
            return time.perf_counter() - began
        finally:
            process.terminate()


def pace(policy, speed):
    """The seconds that are played in a second, and the share of the core that this takes."""
    # Episodes never end here, as the page rests for a second at each ending.
    pipeline = envspec.load(QUADRUPED, {"env.terminations": None, "episode.length": 10**6})
    playback = Playback(QUADRUPED, pipeline, OfferedPolicies(policy, None))
    with serving("127.0.0.1", 0) as server, closing(playback):
        page = Page(server, playback)
        command = [sys.executable, "-c", READER, f"ws://127.0.0.1:{server.get_port()}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
            reader.stdout.readline()
            playback.speed = speed
            playback.due = began = time.monotonic()
            cpu = time.process_time()
            threading.Timer(SECONDS, signal.raise_signal, [signal.SIGALRM]).start()
            with suppress(KeyboardInterrupt):
                page.run()
            taken = time.monotonic() - began
            reader.terminate()
    return playback.played_seconds / taken, (time.process_time() - cpu) / taken


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as run:
        train = [*ENVSPEC, "train", QUADRUPED, "--steps", "1", "--num-envs", "64", "--out", run]
        subprocess.run(train, check=True, capture_output=True)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for name, policy in (("zero", "zero"), ("rsl_rl's network", run)):
            up = statistics.median(seconds_until_up(policy) for _ in range(3))
            factor, share = pace(policy, 1)
            fastest, _ = pace(policy, 1000)
            print(
                f"{name}: up in {up:.1f} s; {factor:.2f} of real time on {share:.0%} of a core; {fastest:.0f} at most"
            )
