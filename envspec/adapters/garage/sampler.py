"""Tasks, as the updates that garage sends to its workers."""

from __future__ import annotations

from typing import Any

import garage
import numpy as np
from garage.experiment import task_sampler
from garage.sampler import env_update

from envspec.adapters.garage.env import Environment
from envspec.adapters.garage.seeds import Seeds
from envspec.adapters.garage.setup import Setup
from envspec.errors import EnvspecError, require_whole
from envspec.pipeline import Pipeline
from envspec.stages.statistics import Stats


class TaskSampler(task_sampler.TaskSampler):
    """The training tasks; or, with a variant, the tasks of its split under its settings.

    garage's workers share nothing, so none learns statistics: a spec that normalizes needs `stats`, which stay frozen.
    garage's policies take one array, so `group` picks one of several.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        variant: str | None = None,
        *,
        seed: int = 0,
        stats: Stats | None = None,
        group: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        pipeline._require_engine("garage", on_host=True)
        require_whole("seed", seed, 0, bits=64)
        self._ids = pipeline.tasks(pipeline._program.variant_or_training(variant).split)
        self._setup = Setup(pipeline, variant, stats, group, render_mode)
        self._key = int(seed), int(variant is None)
        self._random, self._drawn = np.random.default_rng(self._key), 0

    @property
    def n_tasks(self) -> int:
        return len(self._ids)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        """Without replacement, a task comes again only once all have come, as in garage's own samplers."""
        require_whole("n_tasks", n_tasks, 0)
        tasks: list[int] = self._random.choice(self._ids, n_tasks).tolist() if with_replacement else []
        while len(tasks) < n_tasks:
            tasks += self._random.permutation(self._ids)[: n_tasks - len(tasks)].tolist()
        first, self._drawn = self._drawn, self._drawn + len(tasks)
        return [EnvUpdate(self._setup, task, i, Seeds(*self._key, i)) for i, task in enumerate(tasks, first)]


class EnvUpdate(env_update.EnvUpdate):
    """Puts a worker's env on the task `task`, from its next reset. Called without an env, it makes one."""

    def __init__(self, setup: Setup, task: int, number: int, seeds: Seeds) -> None:
        self.task, self._setup, self._number, self._seeds = task, setup, number, seeds

    def __call__(self, old_env: Any = None) -> Any:
        inner = getattr(old_env, "unwrapped", old_env)
        if isinstance(inner, Environment) and inner._setup.identity == self._setup.identity:
            # The lane goes on, so that its episodes are new and its `per: env` draws stay.
            inner._assign(self.task, self._number)
            return old_env
        if isinstance(old_env, garage.Wrapper):
            raise EnvspecError(
                f"the old env is not from this TaskSampler, and a new one would lose its {type(old_env).__name__}; "
                "wrap an env of this TaskSampler, or use the spec's `wrappers`"
            )
        if old_env is not None:
            old_env.close()
        return Environment(self._setup, self.task, self._number, self._seeds.branch())
