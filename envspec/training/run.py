"""Turns the flags of `envspec train` into a run that is ready to learn: a new one, or one that goes on."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envspec.adapters.learner import Learner, Settings, Setup
from envspec.adapters.trainers import Trainer
from envspec.errors import EnvspecError, describe_failure
from envspec.layout.changes import require_same_layout
from envspec.pipeline import Pipeline
from envspec.storage import Checkpoint, read_checkpoint
from envspec.training.choice import choose_trainer
from envspec.training.folder import Record, RunFolder
from envspec.training.settings import with_file

_DEFAULT_UPDATES = 200


class DamagedCheckpoint(UserWarning):
    """A run goes on from an earlier checkpoint than its latest."""


class Flags(NamedTuple):
    """The options of `envspec train` that a run remembers, with None for each that was not given."""

    trainer: str | None
    num_envs: int | None
    seed: int | None
    steps: int | None
    minutes: float | None
    config: Path | None
    overrides: dict[str, object]


class Run(NamedTuple):
    """A run whose learner is made. `steps` are those that it has taken in earlier calls."""

    trainer: Trainer
    learner: Learner
    record: Record
    settings: Settings
    steps: int


def prepare(pipeline: Pipeline, folder: RunFolder, flags: Flags, earlier: Record | None) -> Run:
    """Choose whatever the flags and the `earlier` call leave open, and make the learner. This writes nothing."""
    file = None
    steps = 0
    if earlier:
        file, steps = _where_to_resume(pipeline, folder)
        flags = _filled_in(flags, earlier, steps)

    trainer = choose_trainer(pipeline, flags.trainer)
    learner_class: type[Learner] = trainer.learner_class()
    num_envs = flags.num_envs or learner_class.default_lanes(pipeline)
    seed = flags.seed or 0
    settings = learner_class.default_settings(pipeline, num_envs)
    if earlier:
        settings = with_file(settings, folder.settings_file, learner_class)
    if flags.config:
        settings = with_file(settings, flags.config, learner_class)

    fix = "a run that is resumed must keep its networks" if file else "change them with --config"
    try:
        learner = learner_class(pipeline, Setup(num_envs, seed, settings, file))
    except EnvspecError:
        raise
    except Exception as error:  # a trainer checks few of its settings, and fails on the rest in any way
        message = f"{trainer.title} cannot start with these settings: {describe_failure(error)}; {fix}"
        raise EnvspecError(message) from error
    if learner.steps_per_update < 1:
        raise EnvspecError(f"with these settings {trainer.title} takes no steps between its updates; change --config")

    record = Record(trainer.name, num_envs, seed, flags.steps, flags.minutes, flags.overrides)
    if not (record.steps or record.minutes):
        record = replace(record, steps=_DEFAULT_UPDATES * learner.steps_per_update)
    return Run(trainer, learner, record, settings, steps)


def _filled_in(flags: Flags, earlier: Record, steps_taken: int) -> Flags:
    if flags.trainer not in (None, earlier.trainer):
        raise EnvspecError(
            f"this is a run of {earlier.trainer}; leave --trainer out, or begin another with a new --out"
        )
    total = flags.steps or earlier.steps
    minutes = flags.minutes
    if minutes and not flags.steps and total and total <= steps_taken:  # more time is asked for a finished run
        total = None
    if not total:
        minutes = minutes or earlier.minutes
    return flags._replace(
        trainer=earlier.trainer,
        num_envs=flags.num_envs or earlier.num_envs,
        seed=earlier.seed if flags.seed is None else flags.seed,
        steps=total,
        minutes=minutes,
    )


def _where_to_resume(pipeline: Pipeline, folder: RunFolder) -> tuple[Path | None, int]:
    """Find the newest checkpoint that is whole, and its steps. A run that was stopped early has none."""
    errors = []
    for file in folder.newest_first():
        try:
            checkpoint = read_checkpoint(file)
        except EnvspecError as error:
            errors.append(error)
            continue
        if errors:
            warnings.warn(f"{errors[0]}. The run goes on from {file.name}", DamagedCheckpoint, stacklevel=1)
        require_same_layout(str(file), checkpoint.stats.layout, pipeline.layout)
        return file, _steps_of(checkpoint, file)
    if errors:
        raise errors[0]
    return None, 0


def _steps_of(checkpoint: Checkpoint, file: Path) -> int:
    if not checkpoint.stats.progress:
        raise EnvspecError(f"{file} does not say how far its run had come; put back one that `train` has written")
    return checkpoint.stats.progress.steps
