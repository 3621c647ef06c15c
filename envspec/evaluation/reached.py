"""Compares the ranges that a policy's training had reached with the spec's full ones, on which it is evaluated."""

from typing import TypedDict

import numpy as np

from envspec.compiler.program import Program
from envspec.spec.scalars import one_line
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import stored_levels


class ReachedRange(TypedDict):
    """One path of the curriculum, for one policy. This is also how results.json has it.

    It has the two levels at the end of training, the lowest and the highest draw at those, and the same at level 1. An
    open end has a finite stand-in.
    """

    policy: str
    path: str
    levels: list[float]
    reached: list[float]
    full: list[float]


def reached_ranges(program: Program, stats: dict[str, Stats]) -> list[ReachedRange]:
    """Read from each policy's statistics how far its curriculum had come, on the paths that they have levels for."""
    if not program.spec.curriculum:
        return []
    curriculum = program.plan(program.training).curriculum
    assert curriculum
    full = curriculum.ranges(np.ones_like(curriculum.first_levels))
    found = []
    for policy, own in stats.items():
        levels = stored_levels(curriculum, own.levels)
        reached = curriculum.ranges(np.array([levels.get(path, (1, 1)) for path in curriculum.paths]))
        found += [
            ReachedRange(policy=policy, path=path, levels=list(levels[path]), reached=list(ends), full=list(full[path]))
            for path, ends in reached.items()
            if path in levels
        ]
    return found


def shortfalls(ranges: list[ReachedRange], names_policies: bool) -> list[str]:
    """Write a sentence for each policy whose training has not seen all that evaluation plays."""
    short: dict[str, list[str]] = {}
    for each in ranges:
        if not np.allclose(each["reached"], each["full"], rtol=1e-6, atol=0):
            short.setdefault(each["policy"], []).append(one_line(each["path"]))

    sentences = []
    for policy, paths in short.items():
        training = f"training of {one_line(str(policy))}" if names_policies else "training"
        sentences.append(
            f"{training} had not reached the full range of {', '.join(paths)}, "
            "and the variants are played on the full ranges"
        )
    return sentences
