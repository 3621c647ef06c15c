"""Explains in words how two layouts differ.

A fingerprint only shows that a policy does not fit a spec. Checkpoints, statistics and generated packages use this
module to say why.
"""

from envspec.errors import EnvspecError, listing
from envspec.plan.layout import ACTION_CONTRACT, OPTIONAL_ACTION_KEYS, TERM_CONTRACT, GroupLayout, Layout, contract_of


def layout_changes(old: Layout, new: Layout) -> list[str]:
    """List the reasons why a policy that was trained with one layout cannot run with another.

    Args:
        old: The layout that the policy was trained with.
        new: The layout to compare it with.

    Returns:
        A line for each reason. There are none if the fingerprints are equal.
    """
    before, after = ({group.name: group for group in layout.groups} for layout in (old, new))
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
    lines += [
        f"{a.name}: {b.reads} is computed in another way"
        for a, b in pairs
        if a.meaning and b.meaning not in (None, a.meaning)
    ]
    return lines + [f"{a.name}: {line}" for a, b in pairs for line in _changed(a, b, settings)]


def _moves(old: list[str], new: list[str]) -> list[str]:
    """Describe the slots that have moved, are gone or are new."""
    before, after = ({slot: index for index, slot in enumerate(slots)} for slots in (old, new))
    moved = [
        f"{slot} from {before[slot]} to {after[slot]}" for slot in old if after.get(slot, before[slot]) != before[slot]
    ]
    kinds = {"moved": moved, "gone": [s for s in old if s not in after], "new": [s for s in new if s not in before]}
    return [f"slots {kind}: {listing(slots, 8)}" for kind, slots in kinds.items() if slots]


def _changed(old: object, new: object, keys: list[str]) -> list[str]:
    """Describe each of the attributes `keys` that differs between two objects."""
    values = {key: (getattr(old, key), getattr(new, key)) for key in keys}
    return [f"{key} was {a!s:.80} and is {b!s:.80}" for key, (a, b) in values.items() if a != b]


def require_same_layout(what: str, found: Layout, expected: Layout) -> None:
    """Refuse something that was made with a different layout from the spec's.

    Args:
        what: What the message calls it, such as a checkpoint's path.
        found: Its layout.
        expected: The spec's layout.

    Raises:
        EnvspecError: If the fingerprints differ. The message lists the changes.
    """
    if found.fingerprint != expected.fingerprint:
        changes = "".join(f"\n  {line}" for line in layout_changes(found, expected))
        raise EnvspecError(
            f"the fingerprint of {what} is {found.fingerprint}, and this spec's is {expected.fingerprint}:{changes}\n"
            "Use the spec that it was trained with, or train again."
        )
