"""Exactly K episodes of each task, as arrays of one shape whatever happens in them."""

import importlib
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from envspec.engines import common
from envspec.engines.actions import ActionRanges, as_action
from envspec.errors import EnvspecError
from envspec.evaluation.results import Episodes, episodes_of
from envspec.limits import MAX_EPISODES, MAX_LANES, require_count, require_within
from envspec.pipeline import Pipeline
from envspec.plan.plan import NO_LIMIT, Array, Plan
from envspec.policy import AnyPolicy
from envspec.stages import observations, statistics
from envspec.stages.arrays import Namespace, tree_map, where
from envspec.stages.episodes import Ending, Episode
from envspec.stages.faults import raise_fatal
from envspec.stages.probation import update_from_episodes
from envspec.stages.statistics import Stats
from envspec.stages.user_trees import is_task_axis, keep_carry, map_user_tree, require_first_axis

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
    """Make a function that plays the same number of episodes of each task. On JAX it is one jitted call.

    Args:
        pipeline: A pipeline with `tasks` and a time limit.
        policy: `policy(params)` gives a policy for a batch of one task's lanes.
        episodes: How many episodes to play of each task.
        variant: The variant to play, or None for training.
        per_task: Whether each array of `params` has a first axis with an entry for each task. The arrays may be in
            lists, tuples, dicts, dataclasses or JAX pytrees. A list that holds no arrays is itself such an axis.

    Returns:
        `collect(params, tasks, seed, stats=None)`, which gives a `Batch`. Statistics are frozen while it runs. On JAX,
        `seed` may be a key.

    Raises:
        EnvspecError: If the spec has no tasks or no time limit.
    """
    program = pipeline._program
    chosen = program.variant_or_training(variant)
    plan = program.plan(chosen)
    if not plan.tasks or plan.values.length == NO_LIMIT:
        raise EnvspecError(
            f"a collector needs {'a time limit: set episode.length' if plan.tasks else 'a spec with `tasks`'}"
        )
    require_count("episodes", episodes, MAX_EPISODES)
    engine = importlib.import_module(f"envspec.tasks.on_{'host' if pipeline._on_host else 'jax'}")
    run = engine.collector(plan, program.source(chosen), policy, episodes, per_task)

    def collect(params: Any, tasks: Any, seed: Any, stats: Stats | None = None) -> Batch:
        if np.ndim(tasks) != 1 or not len(tasks):
            raise EnvspecError("tasks must be a list of task ids, such as sample_tasks gives")
        if not common.is_traced(tasks):
            tasks = common.task_ids(np, plan, tasks, len(tasks))
        require_within("the number of tasks times episodes", len(tasks) * lanes_per_task(plan, episodes), MAX_LANES)
        if per_task:
            check = partial(require_first_axis, size=len(tasks), what="with per_task, params", unit="tasks")
            map_user_tree(check, params, is_leaf=is_task_axis)
        batch = run(params, tasks, seed, statistics.starting_stats(plan, stats))

        def place(row: int) -> tuple[str, str]:
            return f"episode {row % episodes}", f"of task {tasks[row // episodes]}"

        if not common.is_traced(batch.episodes.faults):
            if np.any(batch.episodes.faults.get("illegal_action", 0)):  # the jitted call could not raise it
                steps = batch.valid.shape[2]
                actions, valid = tree_map(_rows, batch.action), np.ravel(batch.valid)
                ActionRanges(plan).require(actions, valid, lambda row: " ".join(place(row // steps)))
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
        action = as_action(xp, plan, action, lanes)
        play, ending = driver.step(play, running, action)
        record = (groups, action, before.mask, ending, play.episode.discounted, running)
        return (
            play,
            running & ~(ending.terminated | ending.truncated),
            keep_carry(xp, ~running, carry, following),
        ), record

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
    learned = _learn(xp, plan, stats, groups, discounted, valid, played.faults["nan"] > 0)
    reward = statistics.shape_reward(xp, plan.rewards, learned, ending.reward)

    def padded(values: Array) -> Array:
        return where(xp, valid.ravel(), _rows(values), xp.zeros_like(_rows(values))).reshape(values.shape)

    obs, action, reward, terminated, mask = tree_map(padded, (seen(groups), action, reward, ending.terminated, mask))
    return Batch(obs, action, reward, terminated, valid, mask, seen(final), played, learned)


def lanes_per_task(plan: Plan, episodes: int) -> int:
    return -(-episodes // plan.trial)


def _rows(values: Array) -> Array:
    return values.reshape(-1, *values.shape[3:])


def _learn(
    xp: Namespace, plan: Plan, stats: Stats, groups: dict[str, Array], discounted: Array, valid: Array, failed: Array
) -> Stats:
    """`stats` with the batch added. `failed` marks the episodes that ended in a NaN."""
    rows = valid.ravel(), (valid & failed[:, :, None]).ravel()
    moments, returns = stats.observations, stats.returns
    if plan.training:
        moments = {name: update_from_episodes(xp, old, _rows(groups[name]), *rows) for name, old in moments.items()}
    if plan.rewards.normalize and returns:
        returns = update_from_episodes(xp, returns, _rows(discounted), *rows)
    return Stats(moments, returns, stats.layout)
