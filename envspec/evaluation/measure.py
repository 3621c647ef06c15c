"""The number by which an evaluation judges an episode: its return, or the metric that `--by` names."""

from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.errors import EnvspecError, suggest
from envspec.evaluation.intervals import Estimate, negated
from envspec.evaluation.results import Episodes, is_success
from envspec.sections.metrics.binding import BoundMetrics
from envspec.spec.scalars import one_line

RETURN = "return"


class Measure(NamedTuple):
    """What the verdict, the thresholds and the margins go by.

    Attributes:
        metric: The metric's name, or None for the return.
        sign: 1 if higher is better, and -1 if lower is. A value times this is a score, where higher is always better.
        is_sum: Whether it adds up over the steps, so that it grows with the time limit.
    """

    metric: str | None = None
    sign: int = 1
    is_sum: bool = True

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        return one_line(self.metric or RETURN)

    @property
    def is_success(self) -> bool:
        """Whether its name says that it measures success."""
        return self.metric is not None and is_success(self.metric)

    def of(self, played: Episodes) -> np.ndarray:
        """Give its value in each episode."""
        if self.metric is None:
            return played.returns
        return played.metrics[self.metric]

    def scores(self, played: Episodes) -> np.ndarray:
        """Give each episode's score."""
        return self.sign * self.of(played)

    def as_score(self, value: Estimate) -> Estimate:
        """Turn an estimate of its values into one of the scores."""
        return value if self.sign > 0 else negated(value)

    def reaches(self, value: float, bar: float) -> bool:
        """Say whether a value is as good as the bar, or better."""
        return self.sign * value >= self.sign * bar

    def word(self, if_higher_is_better: str, if_lower_is_better: str) -> str:
        """Choose the word that fits its direction."""
        return if_higher_is_better if self.sign > 0 else if_lower_is_better


class Measured(NamedTuple):
    """One policy's episodes on one variant, by the `Measure`.

    Attributes:
        reference: The value of `default` that each episode's is compared with. It is None for `default` itself, and
            if that was not evaluated.
        change: The mean difference from the reference, episode by episode.
    """

    values: np.ndarray
    mean: Estimate
    reference: np.ndarray | None
    change: Estimate | None


def measure_named(program: Program, by: str | None) -> Measure:
    """Look up what `by` names among a spec's metrics. None is the return."""
    metrics = program.binding(program.training).section(BoundMetrics).metrics
    if by is None or (by == RETURN and by not in metrics):
        return Measure()
    if not isinstance(by, str) or by not in metrics:
        hint = suggest(str(by), metrics, "metrics")
        if not metrics:
            hint = "the spec has none; add one under `metrics`, or leave `by` out to judge by the return"
        raise EnvspecError(f"there is no metric {by!r} to judge by; {hint}")

    declared = program.spec.metrics.get(by)
    is_lower_better = declared is not None and declared.better == "lower"
    return Measure(by, -1 if is_lower_better else 1, metrics[by].reduce == "sum")
