"""How `envspec train` runs Brax's PPO.

Brax's `train` gives control back only between its epochs, whose length is fixed when it compiles. It never gives out
its optimizer, so a run that is resumed has a new one.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
from brax.training.agents.ppo import networks as ppo_networks
from brax.training.agents.ppo import train as brax_ppo

from envspec.adapters import learner
from envspec.adapters.brax.levels import steps_of
from envspec.adapters.brax.networks import TrainedParams
from envspec.adapters.brax.training import ppo
from envspec.adapters.groups import groups_by_role
from envspec.adapters.learner import LENGTH, RETURN, Settings, Setup, Update, parameters_of
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline
from envspec.spec.nodes import KeyPath

_NETWORK = "network_factory"  # its options, as Playground's settings have them
_STEPS_PER_EPOCH = 2**15  # many enough that the pause between two epochs costs little
_MOST_EPOCHS = 2**31
_SUPPLIED = {"observation_size", "action_size", "preprocess_observations_fn"}


class Learner(learner.Learner):
    """A call to Brax's `ppo.train`, without its evaluations."""

    reserved: ClassVar = {
        "seed": "use --seed",
        "num_envs": "use --num-envs",
        "num_timesteps": "use --steps",
        "episode_length": "set the spec's episode.length",
        "action_repeat": "set the spec's episode.action_repeat",
        "normalize_observations": "set `normalize` on the spec's observation groups",
        "randomization_fn": "use the spec's `randomize`",
        "num_resets_per_eval": "every episode has a new start already",
        **dict.fromkeys(("environment", "wrap_env", "wrap_env_fn"), "the env is the spec's"),
        **dict.fromkeys(
            ("run_evals", "num_evals", "eval_env", "num_eval_envs", "deterministic_eval"),
            "`train` does not evaluate; `envspec eval` takes a run's folder, also while it trains",
        ),
        **dict.fromkeys(
            ("log_training_metrics", "training_metrics_steps", "progress_fn"), "the run's folder has a TensorBoard log"
        ),
        **dict.fromkeys(("policy_params_fn", "save_checkpoint_path"), "the run's folder has the checkpoints"),
        **dict.fromkeys(("restore_checkpoint_path", "restore_params", "restore_value_fn"), "use --resume"),
    }

    _params: TrainedParams

    def __init__(self, pipeline: Pipeline, setup: Setup) -> None:
        self._setup = setup
        self._options = dict(setup.settings)
        self._training = ppo(pipeline, resume=setup.checkpoint, **self._options.pop(_NETWORK))
        self._episode_keys = {"sum_reward": RETURN, "length": LENGTH}
        self._episode_keys |= {name: name for name in learner.metric_names(pipeline)}
        self.device = jax.default_backend()

        unrolls = self._options["batch_size"] * self._options["num_minibatches"]
        self.steps_per_update = unrolls * self._options["unroll_length"]
        if unrolls % setup.num_envs:
            raise EnvspecError(
                f"Brax needs batch_size times num_minibatches, which is {unrolls}, to be a multiple of the "
                f"{setup.num_envs} lanes; change --num-envs, or one of the two in --config"
            )

    @staticmethod
    def default_lanes(pipeline: Pipeline) -> int:
        return (128 if jax.default_backend() == "cpu" else 4096) * jax.local_device_count()

    @staticmethod
    def default_settings(pipeline: Pipeline, num_envs: int) -> Settings:
        network: Settings = {"policy_hidden_layer_sizes": [64, 64], "value_hidden_layer_sizes": [64, 64]}
        if isinstance(pipeline.layout.structure, dict):
            groups = groups_by_role(pipeline.layout)
            network |= {"policy_obs_key": groups["actor"][0], "value_obs_key": groups["critic"][0]}
        return {
            "unroll_length": 20,
            "batch_size": num_envs // math.gcd(num_envs, 4),
            "num_minibatches": 8,
            "num_updates_per_batch": 4,
            "learning_rate": 0.002,
            "entropy_cost": 0.001,
            "discounting": learner.default_discount(pipeline),
            "reward_scaling": 0.1,
            "max_grad_norm": 1.0,
            _NETWORK: network,
        }

    @staticmethod
    def keys_at(path: KeyPath, given: Settings) -> Mapping[str, object] | None:
        if not path:
            return parameters_of(brax_ppo.train)
        if path == (_NETWORK,):
            parameters = parameters_of(ppo_networks.make_ppo_networks) or {}
            return {key: default for key, default in parameters.items() if key not in _SUPPLIED}
        return None

    def learn(self, steps_left: int | None, report: Callable[[Update], None]) -> None:
        epoch_steps = self._updates_per_epoch(steps_left) * self.steps_per_update
        logged: dict[str, Any] = {}

        def after_epoch(steps_of_call: int, make_policy: object, params: TrainedParams) -> None:
            if not steps_of_call:
                return
            jax.effects_barrier()  # the devices may still be sending their episodes
            self._params = params
            found = {name.removeprefix("episode/"): value for name, value in logged.items() if "episode/" in name}
            episodes = {ours: found.pop(its) for its, ours in self._episode_keys.items() if its in found}
            report(Update(steps_of(params), episodes, found))

        brax_ppo.train(
            **self._training.arguments,
            **self._options,
            num_envs=self._setup.num_envs,
            seed=self._setup.seed,
            num_timesteps=_MOST_EPOCHS * epoch_steps,
            num_evals=_MOST_EPOCHS + 1,
            run_evals=False,
            log_training_metrics=True,
            training_metrics_steps=epoch_steps,
            progress_fn=lambda steps, metrics: logged.update(metrics),
            policy_params_fn=after_epoch,
        )

    def save(self, path: Path) -> None:
        self._training.save(path, self._params)

    def _updates_per_epoch(self, steps_left: int | None) -> int:
        """Of the lengths near the usual one, take that which goes least far past the run's total."""
        usual = math.ceil(_STEPS_PER_EPOCH / self.steps_per_update)
        if steps_left is None:
            return usual
        updates = math.ceil(steps_left / self.steps_per_update)
        longest = min(usual, updates)
        return min(range(longest, longest // 2, -1), key=lambda length: -updates % length)
