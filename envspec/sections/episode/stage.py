"""Staggers the lanes of a training env, so that they do not all reach the time limit in the same step.

Each lane's first episode is truncated at a uniform share of the limit. Its return says nothing of the policy, so it is
left out of what the envs and the adapters report.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

STAGGER = ("episode", "stagger")
"""The address of the share, which is drawn from (0, 1)."""
EPISODE = STAGGER[0]


@dataclass(frozen=True)
class StaggerStage(Stage[Array]):
    """Its state is the step at which each lane's episode is cut, which is `NO_LIMIT` after the first.

    Attributes:
        length: The time limit in policy steps; or None if only a trainer cuts episodes, through `cut_after`.
    """

    length: int | None

    def after_reset(self, xp: Namespace, output: SimOutput, number: Array, draws: Draws) -> tuple[Array, SimOutput]:
        if self.length is None:
            return xp.full(len(number), NO_LIMIT, np.int32), output
        cut = xp.ceil(draws[STAGGER][:, 0] * self.length).astype(np.int32)
        return xp.where(number == 0, cut, NO_LIMIT), output

    def after_step(
        self, xp: Namespace, state: Array, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Array, StepResult]:
        return state, result._replace(truncated=result.truncated | (step_count >= state))


def reported(episode: EpisodeState, done: Array) -> Array:
    """Find the episodes whose return is to be reported.

    Args:
        episode: The episodes after a step.
        done: The lanes whose episode has ended in it.

    Returns:
        Those of them that are no staggered first episode. One that has ended by itself before its cut is left out too,
        as only the short ones would otherwise count.
    """
    return done & (cast(Array, episode.stage_states[EPISODE]) == NO_LIMIT) if EPISODE in episode.stage_states else done


def with_room_for_cuts(plan: Plan) -> Plan:
    """Make a plan fit for a trainer that staggers the lanes itself.

    Args:
        plan: Any plan.

    Returns:
        The same with the stage, which cuts nothing by itself unless the spec says so.
    """
    return plan if EPISODE in plan.stages else replace(plan, stages={EPISODE: StaggerStage(None), **plan.stages})


def cut_after(episode: EpisodeState, steps: Array) -> EpisodeState:
    """Stagger the episodes that are under way.

    Args:
        episode: The episodes of a plan that has the stage.
        steps: The most steps that each may still take.

    Returns:
        The episodes, which will not be reported.
    """
    cut = episode.step_count + steps.clip(1, NO_LIMIT - 1 - episode.step_count)
    return episode._replace(stage_states=episode.stage_states | {EPISODE: cut})


def steps_left(episode: EpisodeState, time_limit: int) -> Array:
    """Count the steps until some episodes are truncated.

    Args:
        episode: The episodes of a plan that has the stage.
        time_limit: The plan's time limit.

    Returns:
        The count for each.
    """
    return cast(Array, episode.stage_states[EPISODE]).clip(max=time_limit) - episode.step_count


def without_stagger(plan: Plan) -> Plan:
    """Make training's plan fit for a loop that must play whole episodes.

    Args:
        plan: Any plan.

    Returns:
        The same, without the stage.
    """
    return replace(plan, stages={key: stage for key, stage in plan.stages.items() if key != EPISODE})
