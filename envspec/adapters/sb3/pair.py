"""Makes the two envs that an SB3 model trains and is evaluated on."""

from typing import Any

from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv

from envspec.adapters.groups import group_key
from envspec.adapters.refusals import require_fit
from envspec.adapters.restoring import Given
from envspec.adapters.sb3.env import SpecVecEnv
from envspec.adapters.trainers import SB3
from envspec.pipeline import Pipeline, on_host


def make_pair(
    pipeline: Pipeline,
    num_envs: int = 1,
    num_eval_envs: int = 1,
    variant: str = "default",
    *,
    group: str | None = None,
    **options: Any,
) -> tuple[VecEnv, VecEnv]:
    """Make the training env, and an eval env that reads its statistics.

    A model on these envs saves the statistics, the steps and the levels in its own files, and loads them from there.

    Discrete actions and observations are counted from 0, as SB3 needs them, wherever the env's own spaces start.

    Args:
        variant: The variant to evaluate on.
        group: The one observation group to show, as SB3 gives its actor all that it sees.
        **options: Those of `Pipeline.make_pair`. With `resume=False`, a model that is loaded leaves the steps and the
            levels as they are.

    Raises:
        EnvspecError: There is no such variant or group, or the actions are a dict or a tuple.
    """
    require_fit(SB3, pipeline)
    group = group_key(SB3, pipeline.layout, group)
    pipeline = on_host(pipeline)
    pair = pipeline.make_pair(num_envs, num_eval_envs, variant, autoreset_mode=AutoresetMode.SAME_STEP, **options)
    given = Given.of(options)
    return SpecVecEnv(pipeline, pair[0], group, given), SpecVecEnv(pipeline, pair[1], group, given)
