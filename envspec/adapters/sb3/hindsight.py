"""Makes hindsight experience replay (HER) compute the rewards that the spec's env would have given.

HER puts a later `achieved_goal` in the place of `desired_goal`, and asks the first lane's `compute_reward` for the
reward. That method knows nothing of the spec. So `SpecVecEnv` uses this module to undo the spec's offset and scale on
the goals, to apply its scale to the rewards, and to refuse whatever cannot be undone.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
from gymnasium import spaces

from envspec.adapters.refusals import drawn_outside_model, refusal
from envspec.errors import EnvspecError, listing
from envspec.layout.layout import GroupLayout
from envspec.pipeline import Pipeline, program_of
from envspec.plan.plan import Plan

GOALS = ("achieved_goal", "desired_goal")
_PROBE_LANES = 8
_PROBE_BATCHES = 4
# A goal that is rounded to float32 may once in a while fall on the other side of a threshold.
_TOLERATED_MISMATCHES = 2


def require_goal_env(pipeline: Pipeline) -> None:
    """Refuse HER on a kind that has no env object to ask for `compute_reward`."""
    kind = program_of(pipeline).spec.env.kind
    if kind != "gymnasium":
        raise EnvspecError(
            f"HER cannot relabel the rewards of {pipeline.name}: it calls a goal env's `compute_reward`, and the kind "
            f"{kind} has none; use a plain replay buffer, or a goal env of the kind gymnasium"
        )


class HindsightRewards:
    """Converts the goals and the rewards of `compute_reward`, and checks that its results can be trusted.

    `env_space` is the single env's observation space, before the spec's `observations`. If it `checks_steps`, the
    rewards of real steps must be passed to `require_same_as_steps`.
    """

    def __init__(self, pipeline: Pipeline, plan: Plan, group: str | None, env_space: spaces.Space[object]) -> None:
        self._pipeline = pipeline
        self._plan = plan
        has_own_goals = isinstance(env_space, spaces.Dict) and all(name in env_space.spaces for name in GOALS)
        lines = list(_spec_errors(plan, group, has_own_goals))
        if lines:
            raise self._error(*lines)

        goal = plan.layout.group("desired_goal")
        self._offset, self._scale = _offset_and_scale(goal)
        self._shape = env_space["desired_goal"].shape if has_own_goals else goal.shape  # type: ignore[index]
        # What a wrapper does to rewards or goals shows only in the steps.
        self.checks_steps = bool(program_of(pipeline).spec.wrappers) or not has_own_goals
        self._mismatches = 0
        self._batches_to_probe = _PROBE_BATCHES if drawn_outside_model(plan) else 0

    def goals_for_env(self, goals: np.ndarray) -> np.ndarray:
        """Undo the spec's offset, scale and flattening, on one goal or a batch of them."""
        shape = self._plan.layout.group("desired_goal").shape
        lanes = np.shape(goals)[: np.ndim(goals) - len(shape)]
        if self._offset.any() or (self._scale != 1).any():
            goals = np.reshape(goals, (*lanes, -1)) / self._scale + self._offset
        elif shape == self._shape:
            return goals
        return np.reshape(goals, (*lanes, *self._shape))

    def scale_rewards(self, rewards: np.ndarray) -> np.ndarray:
        """Shape rewards as the spec does. A spec that normalizes them has been refused."""
        return np.asarray(self._plan.rewards.shaped(np, rewards, False, None))

    def require_same_in_all_lanes(self, *args: object, **kwargs: object) -> None:
        """Check that `compute_reward` does not depend on a lane's draws, since HER asks one lane on behalf of all.

        Only the first few calls are checked, on a separate env, and only if the spec draws attributes or tasks.
        """
        if not self._batches_to_probe:
            return
        with closing(self._pipeline.make_train(_PROBE_LANES)) as probe:
            probe.reset(seed=0)
            rewards = np.array(probe.call("compute_reward", *args, **kwargs))
        if not np.allclose(rewards, rewards[0]):
            terms = drawn_outside_model(self._plan)
            raise self._error(
                f"compute_reward depends on what is drawn ({listing(terms)}), and HER would use one lane's present "
                "value for all episodes; remove the term, or let compute_reward read it from the info"
            )
        self._batches_to_probe -= 1

    def require_same_as_steps(self, recomputed: np.ndarray, rewards: np.ndarray) -> None:
        """Check the scaled rewards of `compute_reward` against those of real steps. Rounding explains a few misses."""
        wrong = ~np.isclose(np.ravel(recomputed), rewards, rtol=1e-3, atol=1e-5)
        self._mismatches += int(wrong.sum())
        if wrong.any() and self._mismatches > _TOLERATED_MISMATCHES:
            raise self._error(
                f"a step paid {rewards[wrong][0]:g}, and compute_reward gives {np.ravel(recomputed)[wrong][0]:g} for "
                "its goals; if one of the spec's `wrappers` changes rewards or goals, give it a compute_reward to match"
            )

    def _error(self, *lines: str) -> EnvspecError:
        return refusal(f"HER cannot relabel the rewards of {self._pipeline.name}", lines)


def _spec_errors(plan: Plan, group: str | None, has_own_goals: bool) -> Iterator[str]:
    if plan.rewards.normalize:
        yield "rewards.normalize divides each reward by a statistic of its own moment; use rewards.scale"
    if plan.action_repeat > 1:
        yield "episode.action_repeat sums rewards that the last goal cannot give back; repeat in the env itself"
    if group is not None:
        yield f"group={group!r} hides the goals; leave it out of make_pair"
        return
    structure = plan.layout.structure
    missing = [name for name in GOALS if not isinstance(structure, dict) or structure.get(name) != name]
    if missing:
        yield f"the observation has no {listing(missing)}; give `observations` a group of that name"
        return

    achieved = plan.layout.group("achieved_goal")
    desired = plan.layout.group("desired_goal")
    yield from _goal_errors(plan, achieved, has_own_goals)
    yield from _goal_errors(plan, desired, has_own_goals)
    if not np.array_equal(_offset_and_scale(achieved), _offset_and_scale(desired)):
        yield "achieved_goal cannot stand in for desired_goal; give both the same width, `offset` and `scale`"
    yield from _stale_term_errors(plan)


def _goal_errors(plan: Plan, goal: GroupLayout, has_own_goals: bool) -> Iterator[str]:
    here = f"observations.{goal.name}"
    if goal.normalize:
        yield f"{here}.normalize moves with the statistics, and stored goals do not; use `offset` and `scale`"
    keys = [f"{here}.history"] if goal.history > 1 else []
    keys += [f"{here}.{term.name}.clip" for term in goal.terms if term.clip]
    keys += [f"{here}.{term.name}.scale" for term in goal.terms if term.scale and not all(term.scale)]
    drawn = (*plan.episode_draws.columns, *plan.step_draws.columns)  # noise, bias, delay and dropout
    keys += dict.fromkeys(".".join(address) for address in drawn if address[:2] == ("observations", goal.name))
    for key in keys:
        yield f"{key} hides the true goal from compute_reward; remove it, or put it on another group"
    if any(term.levels for term in goal.terms):
        yield f"{here} is one-hot, and compute_reward takes the env's own values; set `flatten: false`"
    if has_own_goals:
        name = f"obs.{goal.name}"
        channel = plan.wiring.channels.get(name)
        if not channel or _values_read(plan, goal) != [(name, index) for index in range(channel.size)]:
            yield f"{here} is not the env's {name}, whole and in its order; give it that as its one term"


def _stale_term_errors(plan: Plan) -> Iterator[str]:
    """Find the terms that would contradict a relabelled goal, since HER rewrites only one key of the observation."""
    desired = set(_values_read(plan, plan.layout.group("desired_goal")))
    for group in plan.layout.groups:
        if group.name in GOALS:
            continue
        if not desired.isdisjoint(_values_read(plan, group)) or any(t.frame_of == "desired_goal" for t in group.terms):
            yield f"observations.{group.name} shows the desired goal too, which HER would not replace; remove that term"
        if any(term.reads == "reward" for term in group.terms):
            yield f"observations.{group.name} shows the reward, which HER would not replace; remove that term"


def _values_read(plan: Plan, group: GroupLayout) -> list[tuple[str, int]]:
    """List the env's values that a group reads, each as its channel and its index there."""
    channels = plan.wiring.channels
    feeds = [feed for term in group.terms for feed in plan.wiring.feeds.get((group.name, term.name), ())]
    values: list[tuple[str, int]] = []
    for feed in feeds:
        if feed.channel in channels:
            indices = np.arange(channels[feed.channel].size)[feed.columns]
            values += [(feed.channel, index) for index in indices.tolist()]
    return values


def _offset_and_scale(goal: GroupLayout) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and the scale of each value of a goal."""
    offsets = [np.broadcast_to(term.offset or 0.0, term.width) for term in goal.terms]
    scales = [np.broadcast_to(term.scale or 1.0, term.width) for term in goal.terms]
    return np.concatenate(offsets), np.concatenate(scales)
