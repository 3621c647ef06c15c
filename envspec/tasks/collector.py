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
from envspec.episodes.life import EpisodeState, StepOutcome
from envspec.errors import EnvspecError
from envspec.evaluation.results import Episodes, episodes_of
from envspec.limits import MAX_EPISODES, MAX_LANES, require_count, require_within
from envspec.pipeline import Pipeline, program_of
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.policy import AnyPolicy
from envspec.sections.episode.stage import without_stagger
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
        action: Its actions.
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
        """Take out one task's episodes.

        Args:
            index: The task's position in this batch.

        Returns:
            A batch without the task axis.
        """
        return Batch._make((*tree_map(itemgetter(index), self[:-1]), self.stats))


class StepRecord(NamedTuple):
    """What a batch needs of one `Transition`.

    Attributes:
        groups: The raw observations that the policy acted on.
        action: Its actions.
        action_mask: The legal ones.
        outcome: The rewards, the endings and the faults.
        discounted_return: For reward normalization.
        valid: The lanes that took the step.
    """

    groups: dict[str, Array]
    action: ArrayTree
    action_mask: Array | None
    outcome: StepOutcome
    discounted_return: Array | None
    valid: Array

    @classmethod
    def of(cls, xp: Namespace, plan: Plan, step: Transition) -> "StepRecord":
        """Record a step.

        Args:
            xp: The array library.
            plan: The plan that is played.
            step: The step.

        Returns:
            The record.
        """
        groups = stacked(xp, plan.layout.groups, step.before.observations)
        return cls(
            groups, step.action, step.before.action_mask, step.outcome, step.after.discounted_return, step.running
        )


class TaskLanes(Protocol):
    """The lanes of one call of a collector, task after task, with the policy of each task."""

    @property
    def xp(self) -> Namespace:
        """The engine's array library."""

    def initial_carry(self) -> object:
        """Return the policies' recurrent state at the start of a trial, for all the lanes."""

    def act(self, episode: EpisodeState, obs: ArrayTree, carry: object) -> tuple[object, object]:
        """Call each task's policy on its own lanes.

        Args:
            episode: The episodes of all the lanes.
            obs: Their observations.
            carry: The policies' recurrent state.

        Returns:
            The actions and the next carry, for all the lanes.
        """

    def play_episode(
        self, number: int, previous: RunnerState | None, actor: Actor, carry: object
    ) -> tuple[Rollout, StepRecord]:
        """Play one episode in every lane.

        Args:
            number: The episode's number within the trial.
            previous: The lanes at the end of the episode before.
            actor: Calls the policies.
            carry: Their recurrent state.

        Returns:
            The rollout at its end, and a record for each step up to the time limit, stacked on a first axis.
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
    if not plan.tasks or plan.values.time_limit == NO_LIMIT:
        raise EnvspecError(
            f"a collector needs {'a time limit: set episode.length' if plan.tasks else 'a spec with `tasks`'}"
        )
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

        def place(row: int) -> tuple[str, str]:
            return f"episode {row % episodes}", f"of task {tasks[row // episodes]}"

        if not is_traced(batch.episodes.faults):
            if np.any(batch.episodes.faults.get("illegal_action", 0)):  # the jitted call could not raise it
                steps = batch.valid.shape[2]
                actions = tree_map(_rows, batch.action)
                valid = np.ravel(batch.valid)
                ActionRanges(plan).require(actions, ~valid, lambda row: " ".join(place(row // steps)))
            raise_fatal(plan, batch.episodes.faults, None, place)
        return batch

    return collect


def engine_module(pipeline: Pipeline) -> ModuleType:
    """Import the part of the collector that belongs to a pipeline's engine.

    Args:
        pipeline: The pipeline.

    Returns:
        The module, which has `collector` and `stack_params`.
    """
    return importlib.import_module(f"envspec.tasks.on_{program_of(pipeline).kind.engine}")


def collect_batch(task_lanes: TaskLanes, plan: Plan, stats: Stats, tasks: int, episodes: int) -> Batch:
    """Play one trial in each lane, and lay the episodes out by task.

    Args:
        task_lanes: The lanes. Each task has `lanes_per_task` of them.
        plan: The plan to play.
        stats: The statistics to normalize with.
        tasks: The number of tasks.
        episodes: The number of episodes of each.

    Returns:
        The batch.
    """
    xp = task_lanes.xp
    layout = plan.layout
    lanes = tasks * lanes_per_task(plan, episodes)

    def seen(groups: dict[str, Array]) -> ArrayTree:
        return assemble(layout, statistics.normalize(xp, stats, groups))

    def actor(episode: EpisodeState, carry: object) -> tuple[ArrayTree, object]:
        action, carry = task_lanes.act(episode, observation_of(xp, plan, stats, episode), carry)
        return as_action(xp, plan, action, lanes), carry

    state = None
    carry = task_lanes.initial_carry()
    steps = []
    ends = []
    for number in range(min(plan.trial, episodes)):
        (state, _, carry), records = task_lanes.play_episode(number, state, actor, carry)
        steps.append(tree_map(lambda values: values.swapaxes(0, 1), records))
        ends.append((stacked(xp, layout.groups, state.episode.observations), episodes_of(plan, state.episode, {})))

    def by_task(*rounds: Array) -> Array:
        return xp.stack(rounds, axis=1).reshape(tasks, lanes // tasks * len(rounds), *rounds[0].shape[1:])[:, :episodes]

    groups, action, mask, outcome, discounted, valid = tree_map(by_task, *steps)
    final, played = tree_map(by_task, *ends)
    played = played._replace(faults={name: (flags & valid).sum(axis=2) for name, flags in outcome.faults.items()})
    learned = _with_batch_added(xp, plan, stats, groups, discounted, valid, played.faults["nan"] > 0)
    reward = plan.rewards.shaped(xp, outcome.reward, outcome.unpaid, learned.returns)

    def padded(values: Array) -> Array:
        return where(xp, valid.ravel(), _rows(values), xp.zeros_like(_rows(values))).reshape(values.shape)

    obs, action, reward, terminated, mask = tree_map(padded, (seen(groups), action, reward, outcome.terminated, mask))
    return Batch(obs, action, reward, terminated, valid, mask, seen(final), played, learned)


def lanes_per_task(plan: Plan, episodes: int) -> int:
    """Work out how many lanes a task needs, as each lane plays one trial.

    Args:
        plan: The plan, for the length of a trial.
        episodes: The number of episodes that are wanted of the task.

    Returns:
        The number of lanes.
    """
    return -(-episodes // plan.trial)


def _rows(values: Array) -> Array:
    return values.reshape(-1, *values.shape[3:])


def _with_batch_added(
    xp: Namespace, plan: Plan, stats: Stats, groups: dict[str, Array], discounted: Array, valid: Array, failed: Array
) -> Stats:
    """`stats` with the batch added. `failed` marks the episodes that ended in a NaN."""
    rows = valid.ravel(), (valid & failed[:, :, None]).ravel()
    moments = stats.observations
    returns = stats.returns
    if plan.updates_stats:
        moments = {name: update_from_episodes(xp, old, _rows(groups[name]), *rows) for name, old in moments.items()}
    if plan.rewards.normalize and returns:
        returns = update_from_episodes(xp, returns, _rows(discounted), *rows)
    return Stats(moments, returns, stats.layout, stats.progress)
