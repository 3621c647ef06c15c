"""Adds the draws of an observation term or of a measurement to a plan."""

from collections.abc import Iterable

from envspec.layout.layout import TermLayout
from envspec.sections.base.draft import PlanDraft
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.settings import SettingType
from envspec.spec.variants import Variant


def draw_errors(
    draft: PlanDraft, variant: Variant, term: TermLayout, here: Address, types: Iterable[SettingType]
) -> dict[str, float]:
    """Add those of some settings that the plan uses, such as noise, and return the largest value of each."""
    largest = {}
    for setting_type in types:
        address = setting_type.at(here)
        fixed = dict(term.fixed).get(setting_type.key)
        if not (fixed or draft.uses(address)):
            continue
        own = variant
        if fixed and not variant.distribution(address):  # only its disturbance is off
            own = variant.with_distribution(address, Distribution.constant(fixed))
        draft.draw_setting(own, address, setting_type, term.width if setting_type.each_slot else 1)
        largest[setting_type.key] = max(draft.used.largest.get(address, 0), fixed or 0)
    return largest
