"""The form of results.json. A release may add keys to it, and takes none away."""

from typing import NotRequired, TypedDict

import numpy as np

from envspec.evaluation.intervals import EstimateData, estimate_to_data
from envspec.evaluation.reached import ReachedRange
from envspec.evaluation.results import Margin, Result
from envspec.evaluation.worst.case import WorstCase

# "return" is a keyword, so it cannot be declared in a class.
_Returns = TypedDict("_Returns", {"return": dict[str, EstimateData]})


class ResultData(_Returns):
    """A `Result` in results.json, under the same names. Its key "return" holds `mean`, `iqm` and `worst_tenth`.

    `episodes` is their number, and `faults` counts the episodes that met each kind of fault that the env can have.
    """

    episodes: int
    change: EstimateData | None
    mean_length: float
    metrics: dict[str, EstimateData]
    nan_ends: int
    illegal_actions: int
    faults: dict[str, int]


class VariantData(ResultData):
    """One entry of the `results` in results.json: a result, and what it is the result of.

    Attributes:
        tasks: What `Evaluated.task_counts` returned, which is None without tasks.
        time_limit: The variant's time limit in policy steps, if it has one.
        verdict: "holds", "fails", "unclear" or "not judged"; or None if there is nothing to hold against.
        judged_change: The change from default in what is judged by. Without `by`, that is the return.
    """

    policy: str
    variant: str
    held_out: bool
    tasks: dict[str, int] | None
    time_limit: int | None
    verdict: str | None
    judged_change: EstimateData | None


class ReportData(TypedDict):
    """The whole of results.json.

    Attributes:
        version: That of the format, which is "envspec-results".
        intervals: How the confidence intervals were computed.
        libraries: The installed versions of envspec and of the libraries that affect the results.
        failures: The `policy`, `variant` and `error` of each pair that could not be played.
        curriculum: The ranges that training had reached, if the statistics tell them.
        by: The metric that the verdicts and the margins go by, if that is not the return.
        better: Whether that is better if it is "higher" or "lower".
        margins: Where each policy breaks, if that was searched for.
        margin_return: The mean return below which it then counted as broken.
        margin_metric: In its place, the mean of the metric.
        worst: Each policy's worst case, if that was searched for.
        cut_short: If the evaluation was interrupted, what it was playing.
    """

    format: str
    version: int
    name: str
    fingerprint: str
    overrides: NotRequired[dict[str, object]]
    seed: int
    intervals: dict[str, str | float]
    libraries: dict[str, str]
    results: list[VariantData]
    failures: list[dict[str, str]]
    curriculum: NotRequired[list[ReachedRange]]
    by: NotRequired[str]
    better: NotRequired[str]
    margins: NotRequired[list[Margin]]
    margin_return: NotRequired[float]
    margin_metric: NotRequired[float]
    worst: NotRequired[list[WorstCase]]
    cut_short: NotRequired[str]


def result_to_data(result: Result) -> ResultData:
    """Convert a result's statistics to plain data."""
    return {
        "episodes": len(result.episodes.returns),
        "return": {name: estimate_to_data(getattr(result, name)) for name in ("mean", "iqm", "worst_tenth")},
        "change": estimate_to_data(result.change) if result.change else None,
        "mean_length": float(result.episodes.lengths.mean()),
        "metrics": {name: estimate_to_data(value) for name, value in result.metrics.items()},
        "nan_ends": result.nan_ends,
        "illegal_actions": result.illegal_actions,
        "faults": {name: int(np.count_nonzero(counts)) for name, counts in result.episodes.faults.items()},
    }
