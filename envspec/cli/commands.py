"""Declares the commands and their options. Each imports what it needs as it runs, so `validate` starts quickly."""

import gc
import json
import math
import sys
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import envspec
from envspec.adapters.trainers import LEARNING, titles_with
from envspec.cli.output import (
    as_sentences,
    bound,
    emit,
    failures_as_messages,
    render_without_a_screen,
    require_suffix,
    share_the_gpu,
    stoppable,
    use_compilation_cache,
)
from envspec.errors import listing
from envspec.kinds.table import KINDS, MODEL_KIND
from envspec.limits import MAX_EPISODES, MAX_TRAINING_STEPS
from envspec.version import __version__

app = typer.Typer(
    help="Compile a YAML spec into a train/eval pair of RL envs that cannot disagree.\n\n"
    "Only `validate` and `schema` never run the code that a spec names.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


if TYPE_CHECKING:
    Kind = StrEnum
    TrainerName = StrEnum
else:
    Kind = StrEnum("Kind", list(KINDS))
    TrainerName = StrEnum("TrainerName", [trainer.name for trainer in LEARNING])


class Task(StrEnum):
    """What `init` can teach a bare model."""

    WALK = "walk"
    REACH = "reach"
    LIFT = "lift"


class Format(StrEnum):
    """How a result is printed."""

    TEXT = "text"
    JSON = "json"


class DiagnosticFormat(StrEnum):
    """How diagnostics are printed. `github` makes annotations in a pull request."""

    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


Spec = Annotated[Path, Argument(help="The spec's YAML file.")]
Style = Annotated[Format, Option("--format", help="How to print the result.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="PATH=YAML", help="Override a value of the spec; may be repeated.")
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Picks the starts, the draws and the noise.")]
_POLICIES = "A run's folder, a checkpoint, FILE.onnx, module:name, random or zero."


def _print_version(asked: bool) -> None:
    if asked:
        emit(f"envspec {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
@failures_as_messages
def init(
    kind: Annotated[Kind, Argument(help="The library whose interface the env has.")],
    env: Annotated[
        str, Argument(metavar="ID", help="A registry name, a model's file, or a factory as module:callable.")
    ],
    out: Annotated[Path | None, Option(help="The file to write. Default: NAME.yaml, here.")] = None,
    kwarg: Annotated[
        list[str] | None, Option(metavar="KEY=YAML", help="An argument for the env; may be repeated.")
    ] = None,
    task: Annotated[
        Task | None, Option(help="For mujoco: write this whole task, with the scene that it needs.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="PATH=YAML", help="With --task: a value in the place of a guess; may be repeated."),
    ] = None,
) -> None:
    """Write a starter spec with the env's real names."""
    if task and kind.value != MODEL_KIND:
        raise typer.BadParameter(
            f"only the kind {MODEL_KIND} takes one, as other envs have their own", param_hint="--task"
        )
    if overrides and not task:
        raise typer.BadParameter("it replaces a guess of --task; without one, edit the file", param_hint="--set")
    from envspec.cli.assignments import parse_assignments

    kwargs = parse_assignments(kwarg or [], "--kwarg", ("env", "kwargs"))
    given = parse_assignments(overrides or [], "--set", ())
    from envspec.starter.writing import write_starter

    path = write_starter(kind.value, env, out, kwargs, task and task.value, given)
    emit(f"wrote {path}; next: envspec check {path}")


@app.command()
@failures_as_messages
def validate(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Specs, or folders of them.")],
    style: Annotated[
        DiagnosticFormat, Option("--format", help="How to print the diagnostics.")
    ] = DiagnosticFormat.TEXT,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    changed: Annotated[
        bool,
        Option("--changed", help="For a git hook: add the specs that extend these files, and pass over other JSON."),
    ] = False,
) -> None:
    """Find all the mistakes that the files alone show. It imports nothing that they name."""
    from envspec.cli.diagnostics import format_diagnostics
    from envspec.cli.validation import affected_specs, validate_paths

    diagnostics, count = validate_paths(affected_specs(paths) if changed else paths)
    emit(format_diagnostics(diagnostics, style.value, count))
    raise typer.Exit(any(strict or diagnostic.severity == "error" for diagnostic in diagnostics))


@app.command()
@failures_as_messages
def build(
    spec: Spec,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where NAME_env/ goes. Default: beside the spec.")] = None,
    only_compare: Annotated[bool, Option("--check", help="Write nothing; fail if the package is out of date.")] = False,
    overrides: Overrides = None,
) -> None:
    """Bind a spec to its env, and write its package."""
    from envspec import codegen

    pipeline = bound(spec, overrides)
    folder = (out or spec.parent) / f"{pipeline.name}_env"
    files = codegen.package_files(pipeline, folder)
    summary = f"{len(pipeline.variants)} variants, fingerprint {pipeline.layout.fingerprint}"
    if not only_compare:
        codegen.write_package(files, folder)
        for module in codegen.modules_left_behind(pipeline, folder):
            print(f"warning: the package is not beside {module}; put that file's folder on PYTHONPATH", file=sys.stderr)
        emit(f"built {folder}: {summary}; next: import {folder.name}, and call its make_pair")
        return

    stale = codegen.stale_files(files, folder)
    if stale:
        raise envspec.EnvspecError(f"{folder} is out of date ({', '.join(stale)}); run `envspec build` without --check")
    emit(f"{folder} is up to date: {summary}")


@app.command()
@failures_as_messages
def check(spec: Spec, style: Style = Format.TEXT, seed: Seed = 0, overrides: Overrides = None) -> None:
    """Run the env, and prove that each term does something."""
    use_compilation_cache()
    from envspec.checks.suite import run_checks
    from envspec.checks.verdicts import title_of

    verdicts = []
    for verdict in run_checks(bound(spec, overrides), seed):
        verdicts.append(verdict)
        if style is Format.TEXT:
            emit(str(verdict))
    failed = [title_of(verdict) for verdict in verdicts if verdict.status == "fail"]
    if style is Format.JSON:
        emit(json.dumps([verdict._asdict() for verdict in verdicts], indent=2))
    elif failed:
        emit(f"{len(failed)} of {len(verdicts)} checks failed: {listing(failed, most=3)}")
    else:
        emit(f"all {len(verdicts)} checks passed")
    raise typer.Exit(bool(failed))


@app.command()
@failures_as_messages
def show(
    spec: Spec,
    style: Style = Format.TEXT,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the distributions to a .png, .svg or .pdf.")] = None,
    overrides: Overrides = None,
) -> None:
    """Print the layout, the terms with their nominal values and ranges, and each variant's difference."""
    from envspec.cli import overview

    pipeline = bound(spec, overrides)
    if plot:
        from envspec.cli.distributions import plot_distributions

        plot_distributions(pipeline, plot)
    data = overview.overview(pipeline)
    emit(json.dumps(data, indent=2) if style is Format.JSON else overview.as_text(data))


@app.command()
@failures_as_messages
def diff(old: Spec, new: Spec) -> None:
    """Print what changed. Exit 1 if a policy trained on OLD cannot run on NEW."""
    from envspec.cli.changes import policy_verdict, spec_changes

    before = bound(old)
    after = bound(new)
    changes = spec_changes(before, after)
    emit("\n".join(changes) or "the specs' keys and values are the same")
    survives, verdict = policy_verdict(before, after, changes)
    emit(f"\n{verdict}")
    raise typer.Exit(not survives)


@app.command()
@failures_as_messages
@stoppable
def train(
    spec: Spec,
    steps: Annotated[
        int | None,
        Option(min=1, max=MAX_TRAINING_STEPS, help="The run's total. Without a limit, it takes 200 updates."),
    ] = None,
    minutes: Annotated[float | None, Option(help="Stop this call after so long.")] = None,
    num_envs: Annotated[int | None, Option(min=1, help="The lanes of each process.")] = None,
    trainer: Annotated[TrainerName | None, Option(help="Default: the first that is installed and fits.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="YAML to merge over the trainer's settings.")] = None,
    seed: Annotated[
        int | None, Option(min=0, max=2**31 - 1, help="Picks the weights and the draws. Default: 0.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/NAME.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in that folder, and with its flags.")] = False,
    overrides: Overrides = None,
) -> None:
    """Train a policy with a trainer's own PPO, and keep the run in a folder."""
    began = time.monotonic()
    if minutes is not None and not 0 < minutes < math.inf:
        raise typer.BadParameter("it must be a number above 0", param_hint="--minutes")
    use_compilation_cache()
    share_the_gpu()
    from envspec.cli import training
    from envspec.cli.assignments import parse_assignments
    from envspec.training.run import Flags

    assignments = parse_assignments(overrides or [], "--set", ())
    flags = Flags(trainer, num_envs, seed, steps, minutes, config, assignments)
    training.train(spec, flags, out, resume, began)


@app.command()
@failures_as_messages
@stoppable
def play(
    spec: Spec,
    policy: Annotated[str, Option(help=_POLICIES)] = "zero",
    variant: Annotated[str, Option(help="The variant, or the point of a sweep, to begin with.")] = "default",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8080,
    host: Annotated[str, Option(help="The address to listen on. The page has no password.")] = "127.0.0.1",
    seed: Seed = 0,
    stats: Annotated[Path | None, Option(metavar="FILE", help="For FILE.onnx and module:name.")] = None,
    overrides: Overrides = None,
) -> None:
    """Show the env live in a browser, with sliders for its commands and for all that it draws."""
    gc.set_threshold(100_000)  # or collecting garbage takes a good part of the time until the page is up
    use_compilation_cache()
    pipeline = bound(spec, overrides)
    from envspec.cli.play import OfferedPolicies, serve

    serve(spec, pipeline, OfferedPolicies(policy, stats), variant, seed, host, port)


@app.command("eval")
@failures_as_messages
@stoppable
def evaluate(
    spec: Spec,
    policy: Annotated[list[str], Option(help=f"{_POLICIES} Repeat it, as LABEL=P, to compare.")],
    stats: Annotated[
        list[Path] | None, Option(metavar="FILE", help="For FILE.onnx and module:name: once, or once for each.")
    ] = None,
    variant: Annotated[list[str] | None, Option(help="A variant or a sweep; may be repeated. Default: all.")] = None,
    episodes: Annotated[int, Option(min=1, help="For each variant.")] = 100,
    seed: Seed = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the files go. Default: NAME_report.")] = None,
    num_envs: Annotated[
        int | None, Option(min=1, help="The batch size. It changes no result but for rounding.")
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(help="Exit 1 unless each variant holds at this mean: X, or VARIANT=X.")
    ] = None,
    overrides: Overrides = None,
    margins: Annotated[
        float | None, Option(metavar="MEAN", help="Move each path from nominal until the mean is worse than this.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="METRIC", help="Judge by this metric, in the place of the return.")
    ] = None,
    worst: Annotated[
        bool, Option("--worst", help="Search training's ranges for the worst values together, and write worst.yaml.")
    ] = False,
    video: Annotated[bool, Option("--video", help="Show the worst and the median episode of each variant.")] = False,
) -> None:
    """Write the robustness report: report.html, results.json and episodes.csv."""
    use_compilation_cache()
    if video:
        render_without_a_screen()
    from envspec.cli import evaluation
    from envspec.cli.policies import load_policies
    from envspec.evaluation.playing import Batches
    from envspec.evaluation.report import require_room_for_report
    from envspec.evaluation.run import Evaluation, TooFewTrials
    from envspec.evaluation.worst.spec_file import require_room_for_worst
    from envspec.pipeline import program_of

    limits = evaluation.parse_thresholds(threshold or [])
    pipeline = bound(spec, overrides)
    folder = out or Path(f"{pipeline.name}_report")
    require_room_for_report(folder)
    if worst:
        require_room_for_worst(folder, program_of(pipeline))
    thresholds = evaluation.thresholds_by_variant(pipeline, limits, variant)
    policies, statistics = load_policies(pipeline, policy, stats or [])
    batches = Batches.of(pipeline, seed, episodes, num_envs)
    with as_sentences(TooFewTrials):
        run = Evaluation(pipeline, policies, statistics, variant, batches, margins, by, worst=worst)
    evaluation.play_and_report(run, thresholds, video, folder)


@app.command()
@failures_as_messages
@stoppable
def replay(
    spec: Spec,
    policy: Annotated[str, Option(help=_POLICIES)],
    variant: Annotated[str, Option(help="A variant, or a point of a sweep.")] = "default",
    episode: Annotated[int, Option(min=0, max=MAX_EPISODES - 1, help="Its number in episodes.csv.")] = 0,
    seed: Seed = 0,
    video: Annotated[Path | None, Option(metavar="FILE", help="Film it, to a .mp4, .webm or .gif.")] = None,
    trace: Annotated[Path | None, Option(metavar="FILE.csv", help="Write a line for each step.")] = None,
    stats: Annotated[Path | None, Option(metavar="FILE", help="For FILE.onnx and module:name.")] = None,
    episodes: Annotated[int, Option(min=1, help="As eval had it. With --num-envs, it settles the rounding.")] = 100,
    num_envs: Annotated[int | None, Option(min=1, help="As eval had it.")] = None,
    overrides: Overrides = None,
) -> None:
    """Play one row of episodes.csv again, and print its return, its length and its draws."""
    use_compilation_cache()
    if video:
        render_without_a_screen()
    from envspec.cli.policies import open_policy
    from envspec.cli.replay import replay_episode
    from envspec.evaluation.playing import Batches
    from envspec.evaluation.video import require_video_format

    if video:
        require_video_format(video.suffix.lower())
    if trace:
        require_suffix(trace, ".csv", "--trace")
    pipeline = bound(spec, overrides)
    player = open_policy(pipeline, policy, stats)
    batches = Batches.of(pipeline, seed, episodes, num_envs)
    replay_episode(pipeline, player, batches, variant, episode, video, trace)


@app.command()
@failures_as_messages
def export(
    spec: Spec,
    policy: Annotated[
        str, Option(help=f"A run's folder, FILE.onnx, zero, or a checkpoint of one of {titles_with('exporter')}.")
    ],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")] = Path("policy.onnx"),
    stats: Annotated[Path | None, Option(metavar="FILE", help="Statistics in the place of the policy's own.")] = None,
    overrides: Overrides = None,
) -> None:
    """Write the whole control loop, from raw sensor values to motor commands, as one ONNX graph."""
    from envspec.cli.policies import caution_about_checkpoint
    from envspec.export import export_policy
    from envspec.storage import load_stats

    require_suffix(out, ".onnx", "--out")
    pipeline = bound(spec, overrides)
    caution_about_checkpoint(policy)
    emit(export_policy(pipeline, policy, out, load_stats(stats) if stats else None))


@app.command()
@failures_as_messages
@stoppable
def fit(
    spec: Spec,
    logs: Annotated[list[Path], Argument(metavar="LOG...", help="CSV files, with the columns that `logs` names.")],
    out: Annotated[Path, Option(metavar="FITTED.yaml", help="The spec to write. Its report goes into FITTED_fit.")],
    hold_out: Annotated[
        list[Path] | None,
        Option(metavar="LOG", help="A log to judge by; may be repeated. Default: the last quarter of each log."),
    ] = None,
) -> None:
    """Narrow the spec's ranges to what a real robot's logs show, and write them as a new spec."""
    from envspec.cli.fitting import fit_and_report

    fit_and_report(spec, logs, hold_out or [], out)


@app.command()
@failures_as_messages
def schema() -> None:
    """Print the JSON Schema, for editors."""
    from envspec.frontend.schema import schema_text

    emit(schema_text().rstrip())
