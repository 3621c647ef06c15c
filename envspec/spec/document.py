"""A file to a `Document`: the front end's result."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envspec.spec import ranges, rules
from envspec.spec.diagnostics import Code, Diagnostic, Findings, Mistake, SpecError
from envspec.spec.explain import explain
from envspec.spec.fields import dump
from envspec.spec.lineage import BUILT_IN, derive_variants
from envspec.spec.merging import read_chain
from envspec.spec.models import Spec
from envspec.spec.nodes import KeyPath, Node, Place
from envspec.spec.places import is_keyword, keys_at
from envspec.spec.variants import Variant, training_variant

_NAMED_SECTIONS = ("randomize", "pushes", "observations", "metrics", "eval")
_STAND_INS = {"version": 1, "name": "spec", "env": {"kind": "gymnasium", "id": ""}}
# The mistakes that can follow from a part of the spec having been set aside.
_KNOCK_ON = {Code.UNKNOWN_NAME, Code.NOT_HELD_OUT, Code.TOO_FEW_TASKS}


@dataclass(frozen=True, eq=False)
class Document:
    spec: Spec
    training: Variant
    variants: dict[str, Variant]
    root: Node  # positions, for the mistakes that binding finds
    folders: tuple[Path, ...]  # where the spec's modules are looked for first
    warnings: list[Diagnostic]

    @property
    def data(self) -> dict[str, Any]:
        """The merged spec as plain data, for `from_data`."""
        return dump(self.spec)


def read(path: Path) -> Document:
    root, found, files = read_chain(path)
    return _document(Findings(root, found), tuple(dict.fromkeys(file.absolute().parent for file in files)))


def from_data(data: dict[str, Any], file: Path, folder: Path) -> Document:
    return _document(Findings(Node.of(data, Place(str(file)))), (folder,))


def validate(path: Path) -> tuple[list[Diagnostic], list[Path]]:
    """All that the files alone show, and the files that `path` extends."""
    try:
        root, found, files = read_chain(path)
    except SpecError as error:
        return error.diagnostics, []
    findings = Findings(root, found)
    if result := _analyse(findings):
        ranges.foresee(result[1], result[2].values(), findings)
    return findings.diagnostics, files[1:]


def _document(findings: Findings, folders: tuple[Path, ...]) -> Document:
    result = _analyse(findings)
    findings.raise_errors()
    assert result
    return Document(*result, findings.root, folders, findings.diagnostics)


def _analyse(findings: Findings) -> tuple[Spec, Variant, dict[str, Variant]] | None:
    try:
        spec, rule_findings = Spec.model_validate(findings.root.plain()), findings
    except ValidationError as error:
        mistakes = explain(error, Spec)
        outdated = [mistake for mistake in mistakes if mistake.code == Code.VERSION]
        for mistake in outdated or mistakes:
            findings.add(mistake)
        if outdated:
            return None
        # Set the faulty parts aside, so that the rest's mistakes are found in the same run.
        faulty = {_part(findings.root, detail["loc"]) for detail in error.errors(include_url=False)}
        spec, rule_findings = _sound_rest(findings.root, faulty), _WithoutKnockOns(findings, faulty)
    rules.check_spec(spec, rule_findings)
    training = training_variant(spec, rule_findings)
    variants = derive_variants(spec, training, rule_findings)
    ranges.check_noise([training, *variants.values()], rule_findings)
    for variant in variants.values():
        if variant.held_out:
            ranges.check_held_out(training, variant, rule_findings)
    return spec, training, variants


def _part(root: Node, path: KeyPath) -> KeyPath:
    """The term, group, variant or section that holds `path`."""
    found = root.descend(path)[1]
    if found[:1] == ("observations",) and len(found) > 3 and found[2] == "terms":
        return found[:4]
    return found[:2] if found and found[0] in _NAMED_SECTIONS else path[:1]


def _sound_rest(root: Node, faulty: set[KeyPath]) -> Spec:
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
        self._lost_terms = any(path[0] in ("randomize", "pushes", "observations") for path in faulty)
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
        if mistake.code == Code.UNKNOWN_NAME:
            named = set(re.findall(r"'([^']*)'", mistake.message))
            return bool(named & self._lost_names) or (self._lost_nameless and path[2:3] == ("observations",))
        return mistake.code in _KNOCK_ON and (self._lost_terms or self._lost_built_in)
