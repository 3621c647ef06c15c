"""An env runner whose vector env is one batch of the host engine."""

import math
import warnings
from typing import Any

from gymnasium import VectorizeMode
from gymnasium.wrappers.vector import DictInfoToList

from envspec.adapters.resuming import resumed_seed
from envspec.adapters.rllib.env import RLlibEnv, Setup
from envspec.adapters.rllib.ledger import Ledger
from envspec.adapters.rllib.rules import KEY, require_sound
from envspec.compat.rllib import ExtensibleEnvRunner
from envspec.errors import EnvspecError


class Runner(ExtensibleEnvRunner):
    """It reads the finished config, so the order of the user's calls does not matter."""

    env: Any

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        self.setup: Setup = config.env_config[KEY]
        is_remote = bool(kwargs.get("worker_index"))
        # RLlib only logs a remote runner's error, so the local one raises wherever there is one.
        is_judge = not (is_remote and config.create_local_env_runner)
        if is_judge:
            require_sound(config, self.setup)
            if VectorizeMode(config.gym_env_vectorize_mode) is VectorizeMode.ASYNC:
                message = "each runner steps its lanes in its own process, whatever `gym_env_vectorize_mode` says"
                warnings.warn(f"{message}; for more processes, raise `num_env_runners`", stacklevel=1)
        self.ledger = Ledger(self.setup.stats, reports=is_remote and not config.in_evaluation)
        super().__init__(config=config, **kwargs)
        self.prepend_connector(self.ledger)
        if is_judge and self.setup.plan.trial > 1 and self.module is not None and self.module.is_stateful():
            raise EnvspecError(
                "RLlib clears a recurrent state after each episode, and `tasks.episodes` asks to keep it for "
                f"{self.setup.plan.trial}; set that to 1, or use a module without a state"
            )

    def make_env(self) -> None:
        config, setup, count = self.config, self.setup, self.config.num_envs_per_env_runner
        seed = config.seed
        if self.env is not None:
            self.env.close()
            seed = None  # the same seed would lead an env that has failed to the same failure
        # The remote runners are numbered from 1 and take the first lanes, so a lane is the same on any layout.
        place = self.worker_index - 1 if self.worker_index else self.num_workers
        options = {"num_envs": count, "stats": self.ledger.stats, "first_lane": place * count}
        pipeline = setup.pipeline
        env = pipeline.make_eval(setup.variant, **options) if config.in_evaluation else pipeline.make_train(**options)
        self.ledger.follow(env)

        def first_seed() -> int | None:
            # By its first reset, a runner that was restored or restarted has been told how far training has come.
            return seed if config.in_evaluation else resumed_seed(seed, self.num_env_steps_sampled_lifetime)

        self.env = DictInfoToList(RLlibEnv(env, setup, first_seed))
        self.num_envs = count
        self.announce_new_env(env)

    def report_episode(self, summed_rewards: float, final_info: dict[str, Any]) -> float:
        window = math.ceil(self.config.metrics_num_episodes_for_smoothing / (self.config.num_env_runners or 1))
        for name in self.setup.plan.wiring.metrics:
            self.metrics.log_value(("metrics", name), float(final_info["metrics"][name]), window=max(1, window))
        return float(final_info["episode_return"])
