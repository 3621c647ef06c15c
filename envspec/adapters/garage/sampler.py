"""Samples a pipeline's tasks, as the env updates that garage sends to its workers."""

import garage
import numpy as np
from garage.experiment import task_sampler
from garage.sampler import env_update

from envspec.adapters.garage.env import Environment
from envspec.adapters.garage.seeds import Seeds
from envspec.adapters.garage.setup import Setup
from envspec.adapters.refusals import require_fit
from envspec.adapters.trainers import GARAGE
from envspec.errors import EnvspecError, require_whole
from envspec.pipeline import Pipeline, program_of
from envspec.stats.statistics import Stats


class TaskSampler(task_sampler.TaskSampler):
    """Samples the training tasks or, given a variant, the tasks of its split under its settings.

    Args:
        pipeline: A spec with `tasks`, whose kind is gymnasium.
        variant: The variant to evaluate on, or None for training.
        seed: The seed for the order of the tasks and for their episodes.
        stats: The statistics, if the spec normalizes. They stay frozen, because garage's workers share nothing.
        group: The one observation group to show, as garage's policies take a single array.

    Raises:
        EnvspecError: If there is no such variant or group, or the spec needs something that garage cannot do.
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
        require_fit(GARAGE, pipeline)
        require_whole("seed", seed, 0, bits=64)
        self._ids = pipeline.tasks(program_of(pipeline).variant_or_training(variant).split)
        self._setup = Setup(pipeline, variant, stats, group, render_mode)
        self._key = int(seed), int(variant is None)
        self._random = np.random.default_rng(self._key)
        self._drawn = 0

    @property
    def n_tasks(self) -> int:
        """The number of different tasks in the split."""
        return len(self._ids)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list["EnvUpdate"]:
        """Draw tasks, and return an update for each.

        Args:
            with_replacement: Whether each draw is independent. Otherwise a task repeats within this call only once all
                have been drawn, as in garage's own samplers.

        Raises:
            EnvspecError: If `n_tasks` is not a whole number of at least 0.
        """
        require_whole("n_tasks", n_tasks, 0)
        tasks: list[int] = []
        if with_replacement:
            tasks = self._random.choice(self._ids, n_tasks).tolist()
        while len(tasks) < n_tasks:
            tasks += self._random.permutation(self._ids)[: n_tasks - len(tasks)].tolist()
        first = self._drawn
        self._drawn += len(tasks)
        return [EnvUpdate(self._setup, task, i, Seeds(*self._key, i)) for i, task in enumerate(tasks, first)]


class EnvUpdate(env_update.EnvUpdate):
    """Puts a worker's env on the task with the id `task`, from its next reset. `TaskSampler.sample` makes these."""

    def __init__(self, setup: Setup, task: int, number: int, seeds: Seeds) -> None:
        self.task = task
        self._setup = setup
        self._number = number
        self._seeds = seeds

    def __call__(self, old_env: garage.Environment | None = None) -> garage.Environment:
        """Move a worker's env to this update's task, or make a new one.

        Returns:
            `old_env` if it is from the same sampler, with any wrappers. Otherwise a new env, and `old_env` is closed.

        Raises:
            EnvspecError: If `old_env` is from elsewhere and has a wrapper, which a new env would lose.
        """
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
