"""An evaluation's results as rows: the table that is printed, and episodes.csv."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.results import Episodes, Result, trial_ids
from envspec.spec.scalars import one_line


class Evaluated(NamedTuple):
    """What the tables and the page are made from."""

    program: Program
    variants: tuple[str, ...]
    """Those on which some policy has a result, in order."""
    results: dict[str, dict[str, Result]]
    """By policy, then by variant. A variant on which the policy failed is absent."""
    failures: dict[str, dict[str, str]]
    """What was raised, by policy and then by variant."""
    split_sizes: dict[str, int]
    """How many train and test tasks the spec has. Empty without tasks."""

    def task_counts(self, variant: str, played: Episodes) -> dict[str, int] | None:
        """How many tasks the episodes cover, of how many in the split, and in how many trials. None without tasks."""
        if played.tasks is None:
            return None
        return {
            "played": len(np.unique(played.tasks)),
            "in_split": self.split_sizes[self.program.variant(variant).split],
            "trials": int(trial_ids(played.tasks, trial_length(self.program))[-1]) + 1,
        }

    def each(self) -> Iterator[tuple[str, str, Result]]:
        """Each variant's name, with each policy that has a result on it."""
        for name in self.variants:
            yield from ((name, policy, results[name]) for policy, results in self.results.items() if name in results)


def trial_length(program: Program) -> int:
    """How many episodes a lane plays with one task."""
    return program.spec.tasks.episodes if program.spec.tasks else 1


def table(evaluated: Evaluated) -> list[list[str]]:
    """The heading, then a row for each variant and policy. A column that would be empty is left out."""
    program, rows = evaluated.program, []
    for name, policy, result in evaluated.each():
        tasks = evaluated.task_counts(name, result.episodes)
        rows.append(
            {
                "variant": name + " (held out)" * program.variant(name).held_out,
                "policy": one_line(str(policy)) if len(evaluated.results) > 1 else "",
                "mean return": str(result.mean),
                "interquartile mean": str(result.iqm),
                "worst tenth": str(result.worst_tenth),
                "change from default": str(result.change or ""),
                "length": f"{result.episodes.lengths.mean():.0f}",
                "tasks": "{played} of {in_split}".format(**tasks) if tasks else "",
                **{f"metric {metric}": str(value) for metric, value in result.metrics.items()},
                "NaN ends": str(result.nan_ends or ""),
                "illegal actions": str(result.illegal_actions or ""),
            }
        )
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    return [columns, *([row[column] for column in columns] for row in rows)]


def failure_lines(failures: dict[str, dict[str, str]], policies: int) -> list[str]:
    """A sentence for each failure. It names the policy only if there were several `policies`."""
    return [
        f"the variant {name} failed" + f" with the policy {one_line(str(policy))}" * (policies > 1) + f": {error}"
        for policy, errors in failures.items()
        for name, error in errors.items()
    ]


def draws(program: Program, variant: str, played: Episodes) -> dict[str, np.ndarray]:
    """Each drawn number of each episode, named by its term and element."""
    chosen = program.variant(variant)
    return {
        edit.name if edit.width == 1 else f"{edit.name}[{edit.labels[column]}]": played.params[edit.name][:, column]
        for edit in program.binding(chosen).edits(chosen)
        for column in range(edit.width)
    }


def episodes_csv(evaluated: Evaluated) -> str:
    """The text of episodes.csv: one line for each episode of each variant and policy."""
    parts = []
    for name, policy, result in evaluated.each():
        played, count = result.episodes, len(result.episodes.returns)
        columns = {"variant": [_as_text(name)] * count, "episode": range(count), "return": played.returns}
        columns |= {"length": played.lengths, "policy": [_as_text(str(policy))] * count}
        columns |= {} if played.tasks is None else {"task": played.tasks}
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
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * name.lstrip().startswith(("=", "+", "-", "@")) + one_line(name)
