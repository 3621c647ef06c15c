"""What the adapters share when a trainer loads one of its own checkpoints into a spec's env."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from envspec.errors import EnvspecError, listing
from envspec.layout.changes import require_same_layout
from envspec.layout.layout import Layout
from envspec.plan.plan import Plan
from envspec.stages.moments import Moments
from envspec.stats import statistics
from envspec.stats.statistics import Stats


class Given(NamedTuple):
    """What the user has said of an earlier run when the env was made.

    Attributes:
        stats: The option `stats`, if it was given.
        resume: The option `resume`, if it was given.
    """

    stats: Stats | None
    resume: bool | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Given":
        """Read the options of an env."""
        stats = options.get("stats")
        if stats is not None:
            stats = statistics.on_host(statistics.checked(stats))
        return cls(stats, options.get("resume"))

    @property
    def starts_anew(self) -> bool:
        """Whether the user wants no steps and no levels from any checkpoint."""
        return self.resume is False


def require_given_stats(
    path: str, plan: Plan, given: Given, groups: Iterable[str], *, resumes: bool, factory: str
) -> None:
    """Refuse a checkpoint without envspec's record, where the spec needs one and the user has given nothing for it.

    Args:
        path: The checkpoint, for the message.
        plan: The plan of the env that it is loaded into.
        given: That env's options.
        groups: The groups that the loaded networks read.
        resumes: Whether the trainer goes on from its own count of steps.
        factory: The adapter's function that makes the env.

    Raises:
        EnvspecError: With what is missing, and how to give it.
    """
    if given.stats:
        return
    lack = f"{path} holds no envspec statistics"
    fix = f"pass {factory} that run's stats=, as from envspec.load_stats"
    normalized = sorted({name for name in groups if plan.layout.group(name).normalize})
    if normalized:
        raise EnvspecError(f"{lack}, and its weights need those of the normalized group {listing(normalized)}; {fix}")
    if not resumes or given.starts_anew:
        return
    if plan.curriculum or plan.rewards.normalize:
        part = "the curriculum" if plan.curriculum else "rewards.normalize"
        raise EnvspecError(
            f"{lack}, so {part} would start again; {fix}, with resume=True; or resume=False to accept it"
        )


def moments_for(
    stats: Stats, trained_on: Sequence[str], layout: Layout, groups: Sequence[str], what: str
) -> dict[str, Moments]:
    """Pick out the moments that a stored network needs. Only its own groups must be the same, and not their names.

    Args:
        stats: The stored statistics.
        trained_on: The groups that the network read, in order.
        layout: The layout of the env that it is loaded into.
        groups: The groups that it is to read there.
        what: What messages call it.

    Returns:
        The moments, under the names in `groups`.

    Raises:
        EnvspecError: If the network would get other inputs than in its training, or its actions would mean others.
    """
    known = {group.name for group in stats.layout.groups}
    if len(trained_on) != len(groups) or not known.issuperset(trained_on):
        raise EnvspecError(
            f"{what} was trained on the groups {listing(trained_on)}, and would get {listing(groups)}; "
            "give it groups like those, in the same order"
        )
    names = dict(zip(groups, trained_on, strict=True))
    found = _with_groups(stats.layout, names)
    expected = _with_groups(layout, {name: name for name in groups})
    require_same_layout(what, found, expected)
    return {name: stats.observations[old] for name, old in names.items() if old in stats.observations}


def _with_groups(layout: Layout, names: Mapping[str, str]) -> Layout:
    """A layout with some of the groups. `names` has each one's name in the result, and then its present one."""
    groups = tuple(replace(layout.group(old), name=new) for new, old in sorted(names.items()))
    return replace(layout, groups=groups, structure={name: name for name in names})
