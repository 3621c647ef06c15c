"""Arranges an evaluation's results in rows: the table that `Report` prints and `page` shows, and episodes.csv."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.reached import ReachedRange
from envspec.evaluation.results import Episodes, Result, trial_ids
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.task.model import REWARD_PREFIX, task_metrics
from envspec.spec.scalars import one_line


class Evaluated(NamedTuple):
    """The results of an evaluation, in the form that the tables and the page are made from.

    Attributes:
        program: The compiled spec.
        variants: The names of the variants on which some policy has a result, in order.
        results: The results, by policy and then by variant. A variant on which the policy failed is absent.
        failures: The text of each error, by policy and then by variant.
        split_sizes: The number of tasks under "train" and under "test". It is empty if the spec has no tasks.
        reached: The ranges that each policy's curriculum had reached.
    """

    program: Program
    variants: tuple[str, ...]
    results: dict[str, dict[str, Result]]
    failures: dict[str, dict[str, str]]
    split_sizes: dict[str, int]
    reached: list[ReachedRange]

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
    program, own, rows = evaluated.program, task_metrics(evaluated.program.spec), []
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
            }
        )
    return _with_headings(rows)


def task_table(evaluated: Evaluated) -> list[list[str]]:
    """Build the table of a task that the spec defines: what each reward term has paid, and why episodes have ended.

    Args:
        evaluated: The results.

    Returns:
        As `table` does, or nothing if the env brings its own task. A term's share is its mean over the sum of all the
        terms' absolute means, so that a cost has a negative one. A termination has the share of the episodes.
    """
    names, rows = task_metrics(evaluated.program.spec), []
    for name, policy, result in evaluated.each() if names else ():
        means = {metric: result.metrics[metric].value for metric in names}
        total = sum(abs(mean) for metric, mean in means.items() if metric.startswith(REWARD_PREFIX)) or 1
        row = {"variant": name, "policy": one_line(str(policy)) if len(evaluated.results) > 1 else ""}
        for metric, mean in means.items():
            is_reward = metric.startswith(REWARD_PREFIX)
            row[metric] = f"{mean + 0:.4g} ({mean / total:z.0%})" if is_reward else f"{mean:.0%}"
        rows.append(row)
    return _with_headings(rows) if rows else []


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
        lines += [f"the variant {name} failed{with_policy}: {error}" for name, error in errors.items()]
    return lines


def draws(program: Program, variant: str, played: Episodes) -> dict[str, np.ndarray]:
    """Split the episodes' draws into one column for each randomized number.

    Args:
        program: The compiled spec.
        variant: The variant's name.
        played: The episodes of one policy on that variant.

    Returns:
        Arrays of shape (episodes,), under "TERM" if the term makes one draw, and otherwise under "TERM[ELEMENT]".
    """
    chosen = program.variant(variant)
    columns = {}
    for name, edits in program.binding(chosen).section(BoundRandomize).terms(chosen).items():
        labels = [edit.labels[element] for element in range(edits[0].width) for edit in edits]
        for column, label in enumerate(labels):
            columns[name if len(labels) == 1 else f"{name}[{label}]"] = played.params[name][:, column]
    return columns


def episodes_csv(evaluated: Evaluated) -> str:
    """Build the text of episodes.csv.

    Args:
        evaluated: The results.

    Returns:
        A header, and a line for each episode of each variant and policy, with its return, faults, metrics and draws.
    """
    parts = []
    for name, policy, result in evaluated.each():
        played, count = result.episodes, len(result.episodes.returns)
        columns = {"variant": [_as_text(name)] * count, "episode": range(count), "return": played.returns}
        columns |= {"length": played.lengths, "policy": [_as_text(str(policy))] * count}
        if played.tasks is not None:
            columns["task"] = played.tasks
        columns |= played.faults | {f"metric.{metric}": values for metric, values in played.metrics.items()}
        drawn = draws(evaluated.program, name, played)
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
