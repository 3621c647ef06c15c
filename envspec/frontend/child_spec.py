"""Writes a spec that has been read as a file that extends the spec's own files, and has only what differs from them."""

from contextlib import suppress
from pathlib import Path

from envspec.frontend.document import Document
from envspec.frontend.file_paths import path_from, relative_to, relative_to_spec
from envspec.frontend.merging import merge, read_chain
from envspec.frontend.yaml_text import as_written, yaml_text
from envspec.spec.diagnostics import SpecError
from envspec.spec.nodes import KeyPath, Node

_MODEL = ("env", "model")


def child_text(document: Document, folder: Path) -> str:
    """Spell a document for a file in `folder`. If it has no files, or they can no longer be read, it is written out."""
    wanted = document.root_in(folder)
    with suppress(SpecError):
        root, _, files = read_chain({"extends": list(document.files)})
        inherited = relative_to(relative_to_spec(root, files), Path.cwd(), folder)
        if document.model_file and root.descend(_MODEL)[0].value == document.spec.env.model:
            inherited = inherited.replaced(_MODEL, wanted.descend(_MODEL)[0])
        parents = [path_from(folder, file) for file in document.files]
        extends = {"extends": parents[0] if len(parents) == 1 else parents} if parents else {}
        return yaml_text(extends | as_written(_difference(inherited, wanted, ())))
    return yaml_text(as_written(wanted))


def _difference(old: Node, new: Node, path: KeyPath) -> Node:
    """Find the least that gives `new` if it is merged over `old`. Some mappings merge, and some are replaced whole."""
    if not (isinstance(old.value, dict) and isinstance(new.value, dict)):
        return new
    removed = {key: node._replace(value=None) for key, node in old.value.items() if key not in new.value}
    changed = {}
    for key, node in new.value.items():
        if key not in old.value:
            changed[key] = node
        elif node.plain() != old.value[key].plain():
            changed[key] = _difference(old.value[key], node, (*path, key))

    for entries in (changed | removed, changed, new.value | removed):
        if merge(old, new._replace(value=entries), path).plain() == new.plain():
            return new._replace(value=entries)
    return new
