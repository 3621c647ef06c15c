"""Binds `actions.delay` and `actions.latency`, which add up to one lag."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from envspec.sections.actions.model import ACTIONS, DELAY, LATENCY
from envspec.sections.actions.stage import ActionDelay, Latency
from envspec.sections.base.binding import Cause
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import MAX_DELAY, overlap
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.base.binding import Binding
    from envspec.sections.base.draft import PlanDraft

_DELAY, _LATENCY = LAGS = DELAY.at(ACTIONS), LATENCY.at(ACTIONS)


class Lags:
    """The lags of one env's actions."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        """Find the env's physics steps, if it can have a latency.

        Args:
            binding: The spec with its env.
            findings: Collects a latency that is too long.
        """
        self._binding = binding
        self._latency = None
        opened = binding.opened_env
        if opened.is_bare_model:
            timestep = opened.require_simulator("a latency").model.opt.timestep
            substeps = binding.spec.env.substeps * binding.spec.episode.action_repeat
            self._latency = Latency(_LATENCY, timestep, substeps)
            most = MAX_DELAY * substeps * timestep
            for variant in binding.variants:
                setting = variant.settings.get(_LATENCY)
                if setting and setting.distribution.range[1] > most:
                    message = f"a latency is at most {MAX_DELAY:,} policy steps, which is {most:g} s here"
                    findings.add(Mistake(Code.LIMIT, message, "write it in seconds"), setting.origin)
            duration = (binding.episode_length(binding.training) or math.inf) * substeps * timestep
            if (setting := binding.training.settings.get(_LATENCY)) and most >= setting.distribution.range[
                1
            ] > duration:
                message = f"the latency can be longer than a whole episode, which lasts {duration:g} s"
                findings.add(Mistake(Code.AMBIGUOUS, message, "write it in seconds, not milliseconds"), setting.origin)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> ActionDelay | None:
        """Add the draws of the lags to a plan.

        Args:
            draft: The plan so far, which this writes to.
            variant: The variant, or training.

        Returns:
            What the stage needs, or None if no action is ever late.
        """
        for setting_type in (DELAY, LATENCY):
            if draft.uses(setting_type.at(ACTIONS)):
                draft.draw_setting(variant, setting_type.at(ACTIONS), setting_type)
        steps, seconds = (draft.used.largest.get(address, 0) for address in LAGS)
        longest = int(steps)
        latency = self._latency if seconds else None
        if latency:
            longest += int(latency.in_substeps(np.array(seconds))) // latency.substeps + 1
        zero_action = self._binding.wiring.zero_action
        return ActionDelay(_DELAY if steps else None, longest, zero_action, latency) if longest else None

    def why_dead(self, variant: Variant) -> Cause | None:
        """Find out whether a variant's latency is too short to count.

        Args:
            variant: The variant, or training.

        Returns:
            The cause if so, and otherwise None.
        """
        if not self._latency or self._latency.in_substeps(np.array(variant.range(_LATENCY) or 0)).any():
            return None
        message = f"dead: it rounds to no physics step, as each of those takes {self._latency.timestep:g} s"
        return Cause(message, "make it longer, or remove it")

    def why_not_held_out(self, training: Variant, variant: Variant) -> str | None:
        """Compare a variant's whole lag with training's.

        Args:
            training: The settings of training.
            variant: A variant whose delay or latency, as it is written, has no value in common with training's.

        Returns:
            None if that still holds once the two are rounded and added, and otherwise the reason.
        """
        latency = self._latency
        if not latency:
            return None
        own, trained = (
            tuple(
                np.multiply(each.range(_DELAY) or (0, 0), latency.substeps)
                + latency.in_substeps(np.array(each.range(_LATENCY) or (0, 0)))
            )
            for each in (variant, training)
        )
        if not overlap(own, trained):
            return None
        return "its actions are {:g} to {:g} physics steps late, and training's {:g} to {:g}".format(*own, *trained)
