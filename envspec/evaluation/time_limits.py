"""Makes returns comparable between a variant and `default`, where the two have different time limits.

A return is a sum over steps. Under a shorter limit it is compared with what default had earned by then. Under a longer
one it is compared with what default would earn if it went on as in the second half of its episode. A
metric that is a sum is compared in the same way, and any other as it stands.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.measure import Measure
from envspec.evaluation.results import Episodes, success_metrics


class Course(NamedTuple):
    """For each of some episodes, whether it ended by itself, and what it had gathered after some numbers of steps."""

    terminated: np.ndarray
    returns_after: dict[int, np.ndarray]
    metrics_after: Mapping[int, dict[str, np.ndarray]] = {}

    def after(self, steps: int, measure: Measure) -> np.ndarray:
        """Give a measure's value in each episode after one of those numbers of steps."""
        if measure.metric is None:
            return self.returns_after[steps]
        return self.metrics_after[steps][measure.metric]


def time_limit(program: Program, name: str) -> int | None:
    """Return a variant's time limit in policy steps, or None if it has none."""
    variant = program.variant(name)
    return program.binding(variant).episode_length(variant)


def has_other_limit(program: Program, name: str) -> bool:
    """Return whether a variant's time limit differs from default's."""
    return time_limit(program, name) != time_limit(program, "default")


def marks_of_default(program: Program, names: list[str]) -> set[int]:
    """Return the numbers of steps after which default's returns are needed, to compare some variants with."""
    own = time_limit(program, "default")
    marks = set()
    for limit in {time_limit(program, name) for name in names} - {own}:
        if limit and (not own or limit < own):
            marks.add(limit)
        elif own:
            marks.add(own // 2)
    return marks


def reference_values(
    program: Program, measure: Measure, name: str, played: Mapping[str, Episodes], courses: Mapping[str, Course]
) -> np.ndarray | None:
    """Find what each of a variant's values is compared with. That is None for `default`, and without it."""
    if name == "default" or "default" not in played:
        return None
    default = played["default"]
    course = courses["default"]
    limit = time_limit(program, name)
    default_limit = time_limit(program, "default")
    whole = measure.of(default)
    if limit == default_limit or not measure.is_sum:
        return whole
    if limit and (not default_limit or limit < default_limit):
        return course.after(limit, measure)

    # Only an episode that default's limit has stopped would have gone on.
    assert default_limit
    was_stopped = (default.lengths == default_limit) & ~course.terminated
    half = default_limit // 2
    per_step = (whole - course.after(half, measure)) / (default_limit - half)

    # An episode that fails has lost the steps up to its limit. One that succeeds has not.
    has_failed = courses[name].terminated
    for values in success_metrics(played[name]).values():
        has_failed = has_failed & (values <= 0)
    steps = np.where(has_failed, limit or played[name].lengths.max(), played[name].lengths)
    further_steps = was_stopped * np.maximum(steps - default_limit, 0)
    return whole + further_steps * per_step
