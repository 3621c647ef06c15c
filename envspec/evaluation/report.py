"""The results of an evaluation, as data, as a table and as files."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import envspec
from envspec.errors import EnvspecError, listing
from envspec.evaluation.results import CONFIDENCE, RESAMPLES, Episodes, Result, result_of, result_to_data
from envspec.files import PathLike, json_text, write_whole
from envspec.pipeline import Pipeline
from envspec.sources.versions import installed

RESULTS_VERSION = 1
_LIBRARIES = ("numpy", "scipy", "jax", "mujoco", "mujoco-mjx", "brax", "playground", "gymnasium")


class Report:
    """`report[variant]` is the first policy's `Result`; `report.results[policy][variant]` is any policy's."""

    def __init__(self, pipeline: Pipeline, seed: int, played: dict[str, dict[str, Episodes]]) -> None:
        self._program, self.seed = pipeline._program, int(seed)
        self.results = {
            policy: {name: result_of(episodes, variants.get("default"), seed) for name, episodes in variants.items()}
            for policy, variants in played.items()
        }

    @property
    def variants(self) -> tuple[str, ...]:
        return tuple(next(iter(self.results.values())))

    def __getitem__(self, variant: str) -> Result:
        if variant not in self.variants:
            raise EnvspecError(f"the report has no variant {variant!r}; it has {listing(self.variants)}")
        return next(iter(self.results.values()))[variant]

    def __str__(self) -> str:
        rows = self._table()
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
        names = 1 + (len(self.results) > 1)
        return "\n".join(
            "  ".join(
                cell.ljust(width) if i < names else cell.rjust(width)
                for i, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in rows
        )

    def save(self, folder: PathLike) -> None:
        """Write report.html, results.json and episodes.csv. Earlier ones are replaced only once all three are ready."""
        from envspec.evaluation.page import page

        texts = {"report.html": page(self), "results.json": json_text(self.to_data()), "episodes.csv": self._csv()}
        write_whole({Path(folder) / name: text for name, text in texts.items()})

    def to_data(self) -> dict[str, Any]:
        """What results.json holds."""
        versions = {"envspec": envspec.__version__} | {name: found for name in _LIBRARIES if (found := installed(name))}
        results = [
            {"policy": policy, "variant": name, "held_out": self._program.variant(name).held_out} | result_to_data(each)
            for name, policy, each in self._each()
        ]
        return {
            "format": "envspec-results",
            "version": RESULTS_VERSION,
            "name": self._program.spec.name,
            "fingerprint": self._program.layout.fingerprint,
            "seed": self.seed,
            "intervals": {"confidence": CONFIDENCE, "method": "percentile bootstrap", "resamples": RESAMPLES},
            "libraries": versions,
            "results": results,
        }

    def _each(self) -> Iterator[tuple[str, str, Result]]:
        return ((name, policy, results[name]) for name in self.variants for policy, results in self.results.items())

    def _table(self) -> list[list[str]]:
        """The heading, then a row for each variant and policy. A column that would be empty is left out."""
        rows = [
            {
                "variant": name + " (held out)" * self._program.variant(name).held_out,
                "policy": policy if len(self.results) > 1 else "",
                "mean return": str(result.mean),
                "interquartile mean": str(result.iqm),
                "worst tenth": str(result.worst_tenth),
                "change from default": str(result.change or ""),
                "length": f"{result.episodes.lengths.mean():.0f}",
                **{f"metric {metric}": str(value) for metric, value in result.metrics.items()},
                "NaN ends": str(result.nan_ends or ""),
                "illegal actions": str(result.illegal_actions or ""),
            }
            for name, policy, result in self._each()
        ]
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        return [columns, *([row[column] for column in columns] for row in rows)]

    def _draws(self, variant: str, played: Episodes) -> dict[str, Any]:
        """Each drawn number of each episode, named by its term and element."""
        chosen = self._program.variant(variant)
        return {
            edit.name if edit.width == 1 else f"{edit.name}[{edit.labels[column]}]": played.params[edit.name][:, column]
            for edit in self._program.binding(chosen).edits(chosen)
            for column in range(edit.width)
        }

    def _csv(self) -> str:
        tables = []
        for name, policy, result in self._each():
            played, count = result.episodes, len(result.episodes.returns)
            columns = {"variant": [_as_text(name)] * count, "episode": range(count), "return": played.returns}
            columns |= {"length": played.lengths, "policy": [_as_text(policy)] * count}
            columns |= {} if played.tasks is None else {"task": played.tasks}
            columns |= played.faults | {f"metric.{metric}": values for metric, values in played.metrics.items()}
            tables.append(columns | {f"param.{label}": values for label, values in self._draws(name, played).items()})
        text = io.StringIO()
        writer = csv.DictWriter(
            text, list(dict.fromkeys(key for table in tables for key in table)), lineterminator="\n"
        )
        writer.writeheader()
        for table in tables:
            writer.writerows(dict(zip(table, map(str, row), strict=True)) for row in zip(*table.values(), strict=True))
        return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
