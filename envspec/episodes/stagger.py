"""Cuts episodes short, so that the lanes of a training env do not all reach the time limit in the same step.

`episode.stagger` cuts each lane's first episode at a uniform share of the limit, and rsl_rl's runner cuts the episodes
that are under way. Such a return says nothing of the policy, so `StepRecord.counts` leaves it out.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from envspec.episodes.life import CUTS, EpisodeState
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

STAGGER = ("episode", "stagger")
"""The address of the share, which is drawn from (0, 1)."""


@dataclass(frozen=True)
class StaggerStage(Stage[Array]):
    """Its state is the step at which each lane's episode is cut, or `NO_LIMIT`.

    `length` is the time limit in policy steps, or None if only a trainer cuts episodes, through `cut_after`.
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


def without_stagger(plan: Plan) -> Plan:
    """Make a plan fit for a loop that must play whole episodes."""
    return replace(plan, stages={key: stage for key, stage in plan.stages.items() if key != CUTS})


def with_room_for_cuts(plan: Plan) -> Plan:
    """Make a plan fit for a trainer that calls `cut_after` and `steps_left`."""
    if CUTS in plan.stages:
        return plan
    return replace(plan, stages={CUTS: StaggerStage(None), **plan.stages})


def cut_after(episode: EpisodeState, steps: Array) -> EpisodeState:
    """Let each episode take at most so many more steps. None of them will count."""
    cut = episode.step_count + steps.clip(1, NO_LIMIT - 1 - episode.step_count)
    return episode._replace(stage_states=episode.stage_states | {CUTS: cut})


def steps_left(episode: EpisodeState, time_limit: int) -> Array:
    """Count the steps until each episode is truncated."""
    return cast(Array, episode.stage_states[CUTS]).clip(max=time_limit) - episode.step_count
