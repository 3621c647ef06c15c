"""Whole-file writes, versioned JSON, and the templates."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envspec.errors import EnvspecError

PathLike = str | os.PathLike[str]


def write_whole(files: Mapping[Path, str | bytes]) -> None:
    """Replace files only once all of them are written, so an interruption leaves each as it was or complete."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise EnvspecError(f"cannot write {path}: {error.strerror}; choose another place") from None
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def json_text(data: Any) -> str:
    return json.dumps(data, indent=1, sort_keys=True) + "\n"


def parse_record(content: bytes, kind: str, newest: int, origin: PathLike) -> dict[str, Any]:
    """A stored JSON record, once it is known to be of this kind and of a version that can be read."""
    try:
        data = json.loads(content)
    except ValueError:
        data = None
    if not isinstance(data, dict) or data.get("format") != f"envspec-{kind}":
        raise EnvspecError(f"{origin} is not an envspec {kind} file, or it is damaged; check the path")
    if data.get("version") not in range(1, newest + 1):
        raise EnvspecError(f"{origin} has format version {data.get('version')}; upgrade envspec to read it")
    return data


def read_record(path: PathLike, kind: str, newest: int) -> dict[str, Any]:
    try:
        return parse_record(Path(path).read_bytes(), kind, newest, path)
    except OSError as error:
        raise EnvspecError(f"cannot read {path}: {error.strerror}; check the path") from None


def render_template(template: str, /, **values: Any) -> str:
    import jinja2

    here = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([here / "templates", here.parent / "templates"]),  # a wheel's, or a checkout's
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["python"] = ascii
    return environment.get_template(template).render(values)
