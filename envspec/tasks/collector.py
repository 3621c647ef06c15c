"""Collects exactly K episodes of each task, as arrays of one shape whatever happens in them.

The episodes are played by `engines.rollout`. What differs between the engines is behind `TaskLanes`, which `on_host.py`
and `on_jax.py` implement.
"""

import importlib
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from envspec.arrays import tree_map, where
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.arguments import is_traced, task_ids
from envspec.engines.base import RunnerState
from envspec.engines.rollout import Actor, Rollout, Transition, observation_of
from envspec.engines.user_trees import is_task_axis, map_user_tree, require_first_axis
from envspec.episodes.faults import raise_fatal
from envspec.episodes.life import EpisodeState
from envspec.episodes.stagger import without_stagger
from envspec.errors import EnvspecError
from envspec.evaluation.results import Episodes, episodes_of
from envspec.limits import MAX_EPISODES, MAX_LANES, require_count, require_within
from envspec.pipeline import Pipeline, program_of
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.policy import AnyPolicy
from envspec.stages.moments import Moments
from envspec.stages.observer import assemble, stacked
from envspec.stats import statistics
from envspec.stats.probation import update_from_episodes
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import refuse_curriculum
from envspec.types import Array, ArrayTree, Namespace

PolicyOf = Callable[[Any], AnyPolicy]


class Batch(NamedTuple):
    """The episodes of some tasks, as arrays of [task, episode, step, ...] with zeros where a step is not `valid`.

    Attributes:
        obs: The observations that the policy acted on.
        reward: The rewards, shaped as for training.
        terminated: Whether the step ended its episode other than by the time limit.
        valid: Whether the episode took the step.
        action_mask: The legal actions, or None if the spec has no mask.
        final_obs: Each episode's last observation, as [task, episode, ...].
        episodes: The raw `returns`, `lengths`, `tasks`, `params`, `metrics` and `faults`, as [task, episode].
        stats: The statistics that were given. In training, this batch has been added to them.
    """

    obs: Any
    action: Any
    reward: Array
    terminated: Array
    valid: Array
    action_mask: Array | None
    final_obs: Any
    episodes: Episodes
    stats: Stats

    def of_task(self, index: int) -> "Batch":
        """Take out the episodes of the task at one position in this batch. The result has no task axis."""
        return Batch._make((*tree_map(itemgetter(index), self[:-1]), self.stats))


class KeptStep(NamedTuple):
    """What a batch needs of one `Transition`. `groups` are the raw observations that the policy acted on."""

    groups: dict[str, Array]
    action: ArrayTree
    action_mask: Array | None
    reward: Array
    terminated: Array
    unpaid: Array
    faults: dict[str, Array]
    discounted_return: Array | None
    valid: Array

    @classmethod
    def of(cls, xp: Namespace, plan: Plan, step: Transition) -> "KeptStep":
        return cls(
            groups=stacked(xp, plan.layout.groups, step.before.observations),
            action=step.action,
            action_mask=step.before.action_mask,
            reward=step.outcome.reward,
            terminated=step.outcome.terminated,
            unpaid=step.outcome.unpaid,
            faults=step.outcome.faults,
            discounted_return=step.outcome.discounted_return,
            valid=step.running,
        )


class TaskLanes(Protocol):
    """The lanes of one call of a collector, task after task, with the policy of each task."""

    @property
    def xp(self) -> Namespace:
        """The engine's array library."""

    def initial_carry(self) -> object:
        """Return the policies' recurrent state at the start of a trial, for all the lanes."""

    def act(self, episode: EpisodeState, obs: ArrayTree, carry: object) -> tuple[object, object]:
        """Call each task's policy on its own lanes, and return the actions and the next carry of all the lanes."""

    def play_episode(
        self, number: int, previous: RunnerState | None, actor: Actor, carry: object
    ) -> tuple[Rollout, KeptStep]:
        """Play a trial's episode of this number in every lane, after the one that ended in `previous`.

        It gives the rollout at its end, and each step up to the time limit, stacked on a first axis.
        """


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
    program = program_of(pipeline)
    chosen = program.variant_or_training(variant)
    plan = without_stagger(program.plan(chosen))
    refuse_curriculum(plan, "a task collector")
    if not plan.tasks:
        raise EnvspecError("a collector needs a spec with `tasks`")
    if plan.values.time_limit == NO_LIMIT:
        raise EnvspecError("a collector needs a time limit: set episode.length")
    require_count("episodes", episodes, MAX_EPISODES)
    run = engine_module(pipeline).collector(plan, program.opened_env(chosen), policy, episodes, per_task)

    def collect(params: object, tasks: Any, seed: object, stats: Stats | None = None) -> Batch:
        if np.ndim(tasks) != 1 or not len(tasks):
            raise EnvspecError("tasks must be a list of task ids, such as sample_tasks gives")
        if not is_traced(tasks):
            tasks = task_ids(np, plan, tasks, len(tasks))
        require_within("the number of tasks times episodes", len(tasks) * lanes_per_task(plan, episodes), MAX_LANES)
        if per_task:
            check = partial(require_first_axis, size=len(tasks), what="with per_task, params", unit="tasks")
            map_user_tree(check, params, is_leaf=is_task_axis)

        batch = run(params, tasks, seed, statistics.starting_stats(plan, stats))
        if not is_traced(batch.episodes.faults):
            _raise_faults(plan, batch, tasks)
        return batch

    return collect


def _raise_faults(plan: Plan, batch: Batch, tasks: Array) -> None:
    """Raise what a jitted call could only count."""
    _, episodes, steps = batch.valid.shape

    def place(row: int) -> tuple[str, str]:
        return f"episode {row % episodes}", f"of task {tasks[row // episodes]}"

    if np.any(batch.episodes.faults.get("illegal_action", 0)):
        actions = tree_map(_rows, batch.action)
        ActionRanges(plan).require(actions, ~np.ravel(batch.valid), lambda row: " ".join(place(row // steps)))
    raise_fatal(plan, batch.episodes.faults, None, place)


def engine_module(pipeline: Pipeline) -> ModuleType:
    """Import the part of the collector that belongs to a pipeline's engine. It has `collector` and `stack_params`."""
    return importlib.import_module(f"envspec.tasks.on_{program_of(pipeline).kind.engine}")


def collect_batch(task_lanes: TaskLanes, plan: Plan, stats: Stats, tasks: int, episodes: int) -> Batch:
    """Play one trial in each lane, and lay out so many episodes of each task. Each task has `lanes_per_task` lanes."""
    xp = task_lanes.xp
    layout = plan.layout
    lanes = tasks * lanes_per_task(plan, episodes)

    def seen(groups: dict[str, Array]) -> ArrayTree:
        return assemble(layout, statistics.normalize(xp, stats, groups))

    def actor(episode: EpisodeState, carry: object) -> tuple[ArrayTree, object]:
        action, carry = task_lanes.act(episode, observation_of(xp, plan, stats, episode), carry)
        return as_action(xp, plan, action, lanes), carry

    def by_task(*rounds: Array) -> Array:
        """Turn the lanes' first episodes, their second ones and so on into [task, episode, ...]."""
        values = xp.stack(rounds, axis=1)
        return values.reshape(tasks, lanes // tasks * len(rounds), *values.shape[2:])[:, :episodes]

    state = None
    carry = task_lanes.initial_carry()
    steps = []
    ends = []
    for number in range(min(plan.trial, episodes)):
        (state, _, carry), by_step = task_lanes.play_episode(number, state, actor, carry)
        steps.append(tree_map(lambda values: values.swapaxes(0, 1), by_step))
        ends.append((stacked(xp, layout.groups, state.episode.observations), episodes_of(plan, state.episode, {})))
    kept = tree_map(by_task, *steps)
    final, played = tree_map(by_task, *ends)
    played = played._replace(faults={name: (flags & kept.valid).sum(axis=2) for name, flags in kept.faults.items()})

    # The rewards are scaled by statistics that have seen this batch, so that the first batch has a scale too.
    learned = _with_batch_added(xp, plan, stats, kept, played.faults["nan"] > 0)
    reward = plan.rewards.shaped(xp, kept.reward, kept.unpaid, learned.returns)

    def padded(values: Array) -> Array:
        rows = _rows(values)
        return where(xp, kept.valid.ravel(), rows, xp.zeros_like(rows)).reshape(values.shape)

    parts = (seen(kept.groups), kept.action, reward, kept.terminated, kept.action_mask)
    obs, action, reward, terminated, mask = tree_map(padded, parts)
    return Batch(obs, action, reward, terminated, kept.valid, mask, seen(final), played, learned)


def lanes_per_task(plan: Plan, episodes: int) -> int:
    """Count the lanes that a task needs for so many episodes, as each lane plays one trial."""
    return -(-episodes // plan.trial)


def _rows(values: Array) -> Array:
    return values.reshape(-1, *values.shape[3:])


def _with_batch_added(xp: Namespace, plan: Plan, stats: Stats, kept: KeptStep, failed: Array) -> Stats:
    """`failed` marks the episodes that ended in a NaN."""
    valid = kept.valid.ravel()
    of_failed = (kept.valid & failed[:, :, None]).ravel()

    def added(old: Moments, samples: Array) -> Moments:
        return update_from_episodes(xp, old, _rows(samples), valid, of_failed)

    moments = stats.observations
    if plan.updates_stats:
        moments = {name: added(old, kept.groups[name]) for name, old in moments.items()}
    returns = stats.returns
    if plan.rewards.normalize and returns and kept.discounted_return is not None:
        returns = added(returns, kept.discounted_return)
    return Stats(moments, returns, stats.layout, stats.progress)
