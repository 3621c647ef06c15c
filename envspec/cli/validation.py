"""The helpers of `envspec validate`: they find the specs in folders or in a commit, and gather their diagnostics.

The validation itself is in `frontend.document`. Nothing here imports an array library or runs the user's code.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from envspec.errors import EnvspecError
from envspec.frontend import document
from envspec.frontend.merging import read_chain
from envspec.frontend.parents import SpecFile, files_extended
from envspec.frontend.places import keys_of
from envspec.frontend.reader import MAX_BYTES
from envspec.frontend.runs import is_run
from envspec.sections.table import Spec
from envspec.spec.diagnostics import Code, Diagnostic, diagnose
from envspec.spec.nodes import Place

_YAML = (".yaml", ".yml")


def validate_paths(paths: list[Path]) -> tuple[list[Diagnostic], int]:
    """Validate specs, or the folders that hold them. This gives each diagnostic once, and the number of specs."""
    found: set[Diagnostic] = set()
    specs: dict[str, Path] = {}
    for path in paths:
        files = list(_specs_in(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 - it raises for no name
        if not files:
            found.add(diagnose(Code.UNREADABLE, Place(str(path)), "this folder holds no specs", "check the path"))
        specs |= {os.path.realpath(file): file for file in files}

    # A file that another extends may be a fragment, which is judged only as a part of that one.
    parents = [parent for file in specs.values() for parent in _ancestors(file)]
    extended = {os.path.realpath(parent.path) for parent in parents}
    add_ons = {os.path.realpath(parent.path) for parent in parents if _is_add_on(parent)}
    for real_path, file in specs.items():
        diagnostics = document.validate(file)[0]
        missing = [each for each in diagnostics if each.code == Code.MISSING_KEY and each.path in ("", "env")]
        if real_path in add_ons or (real_path in extended and missing):
            continue
        if missing and _has_no_env(file):
            diagnostics = [each for each in diagnostics if each not in missing]
            diagnostics.append(_as_lone_fragment(missing[0]))
        found.update(diagnostics)
    return sorted(found), len(specs)


def affected_specs(changed: list[Path]) -> list[Path]:
    """Find the specs among the files that a commit changes, and all those in the git repository that extend one."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, capture_output=True)
    if listed.returncode:
        cause = listed.stderr.decode(errors="replace").strip()
        raise EnvspecError(f"--changed needs git to list the files here ({cause}); without git, validate the folder")

    specs = [file for file in changed if file.suffix.lower() != ".json" or _is_json_spec(file)]
    targets = set(map(os.path.realpath, changed))
    for name in listed.stdout.split(b"\0"):
        file = Path(os.fsdecode(name))
        parents = _ancestors(file) if file.suffix.lower() in (*_YAML, ".json") else []
        if any(os.path.realpath(parent.path) in targets for parent in parents):
            specs.append(file)
    return specs


def _has_no_env(file: Path) -> bool:
    merged = read_chain(file)[0]
    return merged.child("env") is None


def _as_lone_fragment(missing_key: Diagnostic) -> Diagnostic:
    """Reword a missing key for a file that may be a fragment, where adding the key would be the wrong fix."""
    message = "this file has no `env`, and no other file that is being validated extends it"
    hint = (
        "if it is a fragment, validate it together with a spec that extends it; "
        "a whole spec needs `version: 1`, `name` and `env`"
    )
    return replace(missing_key, message=message, hint=hint)


def _ancestors(file: Path) -> list[SpecFile]:
    if b"extends" not in _content(file).replace(b"\0", b""):  # most files need no parsing; UTF-16 has the zeros
        return []
    return files_extended(file)


def _is_add_on(parent: SpecFile) -> bool:
    """A later parent may build on an earlier one, unless a `name` of its own shows that it stands alone too."""
    return parent.has_siblings and parent.tree.child("name") is None


def _specs_in(folder: Path) -> Iterator[Path]:
    """Yield the specs under a folder, leaving out hidden files, virtual environments and the folders of runs."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_left_out(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in _YAML or (path.suffix.lower() == ".json" and _is_json_spec(path)):
                yield path


def _is_left_out(folder: Path) -> bool:
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists() or is_run(folder)


def _is_json_spec(path: Path) -> bool:
    """Most JSON files in a project are something else, envspec's own results among them."""
    content = _content(path)
    try:
        data = json.loads(content)
        keys = set(data) if isinstance(data, dict) else set()
    except (ValueError, RecursionError):  # a spec with a stray comma must not pass as something else
        keys = {key.decode() for key in re.findall(rb'"(\w+)"\s*:', content)}
    has_only_sections = len(keys) > 1 and keys <= keys_of(Spec).keys()
    return bool(keys & {"env", "extends"}) and (bool(keys & {"version", "name"}) or has_only_sections)


def _content(path: Path) -> bytes:
    """Nothing, for a file that cannot be read or is too large to be a spec."""
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_BYTES else b""
    except OSError:
        return b""
