"""Arranges an evaluation's results in rows: the tables that `Report` prints and `page` shows, and episodes.csv.

A table is its headings, and then rows of text. A column that would be empty is left out, and so is an empty table.
"""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from envspec.evaluation import draws, tiles
from envspec.evaluation.evaluated import MARGINS_OF, VIDEOS_OF, WORST_OF
from envspec.evaluation.intervals import Estimate, estimate_from_data
from envspec.evaluation.results import Margin, Result
from envspec.evaluation.standing import Standings
from envspec.evaluation.worst.case import WorstValue
from envspec.sections.objective.model import REWARD_PREFIX, objective_metrics
from envspec.spec.scalars import one_line

if TYPE_CHECKING:  # at run time, this name here is the one that 0.2's pickles ask for
    from envspec.evaluation.evaluated import Evaluated

Table = list[list[str]]

_MOST_ELEMENTS = 3


def summary_table(evaluated: Evaluated, standings: dict[str, Standings]) -> Table:
    """Give each variant and policy a row, with its verdict, returns, metrics and faults. `standings` are by policy."""
    elsewhere = [*objective_metrics(evaluated.program.spec), evaluated.measure.metric]
    rows = []
    for name, policy, result in evaluated.each():
        tasks = evaluated.task_counts(name, result.episodes)
        metrics = {metric: value for metric, value in result.metrics.items() if metric not in elsewhere}
        row = {
            "variant": f"{name} (held out)" if evaluated.program.variant(name).held_out else name,
            "policy": _policy_cell(evaluated, policy),
            "verdict": standings[policy][name].outcome or "",
            **_judged_columns(evaluated, policy, name),
            "mean return": str(result.mean),
            "interquartile mean": str(result.iqm),
            "worst tenth": str(result.worst_tenth),
            "change from default": str(result.change or ""),
            "length": f"{result.episodes.lengths.mean():.0f}",
            "tasks": "{played} of {in_split}".format(**tasks) if tasks else "",
            **{f"metric {metric}": str(value) for metric, value in metrics.items()},
            "NaN ends": str(result.nan_ends or ""),
            "illegal actions": str(result.illegal_actions or ""),
            "empty masks": _episodes_with(result, "empty_mask"),
            "overflows": _episodes_with(result, "overflow"),
        }
        rows.append(row)
    return _with_headings(rows)


def _judged_columns(evaluated: Evaluated, policy: str, name: str) -> dict[str, str]:
    """A metric that is judged by comes before the return."""
    if evaluated.measure.metric is None:
        return {}
    measured = evaluated.measured[policy][name]
    return {f"metric {evaluated.measure.metric}": str(measured.mean), "its change": str(measured.change or "")}


def _episodes_with(result: Result, fault: str) -> str:
    return str(np.count_nonzero(result.episodes.faults.get(fault, 0)) or "")


def objective_table(evaluated: Evaluated) -> Table:
    """Show what each of the spec's reward terms has paid, and the share of the episodes that each termination ended.

    A term's share is its mean over the sum of all the terms' absolute means, so that a cost has a negative one.
    """
    names = objective_metrics(evaluated.program.spec)
    if not names:
        return []
    rows = []
    for name, policy, result in evaluated.each():
        paid = {metric: result.metrics[metric].value for metric in names if metric.startswith(REWARD_PREFIX)}
        total = sum(map(abs, paid.values())) or 1
        row = {"variant": name, "policy": _policy_cell(evaluated, policy)}
        row |= {metric: f"{mean + 0:.4g} ({mean / total:z.0%})" for metric, mean in paid.items()}
        row |= {metric: _in_percent(result.metrics[metric]) for metric in names if metric not in paid}
        rows.append(row)
    return _with_headings(rows)


def _in_percent(rate: Estimate) -> str:
    if math.isinf(rate.high):
        return f"{rate.value:.0%} [no interval]"
    return "{:.0%} [{:.0%}, {:.0%}]".format(*rate)


def margin_table(evaluated: Evaluated) -> Table:
    """Show where each policy breaks along each path."""
    rows = []
    for margin in evaluated.details.margins:
        number = partial(within_range, width=margin["searched"][1] - margin["searched"][0])
        row = {
            "path": one_line(margin["path"]),
            "policy": _policy_cell(evaluated, margin["policy"]),
            "breaks going down": _break(margin, "low", number),
            "breaks going up": _break(margin, "high", number),
            "trained": " to ".join(dict.fromkeys(map(number, margin["trained"]))),
            "searched": " to ".join(map(number, margin["searched"])),
        }
        rows.append(row)
    return _with_headings(rows)


def _break(margin: Margin, side: Literal["low", "high"], number: Callable[[float], str]) -> str:
    value = margin[side]
    if value is None:
        return "holds"
    if side in margin.get("by_spread", ()):
        return f"{number(value)} (spread)"
    return number(value)


def worst_table(evaluated: Evaluated) -> Table:
    """Show each path's worst value, with its effect."""
    rows = []
    for case in evaluated.details.worst or ():
        for each in case["values"]:
            row = {
                "path": one_line(each["path"]),
                "policy": _policy_cell(evaluated, case["policy"]),
                "worst value": worst_value(each),
                "trained": one_line(each["trained"]),
                "effect": str(estimate_from_data(each["effect"])),
                "matters": "yes" if each["matters"] else "no",
            }
            rows.append(row)
    return _with_headings(rows)


def worst_value(each: WorstValue) -> str:
    """Write one path's worst value. Of many elements, only the range of their values is given."""
    value = each["value"]
    if value is None:
        return "as drawn"
    if isinstance(value, dict) and len(value) > _MOST_ELEMENTS:
        return f"{min(value.values()):g} to {max(value.values()):g} by element"
    if isinstance(value, dict):
        return " and ".join(f"{number:g} for {one_line(name)}" for name, number in value.items())
    return one_line(value) if isinstance(value, str) else f"{value:g}"


def reached_table(evaluated: Evaluated) -> Table:
    """Set the ranges that each policy's curriculum had reached beside the full ones."""
    rows = []
    for each in evaluated.reached:
        row = {
            "curriculum": one_line(each["path"]),
            "policy": _policy_cell(evaluated, each["policy"]),
            "reached in training": "{:.4g} to {:.4g}".format(*each["reached"]),
            "full range": "{:.4g} to {:.4g}".format(*each["full"]),
        }
        rows.append(row)
    return _with_headings(rows)


def within_range(value: float, width: float) -> str:
    """Write a number with three digits, or with enough to tell where it lies in a range of some width above zero."""
    digits = 3 + math.ceil(math.log10(max(abs(value) / width / 2, 1)))
    return f"{value:.{digits}g}"


def _policy_cell(evaluated: Evaluated, policy: str) -> str:
    """Name a policy, unless it is the only one."""
    return one_line(str(policy)) if evaluated.names_policies else ""


def _with_headings(rows: list[dict[str, str]]) -> Table:
    """Make a table of rows that are by heading."""
    if not rows:
        return []
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    cells = [[row[column] for column in columns] for row in rows]
    return [columns, *cells]


def failure_lines(failures: dict[str, dict[str, str]], policies: int) -> list[str]:
    """Write a sentence for each failure, which names its policy if several `policies` were evaluated."""
    lines = []
    for policy, errors in failures.items():
        with_policy = f" with the policy {one_line(str(policy))}" if policies > 1 else ""
        lines += [f"{_what_failed(name)} failed{with_policy}: {error}" for name, error in errors.items()]
    return lines


def _what_failed(name: str) -> str:
    if name == WORST_OF:
        return "the search for the worst case"
    for prefix, words in ((MARGINS_OF, "the search along"), (VIDEOS_OF, "the videos of")):
        if name.startswith(prefix):
            return f"{words} {name.removeprefix(prefix)}"
    return f"the variant {name}"


def episodes_csv(evaluated: Evaluated) -> str:
    """Write a line for each episode of each variant and policy, with its return, faults, metrics and draws."""
    parts = []
    for name, policy, result in evaluated.each():
        played = result.episodes
        count = len(played.returns)
        columns = {
            "variant": [_as_text(name)] * count,
            "episode": range(count),
            "return": played.returns,
            "length": played.lengths,
            "policy": [_as_text(str(policy))] * count,
        }
        if played.tasks is not None:
            columns["task"] = played.tasks
        on_tiles = tiles.names(evaluated.program.variant(name), played)
        if on_tiles:
            columns["tile"] = map(_as_text, on_tiles)
        columns |= played.faults | {f"metric.{metric}": values for metric, values in played.metrics.items()}
        drawn = draws.term_draws(evaluated.program, name, played)
        parts.append(columns | {f"param.{one_line(label)}": values for label, values in drawn.items()})

    # A variant may add a term, so the parts can differ in their columns.
    headings = dict.fromkeys(key for part in parts for key in part)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(headings), lineterminator="\n")
    writer.writeheader()
    for part in parts:
        for row in zip(*part.values(), strict=True):
            writer.writerow(dict(zip(part, map(str, row), strict=True)))
    return text.getvalue()


def _as_text(name: str) -> str:
    """Quote a name that starts like a formula, which a spreadsheet would otherwise run."""
    is_like_formula = name.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{one_line(name)}" if is_like_formula else one_line(name)
