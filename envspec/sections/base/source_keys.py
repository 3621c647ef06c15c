"""The rules for a `from` with its `select` and `offset`, which observation terms and signals share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envspec.errors import listing, suggest
from envspec.spec import references
from envspec.spec.calibration import Keyframe
from envspec.spec.diagnostics import Code, Mistake

if TYPE_CHECKING:
    from envspec.sections.table import Spec

_KEYFRAME_SOURCES = ("joint.position", "joint.velocity", "action")


def check_source(spec: Spec, text: str, select: object = None, offset: object = None) -> None:
    """Check what can be told of a source without the env.

    Args:
        spec: The validated spec.
        text: The value of the `from`.
        select: The value of the `select` beside it.
        offset: The value of the `offset` beside it.

    Raises:
        Mistake: If it names a part of the spec that is not there, or cannot go with the other two.
    """
    source = references.parse(text)
    if source.form in references.DECLARED_IN:
        section, noun = references.DECLARED_IN[source.form]
        if source.key not in (known := getattr(spec, section)):
            hint = suggest(source.key, known) if known else f"declare it under `{section}`"
            raise Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {source.key!r}", hint, ("from",))
    if select and source.form not in references.SELECTABLE:
        message = f"`select` goes only with {listing(references.SELECTABLE)}"
        raise Mistake(Code.CONFLICT, message, "use an index, such as obs[0:5]", ("select",), on_key=True)
    if isinstance(offset, Keyframe) and source.form not in _KEYFRAME_SOURCES:
        message = f"a keyframe has values only for {listing(_KEYFRAME_SOURCES)}"
        raise Mistake(Code.CONFLICT, message, "give numbers", ("offset",))
