"""The work of `envspec eval`: it loads what `--policy` and `--stats` name, plays, and applies `--threshold`."""

import math
import sys
from pathlib import Path

import typer

from envspec import stopping
from envspec.adapters.loading import caution_about, load_policy
from envspec.cli.output import emit
from envspec.errors import EnvspecError
from envspec.evaluation.evaluated import Threshold
from envspec.evaluation.playing import RANDOM, in_whole_blocks, player_of
from envspec.evaluation.report import unmet_thresholds
from envspec.evaluation.run import Evaluation, choose_variants, describe_failures
from envspec.evaluation.time_limits import time_limit
from envspec.kinds.imports import import_named
from envspec.pipeline import Pipeline, program_of
from envspec.policy import AnyPolicy
from envspec.spec.fields import IMPORT_PATH
from envspec.stats.statistics import Stats
from envspec.storage import load_stats


def load_policies(
    pipeline: Pipeline, texts: list[str], files: list[Path]
) -> tuple[dict[str, AnyPolicy], dict[str, Stats | None]]:
    """Load each `--policy` and the statistics that it was trained with, by label. These are None if it needs none.

    `files` are those of `--stats`: none, one for each policy, or one for all that have no statistics of their own.
    """
    labelled = dict(map(_labelled, texts))
    if len(files) not in (0, 1, len(texts)) or len(labelled) < len(texts):
        raise typer.BadParameter("give each --policy once, and --stats once or once for each")

    policies = {}
    statistics = {}
    unread = set(files)
    for index, (label, text) in enumerate(labelled.items()):
        file = files[index % len(files)] if files else None
        policies[label], own = _load_policy(pipeline, text)
        # One file beside several policies is for those that have no statistics of their own.
        statistics[label] = own
        if file and (own is None or len(files) == len(texts)):
            statistics[label] = load_stats(file)
            unread.discard(file)
        if statistics[label] is None and any(group.normalize for group in pipeline.layout.groups):
            raise EnvspecError(
                f"the spec normalizes, so {text} needs training's statistics: pass --stats FILE, as "
                "envspec.save_stats writes it; or, for a policy that takes raw values, remove `normalize`"
            )
    if unread:
        raise typer.BadParameter("each policy has its own; remove it, or give one for each", param_hint="--stats")
    return policies, statistics


def _labelled(text: str) -> tuple[str, str]:
    """Split `LABEL=POLICY` in two. Without a label, or if the whole text is a path, the text is its own label."""
    label, _, policy = text.partition("=")
    return (label, policy) if policy and not Path(text).exists() else (text, text)


def _load_policy(pipeline: Pipeline, text: str) -> tuple[AnyPolicy, Stats | None]:
    program = program_of(pipeline)
    if text == RANDOM:
        return player_of(pipeline, RANDOM, None)
    if IMPORT_PATH.fullmatch(text):
        return import_named(text, (*program.document.folders, Path.cwd())), None
    if not Path(text).exists():
        raise EnvspecError(f"--policy {text}: there is no such file; give random, module:name, or a checkpoint")
    if text.endswith(".onnx"):
        raise EnvspecError(
            f"--policy {text}: an exported graph is for the robot; give the checkpoint that it came from"
        )
    caution_about_checkpoint(text)
    policy, stats = load_policy(text, pipeline)
    return in_whole_blocks(policy), stats


def caution_about_checkpoint(path: str | Path) -> None:
    """Say that loading a checkpoint will run code of its own choosing, if it will."""
    caution = caution_about(path)
    if caution:
        print(f"warning: --policy {caution}", file=sys.stderr)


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
            emit(str(report))  # first, so that a full disk does not cost the results
        finally:
            report.save(folder)  # nor may a closed pipe
        emit(f"\nwrote {folder / 'report.html'}, results.json and episodes.csv")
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
