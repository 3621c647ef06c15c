"""Exactly K episodes of each task, as arrays of one shape whatever happens in them."""

import importlib
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from envspec.engines import common
from envspec.errors import EnvspecError, require_whole
from envspec.evaluation.results import Episodes, episodes_of
from envspec.pipeline import Pipeline
from envspec.plan.plan import NO_LIMIT, Array, Plan, Rewards
from envspec.policy import AnyPolicy
from envspec.stages import observations, statistics
from envspec.stages.arrays import Namespace, select, tree_map, where
from envspec.stages.episodes import Ending, Episode
from envspec.stages.faults import raise_fatal
from envspec.stages.statistics import Stats

PolicyOf = Callable[[Any], AnyPolicy]


class Batch(NamedTuple):
    """Arrays of [task, episode, step, ...], with zeros where a step is not `valid`."""

    obs: Any
    action: Any
    reward: Array
    terminated: Array
    valid: Array
    action_mask: Array | None
    final_obs: Any
    """[task, episode, ...]"""
    episodes: Episodes
    """[task, episode]: raw `returns`, `lengths`, `tasks`, `params`, `metrics` and `faults`."""
    stats: Stats
    """The statistics that were given; in training, with this batch added."""

    def of_task(self, index: int) -> "Batch":
        """The same without the task axis."""
        return Batch._make((*tree_map(itemgetter(index), self[:-1]), self.stats))


class Driver(Protocol):
    """What differs between the engines. A play is the engine's state, with the stages' in `.episode`."""

    @property
    def xp(self) -> Namespace: ...
    def begin(self, number: int, previous: Any) -> Any: ...
    def step(self, play: Any, running: Array, action: Any) -> tuple[Any, Ending]: ...
    def initial_carry(self) -> Any: ...
    def act(self, episode: Episode, obs: Any, carry: Any) -> tuple[Any, Any]: ...
    def scan(self, body: Callable[[Any], tuple[Any, Any]], state: Any, steps: int) -> tuple[Any, Any]: ...


def make_collector(
    pipeline: Pipeline, policy: PolicyOf, episodes: int, *, variant: str | None = None, per_task: bool = False
) -> Callable[..., Batch]:
    """A function `collect(params, tasks, seed, stats=None)`, for training or a variant. On JAX it is one jitted call.

    `policy(params)` gives a policy for a batch of one task's lanes. With `per_task`, each array of `params` has a first
    axis with an entry for each task. Statistics are frozen while it runs. On JAX, `seed` may be a key.
    """
    program = pipeline._program
    chosen = program.variant_or_training(variant)
    plan = program.plan(chosen)
    if not plan.tasks or plan.values.length == NO_LIMIT:
        raise EnvspecError(
            f"a collector needs {'a time limit: set episode.length' if plan.tasks else 'a spec with `tasks`'}"
        )
    require_whole("episodes", episodes, 1)
    engine = importlib.import_module(f"envspec.tasks.on_{'host' if pipeline._on_host else 'jax'}")
    run = engine.collector(plan, program.source(chosen), policy, episodes, per_task)

    def collect(params: Any, tasks: Any, seed: Any, stats: Stats | None = None) -> Batch:
        if np.ndim(tasks) != 1 or not len(tasks):
            raise EnvspecError("tasks must be a list of task ids, such as sample_tasks gives")
        if not common.is_traced(tasks):
            tasks = common.task_ids(np, plan, tasks, len(tasks))
        batch = run(params, tasks, seed, statistics.starting_stats(plan, stats))

        def place(row: int) -> tuple[str, str]:
            return f"episode {row % episodes}", f"of task {tasks[row // episodes]}"

        if not common.is_traced(batch.episodes.faults):
            raise_fatal(plan, batch.episodes.faults, None, place)
        return batch

    return collect


def gather(driver: Driver, plan: Plan, stats: Stats, tasks: int, episodes: int) -> Batch:
    """Each lane plays one trial of its task. A task has as many lanes as it takes to make `episodes`."""
    xp, layout, lanes = driver.xp, plan.layout, tasks * lanes_per_task(plan, episodes)

    def seen(groups: dict[str, Array]) -> Any:
        return observations.assemble(layout, statistics.normalize(xp, stats, groups))

    def body(state: Any) -> tuple[Any, Any]:
        play, running, carry = state
        before = play.episode
        groups = observations.stacked(xp, layout.groups, before.memory)
        action, following = driver.act(before, seen(groups), carry)
        action = common.as_action(xp, plan, action, lanes)
        play, ending = driver.step(play, running, action)
        record = (groups, action, before.mask, ending, play.episode.discounted, running)
        return (play, running & ~(ending.terminated | ending.truncated), select(xp, ~running, carry, following)), record

    play, carry, steps, ends = None, driver.initial_carry(), [], []
    for number in range(min(plan.trial, episodes)):
        (play, _, carry), records = driver.scan(
            body, (driver.begin(number, play), xp.ones(lanes, bool), carry), int(plan.values.length)
        )
        steps.append(tree_map(lambda values: values.swapaxes(0, 1), records))
        ends.append((observations.stacked(xp, layout.groups, play.episode.memory), episodes_of(plan, play.episode, {})))

    def by_task(*rounds: Array) -> Array:
        return xp.stack(rounds, axis=1).reshape(tasks, lanes // tasks * len(rounds), *rounds[0].shape[1:])[:, :episodes]

    groups, action, mask, ending, discounted, valid = tree_map(by_task, *steps)
    final, played = tree_map(by_task, *ends)
    played = played._replace(faults={name: (flags & valid).sum(axis=2) for name, flags in ending.faults.items()})
    reward, learned = _learn(
        xp, plan.rewards, stats, groups if plan.training else None, ending.reward, discounted, valid
    )

    def padded(values: Array) -> Array:
        return where(xp, valid.ravel(), _rows(values), xp.zeros_like(_rows(values))).reshape(values.shape)

    obs, action, reward, terminated, mask = tree_map(padded, (seen(groups), action, reward, ending.terminated, mask))
    return Batch(obs, action, reward, terminated, valid, mask, seen(final), played, learned)


def lanes_per_task(plan: Plan, episodes: int) -> int:
    return -(-episodes // plan.trial)


def _rows(values: Array) -> Array:
    return values.reshape(-1, *values.shape[3:])


def _learn(
    xp: Namespace, rewards: Rewards, stats: Stats, groups: Any, reward: Array, discounted: Any, valid: Array
) -> tuple[Array, Stats]:
    if groups is not None:
        stats = statistics.learn(xp, stats, tree_map(_rows, groups), valid.ravel())
    return statistics.shape_reward(
        xp, rewards, stats, reward, tree_map(_rows, discounted), valid.ravel(), statistics.one_device
    )
