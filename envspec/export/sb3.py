"""The network of a checkpoint of the SB3 adapter. It does in PyTorch what a model's `predict` does in NumPy."""

from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from envspec.adapters.groups import select_group
from envspec.adapters.sb3.checkpoints import stored_model
from envspec.adapters.sb3.conversion import Start
from envspec.adapters.sb3.models import takes_masks
from envspec.arrays import leaves, tree_map
from envspec.compat.sb3 import best_actions, is_recurrent
from envspec.export.from_torch import RecurrentState, torch_network
from envspec.export.network import Network
from envspec.storage import Checkpoint


def network(path: Path, checkpoint: Checkpoint) -> Network:
    """Read the model's policy."""
    model, converter = stored_model(path, checkpoint)
    policy = model if isinstance(model, BasePolicy) else model.policy
    layout = checkpoint.stats.layout
    structure = select_group(layout.structure, converter.group)

    def forward(
        obs: dict[str, torch.Tensor], mask: torch.Tensor | None, state: RecurrentState
    ) -> tuple[torch.Tensor, RecurrentState]:
        seen = tree_map(obs.__getitem__, structure)
        if converter.parts:
            seen = converter.taken_apart(seen, lambda number: number[:, None])
        inputs = _observation(seen, policy.observation_space, converter.observation_start)
        action, state = best_actions(policy, inputs, mask if takes_masks(model) else None, state)
        return _within_space(policy, action) + torch.tensor(converter.action_start or 0), state

    cell = policy.lstm_actor if is_recurrent(model) else None
    return torch_network(layout, leaves(structure), policy, forward, cell)


def _observation(seen: Any, space: spaces.Space[Any], start: Start) -> Any:
    if isinstance(seen, dict):
        assert isinstance(space, spaces.Dict)
        starts = start if isinstance(start, dict) else {}
        return {key: _observation(part, space[key], starts.get(key)) for key, part in seen.items()}
    values = seen - torch.tensor(start or 0)
    return values if values.shape[1:] == space.shape else values.permute(0, 3, 1, 2)  # SB3 has put the channels first


def _within_space(policy: BasePolicy, action: torch.Tensor) -> torch.Tensor:
    space = policy.action_space
    if not isinstance(space, spaces.Box):
        return action
    low = torch.tensor(space.low.ravel().tolist())
    high = torch.tensor(space.high.ravel().tolist())
    if policy.squash_output:
        return low + 0.5 * (action + 1) * (high - low)
    return action.flatten(1).clamp(low, high)
