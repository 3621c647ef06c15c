"""The work of `envspec eval`: it plays, saves the report, and applies `--threshold`."""

import math
import os
import shutil
import sys
from pathlib import Path

import typer

from envspec import stopping
from envspec.cli.output import emit
from envspec.errors import EnvspecError
from envspec.evaluation.evaluated import Threshold
from envspec.evaluation.report import as_text, unmet_thresholds
from envspec.evaluation.run import Evaluation, choose_variants, describe_failures
from envspec.evaluation.time_limits import time_limit
from envspec.evaluation.worst.spec_file import WORST_FILE
from envspec.pipeline import Pipeline, program_of


def parse_thresholds(texts: list[str]) -> list[tuple[str, float]]:
    """Read each `--threshold` as a variant's name, or "" for all, and the worst mean that passes."""
    limits = []
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            least = float(number)
        except ValueError:
            least = math.nan
        if math.isnan(least):
            raise typer.BadParameter(f"{text!r} is neither a number nor VARIANT=NUMBER", param_hint="--threshold")
        limits.append((name, least))
    return limits


def thresholds_by_variant(
    pipeline: Pipeline, limits: list[tuple[str, float]], evaluated: list[str] | None
) -> dict[str, Threshold]:
    """Work out the threshold of each evaluated variant that has one. A variant's own replaces the one for all."""
    chosen = choose_variants(pipeline, evaluated)
    thresholds: dict[str, Threshold] = {}
    for name, least in sorted(limits, key=lambda limit: bool(limit[0])):
        named = choose_variants(pipeline, [name]) if name else chosen
        covered = [variant.name for variant in named if variant in chosen]
        if not covered:
            raise typer.BadParameter(f"{name} is not among the variants to evaluate", param_hint="--threshold")
        time_limits = {time_limit(program_of(pipeline), variant) for variant in covered}
        thresholds |= dict.fromkeys(covered, Threshold(least, is_for_its_limit=len(time_limits) == 1))
    return thresholds


def play_and_report(run: Evaluation, thresholds: dict[str, Threshold], video: bool, folder: Path) -> None:
    """Play an evaluation, and print and save what it has finished, also if it is interrupted or a variant fails.

    Either is raised afterwards. It exits with 1 if a variant does not hold at its threshold.
    """
    run.details.thresholds |= thresholds
    try:
        run.play()
        if video:
            run.film()
        stopping.postpone()
    except BaseException as error:
        if not stopping.is_interrupt(error):
            raise
        stopping.postpone()
        run.mark_as_cut_short()

    report = run.report()
    if report.variants:
        try:
            emit(as_text(report, _terminal_width()))  # first, so that a full disk does not cost the results
        finally:
            report.save(folder)  # nor may a closed pipe
        emit(f"\nwrote {folder / 'report.html'}, results.json and episodes.csv")
        if report.worst:
            emit(f"wrote {folder / WORST_FILE}, with the variant {', '.join(case['variant'] for case in report.worst)}")
    elif run.details.cut_short:
        print(f"no variant was finished, so nothing was written in {folder}", file=sys.stderr)

    if run.details.no_video:
        print(f"warning: {run.details.no_video}", file=sys.stderr)
    shortfalls = list(unmet_thresholds(report, thresholds))
    if shortfalls:
        print("\n".join(shortfalls), file=sys.stderr)
    if run.details.cut_short:
        raise KeyboardInterrupt
    if run.error:
        raise EnvspecError(describe_failures(report)) from run.error
    if shortfalls:
        raise typer.Exit(1)


def _terminal_width() -> float:
    """A terminal would break a longer line in the middle of a word. A file or a pipe takes lines of any length."""
    return shutil.get_terminal_size().columns if os.isatty(1) else math.inf
