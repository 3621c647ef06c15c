"""Finds the settings of an RLlib config that would be ignored, or would silently undo the spec.

`configure` checks the config that it returns. The env runner checks it again, as the user may have changed it since.
"""

from collections.abc import Iterator

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from envspec.adapters.refusals import refusal
from envspec.adapters.rllib.env import Setup
from envspec.adapters.rllib.masking import Masking
from envspec.adapters.rllib.stats_sync import share_with_evaluation
from envspec.compat.rllib import has_custom_connectors
from envspec.errors import EnvspecError, listing

CONFIG_KEY = "envspec"  # the entry of `env_config` that holds the `Setup`


class FromSpec:
    """A placeholder for `config.env`. Only another env runner than envspec's would call it."""

    def __init__(self, *args: object) -> None:
        raise EnvspecError("only envspec's env runner can make this env; leave out `env_runner_cls`")


def check_config(config: AlgorithmConfig, setup: Setup) -> None:
    """Check the training config against the spec, or the evaluation config that RLlib derives from it."""
    own_errors = _evaluation_errors if config.in_evaluation else _training_errors
    errors = [*_common_errors(config, setup), *own_errors(config)]
    if errors:
        whose = "evaluation config" if config.in_evaluation else "config"
        raise refusal(f"RLlib's {whose} cannot run {setup.pipeline.name}", errors)


def _common_errors(config: AlgorithmConfig, setup: Setup) -> Iterator[str]:
    if not (config.enable_env_runner_and_connector_v2 and config.enable_rl_module_and_learner):
        yield "it is on the old API stack; leave out `api_stack`"
    if config.is_multi_agent:
        yield "a spec has one agent; leave out `multi_agent`"
    if config.env is not FromSpec:
        yield f"`env` is {config.env!r}, and the spec names the env; leave it out"
    unused = config.env_config.keys() - {CONFIG_KEY}
    if unused:
        yield f"`env_config` has {listing(sorted(unused))}, which no env would get; use the spec's `env.kwargs`"
    if has_custom_connectors(config):
        yield (
            "an `env_to_module_connector` or a `module_to_env_connector` changes what the policy sees or does, behind "
            "the spec's back; use the spec's `observations` and `actions`"
        )
    if config.observation_filter != "NoFilter":
        yield "the new API stack ignores `observation_filter`; use the spec's `normalize`"
    if config.clip_rewards:
        yield "the new API stack ignores `clip_rewards`; use the spec's `rewards.clip`"
    for name, own in (("observation_space", setup.space), ("action_space", setup.plan.wiring.action_space)):
        if getattr(config, name) not in (None, own):
            yield f"`{name}` is {getattr(config, name)}, and the spec gives {own}; leave it out"
    if config.output:
        yield "`output` needs RLlib's recording env runner, which envspec's replaces; leave it out"
    if not config.create_local_env_runner:
        yield "the local env runner holds the statistics; leave `create_local_env_runner` on"
    if setup.plan.wiring.mask and not issubclass(getattr(config.rl_module_spec, "module_class", object), Masking):
        yield "the RLModule would ignore `actions.mask`; set `rl_module_spec` before you call envspec's configure"


def _training_errors(config: AlgorithmConfig) -> Iterator[str]:
    if not (config.merge_env_runner_states and config.broadcast_env_runner_states):
        yield "each runner would keep its own statistics; leave on `merge_` and `broadcast_env_runner_states`"
    if not (config.evaluation_interval or config.evaluation_num_env_runners):
        yield "without an `evaluation_interval`, evaluate() would use the training env; do not set it to None or 0"
    for name in ("normalize_actions", "clip_actions"):
        if dict(config.evaluation_config or {}).get(name, config[name]) != config[name]:
            yield f"with another `{name}`, evaluation would act unlike training; leave it out of `evaluation_config`"
    if share_with_evaluation not in force_list(config.callbacks_on_evaluate_start):
        yield "evaluation would get no statistics; set `on_evaluate_start` before you call envspec's configure"


def _evaluation_errors(config: AlgorithmConfig) -> Iterator[str]:
    if config.explore:
        yield "it explores; keep `explore=False` in `evaluation_config`"
