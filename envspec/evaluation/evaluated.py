"""All that an evaluation has found, in the form that the verdict, the tables and the page are made from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation import draws, tiles
from envspec.evaluation.measure import Measure, Measured
from envspec.evaluation.reached import ReachedRange
from envspec.evaluation.results import Clip, Episodes, Margin, Result, trial_ids
from envspec.evaluation.time_limits import Course
from envspec.evaluation.worst.case import WorstCase

# Among the failures, these come before the name of a path and of a variant.
MARGINS_OF = "margins:"
VIDEOS_OF = "videos:"
WORST_OF = "worst:"  # this stands alone


class Threshold(NamedTuple):
    """The mean that a variant must reach to hold, given for its own time limit or else for default's."""

    bar: float
    is_for_its_limit: bool = False


@dataclass
class Details:
    """What an evaluation has beside its episodes. It is filled in as the evaluation goes on.

    Attributes:
        courses: How the episodes went, by policy and then by variant.
        other_draws: For each variant, what was drawn outside `randomize`.
        by: The metric that the episodes are judged by, or None for the return.
        margin_bar: The mean that defines the margins, or None if they were not searched for.
        worst: Each policy's worst case, or None if none was searched for.
        worst_keys: What worst.yaml adds to the spec, if there is one.
        no_video: Why videos were asked for and could not be made, if so.
        cut_short: If it was interrupted, what it was playing.
    """

    thresholds: dict[str, Threshold] = field(default_factory=dict)
    courses: dict[str, dict[str, Course]] = field(default_factory=dict)
    other_draws: dict[str, draws.Columns] = field(default_factory=dict)
    by: str | None = None
    margin_bar: float | None = None
    margins: list[Margin] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    no_video: str | None = None
    cut_short: str | None = None
    worst: list[WorstCase] | None = None
    worst_keys: dict[str, Any] | None = None


class Evaluated(NamedTuple):
    """A finished evaluation.

    Attributes:
        variants: The names of the variants on which some policy has a result, in order.
        results: By policy and then by variant. A variant on which the policy failed is absent.
        measured: The same episodes, by the `measure`.
        failures: The text of each error, by policy and then by variant.
        split_sizes: The number of tasks under "train" and under "test". It is empty if the spec has no tasks.
        reached: The ranges that each policy's curriculum had reached.
    """

    program: Program
    variants: tuple[str, ...]
    results: dict[str, dict[str, Result]]
    measure: Measure
    measured: dict[str, dict[str, Measured]]
    failures: dict[str, dict[str, str]]
    split_sizes: dict[str, int]
    reached: list[ReachedRange]
    details: Details

    @property
    def names_policies(self) -> bool:
        """Whether texts say which policy they mean. They do if there are several."""
        return len(self.results) > 1

    def each(self) -> Iterator[tuple[str, str, Result]]:
        """Go through the results, variant by variant, each with its variant's name and its policy's."""
        for name in self.variants:
            for policy, results in self.results.items():
                if name in results:
                    yield name, policy, results[name]

    def on_variant(self, name: str) -> dict[str, Measured]:
        """Collect what was measured on a variant, by policy."""
        return {policy: own[name] for policy, own in self.measured.items() if name in own}

    def all_draws(self, variant: str, played: Episodes) -> draws.Columns:
        """Collect all that was drawn at the start of a variant's episodes."""
        drawn = draws.term_draws(self.program, variant, played) | self.details.other_draws.get(variant, {})
        return tiles.told_apart(self.program.variant(variant), drawn)

    def task_counts(self, variant: str, played: Episodes) -> dict[str, int] | None:
        """Count the distinct tasks that were played, those in the variant's split, and the trials."""
        if played.tasks is None:
            return None
        return {
            "played": len(np.unique(played.tasks)),
            "in_split": self.split_sizes[self.program.variant(variant).split],
            "trials": int(trial_ids(played.tasks, trial_length(self.program))[-1]) + 1,
        }


def trial_length(program: Program) -> int:
    """Return how many episodes in a row a lane plays with one task. That is 1 if the spec has no tasks."""
    return program.spec.tasks.episodes if program.spec.tasks else 1
