"""The little language of `from:`."""

import re
from typing import NamedTuple

from pydantic import AfterValidator

from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import IMPORT_PATH

SELECTABLE = ("joint.position", "joint.velocity", "sensor")
FUNCTION = "module:function"
_BARE = ("obs", "action", "reward", "done", "time", *SELECTABLE)
_KEYED = ("obs.KEY", "info.KEY", "param.TERM", "group.NAME", "env.METHOD")
_INDEXED = re.compile(r"([^\[\]]+)(?:\[ *(-?[0-9]{1,9})? *(:)? *(-?[0-9]{1,9})? *\])?")


class Reference(NamedTuple):
    form: str  # as the docs write it: "obs", "info.KEY", "module:function"
    name: str  # without the index
    span: slice | None

    @property
    def key(self) -> str:
        return self.name.partition(".")[2]


def parse(text: str) -> Reference:
    match = _INDEXED.fullmatch(text.strip())
    if not match or ("[" in text and not match[3] and (not match[2] or match[4])):
        raise Mistake(Code.BAD_VALUE, f"cannot read the index of {text!r}", "write [start:stop] or [index], at the end")
    name, colon = match[1], match[3]
    start, stop = (None if end is None else int(end) for end in (match[2], match[4]))
    index = slice(start, stop) if colon else None if start is None else slice(start, start + 1 or None)
    head, _, key = name.partition(".")
    keyed = next((form for form in _KEYED if key and form.startswith(f"{head}.")), "")
    return Reference(FUNCTION if IMPORT_PATH.fullmatch(name) else name if name in _BARE else keyed, name, index)


def _one_of(*forms: str) -> AfterValidator:
    def validate(text: str) -> str:
        if parse(text).form not in forms:
            raise Mistake(Code.UNKNOWN_NAME, f"{text!r} is not a source here", suggest(text, forms, "sources"))
        return text

    return AfterValidator(validate)


TermSource = _one_of(*_BARE, "obs.KEY", "info.KEY", "param.TERM", "group.NAME", FUNCTION)
MaskSource = _one_of("info.KEY", "obs.KEY", "env.METHOD", FUNCTION)
MetricSource = _one_of("obs", "obs.KEY", "info.KEY", "reward", FUNCTION)
