"""The entry point of the RLlib adapter, which installs its env runner, masking and callback in a config."""

import sys
from dataclasses import replace
from typing import TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import force_list

from envspec.adapters.groups import group_key
from envspec.adapters.refusals import require_fit, stretch_problem
from envspec.adapters.rllib.env import Setup
from envspec.adapters.rllib.masking import with_masking
from envspec.adapters.rllib.rules import CONFIG_KEY, FromSpec, check_config
from envspec.adapters.rllib.runner import Runner
from envspec.adapters.rllib.stats_sync import share_with_evaluation
from envspec.adapters.trainers import RLLIB
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline, program_of
from envspec.stats import statistics
from envspec.stats.statistics import Stats

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(
    config: Config,
    pipeline: Pipeline,
    variant: str = "default",
    *,
    group: str | None = None,
    stats: Stats | None = None,
    resume: bool = False,
) -> Config:
    """Make a config train on a pipeline, and evaluate on one of its variants.

    Args:
        config: It is changed in place and returned. Set its `rl_module_spec` and `on_evaluate_start` first.
        group: The one observation group to show, as RLlib gives its actor the whole observation.
        stats: The normalization statistics to go on from. By default they start empty.
        resume: Whether to go on from their steps, levels and episodes too. RLlib's own checkpoints always do.

    Raises:
        EnvspecError: If there is no such variant or group, RLlib cannot take the spec's
            actions, or a setting of the config would undo the spec.
    """
    program = program_of(pipeline)
    program.variant(variant)
    plan = program.plan(program.training)
    require_fit(RLLIB, pipeline)
    if config.env_runner_cls not in (None, Runner):
        raise EnvspecError(f"envspec brings its own env runner, in place of {config.env_runner_cls}; leave that out")
    problem = stretch_problem(plan, "With `normalize_actions`, RLlib")
    if problem and config.normalize_actions:
        raise EnvspecError(f"{problem}, or turn that option off before you call configure")

    progress = statistics.to_resume(stats).progress if resume else None
    stats = replace(statistics.starting_stats(plan, stats), progress=progress)
    setup = Setup(pipeline, variant, group_key(RLLIB, pipeline.layout, group), statistics.on_host(stats))

    if plan.wiring.mask:
        _mask_module(config)
    config.environment(config.env or FromSpec, env_config={CONFIG_KEY: setup})
    config.env_runners(env_runner_cls=Runner)
    _set_up_evaluation(config)
    check_config(config, setup)
    return config


def _mask_module(config: AlgorithmConfig) -> None:
    spec = config.rl_module_spec if isinstance(config, PPOConfig) else None
    if not isinstance(spec, RLModuleSpec):
        raise EnvspecError(
            f"in RLlib, `actions.mask` needs PPO with a single RLModuleSpec, and this is a {type(config).__name__}; "
            "use a PPOConfig, or a spec without the mask"
        )
    config.rl_module(rl_module_spec=replace(spec, module_class=with_masking(spec.module_class)))


def _set_up_evaluation(config: AlgorithmConfig) -> None:
    config.evaluation(
        # Without an interval RLlib makes no evaluation runner. This interval is never reached.
        evaluation_interval=config.evaluation_interval or sys.maxsize,
        # With several lanes RLlib would count whichever episodes end first, and so favour the short ones.
        evaluation_config={"explore": False, "num_envs_per_env_runner": 1} | dict(config.evaluation_config or {}),
    )
    others = [call for call in force_list(config.callbacks_on_evaluate_start) if call is not share_with_evaluation]
    config.callbacks(on_evaluate_start=[share_with_evaluation, *others])
