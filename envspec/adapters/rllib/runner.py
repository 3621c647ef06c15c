"""An env runner whose vector env is one batch of the host engine."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

from gymnasium import VectorizeMode
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from envspec.adapters.resuming import resumed_seed
from envspec.adapters.rllib.env import RLlibEnv, Setup
from envspec.adapters.rllib.ledger import Ledger
from envspec.adapters.rllib.rules import KEY, require_sound
from envspec.errors import EnvspecError


class Runner(SingleAgentEnvRunner):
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
        self._last_infos: Iterator[dict[str, Any]] = iter(())
        super().__init__(config=config, **kwargs)
        self._env_to_module.prepend(self.ledger)  # RLlib's merge finds only those connectors with state that come first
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
        self.num_envs, self._needs_initial_reset = count, True
        context = EnvContext(config.env_config, worker_index=self.worker_index, num_workers=self.num_workers)
        make_callback(
            "on_environment_created",
            callbacks_objects=self._callbacks,
            callbacks_functions=config.callbacks_on_environment_created,
            kwargs={"env_runner": self, "metrics_logger": self.metrics, "env": env, "env_context": context},
        )

    def get_metrics(self) -> Any:
        self._last_infos = iter([episode.get_infos(-1) for episode in self._done_episodes_for_metrics])
        return super().get_metrics()

    def _log_episode_metrics(self, length: int, shaped_return: float, seconds: float) -> None:
        """RLlib calls this for each finished episode, in order."""
        info = next(self._last_infos)
        super()._log_episode_metrics(length, float(info["episode_return"]), seconds)
        window = math.ceil(self.config.metrics_num_episodes_for_smoothing / (self.config.num_env_runners or 1))
        for name in self.setup.plan.wiring.metrics:
            self.metrics.log_value(("metrics", name), float(info["metrics"][name]), window=max(1, window))
