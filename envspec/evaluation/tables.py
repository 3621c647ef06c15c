"""Arranges an evaluation's results in rows: the table that `Report` prints and `page` shows, and episodes.csv."""

import csv
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation import draws
from envspec.evaluation.intervals import Estimate
from envspec.evaluation.reached import ReachedRange
from envspec.evaluation.results import Clip, Episodes, Margin, Result, trial_ids
from envspec.evaluation.time_limits import Course
from envspec.sections.objective.model import REWARD_PREFIX, objective_metrics
from envspec.spec.scalars import one_line

MARGINS_OF, VIDEOS_OF = "margins:", "videos:"
"""Among the failures, these come before the name of a path or of a variant."""


class Threshold(NamedTuple):
    """The mean return that a variant must reach to hold.

    Attributes:
        least: That return.
        is_for_its_limit: Whether it was given for the variant's own time limit. If not, it is for default's.
    """

    least: float
    is_for_its_limit: bool = False


@dataclass
class Details:
    """What an evaluation has beside its episodes. It is filled in as the evaluation goes on.

    Attributes:
        thresholds: Those of the variants that have one.
        courses: How the episodes went, by policy and then by variant.
        other_draws: For each variant, what was drawn outside `randomize`.
        least_return: The mean return that defines the margins, or None if they were not searched for.
        margins: What that search has found.
        clips: The videos.
        no_video: Why some were asked for and could not be made, if so.
        cut_short: If it was interrupted, what it was playing.
    """

    thresholds: dict[str, Threshold] = field(default_factory=dict)
    courses: dict[str, dict[str, Course]] = field(default_factory=dict)
    other_draws: dict[str, draws.Columns] = field(default_factory=dict)
    least_return: float | None = None
    margins: list[Margin] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    no_video: str | None = None
    cut_short: str | None = None


class Evaluated(NamedTuple):
    """The results of an evaluation, in the form that the tables and the page are made from.

    Attributes:
        program: The compiled spec.
        variants: The names of the variants on which some policy has a result, in order.
        results: The results, by policy and then by variant. A variant on which the policy failed is absent.
        failures: The text of each error, by policy and then by variant.
        split_sizes: The number of tasks under "train" and under "test". It is empty if the spec has no tasks.
        reached: The ranges that each policy's curriculum had reached.
        details: Its thresholds, margins and videos.
    """

    program: Program
    variants: tuple[str, ...]
    results: dict[str, dict[str, Result]]
    failures: dict[str, dict[str, str]]
    split_sizes: dict[str, int]
    reached: list[ReachedRange]
    details: Details

    def varying_draws(self, variant: str, played: Episodes, widest: int = draws.FEW_DRAWS) -> draws.Columns:
        """Collect the draws that differ between a variant's episodes.

        Args:
            variant: The variant's name.
            played: The episodes of one policy on that variant.
            widest: A term with more draws than this gives only their mean.

        Returns:
            What `draws.varying` keeps of them.
        """
        return draws.varying(self.all_draws(variant, played), widest)

    def all_draws(self, variant: str, played: Episodes) -> draws.Columns:
        """Collect all that was drawn at the start of a variant's episodes."""
        return draws.term_draws(self.program, variant, played) | self.details.other_draws.get(variant, {})

    def task_counts(self, variant: str, played: Episodes) -> dict[str, int] | None:
        """Count how much of a variant's tasks some episodes cover.

        Args:
            variant: The variant's name.
            played: The episodes of one policy on that variant.

        Returns:
            The number of distinct tasks (`played`), of tasks in the variant's split (`in_split`) and of `trials`. None
            if the spec has no tasks.
        """
        if played.tasks is None:
            return None
        return {
            "played": len(np.unique(played.tasks)),
            "in_split": self.split_sizes[self.program.variant(variant).split],
            "trials": int(trial_ids(played.tasks, trial_length(self.program))[-1]) + 1,
        }

    def each(self) -> Iterator[tuple[str, str, Result]]:
        """Go through the results, variant by variant.

        Yields:
            The variant's name, the policy's name and the result.
        """
        for name in self.variants:
            yield from ((name, policy, results[name]) for policy, results in self.results.items() if name in results)


def trial_length(program: Program) -> int:
    """Return how many episodes in a row a lane plays with one task.

    Args:
        program: The compiled spec.

    Returns:
        The spec's `tasks.episodes`, or 1 if it has no tasks.
    """
    return program.spec.tasks.episodes if program.spec.tasks else 1


def table(evaluated: Evaluated) -> list[list[str]]:
    """Build the summary table.

    Args:
        evaluated: The results.

    Returns:
        The headings, and then a row of text for each variant and policy. A column that would be empty is left out.
    """
    program = evaluated.program
    own = objective_metrics(evaluated.program.spec)
    rows = []
    for name, policy, result in evaluated.each():
        tasks = evaluated.task_counts(name, result.episodes)
        rows.append(
            {
                "variant": f"{name} (held out)" if program.variant(name).held_out else name,
                "policy": one_line(str(policy)) if len(evaluated.results) > 1 else "",
                "mean return": str(result.mean),
                "interquartile mean": str(result.iqm),
                "worst tenth": str(result.worst_tenth),
                "change from default": str(result.change or ""),
                "length": f"{result.episodes.lengths.mean():.0f}",
                "tasks": "{played} of {in_split}".format(**tasks) if tasks else "",
                **{f"metric {metric}": str(value) for metric, value in result.metrics.items() if metric not in own},
                "NaN ends": str(result.nan_ends or ""),
                "illegal actions": str(result.illegal_actions or ""),
                "empty masks": _episodes_with(result, "empty_mask"),
                "overflows": _episodes_with(result, "overflow"),
            }
        )
    return _with_headings(rows)


def _episodes_with(result: Result, fault: str) -> str:
    return str(np.count_nonzero(result.episodes.faults.get(fault, 0)) or "")


def task_table(evaluated: Evaluated) -> list[list[str]]:
    """Build the table of a task that the spec defines: what each reward term has paid, and why episodes have ended.

    Args:
        evaluated: The results.

    Returns:
        As `table` does, or nothing if the env brings its own task. A term's share is its mean over the sum of all the
        terms' absolute means, so that a cost has a negative one. A termination has the share of the episodes.
    """
    names = objective_metrics(evaluated.program.spec)
    rows = []
    for name, policy, result in evaluated.each() if names else ():
        means = {metric: result.metrics[metric].value for metric in names}
        total = sum(abs(mean) for metric, mean in means.items() if metric.startswith(REWARD_PREFIX)) or 1
        row = {"variant": name, "policy": one_line(str(policy)) if len(evaluated.results) > 1 else ""}
        for metric, mean in means.items():
            if metric.startswith(REWARD_PREFIX):
                row[metric] = f"{mean + 0:.4g} ({mean / total:z.0%})"
            else:
                row[metric] = _in_percent(result.metrics[metric])
        rows.append(row)
    return _with_headings(rows) if rows else []


def _in_percent(rate: Estimate) -> str:
    if math.isinf(rate.high):
        return f"{rate.value:.0%} [no interval]"
    return "{:.0%} [{:.0%}, {:.0%}]".format(*rate)


def margin_table(evaluated: Evaluated) -> list[list[str]]:
    """Build the table of the margins.

    Args:
        evaluated: The results.

    Returns:
        As `table` does, or nothing if none were searched for.
    """
    rows = []
    for margin in evaluated.details.margins:
        number = partial(within_range, width=margin["searched"][1] - margin["searched"][0])
        rows.append(
            {
                "path": one_line(margin["path"]),
                "policy": one_line(str(margin["policy"])) if len(evaluated.results) > 1 else "",
                "breaks going down": _break(margin, "low", number),
                "breaks going up": _break(margin, "high", number),
                "trained": " to ".join(dict.fromkeys(map(number, margin["trained"]))),
                "searched": " to ".join(map(number, margin["searched"])),
            }
        )
    return _with_headings(rows) if rows else []


def _break(margin: Margin, side: Literal["low", "high"], number: Callable[[float], str]) -> str:
    value = margin[side]
    if value is None:
        return "holds"
    if side in margin.get("by_spread", ()):
        return f"{number(value)} (spread)"
    return number(value)


def within_range(value: float, width: float) -> str:
    """Write a number with enough digits to tell where in a range it lies.

    Args:
        value: The number.
        width: The width of the range, which is above zero.

    Returns:
        Three digits, or more if the range is narrow beside the number.
    """
    digits = 3 + math.ceil(math.log10(max(abs(value) / width / 2, 1)))
    return f"{value:.{digits}g}"


def _with_headings(rows: list[dict[str, str]]) -> list[list[str]]:
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    return [columns, *([row[column] for column in columns] for row in rows)]


def failure_lines(failures: dict[str, dict[str, str]], policies: int) -> list[str]:
    """Describe the variants that could not be played.

    Args:
        failures: The text of each error, by policy and then by variant.
        policies: How many policies were evaluated. A policy is named only if there were several.

    Returns:
        A sentence for each failure.
    """
    lines = []
    for policy, errors in failures.items():
        with_policy = f" with the policy {one_line(str(policy))}" if policies > 1 else ""
        lines += [f"{_what_failed(name)} failed{with_policy}: {error}" for name, error in errors.items()]
    return lines


def _what_failed(name: str) -> str:
    for prefix, words in ((MARGINS_OF, "the search along"), (VIDEOS_OF, "the videos of")):
        if name.startswith(prefix):
            return f"{words} {name.removeprefix(prefix)}"
    return f"the variant {name}"


def episodes_csv(evaluated: Evaluated) -> str:
    """Build the text of episodes.csv.

    Args:
        evaluated: The results.

    Returns:
        A header, and a line for each episode of each variant and policy, with its return, faults, metrics and draws.
    """
    parts = []
    for name, policy, result in evaluated.each():
        played = result.episodes
        count = len(result.episodes.returns)
        columns = {"variant": [_as_text(name)] * count, "episode": range(count), "return": played.returns}
        columns |= {"length": played.lengths, "policy": [_as_text(str(policy))] * count}
        if played.tasks is not None:
            columns["task"] = played.tasks
        columns |= played.faults | {f"metric.{metric}": values for metric, values in played.metrics.items()}
        drawn = draws.term_draws(evaluated.program, name, played)
        parts.append(columns | {f"param.{one_line(label)}": values for label, values in drawn.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for part in parts for key in part)), lineterminator="\n")
    writer.writeheader()
    for part in parts:
        writer.writerows(dict(zip(part, map(str, row), strict=True)) for row in zip(*part.values(), strict=True))
    return text.getvalue()


def _as_text(name: str) -> str:
    """Quote a name that starts like a formula, which a spreadsheet would otherwise run."""
    is_like_formula = name.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{one_line(name)}" if is_like_formula else one_line(name)
