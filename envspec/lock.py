"""What a generated package rests on: its lock file, and the comparison of that with the env that it finds."""

from __future__ import annotations

import importlib.util
import json
import math
import re
import warnings
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envspec.errors import EnvspecError, listing
from envspec.files import decoding, parse_record, read_bytes
from envspec.plan.changes import layout_changes
from envspec.plan.layout import Layout
from envspec.plan.layout_data import layout_from_data, require_known_version

if TYPE_CHECKING:
    from envspec.pipeline import Pipeline

LOCK_VERSION = 1
LOCK_FILE, LAYOUT_FILE = "envspec.lock", "layout.json"
_REBUILD = "run `envspec build` again"


class Lock:
    """Generated packages call this, so its interface is as fixed as the file's format. It imports no simulator."""

    def __init__(self, module_file: str) -> None:
        self._folder = Path(module_file).absolute().parent
        self._data = read_lock(self._folder)
        _require_same_build(Path(module_file), self._data)
        self.layout = _read_layout(self._folder / LAYOUT_FILE, self._data["fingerprint"])

    @cached_property
    def pipeline(self) -> Pipeline:
        """The locked spec, bound to the env as it is today."""
        from envspec.pipeline import Pipeline
        from envspec.spec import document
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
            raise EnvspecError(self._changed(lines)) from error
        today = describe(pipeline)
        with decoding(self._folder / LOCK_FILE, _start_over(self._folder)):
            breaking, harmless = _env_changes(self._data["env"], today)
        if breaking := breaking + layout_changes(self.layout, pipeline.layout):
            raise EnvspecError(self._changed(breaking + harmless))
        if harmless:
            warnings.warn(self._changed(harmless), stacklevel=4)
        return pipeline

    def register(self, env_id: str) -> None:
        """Let `gymnasium.make` find the envs. A robot may not have Gymnasium, and needs only the runtime."""
        try:
            has_gymnasium = importlib.util.find_spec("gymnasium")
        except ImportError:
            has_gymnasium = None
        if has_gymnasium:
            from envspec.engines.host.single import register

            learns = any(group.normalize for group in self.layout.groups) or "rewards" in self._data["spec"]
            register(env_id, lambda: self.pipeline, learns)

    def _changed(self, lines: list[str]) -> str:
        details = "".join(f"\n  {line}" for line in lines)
        remedy = "If that is meant, run `envspec build` again."
        return f"the env has changed since {self._folder.name} was built:{details}\n{remedy}"


def read_lock(folder: Path) -> dict[str, Any]:
    """Read a generated package's lock file.

    Args:
        folder: The package.

    Returns:
        The lock's record. Its spec is validated only when the env is bound, as that needs more than NumPy.

    Raises:
        EnvspecError: If the file is missing, damaged, or from a later release.
    """
    path, fix = folder / LOCK_FILE, _start_over(folder)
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
    return data


def _is_list_of(values: object, form: type) -> bool:
    return isinstance(values, list) and all(isinstance(value, form) for value in values)


def _start_over(folder: Path) -> str:
    # Without a sound lock, `build` cannot tell the folder from one of the user's own, so it will not replace it.
    return f"delete the folder {folder}, and {_REBUILD}"


def _require_same_build(module: Path, lock: dict[str, Any]) -> None:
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


def lock_data(pipeline: Pipeline) -> dict[str, Any]:
    return {
        "format": "envspec-lock",
        "version": LOCK_VERSION,
        "fingerprint": pipeline.layout.fingerprint,
        "spec": pipeline._program.document.data,
        "env": describe(pipeline),
    }


def describe(pipeline: Pipeline) -> dict[str, Any]:
    from envspec.physics.elements import names_of

    program = pipeline._program
    binding = program.binding(program.training)
    source = binding.source
    terms = {
        edit.name: {
            "elements": list(edit.labels),
            "nominal": [float(f"{v:.6g}") for v in source.nominal(edit.field).ravel()[edit.cells]],
        }
        for edit in binding.edits(program.training)
    }
    return {
        "names": names_of(source.simulator.model) if source.simulator else {},
        "terms": terms,
        "limit": source.limit,
    }


def _env_changes(old: dict[str, Any], new: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The changes after which the spec means something else; and those that it follows, as it selects by name."""
    breaking, harmless = [], []
    # A lock without names is from an env whose model was not found, so nothing in its spec depends on them.
    for noun in sorted(old["names"] | new["names"]) if old["names"] else ():
        before, after = (side["names"].get(noun, []) for side in (old, new))
        gone = [name for name in before if name and name not in after]
        added = [name for name in after if name and name not in before]
        if gone:
            breaking.append(f"{noun} {listing(gone)} is gone" + f", and {listing(added)} is new" * bool(added))
        elif noun in ("joint", "actuator") and before != after:
            breaking.append(f"the {noun}s were {listing(before)} and are {listing(after)}")
        elif before != after:
            harmless.append(f"{noun} {listing(added)} is new" if added else f"the {noun} list has changed")
    for name in sorted(old["terms"] | new["terms"]):
        before, after = old["terms"][name], new["terms"][name]
        named = [[label for label in side["elements"] if not label.startswith("#")] for side in (before, after)]
        if named[0] != named[1] or len(before["elements"]) != len(after["elements"]):
            breaking.append(
                f"{name} selected {listing(before['elements'])} and now selects {listing(after['elements'])}"
            )
        elif not all(
            math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-9)
            for a, b in zip(before["nominal"], after["nominal"], strict=True)
        ):
            harmless.append(
                f"the nominal values of {name} were {listing(before['nominal'])} and are {listing(after['nominal'])}"
            )
    if old["limit"] != new["limit"]:
        harmless.append(f"the registry's time limit was {old['limit']} and is {new['limit']}")
    return breaking, harmless
