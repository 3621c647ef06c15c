"""The front end's entry point: it reads a spec, validates it, and derives its variants, all without the env.

It reports as many mistakes as it can in one run. The parts that Pydantic refuses are set aside, and the rules are then
checked on the rest.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from pydantic import ValidationError

from envspec.frontend import rules
from envspec.frontend.explain import explain
from envspec.frontend.held_out import held_out_candidates, not_held_out
from envspec.frontend.lineage import BUILT_IN, derive_variants, training_variant
from envspec.frontend.merging import read_chain
from envspec.frontend.overrides import read_overrides, with_overrides
from envspec.frontend.places import is_keyword, keys_at
from envspec.sections.base.terms import TermSection
from envspec.sections.table import SECTIONS, Spec
from envspec.spec.diagnostics import Code, Diagnostic, Findings, Mistake, SpecError
from envspec.spec.fields import dump
from envspec.spec.nodes import KeyPath, Node, Place
from envspec.spec.packages import PACKAGE_SCHEME
from envspec.spec.variants import Variant
from envspec.spec.written_orders import in_real_order

# The top-level keys that map names to entries, of which one can be set aside without the others.
_NAMED_SECTIONS = [key for key, field in Spec.model_fields.items() if get_origin(field.annotation) is dict]
_SECTIONS_OF_TERMS = ["observations", *(key for key, section in SECTIONS.items() if isinstance(section, TermSection))]
_STAND_INS = {"version": 1, "name": "spec", "env": {"kind": "gymnasium", "id": ""}}
# The mistakes that can follow from a part of the spec having been set aside.
_KNOCK_ON = {Code.UNKNOWN_NAME, Code.NOT_HELD_OUT, Code.TOO_FEW_TASKS}


@dataclass(frozen=True, eq=False)
class Document:
    """A spec without mistakes, as far as that can be told without its env.

    Attributes:
        spec: The validated keys, with all that the spec extends merged in.
        training: The settings of training.
        variants: The settings of each eval variant, by name.
        root: The merged text with its positions, for the mistakes that binding finds.
        folders: Where the modules that the spec names are looked for first.
        warnings: What was found, and is no error.
        overrides: The values that the caller has given by path. They are merged into `spec` already.
        model_file: The file that `env.model` names by a path, which is relative to the file that gives it.
    """

    spec: Spec
    training: Variant
    variants: dict[str, Variant]
    root: Node
    folders: tuple[Path, ...]
    warnings: list[Diagnostic]
    overrides: dict[str, object]
    model_file: Path | None = None

    @property
    def data(self) -> dict[str, Any]:
        """The merged spec as plain data, which a lock file stores for `from_data`."""
        return dump(self.spec)


class _Analysis(NamedTuple):
    spec: Spec
    training: Variant
    variants: dict[str, Variant]


def read(spec: Path | Mapping[str, object], overrides: Mapping[str, object] | None = None) -> Document:
    """Read a spec.

    Args:
        spec: The spec's file, or its data.
        overrides: Values by their paths, which are merged last.

    Returns:
        The spec with its variants.

    Raises:
        SpecError: With every mistake that was found.
    """
    root, found, files = read_chain(spec)
    given = read_overrides({} if overrides is None else overrides)
    folders = tuple(dict.fromkeys(file.absolute().parent for file in files))
    document = _document(Findings(with_overrides(root, given), found, given), folders)
    return _with_model_file(replace(document, overrides={key: value.plain() for key, value in given.items()}), files)


def from_data(data: dict[str, Any], file: Path, folder: Path) -> Document:
    """Read a spec that a lock file has stored.

    Args:
        data: What `Document.data` gave.
        file: The file that diagnostics are to name.
        folder: Where the modules that the spec names are looked for first.

    Returns:
        The spec with its variants.

    Raises:
        SpecError: With every mistake that was found.
    """
    document = _document(Findings(Node.of(data, Place(str(file)))), (folder,))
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
    """Find all that the files alone show, with the mistakes that would otherwise wait until the env is bound.

    Args:
        path: The spec's file.

    Returns:
        The errors and warnings, and the files that the spec extends.
    """
    try:
        root, found, files = read_chain(path)
    except SpecError as error:
        return error.diagnostics, []
    findings = Findings(root, found)
    analysis = _analyse(findings)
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
    analysis = _analyse(findings)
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


def _analyse(findings: Findings) -> _Analysis | None:
    """None if the spec is of an unknown version, as nothing else can then be said of it."""
    try:
        spec = Spec.model_validate(findings.root.plain())
        rule_findings = findings
    except ValidationError as error:
        kind, _ = findings.root.descend(("env", "kind"))
        mistakes = explain(error, Spec, is_bare_model=kind.value == "mujoco")
        outdated = [mistake for mistake in mistakes if mistake.code == Code.VERSION]
        for mistake in outdated or mistakes:
            findings.add(mistake)
        if outdated:
            return None
        faulty = {_part(findings.root, detail["loc"]) for detail in error.errors(include_url=False)}
        spec = _sound_rest(findings.root, faulty)
        rule_findings = _WithoutKnockOns(findings, faulty)
    training = training_variant(spec, rule_findings)
    with rule_findings.at("tasks"):
        rules.check_tasks(spec, training)
    variants = derive_variants(spec, training, rule_findings)
    rules.warn_of_constant_noise([training, *variants.values()], rule_findings)
    for variant in variants.values():
        if variant.held_out and variant.opponent == training.opponent and not held_out_candidates(training, variant):
            rule_findings.add(not_held_out(variant, "every term overlaps its range in training"))
    return _Analysis(spec, training, variants)


def _part(root: Node, path: KeyPath) -> KeyPath:
    """The term, group, variant or section that holds `path`."""
    found = root.descend(path)[1]
    if found[:1] == ("observations",) and len(found) > 3 and found[2] == "terms":
        return found[:4]
    return found[:2] if found and found[0] in _NAMED_SECTIONS else path[:1]


def _sound_rest(root: Node, faulty: set[KeyPath]) -> Spec:
    """The spec without its faulty parts. A faulty observation term gets a stand-in, so the others keep their places."""
    data = root.plain()
    for path in sorted(faulty, key=len, reverse=True):
        parent = data
        for key in path[:-1]:
            parent = parent[key]
        if isinstance(parent, list):
            parent[path[-1]] = {"name": f"({path[-1]})", "from": "time"}  # type: ignore[index]
        else:
            parent.pop(path[-1], None)
    return Spec.model_validate(_STAND_INS | data)


class _WithoutKnockOns(Findings):
    """Passes on the mistakes that do not merely follow from a part having been set aside."""

    def __init__(self, findings: Findings, faulty: set[KeyPath]) -> None:
        super().__init__(findings.root)
        self._findings = findings
        sections = {path[0] if path[0] in keys_at(Spec, ()) else "unknown" for path in faulty if len(path) == 1}
        self._lost_section = bool(sections & {"unknown", "tasks", *_NAMED_SECTIONS})
        self._lost_env = "env" in sections
        self._lost_terms = any(path[0] in _SECTIONS_OF_TERMS for path in faulty)
        self._lost_built_in = any(("eval", name) in faulty for name in BUILT_IN)
        names = [findings.root.descend((*path, "name") if len(path) == 4 else ())[0].value for path in faulty]
        self._lost_names = {path[1] for path in faulty if len(path) == 2} | {n for n in names if isinstance(n, str)}
        self._lost_nameless = any(
            len(path) == 4 and not isinstance(n, str) for path, n in zip(faulty, names, strict=True)
        )

    def add(self, mistake: Mistake, under: KeyPath = ()) -> None:
        if not self._is_knock_on(mistake, (*under, *mistake.path)):
            self._findings.add(mistake, under)

    def _is_knock_on(self, mistake: Mistake, path: KeyPath) -> bool:
        if self._lost_section and (mistake.code in _KNOCK_ON or is_keyword(path, "per", "split")):
            return True
        if self._lost_env and mistake.message.startswith("only `kind:"):  # the stand-in has another kind
            return True
        if mistake.code == Code.UNKNOWN_NAME:
            named = set(re.findall(r"'([^']*)'", mistake.message))
            return bool(named & self._lost_names) or (self._lost_nameless and path[2:3] == ("observations",))
        return mistake.code in _KNOCK_ON and (self._lost_terms or self._lost_built_in)
