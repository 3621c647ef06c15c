"""What can go wrong in a step, and the errors for a spec that asks for them."""

from collections.abc import Callable, Mapping

import numpy as np

from envspec.errors import EnvspecError
from envspec.plan.plan import Array, Plan
from envspec.stages.actions import empty_heads

Place = Callable[[int], tuple[str, str]]
"""A row in words, such as ("lane 3", "at step 7")."""

_FAULTS = {
    "nan": ("a NaN or an infinity", "find what diverges", "episode.on_nan"),
    "illegal_action": ("an illegal action", "use an envspec.Policy, which gets the mask", "actions.mask.on_illegal"),
    "empty_mask": ("an empty mask, with no legal action,", "end the episode in the env", "actions.mask.on_empty"),
}


def fault_names(plan: Plan) -> list[str]:
    return ["empty_mask", "illegal_action", "nan"] if plan.wiring.mask else ["nan"]


def fatal_faults(plan: Plan) -> list[str]:
    """The faults for which the spec asks for an error."""
    reactions = {"nan": plan.on_nan}
    if mask := plan.wiring.mask:
        reactions |= {"illegal_action": mask.on_illegal, "empty_mask": mask.on_empty}
    return [name for name, reaction in reactions.items() if reaction == "error"]


def raise_fatal(plan: Plan, faults: Mapping[str, Array], mask: Array | None, place: Place) -> None:
    """Raise for the first lane with a fatal fault. `mask` is that of the lanes' last observations, if it is at hand."""
    for fault in fatal_faults(plan):
        if fault in faults and len(rows := np.flatnonzero(faults[fault])):
            what, remedy, key = _FAULTS[fault]
            where, when = place(rows[0])
            if fault == "empty_mask" and mask is not None:
                where += f", head {empty_heads(np, plan.layout.actions.levels or (), mask)[rows[0]].argmax()},"
            raise EnvspecError(f"{what} in {where} {when}; {remedy}, or set {key} to terminate")
