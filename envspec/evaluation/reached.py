"""Compares the ranges that a policy's training had reached with the spec's full ones, on which it is evaluated."""

from typing import TypedDict

import numpy as np

from envspec.compiler.program import Program
from envspec.spec.scalars import one_line
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import stored_levels


class ReachedRange(TypedDict):
    """One path of the curriculum, for one policy. This is also how results.json has it.

    Attributes:
        policy: The policy's name.
        path: The path.
        levels: Its two levels at the end of training.
        reached: The lowest and the highest draw at those levels.
        full: The same at level 1. An open end has a finite stand-in.
    """

    policy: str
    path: str
    levels: list[float]
    reached: list[float]
    full: list[float]


def reached_ranges(program: Program, stats: dict[str, Stats]) -> list[ReachedRange]:
    """Read how far each policy's curriculum had come.

    Args:
        program: The compiled spec.
        stats: Each policy's statistics, by its name.

    Returns:
        An entry for each policy and each of the spec's paths that its statistics have levels for.
    """
    plan = program.plan(program.training) if program.spec.curriculum else None
    if not (plan and (curriculum := plan.curriculum)):
        return []
    full = curriculum.ranges(np.ones_like(curriculum.first_levels))
    found = list[ReachedRange]()
    for policy, own in stats.items():
        levels = stored_levels(curriculum, own.levels)
        reached = curriculum.ranges(np.array([levels.get(path, (1, 1)) for path in curriculum.paths]))
        found += [
            ReachedRange(policy=policy, path=path, levels=list(levels[path]), reached=list(ends), full=list(full[path]))
            for path, ends in reached.items()
            if path in levels
        ]
    return found


def reached_table(ranges: list[ReachedRange], policies: int) -> list[list[str]]:
    """Lay the ranges out.

    Args:
        ranges: What `reached_ranges` gave.
        policies: How many policies were evaluated. A policy is named only if there were several.

    Returns:
        The headings and a row of text for each, or nothing if there are none.
    """
    rows = [["curriculum", "policy", "reached in training", "full range"]] * bool(ranges)
    for each in ranges:
        ends = ("{:.4g} to {:.4g}".format(*pair) for pair in (each["reached"], each["full"]))
        rows.append([one_line(each["path"]), one_line(str(each["policy"])), *ends])
    return rows if policies > 1 else [[row[0], *row[2:]] for row in rows]


def shortfalls(ranges: list[ReachedRange], policies: int) -> list[str]:
    """Say where training has not seen all that evaluation plays.

    Args:
        ranges: What `reached_ranges` gave.
        policies: How many policies were evaluated.

    Returns:
        A sentence for each policy of which that is so.
    """
    short: dict[str, list[str]] = {}
    for each in ranges:
        if not np.allclose(each["reached"], each["full"], rtol=1e-6, atol=0):
            short.setdefault(each["policy"], []).append(one_line(each["path"]))
    return [
        f"training{f' of {one_line(str(policy))}' * (policies > 1)} had not reached the full range of "
        f"{', '.join(paths)}, and the variants are played on the full ranges"
        for policy, paths in short.items()
    ]
