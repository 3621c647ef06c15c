"""How `envspec train` runs rsl_rl's PPO, in one process or in each of torchrun's."""

import contextlib
import copy
import io
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from rsl_rl.extensions import RandomNetworkDistillation, Symmetry
from rsl_rl.runners import OnPolicyRunner
from rsl_rl.utils import resolve_callable

from envspec.adapters import learner
from envspec.adapters.groups import groups_by_role, normalized_groups
from envspec.adapters.learner import LENGTH, RETURN, RecentEpisodes, Settings, Setup, Update, parameters_of
from envspec.adapters.restoring import resumed_seed
from envspec.adapters.rsl_rl.checkpoints import save
from envspec.adapters.rsl_rl.env import make_env
from envspec.adapters.rsl_rl.ranks import Ranks
from envspec.adapters.threads import choose_threads
from envspec.compat.extending import extend
from envspec.compat.rsl_rl import PACKAGE, RunnerOnCpus
from envspec.kinds.table import MODEL_KIND
from envspec.pipeline import Pipeline, program_of
from envspec.spec.nodes import KeyPath

_LEAST_STEPS_PER_UPDATE = 2048
_RUNNER_KEYS: dict[str, object] = {
    "num_steps_per_env": 24,
    "save_interval": 50,
    "check_for_nan": True,
    "torch_compile_mode": None,
    **{name: {} for name in ("obs_groups", "algorithm", "actor", "critic")},
}
_EXTENSIONS = {"rnd_cfg": RandomNetworkDistillation, "symmetry_cfg": Symmetry}
# rsl_rl gives these arguments to its classes itself.
_SUPPLIED = {
    *("actor", "critic", "storage", "device", "multi_gpu_cfg"),
    *("obs", "obs_groups", "obs_set", "input_dim", "output_dim", "num_states", "env"),
}


class Learner(learner.Learner):
    """rsl_rl's `OnPolicyRunner`, with no folder of its own."""

    reserved: ClassVar = {
        "seed": "use --seed",
        "max_iterations": "use --steps",
        "device": "the learner is on a GPU if there is one; hide that with CUDA_VISIBLE_DEVICES",
        "logger": "the run's folder has a TensorBoard log",
        "run_name": "use --out",
    }

    def __init__(self, pipeline: Pipeline, setup: Setup) -> None:
        self._ranks = Ranks.of_this_process()
        self.device = f"cuda:{self._ranks.local}" if torch.cuda.is_available() else "cpu"
        self.steps_per_update = setup.settings["num_steps_per_env"] * setup.num_envs * self._ranks.size
        self._save_interval = setup.settings.get("save_interval") or 0
        self._episode_keys = {RETURN, LENGTH, *learner.metric_names(pipeline)}
        self._recent = RecentEpisodes()
        self._logs: list[Mapping[str, torch.Tensor]] = []

        torch.manual_seed(setup.seed)
        self._env = make_env(pipeline, setup.num_envs, seed=setup.seed)
        runner_class = RunnerOnCpus if self._ranks.size > 1 and self.device == "cpu" else OnPolicyRunner
        with contextlib.redirect_stdout(io.StringIO()):  # it prints its networks
            self._runner = runner_class(self._env, copy.deepcopy(setup.settings), device=self.device)
        minibatches = getattr(self._runner.alg, "num_mini_batches", 1)  # a class other than PPO may have none
        choose_threads(self._runner.alg.optimizer, self.steps_per_update // self._ranks.size // minibatches)
        extend(self._runner.logger, "process_env_step", self._keep_log, PACKAGE)
        if setup.checkpoint:
            self._resume(setup.checkpoint)
        if setup.checkpoint or self._ranks.own:  # each explores with noise of its own
            torch.manual_seed(resumed_seed(setup.seed, self._env.stats.progress.steps + self._ranks.own))

    @staticmethod
    def default_lanes(pipeline: Pipeline) -> int:
        program = program_of(pipeline)
        if program.kind.engine == "jax":
            return 4096 if torch.cuda.is_available() else 256
        return 512 if program.spec.env.kind == MODEL_KIND else 32  # other envs step one by one

    @staticmethod
    def default_settings(pipeline: Pipeline, num_envs: int) -> Settings:
        groups = groups_by_role(pipeline.layout)

        def network(role: str) -> Settings:
            is_raw = not normalized_groups(pipeline.layout, groups[role])
            return {"class_name": "MLPModel", "hidden_dims": [128, 128], "obs_normalization": is_raw}

        return {
            "num_steps_per_env": max(24, math.ceil(_LEAST_STEPS_PER_UPDATE / num_envs)),
            "obs_groups": groups,
            "algorithm": {"class_name": "PPO", "gamma": learner.default_discount(pipeline), "entropy_coef": 0.005},
            "actor": network("actor") | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.6}},
            "critic": network("critic"),
        }

    @staticmethod
    def keys_at(path: KeyPath, given: Settings) -> Mapping[str, object] | None:
        if not path:
            return _RUNNER_KEYS
        if path == ("obs_groups",):
            return {role: [] for role in ("actor", "critic", "rnd_state")}
        named = resolve_callable(given["class_name"]) if "class_name" in given else _EXTENSIONS.get(str(path[-1]))
        parameters = named and parameters_of(named)
        if not parameters:
            return None
        keys = {key: default for key, default in parameters.items() if key not in _SUPPLIED}
        if path == ("algorithm",):
            keys["share_cnn_encoders"] = False
        return keys | {"class_name": ""}

    def learn(self, steps_left: int | None, report: Callable[[Update], None]) -> None:
        def after_iteration(runner: object, iteration: int, losses: dict[str, Any], others: dict[str, Any]) -> None:
            logged = self._take_logs() | {f"Loss/{name}": loss for name, loss in losses.items()} | others
            is_due = self._save_interval > 0 and iteration % self._save_interval == 0
            report(Update(self._env.stats.progress.steps, self._recent.means(), logged, is_due))

        self._runner.iteration_callbacks.append(after_iteration)
        try:
            self._runner.learn(sys.maxsize)
        finally:
            if self._ranks.size > 1:
                torch.distributed.destroy_process_group()

    def save(self, path: Path) -> None:
        save(self._runner, path)

    def on_any_rank(self, is_true: bool) -> bool:
        return any(self._ranks.from_each(is_true)) if self._ranks.size > 1 else is_true

    def _resume(self, checkpoint: Path) -> None:
        algorithm = self._runner.alg
        asked = algorithm.learning_rate
        self._runner.load(checkpoint, map_location=self.device)
        if algorithm.schedule == "fixed":  # the optimizer has brought its old rate, and the settings may have a new one
            algorithm.learning_rate = asked
            for group in algorithm.optimizer.param_groups:
                group["lr"] = asked

    def _keep_log(self, stock: object, dones: object, extras: dict[str, Any], step_dict: object) -> None:
        """A log is read only after the iteration, so that no step waits for a GPU."""
        self._logs.append(extras["log"])

    def _take_logs(self) -> dict[str, float]:
        """Note the episodes of an iteration's steps, and return the means of all else that the env has logged."""
        others = defaultdict(list)
        for log in self._logs:
            for name, values in log.items():
                if name in self._episode_keys:
                    self._recent.add(name, values.tolist())
                else:
                    others[name].append(float(values))
        self._logs.clear()
        return {name: statistics.fmean(values) for name, values in others.items()}
