"""Inspects the SB3 model that uses an env, and checks it against the spec before its first step."""

import inspect
import warnings

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from envspec.adapters.sb3.wrappers import reason_to_refuse, wrappers_of
from envspec.compat.sb3 import is_recurrent
from envspec.errors import EnvspecError
from envspec.plan.plan import Plan


def uses_hindsight(model: BaseAlgorithm) -> bool:
    """Tell whether a model uses hindsight experience replay (HER).

    Args:
        model: The model.

    Returns:
        Whether its replay buffer is a `HerReplayBuffer`.
    """
    return issubclass(getattr(model, "replay_buffer_class", None) or object, HerReplayBuffer)


def takes_masks(model: BaseAlgorithm) -> bool:
    """Tell whether a model can use action masks, as `MaskablePPO` does.

    Args:
        model: The model.

    Returns:
        Whether its `predict` takes `action_masks`.
    """
    return "action_masks" in inspect.signature(model.predict).parameters


def check_model(model: BaseAlgorithm, plan: Plan) -> None:
    """Check that a model will train on what evaluation will give it, and warn of a mask that the spec lacks.

    Args:
        model: A model whose env is from `make_pair`.
        plan: The plan of that env.

    Raises:
        EnvspecError: If a recurrent model would have to keep its state across the episodes of a trial, or if HER would
            get goals that a wrapper has changed.
    """
    assert model.env is not None
    if plan.trial > 1 and is_recurrent(model):
        raise EnvspecError(
            f"{type(model).__name__} clears its recurrent state after each episode, and `tasks.episodes` asks to keep "
            f"it for {plan.trial}; set that to 1, or use a policy without a state"
        )
    if uses_hindsight(model):
        for wrapper in wrappers_of(model.env):
            # HER stores what VecNormalize was given, and normalizes after it has relabelled.
            if not isinstance(wrapper, VecNormalize) and reason_to_refuse(wrapper):
                raise EnvspecError(
                    f"HER would give compute_reward the goals as {type(wrapper).__name__} has changed them; remove it, "
                    "and use the spec's `observations`, such as `history`, on the groups that are not goals"
                )
    if takes_masks(model) and not plan.wiring.mask and model.env.has_attr("action_masks"):
        warnings.warn(
            f"{type(model).__name__} trains with the env's own action_masks(), and envspec's evaluation and runtime "
            "will give the policy no mask; name it in the spec's `actions.mask`",
            stacklevel=1,
        )
