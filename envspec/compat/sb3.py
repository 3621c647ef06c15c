"""Stable-Baselines3's private names."""

import copy
import inspect
import traceback
from collections.abc import Iterable
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from envspec.compat.extending import Extension, extend
from envspec.compat.private import private

PACKAGE = "stable-baselines3"


def pending_seeds(env: VecEnv) -> list[int | None]:
    """Read each lane's seed, or None, that `VecEnv.seed` has stored for the next reset."""
    return private(env, "_seeds", PACKAGE)


def pending_options(env: VecEnv) -> list[dict[str, Any]]:
    """Read each lane's options for the next reset. Several lanes may share one dict, so copy it to change it."""
    return private(env, "_options", PACKAGE)


def clear_pending(env: VecEnv) -> None:
    """Forget the stored seeds and options, as every `VecEnv` must once a reset has used them."""
    private(env, "_reset_seeds", PACKAGE)()
    private(env, "_reset_options", PACKAGE)()


def chosen_lanes(env: VecEnv, indices: VecEnvIndices) -> Iterable[int]:
    """Resolve the `indices` of methods such as `VecEnv.get_attr`: one lane, several, or None for all."""
    return private(env, "_get_indices", PACKAGE)(indices)


def extend_start_of_learning(extension: Extension) -> None:
    """Extend the method with which every algorithm's `learn` begins. It resets the env, and makes the logger."""
    extend(BaseAlgorithm, "_setup_learn", extension, PACKAGE)


def model_being_evaluated(env: VecEnv) -> BaseAlgorithm | None:
    """Find the model for which SB3's `evaluate_policy`, or sb3-contrib's, is resetting an env without its wrappers.

    Only the call stack tells. Scripts import that function by its name, so an extension of it could come too late.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "evaluate_policy":
            model = frame.f_locals.get("model")
            outer = frame.f_locals.get("env")
            if isinstance(model, BaseAlgorithm) and isinstance(outer, VecEnv) and outer.unwrapped is env:
                return model
    return None


def is_recurrent(model: BaseAlgorithm | BasePolicy) -> bool:
    """Tell whether a model has one of sb3-contrib's LSTM policies, without importing that package."""
    return hasattr(getattr(model, "policy", model), "lstm_actor")


def best_actions(
    policy: BasePolicy, obs: Any, mask: torch.Tensor | None, state: tuple[torch.Tensor, ...]
) -> tuple[torch.Tensor, tuple[torch.Tensor, ...]]:
    """Run a policy on tensors, with no branch on their values, so that PyTorch can export it.

    This gives the deterministic actions before they are clipped or unscaled, and the LSTM's next state, which is ()
    without one. A recurrent policy can afterwards take only single steps within an episode.
    """
    predict = private(policy, "_predict", PACKAGE)
    if not state:
        masks = {} if mask is None else {"action_masks": mask}
        return predict(obs, deterministic=True, **masks), ()

    def one_step(features: torch.Tensor, before: Any, starts: object, lstm: torch.nn.LSTM) -> tuple[torch.Tensor, Any]:
        output, after = lstm(features[None], before)
        return output[0], after

    private(policy, "_process_sequence", "sb3-contrib")
    policy.__dict__["_process_sequence"] = one_step
    return predict(obs, lstm_states=state, episode_starts=None, deterministic=True)


def copy_around(wrapper: VecEnvWrapper, inner: VecEnv) -> VecEnvWrapper:
    """Make a deep copy of a wrapper, with another env in the place of its `venv`."""
    # A deepcopy of the wrapper itself would recurse without end in its __getattr__, which reads `class_attributes`.
    duplicate = object.__new__(type(wrapper))
    state = {key: value for key, value in vars(wrapper).items() if key != "class_attributes"}
    replacements = {id(wrapper.venv): inner, id(wrapper): duplicate}
    vars(duplicate).update(copy.deepcopy(state, replacements), class_attributes=wrapper.class_attributes)
    return duplicate
