"""The faults that an episode can meet, how a NaN is found, and the errors that are raised where the spec asks for one.

`life.after_step` flags the faults. Both engines' envs count them in `errors`. The host's env, evaluation, the
checks and the task collector also call `raise_fatal`. A `JaxEnv` cannot, as nothing can be raised under `jit`.
"""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from envspec.arrays import all_within, any_in_lane, each_within, flat, join, leaves
from envspec.errors import EnvspecError
from envspec.plan.plan import Plan
from envspec.stages.actions import empty_heads
from envspec.stages.draws import EpisodeDraws
from envspec.stages.simulation import SimOutput
from envspec.types import Array, ArrayTree, Namespace

Place = Callable[[int], tuple[str, str]]
"""Puts a row into words, such as ("lane 3", "at step 7")."""

# For each fault: what it is, the remedy, and the key that says what it does.
_FAULTS = {
    "nan": ("a NaN or an infinity", "find what diverges", "episode.on_nan"),
    "illegal_action": ("an illegal action", "use an envspec.Policy, which gets the mask", "actions.mask.on_illegal"),
    "empty_mask": ("an empty mask, with no legal action,", "end the episode in the env", "actions.mask.on_empty"),
}
MORE_ROOM = "raise naconmax and njmax in the env's config; for the kind mujoco, nconmax and njmax in the model's <size>"
"""The remedy for an overflow of Warp's buffers, which is counted and ends no episode."""
OVERLAP = "overlap"
"""Nor does this one. An env counts it as the episode starts, and a record has it in the episode's first step."""
OVERLAPS = ("overlaps",)
"""The address of a column for each start term with `apart`. It is 1 in the episodes for which that found no place."""


def fault_names(plan: Plan) -> list[str]:
    """List the faults that a plan's episodes can have, sorted."""
    names = ["empty_mask", "illegal_action", "nan"] if plan.wiring.mask else ["nan"]
    if plan.can_overflow:
        names.append("overflow")
    if OVERLAPS in plan.episode_draws.columns:
        names.append(OVERLAP)
    return names


def starts_in_overlap(plan: Plan, draws: EpisodeDraws) -> Array:
    """Flag the episodes for which a start term with `apart` has found no place. The plan must have such a term."""
    return any_in_lane(draws.columns[:, plan.episode_draws.columns[OVERLAPS]] > 0)


def fatal_faults(plan: Plan) -> list[str]:
    """List the faults for which the spec asks for an error."""
    reactions = {"nan": plan.on_nan}
    mask = plan.wiring.mask
    if mask:
        reactions |= {"illegal_action": mask.on_illegal, "empty_mask": mask.on_empty}
    return [name for name, reaction in reactions.items() if reaction == "error"]


def raise_fatal(plan: Plan, faults: Mapping[str, Array], action_mask: Array | None, place: Place) -> None:
    """Raise an error for the first lane that has had a fault for which the spec asks for one.

    `faults` has flags or counts. With the lanes' last masks, the message names the head that is empty.
    """
    for fault in fatal_faults(plan):
        rows = np.flatnonzero(faults.get(fault, False))
        if len(rows):
            what, remedy, key = _FAULTS[fault]
            where, when = place(rows[0])
            if fault == "empty_mask" and action_mask is not None:
                where += f", head {empty_heads(np, plan.layout.actions, action_mask)[rows[0]].argmax()},"
            raise EnvspecError(f"{what} in {where} {when}; {remedy}, or set {key} to terminate")


_LARGEST = 3.4028234e38  # anything larger would be infinite once it is cast to float32


def has_diverged(xp: Namespace, output: SimOutput, observed: Iterable[Array], reward: Array) -> Array:
    """Find the lanes whose physics, reward or observed values are not finite. NumPy seldom looks at each lane."""
    floats = [reward[:, None], *(values for values in observed if values.dtype.kind == "f")]
    if xp is np and each_within(floats, _LARGEST):
        return ~output.is_finite
    values = xp.concatenate(floats, axis=1)
    return ~(output.is_finite & (xp.abs(values) <= _LARGEST).all(axis=1))


def has_nan(xp: Namespace, action: ArrayTree) -> Array | None:
    """Find the lanes whose action holds a NaN, or give None if it is known that none does."""
    parts = [action] if type(action) is np.ndarray else leaves(action)
    doubtful = []
    for part in parts:
        if part.dtype.kind == "f" and not (xp is np and all_within(part, math.inf)):
            doubtful.append(flat(part))
    if not doubtful:
        return None
    return xp.isnan(join(xp, doubtful)).any(axis=1)
