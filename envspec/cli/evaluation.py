"""Helpers of `envspec eval`, which load what `--policy` and `--stats` name, and apply `--threshold` to the report."""

import importlib
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import typer

from envspec.errors import EnvspecError
from envspec.evaluation.playing import RANDOM, in_whole_blocks, player_of
from envspec.evaluation.report import Report
from envspec.evaluation.run import TooFewTrials, choose_variants
from envspec.kinds.imports import import_named
from envspec.pipeline import Pipeline, program_of
from envspec.policy import AnyPolicy
from envspec.spec.fields import IMPORT_PATH
from envspec.stages.statistics import Stats
from envspec.storage import load_stats, read_checkpoint

_ADAPTERS = ("brax", "rsl_rl", "sb3")


def load_policies(
    pipeline: Pipeline, texts: list[str], files: list[Path]
) -> tuple[dict[str, AnyPolicy], dict[str, Stats | None]]:
    """Load the policies to evaluate, each with the normalization statistics that it was trained with.

    Args:
        pipeline: The compiled spec that is being evaluated.
        texts: The values of `--policy`: `random`, `module:name` or a checkpoint's path, each with an optional `LABEL=`
            before it.
        files: The values of `--stats`: none, one for each policy, or one for all the policies that have no statistics
            of their own.

    Returns:
        The policies and their statistics, both by label. A policy's statistics are None if it has none and needs none.

    Raises:
        typer.BadParameter: If a label is repeated, or the files do not match the policies.
        EnvspecError: If a policy or a file cannot be loaded, or the spec normalizes and a policy has no statistics.
    """
    labelled = dict(map(_labelled, texts))
    if len(files) not in (0, 1, len(texts)) or len(labelled) < len(texts):
        raise typer.BadParameter("give each --policy once, and --stats once or once for each")
    policies, statistics, unread = {}, {}, set(files)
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
    if not Path(text).is_file():
        raise EnvspecError(f"--policy {text}: there is no such file; give random, module:name, or a checkpoint")
    if text.endswith(".onnx"):
        raise EnvspecError(
            f"--policy {text}: an exported graph is for the robot; give the checkpoint that it came from"
        )
    trainer = read_checkpoint(text, pipeline.layout).trainer
    if trainer not in _ADAPTERS:
        raise EnvspecError(f"{text} was saved by the adapter {trainer!r}; upgrade envspec to read it")
    policy, stats = importlib.import_module(f"envspec.adapters.{trainer}").load(text, pipeline)
    return in_whole_blocks(policy), stats


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print the warning about too few trials as a sentence, without the line of Python that it came from."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", TooFewTrials)
        show_others = warnings.showwarning

        def show(
            message: Warning | str,
            category: type[Warning],
            filename: str,
            lineno: int,
            file: TextIO | None = None,
            line: str | None = None,
        ) -> None:
            if category is TooFewTrials:
                print(f"warning: {message}", file=sys.stderr)
            else:
                show_others(message, category, filename, lineno, file, line)

        warnings.showwarning = show
        yield


def parse_thresholds(texts: list[str]) -> list[tuple[str, float]]:
    """Parse the values of `--threshold`.

    Args:
        texts: Each is `NUMBER` or `VARIANT=NUMBER`.

    Returns:
        For each, the variant's name ("" for all variants) and the lowest mean return that passes.

    Raises:
        typer.BadParameter: If a value has neither form.
    """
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


def floors_by_variant(
    pipeline: Pipeline, limits: list[tuple[str, float]], evaluated: list[str] | None
) -> dict[str, float]:
    """Work out the threshold of each variant. A variant's own threshold replaces the one for all.

    Args:
        pipeline: The compiled spec that is being evaluated.
        limits: What `parse_thresholds` returned.
        evaluated: The values of `--variant`, or None if it was not given.

    Returns:
        The lowest mean return that passes, by the name of each evaluated variant that has a threshold.

    Raises:
        typer.BadParameter: If a threshold names a variant that will not be evaluated.
        EnvspecError: If the spec has no variant of a given name.
    """
    chosen = choose_variants(pipeline, evaluated)
    floors: dict[str, float] = {}
    for name, least in sorted(limits, key=lambda limit: bool(limit[0])):
        covered = choose_variants(pipeline, [name]) if name else chosen
        if not set(covered) & set(chosen):
            raise typer.BadParameter(f"{name} is not among the variants to evaluate", param_hint="--threshold")
        floors |= {variant.name: least for variant in covered if variant in chosen}
    return floors


def shortfalls(report: Report, floors: dict[str, float]) -> Iterator[str]:
    """Compare a report with the thresholds.

    Args:
        report: The finished evaluation.
        floors: What `floors_by_variant` returned.

    Yields:
        A message for each policy and variant whose mean return is too low, or which has episodes that ended in a NaN.
    """
    for name, least in floors.items():
        for policy, results in report.results.items():
            if name not in results:  # it failed, which is reported by itself
                continue
            if (mean := results[name].mean.value) < least:
                yield f"below the threshold: {policy} has a mean of {mean:g} on {name}, and needs {least:g}"
            elif count := results[name].nan_ends:  # where rewards are costs, an early end looks good
                yield f"no threshold is met by episodes that end in NaN: {policy} has {count} on {name}"
