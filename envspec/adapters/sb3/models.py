"""Inspects the SB3 model that uses an env, and checks it against the spec before its first step."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecNormalize

from envspec.adapters.refusals import refuse_trials, stretch_problem
from envspec.adapters.sb3.stats import LOADED
from envspec.adapters.sb3.wrappers import reason_to_refuse, wrappers_of
from envspec.compat.sb3 import is_recurrent
from envspec.errors import EnvspecError
from envspec.plan.plan import Plan


def uses_hindsight(model: BaseAlgorithm) -> bool:
    """Tell whether a model uses hindsight experience replay (HER)."""
    return issubclass(getattr(model, "replay_buffer_class", None) or object, HerReplayBuffer)


def takes_masks(model: BaseAlgorithm | BasePolicy) -> bool:
    """Tell whether a model can use action masks, as `MaskablePPO` does."""
    return "action_masks" in inspect.signature(model.predict).parameters


def uses_unnamed_mask(model: BaseAlgorithm, plan: Plan) -> bool:
    """Tell whether a model gets a mask from the env that the spec does not name."""
    assert model.env is not None
    return takes_masks(model) and not plan.wiring.mask and model.env.has_attr("action_masks")


def check_actions(model: BaseAlgorithm, space: spaces.Space[Any], plan: Plan, options: Mapping[str, Any]) -> None:
    """Check a new model's actions, given its `policy_kwargs` as `options`.

    This comes before SB3 sets the model up, as that fails an assert on a space without bounds.
    """
    if isinstance(space, spaces.Box) and not space.is_bounded():
        raise EnvspecError(
            f"{type(model).__name__} needs an action space with bounds, and the env gives none; "
            "set them in the spec, as with `actions.range: [-1, 1]`"
        )
    if isinstance(model, OffPolicyAlgorithm) or options.get("squash_output"):
        _require_no_stretch(model, plan)


def _require_no_stretch(model: BaseAlgorithm, plan: Plan) -> None:
    problem = stretch_problem(plan, type(model).__name__)
    if problem:
        raise EnvspecError(problem)


def check_model(model: BaseAlgorithm, plan: Plan) -> None:
    """Check that a model will train on what evaluation will give it, and warn of a mask that the spec lacks."""
    assert model.env is not None
    if model.policy.squash_output and model not in LOADED:
        _require_no_stretch(model, plan)
    if is_recurrent(model):
        refuse_trials(plan, f"{type(model).__name__} clears its recurrent state")
    if uses_hindsight(model):
        for wrapper in wrappers_of(model.env):
            # HER stores what VecNormalize was given, and normalizes after it has relabelled.
            if not isinstance(wrapper, VecNormalize) and reason_to_refuse(wrapper):
                raise EnvspecError(
                    f"HER would give compute_reward the goals as {type(wrapper).__name__} has changed them; remove it, "
                    "and use the spec's `observations`, such as `history`, on the groups that are not goals"
                )
    if uses_unnamed_mask(model, plan):
        warnings.warn(
            f"{type(model).__name__} trains with the env's own action_masks(), which envspec's evaluation and "
            "runtime do not give, so its policy will refuse to act there; name the mask in the spec's `actions.mask`",
            stacklevel=1,
        )
