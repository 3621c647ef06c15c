"""Converts a spec's observations to the form that rsl_rl's models take."""

from collections.abc import Callable, Mapping

import torch
from tensordict import TensorDict

from envspec.types import Array


def as_tensordict(groups: Mapping[str, Array], tensor: Callable[[Array], torch.Tensor]) -> TensorDict:
    """Convert arrays by their groups' names. The models take floats, with at least one axis after the lanes."""
    tensors = {name: tensor(values).float() for name, values in groups.items()}
    lanes = len(next(iter(tensors.values())))
    return TensorDict({name: each[:, None] if each.ndim == 1 else each for name, each in tensors.items()}, [lanes])
