"""Binds `actions` to an env: its layout and mask, and the stages that apply it."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

from envspec.errors import listing
from envspec.layout.layout import ActionLayout
from envspec.plan.plan import BoundMask
from envspec.resolving.reader import Reader
from envspec.resolving.servos import made_relative
from envspec.sections.actions.cautions import cautions
from envspec.sections.actions.lags import LAGS, Lags
from envspec.sections.actions.model import ACTIONS, ADDED_ERRORS, LATENCY, ActionsSection, Mask
from envspec.sections.actions.slots import bind_layout, is_continuous, needs_continuous, slot_names
from envspec.sections.actions.stage import ActionsStage
from envspec.sections.base.binding import Binding, BoundSection, Cause
from envspec.sections.base.draft import PlanDraft
from envspec.sources.keys import SourceKeys
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.stages.relative_actions import RelativeStage

if TYPE_CHECKING:
    from envspec.kinds.mujoco.opened import OpenedModel


class BoundActions(BoundSection):
    """Fixes the policy's action as its `layout` and its `mask`, and provides it as the source `action`."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        actions = binding.spec.actions
        opened = binding.opened_env
        self.layout = ActionLayout("box", ("action",), ())  # stands in for faulty actions while the rest is checked
        self.mask: BoundMask | None = None
        self._relative: RelativeStage | None = None
        with findings.at(*ACTIONS):
            self.layout = bind_layout(actions, opened)
            if actions.relative_to:
                self.layout = made_relative(self.layout, actions.relative_to, cast("OpenedModel", opened).model)
                joints = SourceKeys.model_construct(source="joint.position", select=self.layout.joints)
                self._relative = RelativeStage(self.layout, binding.reader.resolve_keys(joints).feeds)
            for caution in cautions(self.layout, opened):
                findings.add(caution, ACTIONS)
            if actions.mask:
                with findings.at(*ACTIONS, "mask", "from"):
                    self.mask = _bind_mask(actions.mask, self.layout, binding.reader)
        self._lags = Lags(binding, findings)
        binding.reader.provided["action"] = self.layout.width

        if not is_continuous(opened.action_space):
            for variant in binding.variants:
                for error in ADDED_ERRORS:
                    setting = variant.settings.get(error.at(ACTIONS))
                    if setting:
                        findings.add(needs_continuous(error.key, opened.action_space), setting.origin[:-1])

    def slot_names(self) -> list[tuple[str, ...]]:
        """Return the names by which a mapping of numbers can mean each of the policy's slots."""
        return slot_names(self.binding.opened_env, self.layout.places_in_env)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        errors = []
        for error in ADDED_ERRORS:
            address = error.at(ACTIONS)
            if draft.uses(address):
                draft.draw_setting(variant, address, error, len(self.layout.slots))
                errors.append(address)
        delay = self._lags.add_to_plan(draft, variant)
        layout = self.layout
        if self._relative:  # which applies the range and the scale itself
            draft.stages["targets"] = self._relative
            layout = replace(layout, range=None, scale=None)
        if errors or delay or layout.is_calibrated:
            draft.stages[ActionsSection.key] = ActionsStage(layout, tuple(errors), delay)

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        if addresses and set(addresses) <= set(LAGS):
            return self._lags.why_not_held_out(trained.binding.training, variant)
        return super().why_not_held_out(trained, variant, addresses)

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        return self._lags.why_dead(variant) if address == LATENCY.at(ACTIONS) else None


def _bind_mask(mask: Mask, layout: ActionLayout, reader: Reader) -> BoundMask:
    if layout.kind not in ("discrete", "multi_discrete"):
        message = f"a mask needs Discrete or MultiDiscrete actions, and the env has {reader.opened_env.action_space}"
        raise Mistake(Code.UNSUPPORTED, message, "remove it, or give the env such an `action_space`")

    source = reader.resolve(mask.source)
    heads = [size for _, size in layout.levels or ()]
    if len(source.sizes) == len(heads) > 1 and not source.span:
        for head, (found, size) in enumerate(zip(source.sizes, heads, strict=True)):
            if found != size:
                message = f"the mask of head {head} has {found} entries, and that head has {size} actions"
                raise Mistake(Code.WRONG_SHAPE, message, "give one entry for each action")
    found = math.prod(source.shape)
    if found != sum(heads):
        needs = listing(f"{size} for head {head}" for head, size in enumerate(heads))
        message = f"the mask has {found} entries, and the actions need {sum(heads)}: {needs}"
        raise Mistake(Code.WRONG_SHAPE, message, "give one entry for each action, head after head")

    if not source.span:
        reader.hidden = {feed.channel for feed in source.feeds}
    return BoundMask(source.feeds, mask.on_illegal, mask.on_empty)
