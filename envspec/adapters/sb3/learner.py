"""How `envspec train` runs SB3's PPO, or sb3-contrib's `MaskablePPO` if the spec has a mask."""

import copy
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space

from envspec.adapters import learner
from envspec.adapters.groups import groups_by_role
from envspec.adapters.learner import LENGTH, RETURN, RecentEpisodes, Settings, Setup, Update, parameters_of
from envspec.adapters.restoring import Given, resumed_seed
from envspec.adapters.sb3.checkpoints import save
from envspec.adapters.sb3.conversion import SpaceConverter
from envspec.adapters.sb3.env import SpecVecEnv
from envspec.adapters.threads import choose_threads
from envspec.errors import EnvspecError, suggest
from envspec.pipeline import Pipeline, on_host, program_of
from envspec.spec.nodes import KeyPath
from envspec.storage import read_checkpoint

_LEAST_STEPS_PER_UPDATE = 1024
_MINIBATCHES = 4
_LEAST_PIXELS = 36  # along each side, for SB3's convolutions
# SB3 gives these arguments to a policy itself.
_SUPPLIED = {"observation_space", "action_space", "lr_schedule", "use_sde"}


class Learner(learner.Learner):
    """An SB3 model, whose own log is only read."""

    reserved: ClassVar = {
        "env": "the env is the spec's",
        "seed": "use --seed",
        "n_envs": "use --num-envs",
        "n_timesteps": "use --steps",
        "total_timesteps": "use --steps",
        "device": "the learner is on a GPU if there is one; hide that with CUDA_VISIBLE_DEVICES",
        "tensorboard_log": "the run's folder has a TensorBoard log",
        "verbose": "the run's folder has a TensorBoard log",
        "stats_window_size": "the log has the means of the last 100 episodes",
    }

    def __init__(self, pipeline: Pipeline, setup: Setup) -> None:
        stats = read_checkpoint(setup.checkpoint).stats if setup.checkpoint else None
        options: dict[str, Any] = {"stats": stats, "resume": bool(stats)}
        hosted = on_host(pipeline)
        lanes = hosted.make_train(setup.num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options)
        env = SpecVecEnv(hosted, lanes, _group(pipeline), Given.of(options), unnests=True)
        steps = stats.progress.steps if stats and stats.progress else 0

        algorithm = MaskablePPO if pipeline.layout.actions.masked else PPO
        self._model = algorithm(env=env, seed=resumed_seed(setup.seed, steps), **_with_classes(setup.settings))
        choose_threads(self._model.policy.optimizer, self._model.batch_size)
        self._model.set_logger(Logger(folder=None, output_formats=[]))
        if setup.checkpoint:
            # Unlike `load`, this keeps the settings that are given now, and runs none of the file's pickles.
            self._model.set_parameters(str(setup.checkpoint))
            self._model.num_timesteps = steps
            env.resume_after(steps)
        self.device = str(self._model.device)
        self.steps_per_update = self._model.n_steps * setup.num_envs

    @staticmethod
    def default_lanes(pipeline: Pipeline) -> int:
        return 32

    @staticmethod
    def default_settings(pipeline: Pipeline, num_envs: int) -> Settings:
        n_steps = _MINIBATCHES * max(8, math.ceil(_LEAST_STEPS_PER_UPDATE / _MINIBATCHES / num_envs))
        return {
            "policy": _policy_name(pipeline),
            "n_steps": n_steps,
            "batch_size": n_steps * num_envs // _MINIBATCHES,
            "learning_rate": 0.001,
            "gamma": learner.default_discount(pipeline),
            "gae_lambda": 0.9,
            "ent_coef": 0.001,
        }

    @staticmethod
    def keys_at(path: KeyPath, given: Settings) -> Mapping[str, object] | None:
        if not path:
            return parameters_of(PPO)
        if path == ("policy_kwargs",):
            parameters = parameters_of(ActorCriticPolicy) or {}
            return {key: default for key, default in parameters.items() if key not in _SUPPLIED}
        if path == ("policy_kwargs", "net_arch"):
            return {"pi": [], "vf": []}
        return None

    def learn(self, steps_left: int | None, report: Callable[[Update], None]) -> None:
        self._model.learn(sys.maxsize, _Reporter(report), log_interval=sys.maxsize, reset_num_timesteps=False)

    def save(self, path: Path) -> None:
        save(self._model, path)


class _Reporter(BaseCallback):
    """Notes the episodes that end, and reports as a rollout begins: SB3 has no callback right after an update."""

    def __init__(self, report: Callable[[Update], None]) -> None:
        super().__init__()
        self._report = report
        self._recent = RecentEpisodes()

    def _on_step(self) -> bool:
        for lane in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][lane]
            if "episode" in info:
                values = {RETURN: info["episode"]["r"], LENGTH: info["episode"]["l"], **info.get("metrics", {})}
                for name, value in values.items():
                    self._recent.add(name, [float(value)])
        return True

    def _on_rollout_start(self) -> None:
        if self.n_calls:
            self._report(Update(self.model.num_timesteps, self._recent.means(), dict(self.logger.name_to_value)))


def _group(pipeline: Pipeline) -> str | None:
    """SB3's actor sees all that its critic does, so both get the actor's group."""
    first, *others = groups_by_role(pipeline.layout)["actor"]
    structure = pipeline.layout.structure
    is_one_of_several = isinstance(structure, dict) and first in structure and not others
    return first if is_one_of_several else None


def _policy_name(pipeline: Pipeline) -> str:
    """Choose among SB3's own policies by what the actor sees."""
    program = program_of(pipeline)
    wiring = program.plan(program.training).wiring
    converter = SpaceConverter.of(wiring.observation_space, wiring.action_space, _group(pipeline), unnests=True)
    seen = converter.seen_space(wiring.observation_space)
    if isinstance(seen, spaces.Dict):
        return "MultiInputPolicy"
    is_picture = isinstance(seen, spaces.Box) and is_image_space(seen) and sorted(seen.shape)[1] >= _LEAST_PIXELS
    return "CnnPolicy" if is_picture else "MlpPolicy"


def _with_classes(settings: Settings) -> Settings:
    """YAML holds no classes, so the activation and the optimizer go by their names in PyTorch."""
    settings = copy.deepcopy(settings)
    options: dict[str, Any] = settings.get("policy_kwargs") or {}
    for key, module in (("activation_fn", torch.nn.modules.activation), ("optimizer_class", torch.optim)):
        if key not in options:
            continue
        classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
        name = str(options[key])
        if name not in classes:
            raise EnvspecError(f"policy_kwargs.{key}: PyTorch has no {name!r}; {suggest(name, classes)}")
        options[key] = classes[name]
    return settings
