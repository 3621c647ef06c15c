"""Turns a trained RLlib algorithm into a `Policy`, for `envspec.evaluate` or for a runtime."""

import copy

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.spaces.space_utils import clip_action, get_base_struct_from_space, unsquash_action
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from ray.rllib.utils.typing import TensorStructType

from envspec.adapters.groups import by_group, has_no_lanes
from envspec.adapters.rllib.env import Setup
from envspec.adapters.rllib.runner import Runner
from envspec.adapters.rllib.stats_sync import merge_runner_stats
from envspec.adapters.trainers import RLLIB
from envspec.arrays import tree_map
from envspec.errors import EnvspecError
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.types import Array, ArrayTree


def to_policy(algorithm: Algorithm) -> tuple[Policy, Stats]:
    """Copy the deterministic policy, and the merged statistics of all training runners. Both outlive the algorithm.

    Raises:
        EnvspecError: If the algorithm was not built from a config of `configure`.
    """
    runner = getattr(algorithm, "env_runner", None)
    if not isinstance(runner, Runner):
        raise EnvspecError(
            f"to_policy needs an algorithm that was built from a config of {RLLIB.factory_path}; "
            f"got {type(algorithm).__name__}, whose statistics are unknown"
        )
    # The local runner's own weights may lag behind the learner's.
    state = algorithm.learner_group.get_state(f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}", inference_only=True)
    module = copy.deepcopy(runner.module)
    module.set_state(state[COMPONENT_LEARNER][COMPONENT_RL_MODULE][DEFAULT_MODULE_ID])
    return module_policy(module, runner.setup, algorithm.config), merge_runner_stats(algorithm).stats


def module_policy(module: RLModule, setup: Setup, config: AlgorithmConfig) -> Policy:
    """Make a deterministic policy of a module, with the steps that RLlib's default connectors take around it.

    The config says whether actions are rescaled or clipped to their bounds.
    """
    bounds = get_base_struct_from_space(setup.plan.wiring.action_space)
    to_bounds = clip_action if config.clip_actions else None
    if config.normalize_actions:
        to_bounds = unsquash_action
    is_recurrent = module.is_stateful()

    def act_in_lanes(
        obs: ArrayTree, mask: Array | None, key: object, carry: ArrayTree | None
    ) -> tuple[ArrayTree, ArrayTree | None]:
        batch = {Columns.OBS: tree_map(np.array, setup.encode(obs, mask))}
        if is_recurrent:  # such a module wants a time axis
            batch = tree_map(lambda values: values[:, None], batch) | {Columns.STATE_IN: tree_map(np.array, carry)}
        with torch.no_grad():
            output = module.forward_inference(convert_to_torch_tensor(batch))
            action = convert_to_numpy(_deterministic_action(module, output))
        if is_recurrent:
            action = tree_map(lambda values: values[:, 0], action)
            carry = convert_to_numpy(output[Columns.STATE_OUT])
        if to_bounds:
            action = to_bounds(action, bounds)
        return action, carry

    def act(
        obs: ArrayTree, mask: Array | None, key: object, carry: ArrayTree | None
    ) -> tuple[ArrayTree, ArrayTree | None]:
        layout = setup.plan.layout
        if isinstance(layout.structure, dict) and not isinstance(obs, dict):  # a runtime gives one group by itself
            obs = {setup.group or "policy": obs}
        if not has_no_lanes(layout, by_group(layout.structure, obs)):
            return act_in_lanes(obs, mask, key, carry)

        # A runtime's single observation goes through as a batch of one.
        obs = tree_map(lambda values: np.asarray(values)[None], obs)
        if mask is not None:
            mask = np.asarray(mask)[None]
        if is_recurrent and carry is None:
            carry = initial_carry(1)
        action, carry = act_in_lanes(obs, mask, key, carry)
        return tree_map(lambda values: values[0], action), carry

    def initial_carry(lanes: int) -> ArrayTree:
        return tree_map(lambda state: np.stack([state] * lanes), convert_to_numpy(module.get_initial_state()))

    return Policy(act, initial_carry) if is_recurrent else Policy(act)


def _deterministic_action(module: RLModule, output: dict[str, TensorStructType]) -> TensorStructType:
    if Columns.ACTIONS in output:
        return output[Columns.ACTIONS]
    distribution = module.get_inference_action_dist_cls().from_logits(output[Columns.ACTION_DIST_INPUTS])
    return distribution.to_deterministic().sample()
