"""PyTorch's threads sleep between operations. The kernel's count of their voluntary switches shows it."""

import os
import subprocess
import sys

import pytest

# Back to back, a thread that spins is still doing so when the next operation comes.
COUNT_SLEEPS = """
import resource, torch
from envspec.compat.openmp import stop_spinning

def sleeps():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    for _ in range(100):
        large.add_(1)
        sum(range(3000))
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before

large = torch.zeros(2**17)
stop_spinning()
print(sleeps(), torch.get_num_threads())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs GNU OpenMP on two cores")
@pytest.mark.parametrize(("choice", "sleeps"), [({}, True), ({"GOMP_SPINCOUNT": "infinite"}, False)])
def test_threads_sleep_though_torch_was_imported_first_unless_the_user_has_chosen(choice, sleeps):
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name and "MKL_" not in name}
    variables = plain | {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "false"} | choice
    count, threads = map(int, subprocess.check_output([sys.executable, "-c", COUNT_SLEEPS], env=variables).split())
    assert (count > 50, threads) == (sleeps, 2)
