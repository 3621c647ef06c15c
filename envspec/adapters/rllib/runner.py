"""The env runner that `configure` installs, which samples from one batch of the host engine in each process."""

import math
import warnings
from typing import Any

from gymnasium import VectorizeMode
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from envspec.adapters.refusals import refuse_trials
from envspec.adapters.restoring import resumed_seed
from envspec.adapters.rllib.env import RLlibEnv, Setup
from envspec.adapters.rllib.rules import CONFIG_KEY, check_config
from envspec.adapters.rllib.stats_sync import StatsSync
from envspec.compat.rllib import ExtensibleEnvRunner
from envspec.pipeline import on_host
from envspec.stats.training_progress import log_entries


class Runner(ExtensibleEnvRunner):
    """An env runner that makes its vector env from the spec, shares its statistics, and logs raw returns.

    It checks the finished config, so it also catches settings that were changed after `configure`.
    """

    env: DictInfoToList | None

    def __init__(self, *, config: AlgorithmConfig, **kwargs: object) -> None:
        self.setup: Setup = config.env_config[CONFIG_KEY]
        is_remote = bool(kwargs.get("worker_index"))
        # RLlib only logs a remote runner's error, so the local one raises wherever there is one.
        checks_config = not (is_remote and config.create_local_env_runner)
        if checks_config:
            check_config(config, self.setup)
            if VectorizeMode(config.gym_env_vectorize_mode) is VectorizeMode.ASYNC:
                message = "each runner steps its lanes in its own process, whatever `gym_env_vectorize_mode` says"
                warnings.warn(f"{message}; for more processes, raise `num_env_runners`", stacklevel=1)

        self.stats_sync = StatsSync(self.setup, reports=is_remote and not config.in_evaluation)
        super().__init__(config=config, **kwargs)
        self.prepend_connector(self.stats_sync)
        if checks_config and self.module is not None and self.module.is_stateful():
            refuse_trials(self.setup.plan, "RLlib clears a recurrent state")

    def make_env(self) -> None:
        """Make the training env or the eval env, with lanes that no other runner of its group has.

        RLlib calls this at the start, and again to replace an env that has failed.
        """
        config = self.config
        count = config.num_envs_per_env_runner
        seed = config.seed
        if self.env is not None:
            self.env.close()
            seed = None  # the same seed would lead an env that has failed to the same failure

        # The remote runners are numbered from 1 and take the first lanes, so a lane is the same on any layout.
        place = self.worker_index - 1 if self.worker_index else self.num_workers
        options = {"num_envs": count, "stats": self.stats_sync.stats, "first_lane": place * count}
        pipeline = on_host(self.setup.pipeline)
        if config.in_evaluation:
            env = pipeline.make_eval(self.setup.variant, **options)
        else:
            env = pipeline.make_train(**options, resume=True)  # a new run's progress is all zeros
        self.stats_sync.attach(env)

        def first_seed() -> int | None:
            if config.in_evaluation:
                return seed
            # By its first reset, a runner that was restored or restarted has been told how far training has come.
            return resumed_seed(seed, self.num_env_steps_sampled_lifetime)

        self.env = DictInfoToList(RLlibEnv(env, self.setup, first_seed))
        self.num_envs = count
        self.announce_new_env(env)

    def report_episode(self, summed_rewards: float, final_info: dict[str, Any]) -> float | None:
        """Log the levels and the spec's metrics, and give the raw return. A staggered first episode has none."""
        if not self.config.in_evaluation and self.setup.plan.curriculum:
            for name, level in log_entries(self.stats_sync.levels).items():
                self.metrics.log_value(tuple(name.split("/")), level, window=1)
        if "episode_return" not in final_info:
            return None
        window = math.ceil(self.config.metrics_num_episodes_for_smoothing / (self.config.num_env_runners or 1))
        for name in self.setup.plan.wiring.metrics:
            self.metrics.log_value(("metrics", name), float(final_info["metrics"][name]), window=max(1, window))
        return float(final_info["episode_return"])
