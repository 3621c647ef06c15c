"""The front end's entry point: it reads a spec, validates it, and derives its variants, all without the env."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from envspec.frontend.analysis import analyse
from envspec.frontend.file_paths import path_from, relative_to, relative_to_spec
from envspec.frontend.merging import merge, read_chain
from envspec.frontend.overrides import read_overrides, with_overrides
from envspec.frontend.reader import read_data
from envspec.frontend.runs import module_folders
from envspec.sections.table import SECTIONS, Spec
from envspec.spec.diagnostics import Diagnostic, Findings, SpecError
from envspec.spec.fields import dump
from envspec.spec.nodes import Node, Place
from envspec.spec.packages import PACKAGE_SCHEME
from envspec.spec.variants import Variant
from envspec.spec.written_orders import in_real_order


@dataclass(frozen=True, eq=False)
class Document:
    """A spec without mistakes, as far as that can be told without its env.

    Attributes:
        spec: The validated keys, with all that the spec extends merged in.
        root: The merged text with its positions, for the mistakes that binding finds.
        folders: Where the modules that the spec names are looked for first.
        overrides: The values that the caller has given by path. They are merged into `spec` already.
        model_file: The file that `env.model` names by a path, which is relative to the file that gives it.
        files: Its own file or, if it was given as data, those that it extends. A pickle and a lock keep none.
    """

    spec: Spec
    training: Variant
    variants: dict[str, Variant]
    root: Node
    folders: tuple[Path, ...]
    warnings: list[Diagnostic]
    overrides: dict[str, object]
    model_file: Path | None = None
    files: tuple[Path, ...] = ()

    @property
    def data(self) -> dict[str, Any]:
        """The merged spec as plain data."""
        return dump(self.spec)

    def data_in(self, folder: Path) -> dict[str, Any]:
        """Give `data` as a file in another folder must spell it, so that its paths name the same files."""
        return self._moved(Node.of(self.data, self.root.place), folder).plain()

    def root_in(self, folder: Path) -> Node:
        """Do as `data_in` does for the merged text, which keeps the order in which it is written."""
        return self._moved(self.root, folder)

    def extended_by(self, keys: Mapping[str, object]) -> "Document":
        """Merge some keys over it, as a file that extends it would. They must name no files."""
        root = merge(self.root, read_data(keys, self.root.place), ())
        document = _document(Findings(root), self.folders)
        return replace(document, overrides=self.overrides, model_file=self.model_file, files=self.files)

    def _moved(self, root: Node, folder: Path) -> Node:
        root = relative_to(root, self.folders[0], folder)
        if not self.model_file:
            return root
        return root.replaced(("env", "model"), Node(path_from(folder, self.model_file), root.place))


def read(spec: Path | Mapping[str, object], overrides: Mapping[str, object] | None = None) -> Document:
    """Read a spec from its file or its data, with overrides by path. A `SpecError` has every mistake that was found."""
    root, found, files = read_chain(spec)
    given = read_overrides({} if overrides is None else overrides)
    folders = tuple(dict.fromkeys(folder for file in files for folder in module_folders(file)))
    root = relative_to_spec(with_overrides(root, given), files)
    document = _document(Findings(root, found, given), folders)
    document = replace(document, overrides={key: value.plain() for key, value in given.items()})
    own = files[:1] if isinstance(spec, Path) else reversed(files[1:])
    document = replace(document, files=tuple(file.absolute() for file in own))
    return _with_model_file(document, files)


def from_data(data: dict[str, Any], file: Path, folder: Path) -> Document:
    """Read the `Document.data_in` its folder that a lock `file` has. Modules are looked for in `folder` first."""
    root = relative_to(Node.of(data, Place(str(file))), file.parent, folder)
    document = _document(Findings(root), (folder,))
    return _with_model_file(with_any_order(document), [file])


def with_any_order(document: Document) -> Document:
    """Let a stored spec bind whatever the order in which its mappings are written, which a lock does not keep."""
    return replace(document, root=in_real_order(document.root))


def to_pickled(document: Document) -> dict[str, Any]:
    """Return what a pickle holds: the text with its places, from which all the rest is derived again."""
    return {
        "root": _as_tuples(document.root),
        "folders": [str(folder) for folder in document.folders],
        "warnings": [asdict(warning) for warning in document.warnings],
        "overrides": document.overrides,
        "model_file": document.model_file and str(document.model_file),
    }


def from_pickled(data: dict[str, Any]) -> Document:
    """Undo `to_pickled`."""
    warnings = [Diagnostic(**warning) for warning in data["warnings"]]
    document = _document(Findings(_from_tuples(data["root"]), warnings), tuple(map(Path, data["folders"])))
    model_file = data["model_file"] and Path(data["model_file"])
    return replace(document, overrides=data["overrides"], model_file=model_file)


def validate(path: Path) -> tuple[list[Diagnostic], list[Path]]:
    """Find all that the files alone show, also what `read` leaves to binding, and list the files that are extended."""
    try:
        root, found, files = read_chain(path)
    except SpecError as error:
        return error.diagnostics, []
    findings = Findings(root, found)
    analysis = analyse(findings)
    if analysis:
        for section in SECTIONS.values():
            section.foresee(analysis.training, list(analysis.variants.values()), findings)
    return findings.diagnostics, files[1:]


def _as_tuples(node: Node) -> tuple[Any, ...]:
    """The places of one file share its list of lines, so a pickle has that once."""
    value = node.value
    if isinstance(value, dict):
        value = {key: _as_tuples(child) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_as_tuples(child) for child in value]
    return value, tuple(node.place), node.key_place and tuple(node.key_place)


def _from_tuples(stored: tuple[Any, ...]) -> Node:
    value, place, key_place = stored
    if isinstance(value, dict):
        value = {key: _from_tuples(child) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_from_tuples(child) for child in value]
    return Node(value, Place(*place), key_place and Place(*key_place))


def _document(findings: Findings, folders: tuple[Path, ...]) -> Document:
    analysis = analyse(findings)
    findings.raise_errors()
    assert analysis
    return Document(*analysis, findings.root, folders, findings.diagnostics, {})


def _with_model_file(document: Document, files: list[Path]) -> Document:
    """An override's path is relative to the spec itself."""
    model = document.spec.env.model
    if model is None or model.startswith(PACKAGE_SCHEME):
        return document
    given_in = document.root.descend(("env", "model"))[0].place.file
    file = next((file for file in files if str(file) == given_in), files[0])
    return replace(document, model_file=file.absolute().parent / model)
