"""One call that points a config's training and evaluation at a pipeline."""

import sys
from dataclasses import replace
from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import force_list

from envspec.adapters.groups import key_of, warn_of_critic
from envspec.adapters.rllib.env import Setup
from envspec.adapters.rllib.ledger import share_with_evaluation
from envspec.adapters.rllib.masking import masked
from envspec.adapters.rllib.rules import KEY, FromSpec, require_sound
from envspec.adapters.rllib.runner import Runner
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline
from envspec.stages import statistics
from envspec.stages.statistics import Stats

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(
    config: Config,
    pipeline: Pipeline,
    variant: str = "default",
    *,
    group: str | None = None,
    stats: Stats | None = None,
) -> Config:
    """Make `config` train on the pipeline, going on from `stats`, and evaluate on `variant`. Changes and returns it.

    RLlib gives its actor the whole observation, so `group` picks one of several.
    """
    pipeline._require_engine("RLlib", on_host=True)
    program = pipeline._program
    program.variant(variant)
    if any(first for first, _ in pipeline.layout.actions.levels or ()):
        raise EnvspecError(f"RLlib counts discrete actions from 0, and {pipeline.name} does not; wrap its env")
    if config.env_runner_cls not in (None, Runner):
        raise EnvspecError(f"envspec brings its own env runner, in place of {config.env_runner_cls}; leave that out")
    stats = statistics.starting_stats(program.plan(program.training), stats)
    warn_of_critic(pipeline.layout, group, "RLlib")
    setup = Setup(pipeline, variant, key_of(pipeline.layout, group), statistics.on_host(stats))

    if setup.plan.wiring.mask:
        _mask_module(config)
    config.environment(config.env or FromSpec, env_config={KEY: setup})
    config.env_runners(env_runner_cls=Runner)
    _set_up_evaluation(config)
    require_sound(config, setup)
    return config


def _mask_module(config: Any) -> None:
    if not isinstance(config, PPOConfig) or not isinstance(spec := config.rl_module_spec, RLModuleSpec):
        raise EnvspecError(
            f"in RLlib, `actions.mask` needs PPO with a single RLModuleSpec, and this is a {type(config).__name__}; "
            "use a PPOConfig, or a spec without the mask"
        )
    config.rl_module(rl_module_spec=replace(spec, module_class=masked(spec.module_class)))


def _set_up_evaluation(config: Any) -> None:
    config.evaluation(
        # Without an interval RLlib makes no evaluation runner. This one never comes round.
        evaluation_interval=config.evaluation_interval or sys.maxsize,
        # With several lanes RLlib would count whichever episodes end first, and so favour the short ones.
        evaluation_config={"explore": False, "num_envs_per_env_runner": 1} | dict(config.evaluation_config or {}),
    )
    others = [call for call in force_list(config.callbacks_on_evaluate_start) if call is not share_with_evaluation]
    config.callbacks(on_evaluate_start=[share_with_evaluation, *others])
