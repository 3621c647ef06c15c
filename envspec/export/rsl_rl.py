"""The network of a checkpoint of the rsl_rl adapter."""

from pathlib import Path

import torch

from envspec.adapters.rsl_rl.checkpoints import stored_actor
from envspec.export.from_torch import RecurrentState, torch_network
from envspec.export.network import Network
from envspec.storage import Checkpoint


def network(path: Path, checkpoint: Checkpoint) -> Network:
    """Read the actor."""
    actor = stored_actor(path, checkpoint)
    cell = next((each for each in actor.modules() if isinstance(each, torch.nn.RNNBase)), None)

    def forward(
        obs: dict[str, torch.Tensor], mask: torch.Tensor | None, state: RecurrentState
    ) -> tuple[torch.Tensor, RecurrentState]:
        # A TensorDict would fix the batch size, and rsl_rl's models only look up its keys.
        obs = {name: values[:, None] if values.ndim == 1 else values for name, values in obs.items()}
        if not state:
            return actor(obs), ()
        actor.reset(hidden_state=state if len(state) > 1 else state[0])
        action = actor(obs)
        after = actor.get_hidden_state()
        actor.reset()
        return action, after if len(state) > 1 else (after,)

    return torch_network(checkpoint.stats.layout, checkpoint.options["groups"], actor, forward, cell)
