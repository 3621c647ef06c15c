"""The helpers of `envspec validate`: they find the specs in folders or in a commit, and gather their diagnostics.

The validation itself is in `frontend.document`. Nothing here imports an array library or runs the user's code.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from envspec.errors import EnvspecError
from envspec.frontend import document
from envspec.frontend.merging import read_chain
from envspec.frontend.places import keys_of
from envspec.frontend.reader import MAX_BYTES
from envspec.sections.table import Spec
from envspec.spec.diagnostics import Code, Diagnostic, SpecError, diagnose
from envspec.spec.nodes import Place

_YAML = (".yaml", ".yml")


def validate_paths(paths: list[Path]) -> tuple[list[Diagnostic], int]:
    """Validate specs without running any code that they name.

    Args:
        paths: Specs, or folders to search for them.

    Returns:
        The diagnostics, each once, and the number of specs.
    """
    found: set[Diagnostic] = set()
    results: dict[str, tuple[list[Diagnostic], list[Path]]] = {}
    for path in paths:
        files = list(_specs_in(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 - it raises for no name
        if not files:
            found.add(diagnose(Code.UNREADABLE, Place(str(path)), "this folder holds no specs", "check the path"))
        results |= {os.path.realpath(file): document.validate(file) for file in files}
    # A file that another extends may be a fragment, so it is judged as a part of that one.
    parents = {os.path.realpath(parent) for _, extended in results.values() for parent in extended}
    for file, (diagnostics, _) in results.items():
        is_fragment = file in parents and any(d.code == Code.MISSING_KEY and d.path in ("", "env") for d in diagnostics)
        if not is_fragment:
            found.update(diagnostics)
    return sorted(found), len(results)


def affected_specs(changed: list[Path]) -> list[Path]:
    """Find the specs that a commit can have broken.

    Args:
        changed: The files that the commit changes.

    Returns:
        Those of them that are specs, and every spec of the git repository that extends one of them.

    Raises:
        EnvspecError: If git cannot list the files of the current folder.
    """
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, capture_output=True)
    if listed.returncode:
        cause = listed.stderr.decode(errors="replace").strip()
        raise EnvspecError(f"--changed needs git to list the files here ({cause}); without git, validate the folder")
    targets = set(map(os.path.realpath, changed))
    files = (Path(os.fsdecode(name)) for name in listed.stdout.split(b"\0"))
    children = [file for file in files if file.suffix.lower() in (*_YAML, ".json") and targets & _ancestors(file)]
    return [file for file in changed if file.suffix.lower() != ".json" or _is_json_spec(file)] + children


def _ancestors(file: Path) -> set[str]:
    """The files that `file` extends, directly or not."""
    if b"extends" not in _content(file).replace(b"\0", b""):  # most files need no parsing; UTF-16 has the zeros
        return set()
    try:
        return set(map(os.path.realpath, read_chain(file)[2][1:]))
    except SpecError:  # it may be another tool's file; a spec is judged when it is among the changed files
        return set()


def _specs_in(folder: Path) -> Iterator[Path]:
    """Yield the specs under a folder, leaving out hidden files and virtual environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and not Path(parent, name, "pyvenv.cfg").exists()
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in _YAML or (path.suffix.lower() == ".json" and _is_json_spec(path)):
                yield path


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
