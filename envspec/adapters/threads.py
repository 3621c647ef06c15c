"""Chooses how many threads PyTorch gets in `envspec train`."""

import os

import torch

from envspec.compat.openmp import stop_spinning

# Weights times rows. In a smaller minibatch, waking a second thread for each operation takes longer than it saves.
_ENOUGH_TO_SHARE = 50_000_000


def choose_threads(optimizer: torch.optim.Optimizer, batch_size: int) -> None:
    """Train small networks on one thread, and others on threads that sleep, unless the user has set their number."""
    weights = sum(tensor.numel() for group in optimizer.param_groups for tensor in group["params"])
    if weights * batch_size < _ENOUGH_TO_SHARE and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)
    stop_spinning()
