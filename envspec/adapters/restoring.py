"""What the adapters share when a trainer loads one of its own checkpoints into a spec's env."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envspec.errors import EnvspecError, listing
from envspec.plan.plan import Plan
from envspec.stages import statistics
from envspec.stages.statistics import Stats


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
