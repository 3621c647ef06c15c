"""Action masks for any module that gives logits."""

from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from ray.rllib.core.columns import Columns

from envspec.adapters.rllib.env import MASK, OBSERVATIONS
from envspec.errors import EnvspecError

Batch = dict[str, Any]

_FORBIDDEN = -1e9  # finite, as an episode's last mask may be empty and must give no NaN


class Masking:
    """Goes before a module's class. The network never sees the mask; its logits, head after head, obey it."""

    def __init__(self, *, observation_space: Any, **kwargs: Any) -> None:
        if isinstance(observation_space, spaces.Dict):
            observation_space = observation_space[OBSERVATIONS]
        super().__init__(observation_space=observation_space, **kwargs)  # type: ignore[call-arg]

    def _forward_inference(self, batch: Batch, **kwargs: Any) -> Batch:
        return _obeying(super()._forward_inference, batch, kwargs)  # type: ignore[misc]

    def _forward_exploration(self, batch: Batch, **kwargs: Any) -> Batch:
        return _obeying(super()._forward_exploration, batch, kwargs)  # type: ignore[misc]

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        return _obeying(super()._forward_train, batch, kwargs)  # type: ignore[misc]

    def compute_values(self, batch: Batch, *args: Any, **kwargs: Any) -> Any:
        return super().compute_values(_split(batch)[0], *args, **kwargs)  # type: ignore[misc]


def masked(module_class: type) -> type:
    if issubclass(module_class, Masking):
        return module_class
    return type(f"Masked{module_class.__name__}", (Masking, module_class), {"__module__": __name__})


def _split(batch: Batch) -> tuple[Batch, Any]:
    obs = batch[Columns.OBS]
    if not isinstance(obs, dict):  # one of the module's methods is calling another
        return batch, None
    return {**batch, Columns.OBS: obs[OBSERVATIONS]}, obs[MASK]


def _obeying(forward: Callable[..., Batch], batch: Batch, kwargs: dict[str, Any]) -> Batch:
    batch, mask = _split(batch)
    output = forward(batch, **kwargs)
    if mask is None:
        return output
    if Columns.ACTIONS in output:
        raise EnvspecError("the RLModule picks its own actions, past the mask; return only `action_dist_inputs`")
    return output | {Columns.ACTION_DIST_INPUTS: output[Columns.ACTION_DIST_INPUTS].masked_fill(mask == 0, _FORBIDDEN)}
