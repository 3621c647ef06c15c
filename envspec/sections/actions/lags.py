"""Binds `actions.delay` and `actions.latency`, which add up to one lag."""

import math

import numpy as np

from envspec.sections.actions.model import ACTIONS, DELAY, LATENCY
from envspec.sections.actions.stage import ActionDelay, Latency
from envspec.sections.base.binding import Binding, Cause
from envspec.sections.base.draft import PlanDraft
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import MAX_DELAY, overlap
from envspec.spec.variants import Variant

_DELAY = DELAY.at(ACTIONS)
_LATENCY = LATENCY.at(ACTIONS)
LAGS = (_DELAY, _LATENCY)


class Lags:
    """The lags of one env's actions. Only a bare model can have a latency, as it alone shows its physics steps."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        self._binding = binding
        self._latency = None
        if binding.opened_env.is_bare_model:
            timestep = binding.opened_env.require_simulator("a latency").model.opt.timestep
            substeps = binding.spec.env.substeps * binding.spec.episode.action_repeat
            self._latency = Latency(_LATENCY, timestep, substeps)
            _check_latency(binding, self._latency, findings)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> ActionDelay | None:
        """Add the draws of the lags to a plan. Return what the stage needs, or None if no action is ever late."""
        for address, setting_type in ((_DELAY, DELAY), (_LATENCY, LATENCY)):
            if draft.uses(address):
                draft.draw_setting(variant, address, setting_type)

        steps = draft.used.largest.get(_DELAY, 0)
        seconds = draft.used.largest.get(_LATENCY, 0)
        longest = int(steps)
        latency = self._latency if seconds else None
        if latency:  # a policy step that it ends in begins with the action before, so one more must be kept
            longest += int(latency.in_substeps(np.array(seconds))) // latency.substeps + 1
        if not longest:
            return None
        return ActionDelay(_DELAY if steps else None, longest, self._binding.wiring.zero_action, latency)

    def why_dead(self, variant: Variant) -> Cause | None:
        """Find out whether a variant's latency is too short to count."""
        if not self._latency or self._latency.in_substeps(np.array(variant.range(_LATENCY) or 0)).any():
            return None
        message = f"dead: it rounds to no physics step, as each of those takes {self._latency.timestep:g} s"
        return Cause(message, "make it longer, or remove it")

    def why_not_held_out(self, training: Variant, variant: Variant) -> str | None:
        """A delay or a latency that is held out as it is written may not be, once the two are rounded and added."""
        if not self._latency:
            return None
        own = _whole_lag(variant, self._latency)
        trained = _whole_lag(training, self._latency)
        if not overlap(own, trained):
            return None
        return "its actions are {:g} to {:g} physics steps late, and training's {:g} to {:g}".format(*own, *trained)


def _check_latency(binding: Binding, latency: Latency, findings: Findings) -> None:
    most = MAX_DELAY * latency.substeps * latency.timestep
    for variant in binding.variants:
        setting = variant.settings.get(_LATENCY)
        if setting and setting.distribution.range[1] > most:
            message = f"a latency is at most {MAX_DELAY:,} policy steps, which is {most:g} s here"
            findings.add(Mistake(Code.LIMIT, message, "write it in seconds"), setting.origin)

    steps = binding.episode_length(binding.training) or math.inf
    duration = steps * latency.substeps * latency.timestep
    setting = binding.training.settings.get(_LATENCY)
    if setting and duration < setting.distribution.range[1] <= most:
        message = f"the latency can be longer than a whole episode, which lasts {duration:g} s"
        findings.add(Mistake(Code.AMBIGUOUS, message, "write it in seconds, not milliseconds"), setting.origin)


def _whole_lag(variant: Variant, latency: Latency) -> tuple[float, float]:
    """The fewest and the most physics steps by which a variant's actions are late."""
    steps = np.array(variant.range(_DELAY) or (0, 0))
    seconds = np.array(variant.range(_LATENCY) or (0, 0))
    fewest, most = steps * latency.substeps + latency.in_substeps(seconds)
    return fewest, most
