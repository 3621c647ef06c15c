"""A run's folder: its record, the merged spec, the trainer's settings and the checkpoints. docs/formats.md has it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import filelock
import pydantic

from envspec.adapters.learner import Learner, Settings, is_first_rank
from envspec.errors import EnvspecError, listing
from envspec.files import decoding, json_text, write_whole
from envspec.frontend import runs
from envspec.frontend.document import Document
from envspec.frontend.yaml_text import as_written, yaml_text
from envspec.storage import LATEST

_MOST_CHECKPOINTS = 20
_SETTINGS_FILE = "settings.yaml"
_LOCK_FILE = ".lock"
_NUMBERED = re.compile(r"step_([0-9]+)\.zip")
_DRAFTS = f".*.{'[0-9a-f]' * 16}.tmp"  # of `write_whole`


@dataclass(frozen=True)
class Record:
    """The flags of a run, as its latest call had or chose them. `--resume` takes those that it is not given."""

    trainer: str
    num_envs: int
    seed: int
    steps: int | None
    minutes: float | None
    overrides: dict[str, object]


class RunFolder:
    """The files of one run. The folder need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest = path / LATEST
        self.spec_file = path / runs.SPEC_FILE
        self.settings_file = path / _SETTINGS_FILE

    def checkpoints(self) -> dict[int, Path]:
        """List the numbered checkpoints by their steps, with the oldest first. Each is whole."""
        found = (_NUMBERED.fullmatch(file.name) for file in self.path.glob("step_*.zip"))
        return dict(sorted((int(match[1]), self.path / match[0]) for match in found if match))

    def newest_first(self) -> list[Path]:
        """List all the files that a run could go on from."""
        files = [self.latest, *reversed(self.checkpoints().values())]
        return [file for file in files if file.exists()]

    def record(self) -> Record:
        """Read the run's flags."""
        if not runs.is_run(self.path):
            raise EnvspecError(f"{self.path} holds no run to resume; give its folder as --out, or leave --resume out")
        data = runs.read_record(self.path)
        with decoding(self.path / runs.RECORD_FILE, runs.FIX):
            return pydantic.TypeAdapter(Record).validate_python(data)

    def require_unused(self) -> None:
        """Refuse to begin a run where that would overwrite anything. One that never saved has nothing to lose."""
        if self.newest_first():
            raise EnvspecError(f"{self.path} holds a run already; go on with --resume, or choose another --out")
        taken = [file.name for file in (self.spec_file, self.settings_file) if os.path.lexists(file)]
        if runs.is_run(self.path):
            self.record()
        elif taken:
            raise EnvspecError(
                f"{self.path} has its own {listing(taken)}, which a run would replace; use another --out"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep any other `train` out during a block. The system frees the lock of a process that is killed."""
        if not is_first_rank():  # which alone writes
            yield
            return
        lock = filelock.FileLock(self.path / _LOCK_FILE, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise EnvspecError(f"another train is running in {self.path}; stop it, or choose another --out") from None
        except OSError as error:
            raise EnvspecError(f"cannot write {self.path}: {error.strerror}; choose another --out") from None
        try:
            for draft in self.path.glob(_DRAFTS):  # a process was killed as it wrote this
                draft.unlink()
            yield
        finally:
            lock.release()

    def describe(self, record: Record, document: Document, settings: Settings, steps: int) -> list[Path]:
        """Write what the run trains with from a step on. Return the new files that keep what that replaces."""
        home = self.path.resolve()
        folders = [folder.resolve() for folder in document.folders]
        modules = [Path(os.path.relpath(folder, home)).as_posix() for folder in folders if folder != home]
        data = {"format": "envspec-run", "version": runs.RUN_VERSION, "module_folders": modules, **asdict(record)}
        merged = as_written(document.root_in(home))
        texts = {self.spec_file: yaml_text(merged), self.settings_file: yaml_text(settings)}

        earlier: dict[Path, str | bytes] = {}
        for file, text in texts.items():
            if steps and file.exists() and file.read_bytes() != text.encode():
                earlier[file.with_stem(f"{file.stem}_until_{steps}")] = file.read_bytes()
        earlier = {file: content for file, content in earlier.items() if not file.exists()}
        write_whole({self.path / runs.RECORD_FILE: json_text(data), **earlier, **texts})
        return list(earlier)

    def save(self, learner: Learner, steps: int) -> None:
        """Write a checkpoint, and thin the earlier ones out so that they stay spread over the whole run."""
        learner.save(self.latest)
        write_whole({self.path / f"step_{steps:010}.zip": self.latest.read_bytes()})
        checkpoints = self.checkpoints()
        while len(checkpoints) > _MOST_CHECKPOINTS:
            numbers = list(checkpoints)
            gaps = {own: after - before for before, own, after in zip(numbers, numbers[1:], numbers[2:], strict=False)}
            checkpoints.pop(min(gaps, key=gaps.__getitem__)).unlink(missing_ok=True)
