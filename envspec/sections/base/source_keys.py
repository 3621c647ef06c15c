"""The rules for a `from` and the keys beside it that need no env."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envspec.errors import listing, suggest
from envspec.kinds.table import MODEL_KIND
from envspec.sources import references
from envspec.sources.keys import OWN_KEYS, SourceKeys, given_keys
from envspec.sources.table import SOURCES
from envspec.spec.calibration import Keyframe
from envspec.spec.diagnostics import Code, Mistake

if TYPE_CHECKING:
    from envspec.sections.table import Spec

_KEYFRAME_SOURCES = ("joint.position", "joint.velocity", "action")


def check_declared(spec: Spec, text: str) -> None:
    """Refuse a `from` that names a part of the spec which is not there."""
    source = references.parse(text)
    if source.form not in references.DECLARED_IN:
        return
    section, noun = references.DECLARED_IN[source.form]
    known = getattr(spec, section)
    if source.key not in known:
        hint = suggest(source.key, known) if known else f"declare it under `{section}`"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {source.key!r}", hint, ("from",))


def check_source_keys(spec: Spec, keys: SourceKeys) -> None:
    """Refuse a term's or a signal's source if it is not there, or cannot go with the keys beside it."""
    check_declared(spec, keys.source)
    form = references.parse(keys.source).form
    given = given_keys(keys)
    if "select" in given and form not in SOURCES:
        message = f"`select` goes only with {listing(SOURCES)}"
        raise Mistake(Code.CONFLICT, message, "use an index, such as obs[0:5]", ("select",), on_key=True)
    for key, sources in OWN_KEYS.items():
        if key in given and form not in sources:
            raise Mistake(Code.CONFLICT, f"`{key}` goes only with {listing(sources)}", "remove it", (key,), on_key=True)
    if isinstance(keys.offset, Keyframe) and _form_behind(spec, keys.source) not in _KEYFRAME_SOURCES:
        message = (
            f"a keyframe has values only for {listing(_KEYFRAME_SOURCES)}, and signals that pass those on as they are"
        )
        raise Mistake(Code.CONFLICT, message, "give numbers", ("offset",))
    if "over" in given:
        _check_over(spec, form)


def passed_on_by(spec: Spec, text: str) -> SourceKeys | None:
    """If a `from` names a signal that passes a source on without an offset or a scale, give that signal's keys."""
    source = references.parse(text)
    signal = spec.signals.get(source.key) if source.form == "signal.NAME" else None
    if isinstance(signal, SourceKeys) and signal.offset == 0 and signal.scale == 1:
        return signal
    return None


def _form_behind(spec: Spec, text: str) -> str:
    for _ in spec.signals:  # and no further, as they may form a cycle
        signal = passed_on_by(spec, text)
        if signal:
            text = signal.source
    return references.parse(text).form


def _check_over(spec: Spec, form: str) -> None:
    if spec.env.kind != MODEL_KIND:
        message = f"`over` needs the physics steps, and an env of the kind {spec.env.kind} takes those by itself"
        raise Mistake(Code.UNSUPPORTED, message, "remove it, or use the kind mujoco", ("over",), on_key=True)
    if form not in (*SOURCES, references.FUNCTION, "obs"):
        message = f"`over` combines physics steps, and {form} has only one value in a policy step"
        hint = "put it on a source that reads MuJoCo, such as joint.torque or a function"
        raise Mistake(Code.CONFLICT, message, hint, ("over",), on_key=True)
