"""The entry points of the Brax adapter, which join its env, its networks and its checks into arguments for `train`."""

import warnings
from typing import Any

import numpy as np

from envspec.adapters.brax import checkpoints
from envspec.adapters.brax.checker import TrainChecker
from envspec.adapters.brax.env import RESERVED_METRICS, BraxEnv, keep_unwrapped
from envspec.adapters.brax.levels import LevelHistory, steps_of
from envspec.adapters.brax.networks import Factory, Networks, Options, TrainedParams, moments_of
from envspec.adapters.brax.options import is_normalized
from envspec.adapters.refusals import require_fit
from envspec.adapters.trainers import BRAX
from envspec.compat.brax import supply_device_put_replicated
from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.pipeline import Pipeline, program_of
from envspec.policy import Policy
from envspec.stats.statistics import Moments, Stats


def ppo(
    pipeline: Pipeline,
    variant: str = "default",
    *,
    network_factory: Factory | None = None,
    resume: PathLike | None = None,
    **network: object,
) -> "Training":
    """Set up Brax's PPO.

    Args:
        variant: The variant to evaluate on.
        network_factory: A factory as `ppo.train` takes it. The default is `make_ppo_networks`.
        resume: A file of `Training.save`, or a folder that `train` has saved. Training goes on from its weights,
            statistics, steps and levels. The network's options must be the same as then.
        **network: The factory's options. `activation` and the kernel initializers may be names, such as "relu". With
            several groups, the policy reads `policy` and the value function `critic`, unless `policy_obs_key` and
            `value_obs_key` say otherwise, here or in a `partial`.

    Raises:
        EnvspecError: The kind, the actions or the groups are not ones that Brax can take.
    """
    return Training(pipeline, variant, "ppo", network_factory, network, resume)


def sac(
    pipeline: Pipeline, variant: str = "default", *, network_factory: Factory | None = None, **network: object
) -> "Training":
    """Set up Brax's SAC, as `ppo` does for PPO. The spec must have one group. The default factory is SAC's own.

    Raises:
        EnvspecError: The kind, the actions or the groups are not ones that Brax can take.
    """
    if not isinstance(pipeline.layout.structure, str):
        raise EnvspecError("Brax's SAC takes one observation group; remove the others, or use PPO")
    return Training(pipeline, variant, "sac", network_factory, network)


class Training:
    """The arguments for Brax's `train`, and the methods that turn its result into a policy. `ppo` and `sac` make it.

    `arguments` has the two envs, the network factory, and the options that must agree with them. Pass
    `**training.arguments` to `train`, and the `params` that it returns to `to_policy` or `save`. Before its first step,
    `train` raises an `EnvspecError` for any option that would be ignored or would undo the spec.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        variant: str,
        algorithm: str,
        factory: Factory | None,
        network: Options,
        resume: PathLike | None = None,
    ) -> None:
        require_fit(BRAX, pipeline)
        shaped = [group.name for group in pipeline.layout.groups if len(group.shape) != 1]
        if shaped and not factory:
            hint = "flatten it, or pass a network_factory that takes it"
            raise EnvspecError(f"Brax's own networks take vectors, and the group {shaped[0]} is not one; {hint}")
        program = program_of(pipeline)
        plan = program.plan(program.training)
        hidden = [name for name in plan.wiring.metrics if name in RESERVED_METRICS]
        if hidden:
            warnings.warn(
                f"Brax's log has its own {listing(hidden)}; give the spec's metric another name", stacklevel=3
            )

        supply_device_put_replicated()
        self._networks = Networks(pipeline.layout, algorithm, factory, network)
        self._history = LevelHistory(plan)
        restored = None
        if resume:
            restored, stats = checkpoints.to_resume(resume, self._networks)
            self._history.add_checkpoint(stats)
        self._checker = TrainChecker(pipeline.name, plan, self._networks, self._history, self.save)

        evaluation = BraxEnv(pipeline, program.variant(variant))
        self.arguments: dict[str, Any] = {
            "environment": BraxEnv(pipeline, program.training, self._checker),
            "eval_env": evaluation,
            "episode_length": evaluation.episode_length,
            # Not wrap_env=False, with which Brax's SAC fails on a name that it then never sets.
            "wrap_env_fn": keep_unwrapped,
            "randomization_fn": None,
            "action_repeat": 1,
            "normalize_observations": is_normalized(self._networks),
            "network_factory": self._checker.network_factory,
        }
        if restored:
            self.arguments["restore_params"] = restored

    def to_policy(self, params: TrainedParams, deterministic: bool = True) -> tuple[Policy, Stats]:
        """Make a policy on normalized observations, and the statistics for those, for `envspec.evaluate` or a runtime.

        Args:
            params: What `train` returns, or what Brax's `checkpoint.load` reads.
            deterministic: Whether the policy takes the mode of its distribution, or samples.

        Raises:
            EnvspecError: The params are those of another network.
        """
        self._checker.require_own_networks()
        running = None if self._networks.is_stock else params[0]
        return self._networks.policy(running, params[1], deterministic), self._stats(params)

    def save(self, path: PathLike, params: TrainedParams) -> None:
        """Write the policy's weights, its network's options, the statistics and all that `resume` needs to one file.

        Args:
            path: The file. `load` reads it, and needs the `network_factory` again if that is your own code.
            params: As for `to_policy`.

        Raises:
            EnvspecError: The params are those of another network, or the file cannot be written.
        """
        checkpoints.save(path, self._networks, params, *self.to_policy(params))

    def _stats(self, params: TrainedParams) -> Stats:
        layout = self._networks.layout
        moments = {}
        count = steps_of(params)
        for group in layout.groups:
            if group.normalize:
                # Brax keeps statistics for the last axis only.
                own = moments_of(params[0], group.name)
                mean = np.broadcast_to(own.mean, group.shape)
                variance = np.broadcast_to(own.variance, group.shape)
                moments[group.name] = Moments.of(mean, variance, count)
        return Stats(moments, self._history.returns_at(count), layout, self._history.at(count))
