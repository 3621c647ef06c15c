"""Opens what `--policy` and `--stats` name, for every command that plays a policy."""

import sys
from pathlib import Path

import typer

from envspec.adapters.loading import caution_about, load_policy, require_statistics
from envspec.errors import EnvspecError
from envspec.evaluation.playing import BASELINES, Player, in_whole_blocks, player_of
from envspec.export import is_onnx, load_network, unread_statistics
from envspec.kinds.imports import import_named
from envspec.pipeline import Pipeline, program_of
from envspec.policy import AnyPolicy
from envspec.spec.fields import IMPORT_PATH
from envspec.stats.statistics import Stats
from envspec.storage import load_stats


def open_policy(pipeline: Pipeline, text: str, stats_file: Path | None = None) -> Player:
    """Open a run's folder, a checkpoint, FILE.onnx, module:name, random or zero. `stats_file` replaces its own."""
    policies, statistics = load_policies(pipeline, [text], [stats_file] if stats_file else [])
    (label,) = policies
    return player_of(pipeline, policies[label], statistics[label])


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
        require_statistics(pipeline.layout, text, statistics[label])
    if unread:
        raise typer.BadParameter("each policy has its own; remove it, or give one for each", param_hint="--stats")
    return policies, statistics


def _labelled(text: str) -> tuple[str, str]:
    """Split `LABEL=POLICY` in two. Without a label, or if the whole text is a path, the text is its own label."""
    label, _, policy = text.partition("=")
    return (label, policy) if policy and not Path(text).exists() else (text, text)


def _load_policy(pipeline: Pipeline, text: str) -> tuple[AnyPolicy, Stats | None]:
    program = program_of(pipeline)
    if text in BASELINES:
        return player_of(pipeline, text, None)
    if IMPORT_PATH.fullmatch(text):
        return import_named(text, (*program.document.folders, Path.cwd())), None
    if not Path(text).exists():
        raise EnvspecError(
            f"--policy {text}: there is no such file; give random, zero, module:name, a checkpoint or a run's folder"
        )
    if is_onnx(text):
        return load_network(pipeline, Path(text)), unread_statistics(pipeline.layout)
    caution_about_checkpoint(text)
    policy, stats = load_policy(text, pipeline)
    return in_whole_blocks(policy), stats


def caution_about_checkpoint(path: str | Path) -> None:
    """Say that loading a checkpoint will run code of its own choosing, if it will."""
    caution = caution_about(path)
    if caution:
        print(f"warning: --policy {caution}", file=sys.stderr)
