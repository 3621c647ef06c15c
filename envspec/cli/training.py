"""The work of `envspec train`: it finds the run's folder, says what will train, and prints what to do next."""

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from envspec import stopping
from envspec.adapters.learner import is_first_rank, rank_count
from envspec.cli.output import as_sentences, bound_document, emit
from envspec.errors import EnvspecError, describe_failure
from envspec.frontend import document
from envspec.pipeline import Pipeline, program_of
from envspec.spec.scalars import one_line
from envspec.training.choice import notes
from envspec.training.folder import RunFolder
from envspec.training.loop import Limits, Loop
from envspec.training.run import DamagedCheckpoint, Flags, Run, prepare

_MORE_MINUTES = 5


def train(spec: Path, flags: Flags, out: Path | None, resume: bool, began: float) -> None:
    """Begin a run or go on with one. `began` is when the command did, by `time.monotonic`."""
    folder = RunFolder(out or Path("runs", document.read(spec, flags.overrides).spec.name))
    earlier = folder.record() if resume else None
    overrides = flags.overrides
    if earlier:
        flags = flags._replace(overrides=earlier.overrides | flags.overrides)
    if spec.resolve() != folder.spec_file.resolve():  # which has the run's earlier overrides in it
        overrides = flags.overrides
    resolved = document.read(spec, overrides)

    with ExitStack() as until_done:
        if resume:
            until_done.enter_context(folder.locked())
        else:
            folder.require_unused()
        pipeline = bound_document(resolved)
        with as_sentences(DamagedCheckpoint):
            run = prepare(pipeline, folder, flags, earlier)
        if not resume:  # only now, so that a mistake leaves no folder behind
            until_done.enter_context(folder.locked())
            folder.require_unused()

        if run.record.steps and run.record.steps <= run.steps:
            _say(f"{folder.path} has {run.steps:,} steps already; to go on, give more --steps, or --minutes")
        else:
            _learn(pipeline, run, folder, spec, flags.config, began)

    # The run's own spec has the overrides in it.
    _say_what_next(folder.spec_file if flags.overrides else spec, folder)


def _introduce(pipeline: Pipeline, run: Run, folder: RunFolder) -> None:
    record = run.record
    lanes = f"{record.num_envs:,} lanes"
    if rank_count() > 1:
        lanes = f"{rank_count()} ranks of {lanes}"
    ends = [f"at {record.steps:,} steps"] if record.steps else []
    if record.minutes:
        ends.append(f"after {record.minutes:g} min")
    emit(f"training {pipeline.name} with {run.trainer.name}'s PPO on {run.learner.device}: {lanes}, seed {record.seed}")
    emit(f"{folder.path} starts at step {run.steps:,}, and stops {' or '.join(ends)}; Ctrl-C saves")
    if record.overrides:
        emit(f"it sets {one_line(', '.join(record.overrides))}")
    for note in notes(pipeline, run.trainer, run.learner.device):
        print(f"note: {note}", file=sys.stderr)


def _learn(pipeline: Pipeline, run: Run, folder: RunFolder, spec: Path, config: Path | None, began: float) -> None:
    """Run the loop, and say where the run stands, however that has ended."""

    def describe() -> None:
        for file in folder.describe(run.record, program_of(pipeline).document, run.settings, run.steps):
            print(f"note: the run has changed; what it had until now is kept in {file}", file=sys.stderr)

    if is_first_rank():
        _introduce(pipeline, run, folder)
        if not run.steps:  # a run with something to lose takes on a change only once that has proved to train
            describe()
    loop = Loop(run.learner, folder, Limits(run.record.steps, run.record.minutes, began), run.steps, describe)
    is_finished = False
    try:
        loop.run()
        is_finished = not stopping.has_received()
    except Exception as error:
        if config and loop.saved_steps == run.steps and not isinstance(error, EnvspecError):
            message = f"the first update has failed: {describe_failure(error)}; check the values in {config}"
            raise EnvspecError(message) from error
        raise
    finally:
        stopping.postpone()
        _say(f"{folder.latest} has {loop.saved_steps:,} steps" if loop.saved_steps else "no checkpoint was written")
        resume = _command("train", spec, "--out", folder.path, "--resume")
        if is_finished:
            _say(f"to train for longer: {resume} --minutes {_MORE_MINUTES}")
        elif loop.saved_steps:
            _say(f"to go on: {resume}")


def _say_what_next(spec: Path, folder: RunFolder) -> None:
    _say("next:")
    _say(f"  {_command('eval', spec, '--policy', folder.path)}")
    _say(f"  {_command('play', spec, '--policy', folder.path)}")
    _say(f"  {_command('export', spec, '--policy', folder.path, '--out', folder.path / 'policy.onnx')}")


def _command(*words: str | Path) -> str:
    return shlex.join(["envspec", *map(str, words)])


def _say(text: str) -> None:
    if is_first_rank():
        emit(text)
