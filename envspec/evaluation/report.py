"""The `Report` that `envspec.evaluate` returns, which holds the results, prints them and saves them.

`results` computes the statistics, `standing` judges them, and `verdict` puts that into words. `tables` makes the
printed tables and episodes.csv, and `page` makes report.html.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from envspec.compat.versions import installed
from envspec.errors import EnvspecError, listing
from envspec.evaluation import reached, tables
from envspec.evaluation.intervals import CONFIDENCE, RESAMPLES
from envspec.evaluation.results import Episodes, Margin, Result, result_of
from envspec.evaluation.results_json import ReportData, VariantData, result_to_data
from envspec.evaluation.standing import Standing, standings
from envspec.evaluation.time_limits import reference_returns, time_limit
from envspec.evaluation.verdict import verdict
from envspec.files import PathLike, json_text, read_bytes, record_of, write_whole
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
        seed: The evaluation's seed.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        seed: int,
        played: dict[str, dict[str, Episodes]],
        failures: dict[str, dict[str, str]] | None = None,
        order: Sequence[str] = (),
        stats: dict[str, Stats] | None = None,
        details: tables.Details | None = None,
    ) -> None:
        """Compute the statistics of the episodes that were played. Users get a report from `envspec.evaluate`.

        Args:
            pipeline: The compiled spec that was evaluated.
            seed: The evaluation's seed, which also seeds the bootstrap.
            played: The episodes, by policy and then by variant.
            failures: The text of each error, by policy and then by variant.
            order: The variants' names in the order in which to show them. By default it is that of `played`.
            stats: Each policy's statistics, which say how far its curriculum had come.
            details: The thresholds, the margins and the videos.
        """
        self._program = program_of(pipeline)
        self.seed = int(seed)
        self.failures = failures or {}
        details = details or tables.Details()
        trial = tables.trial_length(self._program)
        self.results: dict[str, dict[str, Result]] = {policy: {} for policy in played}
        for policy, variants in played.items():
            for name, episodes in variants.items():
                reference = reference_returns(self._program, name, variants, details.courses.get(policy, {}))
                self.results[policy][name] = result_of(episodes, reference, seed, trial)
        finished = dict.fromkeys(name for variants in played.values() for name in variants)
        names = tuple(name for name in order or finished if name in finished)
        has_tasks = self._program.spec.tasks is not None
        sizes = {"train": len(pipeline.tasks("train")), "test": len(pipeline.tasks("test"))} if has_tasks else {}
        ranges = reached.reached_ranges(self._program, stats or {})
        self._evaluated = tables.Evaluated(self._program, names, self.results, self.failures, sizes, ranges, details)

    @property
    def margins(self) -> list[Margin]:
        """For each policy and path, a dict of `policy`, `path`, `low`, `high`, `trained` and `searched`.

        A break that was found by the spread of a path's draws is listed under a further key, `by_spread`. The list is
        empty unless `evaluate` was given `margins`.
        """
        return self._evaluated.details.margins

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants that have results."""
        return self._evaluated.variants

    def __getitem__(self, variant: str) -> Result:
        """Look up the first policy's result on a variant.

        Args:
            variant: The variant's name.

        Returns:
            The result.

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
        evaluated = self._evaluated
        ranges = self._evaluated.reached
        policies = len(self.results)
        lines = [line for paragraph in self._verdict for line in (paragraph, "")]
        lines += self._aligned(tables.table(evaluated))
        others = tables.margin_table(evaluated), tables.task_table(evaluated), reached.reached_table(ranges, policies)
        for rows in filter(None, others):
            lines += ["", *self._aligned(rows)]
        lines += reached.shortfalls(ranges, policies)
        return "\n".join(lines + tables.failure_lines(self.failures, len(self.results)))

    def __repr__(self) -> str:
        return f"<Report on {self._program.spec.name}: {listing(self.results)} on {listing(self.variants, 6)}>"

    @cached_property
    def _verdict(self) -> list[str]:
        return verdict(self._evaluated, self._standings, self.seed)

    @cached_property
    def _standings(self) -> dict[str, dict[str, Standing]]:
        return {policy: standings(self._evaluated, policy, self.seed) for policy in self.results}

    def _aligned(self, rows: list[list[str]]) -> list[str]:
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
        name_columns = 2 if len(self.results) > 1 else 1  # the variant's, and the policy's if there are several
        return [
            "  ".join(
                cell.ljust(width) if i < name_columns else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in rows
        ]

    def save(self, folder: PathLike) -> None:
        """Write report.html, results.json and episodes.csv.

        Args:
            folder: Where they go. An earlier report's files are replaced, once all three new ones are ready.

        Raises:
            EnvspecError: If the folder cannot be written, or has files of these names that are not a report's.
        """
        from envspec.evaluation.page import page  # Matplotlib is slow to import

        data = self.to_data()
        evaluated = self._evaluated
        # results.json goes first, because it is what marks the other two as envspec's own.
        texts = {
            _RESULTS: json_text(data),
            _PAGE: page(evaluated, data, self._verdict),
            _EPISODES: tables.episodes_csv(evaluated),
        }
        require_room_for_report(Path(folder))
        write_whole({Path(folder) / name: text for name, text in texts.items()})

    def to_data(self) -> ReportData:
        """Convert the report to plain data.

        Returns:
            What results.json holds: the statistics of each policy on each variant, the failures, and what is needed to
            repeat the evaluation.
        """
        versions = {"envspec": __version__} | {name: found for name in _LIBRARIES if (found := installed(name))}
        results: list[VariantData] = [
            {
                "policy": policy,
                "variant": name,
                "held_out": self._program.variant(name).held_out,
                **result_to_data(result),
                "tasks": self._evaluated.task_counts(name, result.episodes),
                "time_limit": time_limit(self._program, name),
                "verdict": self._standings[policy][name].outcome,
            }
            for name, policy, result in self._evaluated.each()
        ]
        failures = [
            {"policy": policy, "variant": name, "error": error}
            for policy, errors in self.failures.items()
            for name, error in errors.items()
        ]
        over = "trials" if tables.trial_length(self._program) > 1 else "episodes"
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
            "libraries": versions,
            "results": results,
            "failures": failures,
        }
        overrides = self._program.document.overrides
        if overrides:
            data["overrides"] = overrides
        if self._evaluated.reached:
            data["curriculum"] = self._evaluated.reached
        least = self._evaluated.details.least_return
        if least is not None:
            data["margins"], data["margin_return"] = self.margins, least
        cut_short = self._evaluated.details.cut_short
        if cut_short:
            data["cut_short"] = cut_short
        return data


def standings_of(report: Report) -> dict[str, dict[str, Standing]]:
    """Return how each variant was judged, by policy and then by variant."""
    return report._standings


def require_room_for_report(folder: Path) -> None:
    """Check that a report can be saved in a folder without the loss of anything but an earlier report.

    Args:
        folder: The folder, which need not exist yet.

    Raises:
        EnvspecError: If it cannot be written, or has a file with one of the report's names that is not a report's.
    """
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
