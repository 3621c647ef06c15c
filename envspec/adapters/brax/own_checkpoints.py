"""Makes the folders that Brax's `train` saves safe to load, for envspec and for Brax.

Brax's own files have the weights and the running statistics, but no fingerprint, no adaptive levels and no statistics
of the rewards. So envspec's checkpoint goes beside them. Brax calls no env when it saves, so its function for that is
extended, once, when the adapter is imported.

The `stock_` functions describe the network for those files, so that Brax's `load_policy` either rebuilds the right
policy or fails.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from brax.training import checkpoint
from brax.training.networks import KERNEL_INITIALIZER

from envspec.adapters.brax.env import BraxEnv
from envspec.adapters.brax.networks import Networks, Options, serializable_options
from envspec.compat.brax import running_train_call
from envspec.compat.extending import extend
from envspec.storage import IN_FOLDER

# Brax's load_policy hands this keyword to its factory, and the TypeError that follows is all that it can tell a user.
_NEEDS_OUR_FACTORY = "envspec_says__pass_load_policy_the_network_factory_of_training_arguments"
# The clip and the epsilon of `normalize: true`. Brax's normalizer has neither, and these change next to nothing.
_MILD_NORMALIZATION = (10.0, 1e-8)


def install() -> None:
    """Extend the function through which all of Brax's trainers save."""
    extend(checkpoint, "save", _save, "brax")


def _save(stock: Callable[..., None], path: Any, step: int, params: Any, *args: object, **kwargs: object) -> None:
    stock(path, step, params, *args, **kwargs)
    call = running_train_call()
    if not call:
        return
    env = getattr(call.options["environment"], "unwrapped", None)
    folder = Path(str(path)) / f"{step:012d}"
    # The folder is not there if the path is a URL, which only Brax can write to.
    if isinstance(env, BraxEnv) and env.hooks and folder.is_dir():
        env.hooks.after_checkpoint(folder / IN_FOLDER, params)


def stock_signature(networks: Networks) -> inspect.Signature:
    """Build the signature of the factory that Brax gets. Brax stores its defaults as the network's options."""
    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    keyword = inspect.Parameter.KEYWORD_ONLY
    sizes = [inspect.Parameter(name, positional) for name in ("observation_size", "action_size")]
    options = [inspect.Parameter(key, keyword, default=value) for key, value in stock_options(networks).items()]
    return inspect.Signature([*sizes, inspect.Parameter("preprocess_observations_fn", keyword), *options])


def stock_options(networks: Networks) -> Options:
    """Choose the options from which Brax's `load_policy` rebuilds the policy, or add one that makes it fail."""
    options = serializable_options(networks.options)
    is_whole = options.keys() == networks.options.keys()
    for key in [key for key in options if key.endswith("kernel_init_fn")]:
        # Brax stores these by their `__name__`, and cannot load a None. Trained weights do not depend on them.
        if getattr(networks.options[key], "__name__", None) in KERNEL_INITIALIZER:
            options[key] = networks.options[key]
        else:
            del options[key]
    if networks.is_stock and networks.algorithm == "ppo" and not isinstance(networks.layout.structure, dict):
        # Brax stores the size of a lone array as {"shape": ..., "dtype": ...}, and then takes that for groups.
        options |= {"policy_obs_key": "shape", "value_obs_key": "shape"}
    if not (is_whole and fits_stock_normalizer(networks)):
        options[_NEEDS_OUR_FACTORY] = True
    return options


def fits_stock_normalizer(networks: Networks) -> bool:
    """Tell whether Brax's own normalizer, which takes all groups or none, can stand in for the spec's."""
    return {group.normalize for group in networks.policy_groups} in ({None}, {_MILD_NORMALIZATION})
