"""Validates a merged spec and derives its variants, and reports as many mistakes as it can in one run.

The parts that Pydantic refuses are set aside, and the rules are then checked on the rest.
"""

import re
from typing import NamedTuple, get_origin

from pydantic import ValidationError

from envspec.frontend import rules
from envspec.frontend.explain import explain
from envspec.frontend.held_out import held_out_candidates, not_held_out
from envspec.frontend.lineage import BUILT_IN, derive_variants, training_variant
from envspec.frontend.places import is_keyword, keys_at
from envspec.kinds.table import MODEL_KIND
from envspec.sections.base.terms import TermSection
from envspec.sections.scene.model import starting_at_pose
from envspec.sections.table import SECTIONS, Spec
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import KeyPath, Node, dotted
from envspec.spec.variants import Variant

# The top-level keys that map names to entries, of which one can be set aside without the others.
_NAMED_SECTIONS = [key for key, field in Spec.model_fields.items() if get_origin(field.annotation) is dict]
_SECTIONS_OF_TERMS = [
    "observations",
    "signals",
    *(key for key, section in SECTIONS.items() if isinstance(section, TermSection)),
]
_STAND_INS = {"version": 1, "name": "spec", "env": {"kind": "gymnasium", "id": ""}}
# The mistakes that can follow from a part of the spec having been set aside.
_KNOCK_ON = {Code.UNKNOWN_NAME, Code.NOT_HELD_OUT, Code.TOO_FEW_TASKS}


class Analysis(NamedTuple):
    """A spec's validated keys, and the settings of training and of each variant."""

    spec: Spec
    training: Variant
    variants: dict[str, Variant]


def analyse(findings: Findings) -> Analysis | None:
    """None if the spec is of an unknown version, as nothing else can then be said of it."""
    try:
        spec = Spec.model_validate(findings.root.plain())
        rule_findings = findings
    except ValidationError as error:
        kind, _ = findings.root.descend(("env", "kind"))
        mistakes = explain(error, Spec, is_bare_model=kind.value == MODEL_KIND)
        outdated = [mistake for mistake in mistakes if mistake.code == Code.VERSION]
        for mistake in outdated or mistakes:
            findings.add(mistake)
        if outdated:
            return None
        faulty = {_part(findings.root, detail["loc"]) for detail in error.errors(include_url=False)}
        spec = _sound_rest(findings.root, faulty)
        rule_findings = _WithoutKnockOns(findings, faulty)

    spec = starting_at_pose(spec)
    training = training_variant(spec, rule_findings)
    with rule_findings.at("tasks"):
        rules.check_tasks(spec, training)
    variants = derive_variants(spec, training, rule_findings)
    rules.warn_of_constant_noise([training, *variants.values()], rule_findings)
    misspelt = [each.path for each in findings.diagnostics if each.code == Code.UNKNOWN_NAME]
    for variant in variants.values():
        if not variant.held_out or any(path.startswith(f"{dotted(variant.origin)}.") for path in misspelt):
            continue  # the change that is lost may be the one that holds it out
        if variant.opponent == training.opponent and not held_out_candidates(training, variant):
            rule_findings.add(not_held_out(variant, "every term overlaps its range in training"))
    return Analysis(spec, training, variants)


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
        self._lost_section = bool(sections & {"unknown", "tasks", "scene", *_NAMED_SECTIONS})
        self._lost_env = "env" in sections
        self._lost_terms = any(path[0] in _SECTIONS_OF_TERMS for path in faulty)
        self._lost_built_in = any(("eval", name) in faulty for name in BUILT_IN)

        self._lost_names = {path[1] for path in faulty if len(path) == 2}
        self._lost_nameless = False
        for term in (path for path in faulty if len(path) == 4):
            name = findings.root.descend((*term, "name"))[0].value
            if isinstance(name, str):
                self._lost_names.add(name)
            else:
                self._lost_nameless = True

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
