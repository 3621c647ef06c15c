"""Explains in words how two layouts differ.

A fingerprint only shows that a policy does not fit a spec. Checkpoints, statistics and generated packages use this
module to say why.
"""

import warnings

from envspec.errors import ChangedSinceTraining, EnvspecError, listing
from envspec.layout.layout import ACTION_CONTRACT, OPTIONAL_ACTION_KEYS, TERM_CONTRACT, GroupLayout, Layout, contract_of
from envspec.layout.robot_changes import robot_changes

_MOST_LINES = 12


def layout_changes(old: Layout, new: Layout) -> list[str]:
    """List the reasons why a policy that was trained with the old layout cannot run with the new one.

    They are what the fingerprint covers, or else the slots that mean something else in the model.
    """
    if old.fingerprint != new.fingerprint:
        return fingerprint_changes(old, new)
    changes = robot_changes(old, new)
    return shortened(changes.moved + changes.redefined)


def lesser_changes(old: Layout, new: Layout) -> list[str]:
    """List what else differs between two layouts with one fingerprint. A policy still runs, but may do worse."""
    return shortened(fixed_changes(old, new) + robot_changes(old, new).retuned)


def fixed_changes(old: Layout, new: Layout) -> list[str]:
    """List the fixed settings that differ between two layouts with one fingerprint."""
    lines = []
    for old_group, new_group in zip(old.groups, new.groups, strict=True):
        for before, after in zip(old_group.terms, new_group.terms, strict=True):
            if not (before.fixed or old.robot):  # its file may be from a release that stored neither
                continue
            was = dict(before.fixed)
            now = dict(after.fixed)
            for key in sorted(key for key in was | now if was.get(key) != now.get(key)):
                change = f"the fixed {key} was {was.get(key, 0):g} and is {now.get(key, 0):g}"
                lines.append(f"group {new_group.name}: {after.name}: {change}")
    return lines


def shortened(lines: list[str]) -> list[str]:
    """Keep a list of changes short enough to read, as each of a robot's actuators may have the same one."""
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more"]


def fingerprint_changes(old: Layout, new: Layout) -> list[str]:
    """List the differences that the fingerprint covers."""
    before = {group.name: group for group in old.groups}
    after = {group.name: group for group in new.groups}
    lines = [f"group {name} is gone" for name in before if name not in after]
    lines += [f"group {name} is new" for name in after if name not in before]
    for name in before:
        if name in after and contract_of(before[name]) != contract_of(after[name]):
            lines += [f"group {name}: {line}" for line in _group_changes(before[name], after[name])]

    if old.actions.slots != new.actions.slots:
        lines += [f"actions: {line}" for line in _moves(list(old.actions.slots), list(new.actions.slots))]
    settings = [key for key in (*ACTION_CONTRACT, *OPTIONAL_ACTION_KEYS) if key != "slots"]
    lines += [f"actions: {line}" for line in _changed(old.actions, new.actions, settings)]
    return lines + _changed(old, new, ["period_us"])


def _group_changes(old: GroupLayout, new: GroupLayout) -> list[str]:
    lines = _moves(old.slots(), new.slots()) + _changed(old, new, ["shape", "history", "order", "axis", "normalize"])
    terms = {term.name: term for term in new.terms}
    pairs = [(term, terms[term.name]) for term in old.terms if term.name in terms]
    settings = [key for key in TERM_CONTRACT if key != "width"] + ["options"]  # the slots show the width
    for before, after in pairs:
        if before.meaning and after.meaning and before.meaning != after.meaning:
            lines.append(f"{before.name}: {after.reads} is computed in another way")
    for before, after in pairs:
        lines += [f"{before.name}: {line}" for line in _changed(before, after, settings)]
    return lines


def _moves(old: list[str], new: list[str]) -> list[str]:
    """Describe the slots that have moved, are gone or are new."""
    before = {slot: index for index, slot in enumerate(old)}
    after = {slot: index for index, slot in enumerate(new)}
    moved = [slot for slot in old if slot in after and after[slot] != before[slot]]
    kinds = {
        "moved": [f"{slot} from {before[slot]} to {after[slot]}" for slot in moved],
        "gone": [slot for slot in old if slot not in after],
        "new": [slot for slot in new if slot not in before],
    }
    return [f"slots {kind}: {listing(slots, 8)}" for kind, slots in kinds.items() if slots]


def _changed(old: object, new: object, keys: list[str]) -> list[str]:
    """Describe each of the attributes `keys` that differs between two objects."""
    values = {key: (getattr(old, key), getattr(new, key)) for key in keys}
    return [f"{key} was {a!s:.80} and is {b!s:.80}" for key, (a, b) in values.items() if a != b]


def require_same_layout(what: str, found: Layout, expected: Layout) -> None:
    """Refuse something that was made with another layout than the spec's, and warn of any lesser change.

    `what` is what the message calls it, such as a checkpoint's path.
    """
    if found is expected:
        return
    changes = _indented(layout_changes(found, expected))
    if found.fingerprint != expected.fingerprint:
        raise EnvspecError(
            f"the fingerprint of {what} is {found.fingerprint}, and this spec's is {expected.fingerprint}:{changes}\n"
            "Use the spec that it was trained with, or train again."
        )
    if changes:
        raise EnvspecError(
            f"the slots of {what} mean something else in this spec's model:{changes}\n"
            "Use the model that it was trained with, or train again."
        )
    changes = _indented(lesser_changes(found, expected))
    if changes:
        # The text and the place are always the same, so that Python shows it once.
        message = f"this spec differs from the one that the policy was trained with:{changes}"
        warnings.warn(message, ChangedSinceTraining, stacklevel=1)


def _indented(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)
