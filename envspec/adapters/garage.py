"""garage: a pipeline's tasks for its samplers, its meta-learners and its `MetaEvaluator`."""

from __future__ import annotations

import hashlib
import itertools
import multiprocessing
import os
import pickle
import uuid
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.engines.host.single import SingleEnv
from envspec.engines.host.vector import HostEnv
from envspec.errors import EnvspecError, listing
from envspec.pipeline import Pipeline
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.spec.variants import Variant
from envspec.stages import statistics
from envspec.stages.statistics import Stats

try:
    import akro
    import garage
    from garage.experiment import task_sampler
    from garage.sampler import DefaultWorker, env_update
except ImportError as error:
    raise EnvspecError(
        f"this needs garage 2021.3.0, which envspec does not install ({error}); "
        "tests/garage/run.sh in envspec's repository shows an install that works"
    ) from error

__all__ = ["EnvUpdate", "Environment", "TaskSampler", "Worker"]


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
        _require_count("seed", seed)
        self._ids = pipeline.tasks(_variant(pipeline, variant).split)
        self._setup = _Setup(pipeline, variant, stats, group, render_mode)
        self._key = int(seed), int(variant is None)
        self._random, self._drawn = np.random.default_rng(self._key), 0

    @property
    def n_tasks(self) -> int:
        return len(self._ids)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[EnvUpdate]:
        """Without replacement, a task comes again only once all have come, as in garage's own samplers."""
        _require_count("n_tasks", n_tasks)
        tasks: list[int] = self._random.choice(self._ids, n_tasks).tolist() if with_replacement else []
        while len(tasks) < n_tasks:
            tasks += self._random.permutation(self._ids)[: n_tasks - len(tasks)].tolist()
        first, self._drawn = self._drawn, self._drawn + len(tasks)
        return [EnvUpdate(self._setup, task, i, _Seeds(*self._key, i)) for i, task in enumerate(tasks, first)]


class EnvUpdate(env_update.EnvUpdate):
    """Puts a worker's env on the task `task`, from its next reset. Called without an env, it makes one."""

    def __init__(self, setup: _Setup, task: int, number: int, seeds: _Seeds) -> None:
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


class Environment(garage.Environment):
    """One lane on one task, which an `EnvUpdate` makes. A copy is another lane on that task, and needs a reset.

    Each step's `env_info` has `task_id`, `params/TERM`, `episode_return` (raw) and `metrics/NAME`. The last two are
    zero until the episode's last step. A metric named `success` also gives garage's `success`.
    """

    def __init__(self, setup: _Setup, task: int, number: int, seeds: _Seeds) -> None:
        self._lane: SingleEnv | None = None
        self._setup, self._task, self._number, self._seeds = setup, task, number, seeds
        self._process, self._is_pinned, self._steps = os.getpid(), False, 0
        self._last: Any = None  # the type of the episode's latest step

    @property
    def spec(self) -> Any:
        return self._setup.spec

    @property
    def observation_space(self) -> Any:
        return self.spec.observation_space

    @property
    def action_space(self) -> Any:
        return self.spec.action_space

    @property
    def render_modes(self) -> list[str]:
        return [self._setup.render_mode] if self._setup.render_mode else []

    def reset(self) -> tuple[Any, dict[str, Any]]:
        seed = None
        if self._lane is None or self._process != os.getpid():  # a forked lane would replay its parent's episodes
            self._lane, self._process, self._is_pinned = self._setup.open(), os.getpid(), False
            seed = self._seeds.draw()
        # Naming the task starts a new trial, so it is named only once.
        obs, _ = self._lane.reset(seed=seed, options=None if self._is_pinned else {"tasks": self._task})
        self._is_pinned, self._steps, self._last = True, 0, None
        return self._setup.pick(obs), {}  # some of garage's workers fail on any episode info

    def step(self, action: Any) -> Any:
        lane, kinds = self._open_lane("step"), garage.StepType
        if self._last is kinds.TIMEOUT:
            raise EnvspecError(
                f"the episode was truncated at step {self._steps} and needs a reset. garage's DefaultWorker steps on "
                "to its own max_episode_length: pass worker_class=envspec.adapters.garage.Worker"
            )
        obs, reward, terminated, truncated, info = lane.step(action)
        self._steps += 1
        # Not garage's get_step_type, which calls a failure on the last allowed step a timeout.
        going = kinds.FIRST if self._steps == 1 else kinds.MID
        self._last = kinds.TERMINAL if terminated else kinds.TIMEOUT if truncated else going
        env_info = _env_info(lane._batch.plan, info, terminated or truncated)
        return garage.EnvStep(self.spec, action, reward, self._setup.pick(obs), env_info, self._last)

    def render(self, mode: str) -> Any:
        self._require_mode(mode)
        return self._open_lane("render").render()

    def visualize(self) -> None:
        self._require_mode("human")  # in which a Gymnasium env draws each step by itself

    def close(self) -> None:
        lane, self._lane = self._lane, None
        if lane is not None:
            lane.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Environment, (self._setup, self._task, self._number, self._seeds.branch())

    def _assign(self, task: int, number: int) -> None:
        # garage sends one update again and again, which must not cut a trial short.
        if (task, number) != (self._task, self._number):
            self._task, self._number, self._is_pinned = task, number, False

    def _open_lane(self, verb: str) -> SingleEnv:
        if self._lane is None:
            raise EnvspecError(f"the env needs a reset before it can {verb}")
        return self._lane

    def _require_mode(self, mode: str) -> None:
        if mode not in self.render_modes:
            raise EnvspecError(f"the env was not made to render as {mode!r}; pass render_mode={mode!r} to TaskSampler")


class Worker(DefaultWorker):
    """garage's default worker, which here also stops where an env truncates before the time limit."""

    def step_episode(self) -> bool:
        if super().step_episode():
            return True
        if not self._env_steps[-1].timeout:
            return False
        self._lengths.append(self._eps_length)
        self._last_observations.append(self._prev_obs)
        return True


class _Seeds:
    """Seeds that no copy repeats: garage hands copies of one update to all its workers, and tells none which it is."""

    def __init__(self, *key: int) -> None:
        self._key, self._count = key, itertools.count()

    def branch(self) -> _Seeds:
        return _Seeds(*self._key, next(self._count))

    def draw(self) -> int:
        # A fork copies without asking. Unlike its id, a process's name is the same in every run.
        place = self.branch()._key, multiprocessing.current_process().name
        return int.from_bytes(hashlib.blake2b(repr(place).encode(), digest_size=7).digest())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Seeds, self.branch()._key


class _Setup:
    """What all the envs of one sampler share. It travels with each update, so it binds only to make an env."""

    def __init__(
        self, pipeline: Pipeline, variant: str | None, stats: Stats | None, group: str | None, render_mode: str | None
    ) -> None:
        plan = pipeline._program.plan(_variant(pipeline, variant))
        _require_supported(plan, stats)
        self.identity, self.render_mode = uuid.uuid4(), render_mode
        self._pipeline, self._pickled, self._variant = pipeline, pickle.dumps(pipeline), variant
        self._stats = statistics.on_host(statistics.starting_stats(plan.layout, stats, plan.rewards, frozen=True))
        self._group = _chosen_group(plan, group)
        self.spec = garage.EnvSpec(
            _akro(self.pick(plan.wiring.observation_space), "observations", "write a group under `observations`"),
            _akro(plan.wiring.action_space, "actions", "convert them in one of the spec's `wrappers`"),
            int(plan.values.length),
        )

    @cached_property
    def _pipeline(self) -> Pipeline:
        return pickle.loads(self._pickled)

    def open(self) -> SingleEnv:
        program, variant = self._pipeline._program, _variant(self._pipeline, self._variant)
        plan = replace(program.plan(variant), training=False)  # freezes the statistics; rewards and wrappers stay
        return SingleEnv(HostEnv(plan, program.source(variant), 1, self._stats, render_mode=self.render_mode))

    def pick(self, values: Any) -> Any:
        return values if self._group is None else values[self._group]

    def __deepcopy__(self, memo: Any) -> _Setup:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_pipeline"}


def _variant(pipeline: Pipeline, name: str | None) -> Variant:
    return pipeline._program.training if name is None else pipeline._program.variant(name)


def _require_count(name: str, value: int) -> None:
    if not isinstance(value, int | np.integer) or value < 0:
        raise EnvspecError(f"{name} must be a whole number, zero or more; got {value!r}")


def _require_supported(plan: Plan, stats: Stats | None) -> None:
    if stats is None and (groups := [group.name for group in plan.layout.groups if group.normalize]):
        raise EnvspecError(
            f"the spec normalizes {listing(groups)}, and garage's workers cannot share running statistics; pass frozen "
            "ones as stats=, such as the `stats` of pipeline.make_train() after some steps, or remove `normalize`"
        )
    if plan.rewards.normalize:
        raise EnvspecError(
            "rewards.normalize needs running statistics, which garage's workers cannot share; use rewards.scale"
        )
    if plan.wiring.mask:
        raise EnvspecError("garage's policies cannot be given actions.mask; remove it, or use a trainer with masks")
    if plan.values.length == NO_LIMIT:
        raise EnvspecError("garage pads episodes to a time limit, and this env has none; set episode.length")


def _chosen_group(plan: Plan, group: str | None) -> str | None:
    structure = plan.layout.structure
    if group is not None:
        plan.layout.group(group)
    if isinstance(structure, str):
        return None
    if isinstance(structure, dict) and group in structure:
        return group
    groups = [key for key, part in structure.items() if isinstance(part, str)] if isinstance(structure, dict) else []
    raise EnvspecError(
        "the observation has several arrays, and garage's policies take one; join them in a group under `observations`"
        + (f", or pass group= with one of {listing(groups)}" if groups else "")
    )


def _akro(space: Any, what: str, fix: str) -> Any:
    if isinstance(space, spaces.Box):
        return akro.Box(space.low, space.high, dtype=space.dtype)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return akro.Discrete(int(space.n))
    raise EnvspecError(f"the {what} are {space}, and garage takes a Box, or a Discrete that starts at 0; {fix}")


def _env_info(plan: Plan, info: dict[str, Any], is_last: bool) -> dict[str, Any]:
    """Flat, and with the same keys at every step, or garage cannot stack it. An env's own info promises neither."""
    result = {"task_id": int(info["task"]), "episode_return": float(info["episode_return"]) if is_last else 0.0}
    result |= {f"params/{name}": values for name, values in info["params"].items()}
    result |= {f"metrics/{name}": float(info["metrics"][name]) if is_last else 0.0 for name in plan.wiring.metrics}
    if "metrics/success" in result:
        result["success"] = result["metrics/success"] > 0
    return result
