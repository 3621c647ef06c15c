"""The lock file of a generated package, which holds the resolved spec and what the env was like when it was built.

`codegen` writes what `lock_data` returns. The generated module creates a `Lock`, which compiles the spec when an env is
first needed, and refuses an env that has changed in a way that alters the spec's meaning.
"""

from __future__ import annotations

import importlib.util
import json
import re
import warnings
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, cast

from envspec.errors import EnvspecError
from envspec.files import decoding, parse_record, read_bytes
from envspec.frontend.beside import change_beside
from envspec.libraries import needing_libraries

with needing_libraries():
    from envspec.layout.changes import layout_changes
    from envspec.layout.layout import Layout
    from envspec.layout.stored import layout_from_data, require_known_version
    from envspec.lock.env_record import EnvRecord, describe, env_changes, has_another_model

if TYPE_CHECKING:
    from envspec.engines.host.single import SingleEnv
    from envspec.engines.host.vector import HostEnv
    from envspec.pipeline import Pipeline
    from envspec.stats.statistics import Stats

LOCK_VERSION = 1
LOCK_FILE = "envspec.lock"
LAYOUT_FILE = "layout.json"
_REBUILD = "run `envspec build` again"


class LockRecord(TypedDict):
    """The content of a lock file."""

    format: str
    version: int
    fingerprint: str
    spec: dict[str, Any]  # with its `extends` resolved, and the paths of files relative to the package
    overrides: NotRequired[dict[str, object]]  # what the build was given by path, which `spec` has already
    env: EnvRecord  # as it was at the time of the build


class Lock:
    """A generated package's handle on its lock file and its `layout` as it was built. It imports no simulator.

    Packages that earlier releases generated call this class, so its interface is as fixed as the file's format.
    """

    def __init__(self, module_file: str) -> None:
        """Read a package's lock and layout, given its `__init__.py`. It warns if the spec beside it has changed.

        Raises:
            EnvspecError: If a file is missing, damaged, from a later release, or from another build than the others.
        """
        self._module_file = str(Path(module_file).absolute())
        self._folder = Path(self._module_file).parent
        self._data = read_lock(self._folder)
        _require_same_build(Path(module_file), self._data)
        self.layout = _read_layout(self._folder / LAYOUT_FILE, self._data["fingerprint"])
        change = change_beside(self._folder / LOCK_FILE, self._data["spec"], self._data.get("overrides", {}))
        if change:
            warnings.warn(
                f"{self._folder.name} is out of date, and still runs the spec that it was built from: {change}. "
                "To run the changed one, run `envspec build` again.",
                stacklevel=2,
            )

    @cached_property
    def pipeline(self) -> Pipeline:
        """The locked spec, bound to the env as it is today. A harmless change of the env gives a warning.

        Raises:
            EnvspecError: If the locked spec is damaged, or the env has changed so that the spec means something else.
        """
        with needing_libraries():
            from envspec.frontend import document
            from envspec.pipeline import Pipeline
            from envspec.spec.diagnostics import SpecError

        with decoding(self._folder / LOCK_FILE, _start_over(self._folder)):
            try:
                resolved = document.from_data(self._data["spec"], self._folder / LOCK_FILE, self._folder.parent)
            except SpecError as error:
                first = next(d for d in error.diagnostics if d.severity == "error")
                raise ValueError(f"its spec is not valid: {first.path}: {first.message}") from error

        try:
            pipeline = Pipeline(resolved)
        except SpecError as error:
            lines = [f"{d.path}: {d.message}; {d.hint}" for d in error.diagnostics if d.severity == "error"]
            otherwise = "If the env is as it was, this version of envspec refuses more: follow the hints first."
            raise EnvspecError(f"{self._changed(lines)} {otherwise}") from error

        today = describe(pipeline)
        with decoding(self._folder / LOCK_FILE, _start_over(self._folder)):
            breaking, harmless = env_changes(self._data["env"], today)
        if has_another_model(pipeline, self._data["env"]):
            harmless.append("the compiled model is another: its files have changed, or the version of MuJoCo has")
        breaking += layout_changes(self.layout, pipeline.layout)
        if breaking:
            raise EnvspecError(self._changed(breaking + harmless))
        if harmless:
            warnings.warn(self._changed(harmless), stacklevel=4)
        return pipeline

    def register(self, env_id: str) -> None:
        """Let `gymnasium.make` find the package's envs under an id.

        This does nothing where Gymnasium is not installed, as on a robot that needs only the runtime.
        """
        try:
            has_gymnasium = importlib.util.find_spec("gymnasium")
        except ImportError:
            has_gymnasium = None
        if not has_gymnasium:
            return
        import gymnasium

        _registered[self._module_file] = self
        learns = any(group.normalize for group in self.layout.groups) or "rewards" in self._data["spec"]
        gymnasium.registry.pop(env_id, None)
        # Each env keeps its entry as `env.spec`, so the entry is plain data that can be pickled with it.
        gymnasium.register(
            env_id,
            entry_point=f"{__name__}:make_single_env",
            vector_entry_point=f"{__name__}:make_vector_env",
            kwargs={"package": self._module_file},
            nondeterministic=learns,  # while statistics are being learned, a seed alone does not fix the observations
        )

    def _changed(self, lines: list[str]) -> str:
        details = "".join(f"\n  {line}" for line in lines)
        remedy = "If that is meant, run `envspec build` again."
        return f"the env has changed since {self._folder.name} was built:{details}\n{remedy}"


_registered: dict[str, Lock] = {}


def make_vector_env(package: str, num_envs: int = 1, variant: str | None = None, **options: Any) -> HostEnv:
    """Serve `gymnasium.make_vec`. `package` is the file of a generated module, which need not have been imported."""
    from envspec.pipeline import compiled_spec

    if package not in _registered:
        _registered[package] = Lock(package)
    return compiled_spec(_registered[package].pipeline).make_env(variant, num_envs, **options)


def make_single_env(
    package: str,
    variant: str | None = None,
    stats: Stats | None = None,
    first_lane: int = 0,
    render_mode: str | None = None,
    resume: bool = False,
) -> SingleEnv:
    """Serve `gymnasium.make`. Without a variant it gives training."""
    from envspec.engines.host.single import SingleEnv

    options = {"stats": stats, "first_lane": first_lane, "render_mode": render_mode, "resume": resume}
    return SingleEnv(make_vector_env(package, 1, variant, **options))


def read_lock(folder: Path) -> LockRecord:
    """Read a package's lock file. Its spec is validated only when the env is bound, as that needs more than NumPy."""
    path = folder / LOCK_FILE
    fix = _start_over(folder)
    data = parse_record(read_bytes(path, fix), "lock", LOCK_VERSION, path, fix)
    with decoding(path, fix):
        env = data["env"]
        is_sound = (
            isinstance(data["fingerprint"], str)
            and isinstance(data["spec"]["name"], str)
            and isinstance(env["limit"], int | None)
            and all(_is_list_of(names, str) for names in env["names"].values())
            and all(_is_list_of(t["elements"], str) and _is_list_of(t["nominal"], Real) for t in env["terms"].values())
            and all(len(t["elements"]) == len(t["nominal"]) for t in env["terms"].values())
        )
        if not is_sound:
            raise TypeError("a value has the wrong form")
    return cast(LockRecord, data)


def _is_list_of(values: object, form: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, form) for value in values)


def _start_over(folder: Path) -> str:
    # Without a sound lock, `build` cannot tell the folder from one of the user's own, so it will not replace it.
    return f"delete the folder {folder}, and {_REBUILD}"


def _require_same_build(module: Path, lock: LockRecord) -> None:
    """Generated modules pass only their file's name, so the spec's name and fingerprint are read from their text."""
    text = read_bytes(module, _REBUILD).decode(errors="replace")
    stated = {
        lock["fingerprint"]: re.search(r"^FINGERPRINT: Final = .([\w-]+)", text, re.MULTILINE),
        lock["spec"]["name"]: re.search(r"The envs of the spec `(\w+)`", text),
    }
    if any(found and found[1] != locked for locked, found in stated.items()):
        raise EnvspecError(f"{module.with_name(LOCK_FILE)} is damaged, or not from the build of {module}; {_REBUILD}")


def _read_layout(path: Path, fingerprint: str) -> Layout:
    content = read_bytes(path, _REBUILD)
    with decoding(path, _REBUILD):
        data = json.loads(content)
    require_known_version(data, path)
    with decoding(path, _REBUILD):
        layout = layout_from_data(data)
    if layout.fingerprint != fingerprint:
        raise EnvspecError(
            f"{path} is from another build: its fingerprint is {layout.fingerprint}, and that of {LOCK_FILE} is "
            f"{fingerprint}; {_REBUILD}"
        )
    return layout


def lock_data(pipeline: Pipeline, folder: Path) -> LockRecord:
    """Build the content of the lock file of a package in this folder."""
    from envspec.pipeline import program_of

    document = program_of(pipeline).document
    record: LockRecord = {
        "format": "envspec-lock",
        "version": LOCK_VERSION,
        "fingerprint": pipeline.layout.fingerprint,
        "spec": document.data_in(folder),
        "env": describe(pipeline),
    }
    if document.overrides:
        record["overrides"] = document.overrides
    return record
