"""Makes PyTorch's idle threads sleep, as `OMP_WAIT_POLICY=PASSIVE` does, but after PyTorch has been imported.

Between two operations, GNU OpenMP's threads spin for milliseconds. They take cores from the physics. On a busy machine,
each spins until the one that it waits for gets a core, and an update of PPO takes sixty times as long.

The library reads its variables only when it is loaded. But it stops spinning whenever it has more threads than there
are cores (see GOMP_SPINCOUNT in its manual). So this gives it some more, which sleep for good. No result changes.
"""

import math
import os
import sys
import threading
from functools import cache

import torch

_USERS_CHOICES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")
_ENOUGH_TO_SHARE = 2**17  # PyTorch fills a small tensor on one thread


@cache
def stop_spinning() -> None:
    """Do that once in a process, unless the user has chosen how the threads wait."""
    workers = torch.get_num_threads() - 1
    if sys.platform != "linux" or not workers or any(name in os.environ for name in _USERS_CHOICES):
        return
    for _ in range(math.ceil(len(os.sched_getaffinity(0)) / workers)):
        has_workers = threading.Event()
        threading.Thread(target=_hold_workers, args=(has_workers,), name="envspec-openmp", daemon=True).start()
        has_workers.wait()


def _hold_workers(has_workers: threading.Event) -> None:
    """Each thread that runs an operation gets workers of its own, for as long as it lives."""
    try:
        torch.ones(_ENOUGH_TO_SHARE, device="cpu")
    finally:
        has_workers.set()
    threading.Event().wait()
