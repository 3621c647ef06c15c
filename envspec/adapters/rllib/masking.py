"""Adds action masking to any `RLModule` that outputs logits. `configure` applies it if the spec has `actions.mask`."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns

from envspec.adapters.rllib.env import MASK, OBSERVATIONS
from envspec.errors import EnvspecError

Batch = dict[str, Any]
"""The input or the output of an `RLModule`: tensors, or dicts of them, by the names in RLlib's `Columns`."""

_ILLEGAL_LOGIT = -1e9  # finite, as an episode's last mask may be empty and must give no NaN


class Masking:
    """A mixin that hides the mask from the network, and gives illegal actions a logit that is never sampled.

    It must come before the module's class among the bases. For several discrete actions, the mask and the logits both
    list the choices of one action after another.
    """

    def __init__(self, *, observation_space: spaces.Space[object] | None, **kwargs: object) -> None:
        if isinstance(observation_space, spaces.Dict):
            observation_space = observation_space[OBSERVATIONS]
        super().__init__(observation_space=observation_space, **kwargs)  # type: ignore[call-arg]

    def _forward_inference(self, batch: Batch, **kwargs: object) -> Batch:
        return _masked_forward(super()._forward_inference, batch, kwargs)  # type: ignore[misc]

    def _forward_exploration(self, batch: Batch, **kwargs: object) -> Batch:
        return _masked_forward(super()._forward_exploration, batch, kwargs)  # type: ignore[misc]

    def _forward_train(self, batch: Batch, **kwargs: object) -> Batch:
        return _masked_forward(super()._forward_train, batch, kwargs)  # type: ignore[misc]

    def compute_values(self, batch: Batch, *args: object, **kwargs: object) -> torch.Tensor:
        """Call the module's value function without the mask."""
        return super().compute_values(_split_mask(batch)[0], *args, **kwargs)  # type: ignore[misc]


def with_masking(module_class: type) -> type:
    """Add `Masking` to a subclass of `RLModule`, unless it has it already."""
    if issubclass(module_class, Masking):
        return module_class
    return type(f"Masked{module_class.__name__}", (Masking, module_class), {"__module__": __name__})


def _split_mask(batch: Batch) -> tuple[Batch, torch.Tensor | None]:
    obs = batch[Columns.OBS]
    if not isinstance(obs, dict):  # one of the module's methods is calling another
        return batch, None
    return {**batch, Columns.OBS: obs[OBSERVATIONS]}, obs[MASK]


def _masked_forward(forward: Callable[..., Batch], batch: Batch, kwargs: dict[str, object]) -> Batch:
    batch, mask = _split_mask(batch)
    output = forward(batch, **kwargs)
    if mask is None:
        return output
    if Columns.ACTIONS in output:
        raise EnvspecError("the RLModule picks its own actions, past the mask; return only `action_dist_inputs`")
    logits = output[Columns.ACTION_DIST_INPUTS].masked_fill(mask == 0, _ILLEGAL_LOGIT)
    return output | {Columns.ACTION_DIST_INPUTS: logits}
