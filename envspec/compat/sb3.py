"""Stable-Baselines3's private names.

SB3 tells an env nothing about the model that uses it, and some models would silently undo a spec. So this module
finds them on the call stack, in the private methods from which they seed and reset an env.
"""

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

from envspec.compat.private import private

_PACKAGE = "stable-baselines3"


def pending_seeds(env: VecEnv) -> list[int | None]:
    """Read the seeds that `VecEnv.seed` has stored for the next reset.

    Args:
        env: The env.

    Returns:
        A seed, or None, for each lane.

    Raises:
        EnvspecError: If this version of SB3 keeps them elsewhere.
    """
    return private(env, "_seeds", _PACKAGE)


def pending_options(env: VecEnv) -> list[dict[str, Any]]:
    """Read the options that `VecEnv.set_options` has stored for the next reset.

    Args:
        env: The env.

    Returns:
        A dict for each lane. Several lanes may share one, so copy it before changing it.

    Raises:
        EnvspecError: If this version of SB3 keeps them elsewhere.
    """
    return private(env, "_options", _PACKAGE)


def clear_pending(env: VecEnv) -> None:
    """Forget the stored seeds and options, as every `VecEnv` must once a reset has used them.

    Args:
        env: The env.

    Raises:
        EnvspecError: If this version of SB3 keeps them elsewhere.
    """
    private(env, "_reset_seeds", _PACKAGE)()
    private(env, "_reset_options", _PACKAGE)()


def chosen_lanes(env: VecEnv, indices: VecEnvIndices) -> Iterable[int]:
    """Resolve the `indices` argument of methods such as `VecEnv.get_attr`.

    Args:
        env: The env.
        indices: One lane, several lanes, or None for all.

    Returns:
        The numbers of the lanes.

    Raises:
        EnvspecError: If this version of SB3 has no method for that.
    """
    return private(env, "_get_indices", _PACKAGE)(indices)


def model_being_set_up(env: VecEnv) -> BaseAlgorithm | None:
    """Find the model that is seeding an env because it is being made or loaded.

    Args:
        env: The innermost env, without wrappers.

    Returns:
        The model, or None if the present call comes from anywhere else.

    Raises:
        EnvspecError: If this version of SB3 sets a model up in another method.
    """
    return _calling_model("_setup_model", env)


def model_starting_to_learn(env: VecEnv) -> BaseAlgorithm | None:
    """Find the model that is resetting an env at the start of its `learn`.

    Args:
        env: The innermost env, without wrappers.

    Returns:
        The model, or None if the present call comes from anywhere else.

    Raises:
        EnvspecError: If this version of SB3 prepares for learning in another method.
    """
    return _calling_model("_setup_learn", env)


def model_collecting_steps(env: VecEnv) -> BaseAlgorithm | None:
    """Find the model that is stepping an env within its `learn`.

    Args:
        env: The innermost env, without wrappers.

    Returns:
        The model, or None if the present call comes from anywhere else.
    """
    return _calling_model("learn", env)


def model_being_evaluated(env: VecEnv) -> BaseAlgorithm | None:
    """Find the model for which SB3's `evaluate_policy`, or sb3-contrib's, is resetting an env without its wrappers."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "evaluate_policy":
            model = frame.f_locals.get("model")
            outer = frame.f_locals.get("env")
            if isinstance(model, BaseAlgorithm) and isinstance(outer, VecEnv) and outer.unwrapped is env:
                return model
    return None


def is_recurrent(model: BaseAlgorithm | BasePolicy) -> bool:
    """Tell whether a model has one of sb3-contrib's LSTM policies, without importing that package.

    Args:
        model: The model, or its policy.

    Returns:
        Whether its policy keeps a recurrent state.
    """
    return hasattr(getattr(model, "policy", model), "lstm_actor")


def best_actions(
    policy: BasePolicy, obs: Any, mask: torch.Tensor | None, state: tuple[torch.Tensor, ...]
) -> tuple[torch.Tensor, tuple[torch.Tensor, ...]]:
    """Run a policy on tensors, with no branch on their values, so that PyTorch can export it.

    Args:
        policy: The policy. A recurrent one can afterwards take only single steps within an episode.
        obs: A batch of observations.
        mask: The legal actions, if the policy takes them.
        state: The state of its LSTM, or () if it has none.

    Returns:
        Its deterministic actions before they are clipped or unscaled, and the next state.

    Raises:
        EnvspecError: If this version of SB3 predicts in another method.
    """
    predict = private(policy, "_predict", _PACKAGE)
    if not state:
        return predict(obs, deterministic=True, **({} if mask is None else {"action_masks": mask})), ()

    def one_step(features: torch.Tensor, before: Any, starts: object, lstm: torch.nn.LSTM) -> tuple[torch.Tensor, Any]:
        output, after = lstm(features[None], before)
        return output[0], after

    private(policy, "_process_sequence", "sb3-contrib")
    policy.__dict__["_process_sequence"] = one_step
    return predict(obs, lstm_states=state, episode_starts=None, deterministic=True)


def copy_around(wrapper: VecEnvWrapper, inner: VecEnv) -> VecEnvWrapper:
    """Make a deep copy of a wrapper that wraps another env.

    Args:
        wrapper: The wrapper to copy. Neither it nor the env inside it changes.
        inner: The env that takes the place of `wrapper.venv`.

    Returns:
        The copy.

    Raises:
        Exception: Whatever copying one of the wrapper's attributes raises.
    """
    # A deepcopy of the wrapper itself would recurse without end in its __getattr__, which reads `class_attributes`.
    duplicate = object.__new__(type(wrapper))
    state = {key: value for key, value in vars(wrapper).items() if key != "class_attributes"}
    replacements = {id(wrapper.venv): inner, id(wrapper): duplicate}
    vars(duplicate).update(copy.deepcopy(state, replacements), class_attributes=wrapper.class_attributes)
    return duplicate


def _calling_model(method: str, env: VecEnv) -> BaseAlgorithm | None:
    private(BaseAlgorithm, method, _PACKAGE)  # if it were renamed, the search below would silently find nothing
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == method:
            model = frame.f_locals.get("self")
            if isinstance(model, BaseAlgorithm) and model.env is not None and model.env.unwrapped is env:
                return model
    return None
