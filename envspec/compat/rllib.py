"""Holds every use of RLlib's private names, so that a new version can break only this module."""

from collections.abc import Iterator
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from envspec.compat.private import private

_PACKAGE = "ray"


def has_custom_connectors(config: AlgorithmConfig) -> bool:
    """Tell whether a config puts connectors of the user's between the env and the module."""
    return any(private(config, name, _PACKAGE) for name in ("_env_to_module_connector", "_module_to_env_connector"))


def set_checkpoint_name(connector_class: type[ConnectorV2], name: str) -> None:
    """Choose the name under which RLlib stores the state of a class of connectors.

    RLlib files that state under the class's `__name__`, and silently skips a connector for which a checkpoint has no
    folder of that name. Pickles are not affected, as they use `__qualname__`.
    """
    connector_class.__name__ = name


class ExtensibleEnvRunner(SingleAgentEnvRunner):
    """RLlib's env runner, with public methods for what a subclass could otherwise only do through private names."""

    def __init__(self, **kwargs: object) -> None:
        private(SingleAgentEnvRunner, "_log_episode_metrics", _PACKAGE)  # or the override would never be called
        self._final_infos: Iterator[dict[str, Any]] = iter(())
        super().__init__(**kwargs)

    def prepend_connector(self, connector: ConnectorV2) -> None:
        """Put a connector first on the way to the module. RLlib merges no state behind a connector that has none."""
        private(self, "_env_to_module", _PACKAGE).prepend(connector)

    def announce_new_env(self, env: object) -> None:
        """Do what RLlib's own `make_env` does once it has set `self.env`: ask for a reset, and call the callbacks."""
        self._needs_initial_reset = True
        context = EnvContext(self.config.env_config, worker_index=self.worker_index, num_workers=self.num_workers)
        make_callback(
            "on_environment_created",
            callbacks_objects=private(self, "_callbacks", _PACKAGE),
            callbacks_functions=self.config.callbacks_on_environment_created,
            kwargs={"env_runner": self, "metrics_logger": self.metrics, "env": env, "env_context": context},
        )

    def report_episode(self, summed_rewards: float, final_info: dict[str, Any]) -> float | None:
        """Choose the return to log for a finished episode, or None to leave it out. A subclass may log more here."""
        return summed_rewards

    def get_metrics(self) -> object:
        """Return RLlib's metrics, after calling `report_episode` for each episode that ended since the last call."""
        episodes = private(self, "_done_episodes_for_metrics", _PACKAGE)
        self._final_infos = iter([episode.get_infos(-1) for episode in episodes])
        return super().get_metrics()

    def _log_episode_metrics(self, length: int, summed_rewards: float, seconds: float) -> None:
        # RLlib's `get_metrics` calls this once for each finished episode, in order, and does not pass the episode.
        reported = self.report_episode(summed_rewards, next(self._final_infos))
        if reported is not None:
            super()._log_episode_metrics(length, reported, seconds)
