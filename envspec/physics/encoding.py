"""Refuses a model whose names are not UTF-8, with their place. MuJoCo reads any bytes, and Python then cannot."""

import re
from collections.abc import Iterator
from pathlib import Path

import mujoco

from envspec.spec.diagnostics import Code, Mistake

_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)
_INCLUDED = re.compile(rb"""<(?:include|model)\s[^>]*?\bfile\s*=\s*["']([^"']*)""")


def require_utf8_names(model: mujoco.MjModel, file: Path | None) -> None:
    """Raise a `Mistake` unless Python can read all the names of a model. `file` is where it comes from, if anywhere."""
    for name in model.names.split(b"\0"):
        try:
            name.decode()
        except UnicodeDecodeError as error:
            raise not_utf8(error, file) from None


def not_utf8(error: UnicodeDecodeError, file: Path | None) -> Mistake:
    """Describe the text that could not be read, and find it in the model's file or in one that it includes."""
    text = " ".join(error.object.decode("latin-1").split())
    message = f"the model has text that is not UTF-8: {text!r}"
    for each, content in _xml_files(file):
        try:
            content.decode()
        except UnicodeDecodeError as found:
            line = content.count(b"\n", 0, found.start) + 1
            column = found.start - content.rfind(b"\n", 0, found.start)
            hint = "save that file as UTF-8; MuJoCo ignores the encoding that it declares"
            return Mistake(Code.BAD_VALUE, f"{message}, first at {each}:{line}:{column}", hint)
    return Mistake(Code.BAD_VALUE, message, "save the model's XML, and all that it includes, as UTF-8")


def _xml_files(main: Path | None) -> Iterator[tuple[Path, bytes]]:
    """Each file with its content, in which the comments are blanked, as they may hold anything."""
    if main is None or main.suffix == ".mjb":
        return
    files = [main.resolve()]
    for file in files:  # which grows as includes are found
        content = _COMMENT.sub(lambda comment: re.sub(rb"[^\n]", b" ", comment[0]), file.read_bytes())
        yield file, content
        for name in _INCLUDED.findall(content):
            for folder in (main.parent, file.parent):
                included = (folder / name.decode(errors="replace")).resolve()
                if included.is_file() and included not in files:
                    files.append(included)
