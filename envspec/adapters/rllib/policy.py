"""A trained algorithm as a policy."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import clip_action, get_base_struct_from_space, unsquash_action
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from envspec.adapters.rllib.env import Setup
from envspec.adapters.rllib.ledger import gather
from envspec.adapters.rllib.runner import Runner
from envspec.errors import EnvspecError
from envspec.policy import Policy
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats


def to_policy(algorithm: Algorithm) -> tuple[Policy, Stats]:
    """The deterministic policy and the merged statistics, as they are now. Both outlive the algorithm."""
    runner = getattr(algorithm, "env_runner", None)
    if not isinstance(runner, Runner):
        raise EnvspecError(
            "to_policy needs an algorithm that was built from a config of envspec.adapters.rllib.configure; "
            f"got {type(algorithm).__name__}, whose statistics are unknown"
        )
    # The local runner's own weights may lag behind the learner's.
    state = algorithm.learner_group.get_state(f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}", inference_only=True)
    module = copy.deepcopy(runner.module)
    module.set_state(state[COMPONENT_LEARNER][COMPONENT_RL_MODULE][DEFAULT_MODULE_ID])
    return module_policy(module, runner.setup, algorithm.config), gather(algorithm).stats


def module_policy(module: Any, setup: Setup, config: Any) -> Policy:
    """What RLlib's default connectors do around a module, on envspec's batches."""
    bounds = get_base_struct_from_space(setup.plan.wiring.action_space)
    for_env = unsquash_action if config.normalize_actions else clip_action if config.clip_actions else None
    is_recurrent = module.is_stateful()

    def act(obs: Any, mask: Any, key: Any, carry: Any) -> tuple[Any, Any]:
        batch = {Columns.OBS: tree_map(np.array, setup.encode(obs, mask))}
        if is_recurrent:  # such a module wants a time axis
            batch = tree_map(lambda values: values[:, None], batch) | {Columns.STATE_IN: tree_map(np.array, carry)}
        with torch.no_grad():
            output = module.forward_inference(convert_to_torch_tensor(batch))
            action = convert_to_numpy(_best_action(module, output))
        if is_recurrent:
            action, carry = tree_map(lambda values: values[:, 0], action), convert_to_numpy(output[Columns.STATE_OUT])
        return for_env(action, bounds) if for_env else action, carry

    def initial_carry(lanes: int) -> Any:
        return tree_map(lambda state: np.stack([state] * lanes), convert_to_numpy(module.get_initial_state()))

    return Policy(act, initial_carry) if is_recurrent else Policy(act)


def _best_action(module: Any, output: dict[str, Any]) -> Any:
    if Columns.ACTIONS in output:
        return output[Columns.ACTIONS]
    distribution = module.get_inference_action_dist_cls().from_logits(output[Columns.ACTION_DIST_INPUTS])
    return distribution.to_deterministic().sample()
