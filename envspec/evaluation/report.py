"""The `Report` that `envspec.evaluate` returns, which holds the results, prints them and saves them."""

import math
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from envspec.compat.versions import installed
from envspec.errors import EnvspecError, listing
from envspec.evaluation import reached, tables, terminal
from envspec.evaluation.evaluated import Details, Evaluated, trial_length
from envspec.evaluation.intervals import CONFIDENCE, RESAMPLES, estimate, estimate_to_data
from envspec.evaluation.measure import Measure, Measured, measure_named
from envspec.evaluation.results import Episodes, Margin, Result, result_of, trials_of
from envspec.evaluation.results_json import ReportData, VariantData, result_to_data
from envspec.evaluation.standing import HOLDS, NOT_JUDGED, Standings, standings
from envspec.evaluation.time_limits import reference_values, time_limit
from envspec.evaluation.verdict.ranking import Verdict, verdict
from envspec.evaluation.worst.case import WorstCase
from envspec.evaluation.worst.spec_file import WORST_FILE, require_room_for_worst, worst_text
from envspec.files import PathLike, json_text, read_bytes, record_of, write_whole
from envspec.pickling import reduced
from envspec.pipeline import Pipeline, program_of
from envspec.stats.statistics import Stats
from envspec.version import __version__

RESULTS_VERSION = 1
_RESULTS = "results.json"
_PAGE = "report.html"
_EPISODES = "episodes.csv"
_LIBRARIES = ("numpy", "scipy", "jax", "mujoco", "mujoco-mjx", "brax", "playground", "gymnasium")


class Report:
    """The results of `envspec.evaluate`. `report[variant]` is the first policy's `Result`.

    Attributes:
        results: Each `Result`, by policy and then by variant.
        failures: What was raised where a policy could not play a variant, in the same form. It is empty unless this
            is the `report` of an error of `evaluate`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        seed: int,
        played: dict[str, dict[str, Episodes]],
        failures: dict[str, dict[str, str]] | None = None,
        order: Sequence[str] = (),
        stats: dict[str, Stats] | None = None,
        details: Details | None = None,
    ) -> None:
        """Compute the statistics of the episodes that were played. Users get a report from `envspec.evaluate`.

        `played` and `failures` are by policy and then by variant. The variants are shown in `order`, or else in that of
        `played`. Each policy's `stats` say how far its curriculum had come.
        """
        self._pipeline = pipeline
        self._program = program_of(pipeline)
        self.seed = int(seed)
        self.failures = failures or {}
        details = details or Details()

        measure = measure_named(self._program, details.by)
        self.results: dict[str, dict[str, Result]] = {policy: {} for policy in played}
        measured: dict[str, dict[str, Measured]] = {policy: {} for policy in played}
        for policy, variants in played.items():
            courses = details.courses.get(policy, {})
            for name, episodes in variants.items():
                returns = reference_values(self._program, Measure(), name, variants, courses)
                result = result_of(episodes, returns, seed, trial_length(self._program))
                reference = reference_values(self._program, measure, name, variants, courses)
                self.results[policy][name] = result
                measured[policy][name] = self._measured(measure, result, reference)

        finished = dict.fromkeys(name for variants in played.values() for name in variants)
        names = tuple(name for name in order or finished if name in finished)
        sizes = {}
        if self._program.spec.tasks:
            sizes = {split: len(pipeline.tasks(split)) for split in ("train", "test")}
        ranges = reached.reached_ranges(self._program, stats or {})
        self._evaluated = Evaluated(
            self._program, names, self.results, measure, measured, self.failures, sizes, ranges, details
        )

    def _measured(self, measure: Measure, result: Result, reference: np.ndarray | None) -> Measured:
        values = measure.of(result.episodes)
        if measure.metric is None:
            return Measured(values, result.mean, reference, result.change)
        change = None
        if reference is not None:
            trials = trials_of(result.episodes, trial_length(self._program))
            change = estimate(values.astype(float) - reference, np.mean, self.seed, trials)
        return Measured(values, result.metrics[measure.metric], reference, change)

    @property
    def margins(self) -> list[Margin]:
        """For each policy and path, a dict of `policy`, `path`, `low`, `high`, `trained` and `searched`.

        A break that was found by the spread of a path's draws is listed under a further key, `by_spread`. The list is
        empty unless `evaluate` was given `margins`.
        """
        return self._evaluated.details.margins

    @property
    def worst(self) -> list[WorstCase]:
        """For each policy, a dict with the worst `values` and their confirmed `mean`, as in results.json.

        The list is empty unless `evaluate` was given `worst`.
        """
        return self._evaluated.details.worst or []

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants that have results."""
        return self._evaluated.variants

    def __getitem__(self, variant: str) -> Result:
        """Look up the first policy's result on a variant.

        Raises:
            EnvspecError: If the variant was not evaluated, or failed.
        """
        policy, results = next(iter(self.results.items()))
        error = self.failures.get(policy, {}).get(variant)
        if error:
            raise EnvspecError(f"the variant {variant} has no result, because it failed: {error}")
        if variant not in results:
            raise EnvspecError(f"the report has no variant {variant!r}; it has {listing(self.variants)}")
        return results[variant]

    def __str__(self) -> str:
        return as_text(self)

    def __reduce__(self) -> tuple[object, ...]:
        """The pipeline stands for the program, whose classes a pickle must not name."""
        data = {key: getattr(self._evaluated, key) for key in ("variants", "results", "failures", "reached", "details")}
        return reduced("Report", data | {"pipeline": self._pipeline, "seed": self.seed})

    def __repr__(self) -> str:
        return f"<Report on {self._program.spec.name}: {listing(self.results)} on {listing(self.variants, 6)}>"

    @cached_property
    def _verdict(self) -> Verdict:
        return verdict(self._evaluated, self._standings, self.seed)

    @cached_property
    def _standings(self) -> dict[str, Standings]:
        return {policy: standings(self._evaluated, policy, self.seed) for policy in self.results}

    def save(self, folder: PathLike) -> None:
        """Write report.html, results.json and episodes.csv, and worst.yaml if there is a worst case.

        Args:
            folder: Where they go. An earlier report's files are replaced, once all the new ones are ready.

        Raises:
            EnvspecError: If the folder cannot be written, or has files of these names that are not a report's.
        """
        from envspec.evaluation.page import page  # Matplotlib is slow to import

        data = self.to_data()
        # results.json goes first, because it is what marks the other two as envspec's own.
        texts = {
            _RESULTS: json_text(data),
            _PAGE: page(self._evaluated, self._standings, self._verdict, data),
            _EPISODES: tables.episodes_csv(self._evaluated),
        }
        require_room_for_report(Path(folder))
        worst_keys = self._evaluated.details.worst_keys
        if worst_keys:
            require_room_for_worst(Path(folder), self._program)
            texts[WORST_FILE] = worst_text(Path(folder), self._program, worst_keys)
        write_whole({Path(folder) / name: text for name, text in texts.items()})

    def to_data(self) -> ReportData:
        """Return what results.json holds: the statistics, the failures, and what it takes to repeat the evaluation."""
        versions = {"envspec": __version__} | {name: installed(name) for name in _LIBRARIES}
        results = [self._variant_data(name, policy, result) for name, policy, result in self._evaluated.each()]
        failures = [
            {"policy": policy, "variant": name, "error": error}
            for policy, errors in self.failures.items()
            for name, error in errors.items()
        ]
        over = "trials" if trial_length(self._program) > 1 else "episodes"
        data: ReportData = {
            "format": "envspec-results",
            "version": RESULTS_VERSION,
            "name": self._program.spec.name,
            "fingerprint": self._program.layout.fingerprint,
            "seed": self.seed,
            "intervals": {
                "confidence": CONFIDENCE,
                "method": "percentile bootstrap",
                "method_for_rates": "Wilson",
                "resamples": RESAMPLES,
                "over": over,
            },
            "libraries": {name: version for name, version in versions.items() if version},
            "results": results,
            "failures": failures,
        }

        details = self._evaluated.details
        measure = self._evaluated.measure
        if self._program.document.overrides:
            data["overrides"] = self._program.document.overrides
        if self._evaluated.reached:
            data["curriculum"] = self._evaluated.reached
        if measure.metric is not None:
            data["by"] = measure.metric
            data["better"] = measure.word("higher", "lower")
        if details.margin_bar is not None:
            data["margins"] = details.margins
            data["margin_return" if measure.metric is None else "margin_metric"] = details.margin_bar
        if details.worst is not None:
            data["worst"] = details.worst
        if details.cut_short:
            data["cut_short"] = details.cut_short
        return data

    def _variant_data(self, name: str, policy: str, result: Result) -> VariantData:
        change = self._evaluated.measured[policy][name].change
        return {
            "policy": policy,
            "variant": name,
            "held_out": self._program.variant(name).held_out,
            **result_to_data(result),
            "tasks": self._evaluated.task_counts(name, result.episodes),
            "time_limit": time_limit(self._program, name),
            "verdict": self._standings[policy][name].outcome,
            "judged_change": estimate_to_data(change) if change else None,
        }


def from_pickled(data: dict[str, Any]) -> Report:
    """Rebuild a pickled report. Its results stay as they were computed."""
    results = data["results"]
    played = {policy: {name: result.episodes for name, result in own.items()} for policy, own in results.items()}
    report = Report(data["pipeline"], data["seed"], played, data["failures"], data["variants"], details=data["details"])
    report.results.update(results)
    report._evaluated.reached.extend(data["reached"])
    return report


def as_text(report: Report, width: float = math.inf) -> str:
    """Write the verdict and the tables for a terminal of `width` columns."""
    return terminal.text(report._evaluated, report._standings, report._verdict, width)


def unmet_thresholds(report: Report, variants: Collection[str]) -> Iterator[str]:
    """Say why each of these variants does not hold at its threshold. One that could not be played is left out."""
    measure = report._evaluated.measure
    for policy, own in report._standings.items():
        for name, standing in own.items():
            if name not in variants or standing.outcome == HOLDS:
                continue
            mean = report._evaluated.measured[policy][name].mean.value
            if standing.bar is not None and not measure.reaches(mean, standing.bar):
                side = measure.word("below", "above")
                needs = measure.word("needs", "may have")
                yield f"{side} the threshold: {policy} has a mean of {mean:g} on {name}, and {needs} {standing.bar:g}"
            for flaw in standing.flaws:
                yield f"no threshold is met where {flaw}: {policy} on {name}"
            if standing.outcome == NOT_JUDGED:
                fix = f"give it its own, as --threshold {name}=X"
                yield f"the threshold is for default's time limit, and does not carry over to {name}; {fix}"


def require_room_for_report(folder: Path) -> None:
    """Check that a report can be saved in a folder, which may be new, with no loss but that of an earlier report."""
    elsewhere = "choose another folder (--out)"
    target = Path(os.path.realpath(folder))
    nearest = next(path for path in (target, *target.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise EnvspecError(f"cannot write the report in {folder}; {elsewhere}")

    found = [name for name in (_PAGE, _EPISODES, _RESULTS) if (folder / name).exists()]
    odd = [name for name in found if not (folder / name).is_file()]
    if odd:
        raise EnvspecError(f"cannot write {folder / odd[0]}: it is not a regular file; move it, or {elsewhere}")
    if found and not (_RESULTS in found and record_of(read_bytes(folder / _RESULTS, elsewhere), "results")):
        cause = f"{_RESULTS} is damaged or is not envspec's" if _RESULTS in found else f"it has no {_RESULTS}"
        raise EnvspecError(
            f"a report would replace {listing(found)} in {folder}, which does not hold an earlier report ({cause}); "
            f"move or delete that, or {elsewhere}"
        )
