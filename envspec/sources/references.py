"""Parses the value of `from:`, which says where a term, a signal, a metric or an action mask gets its values.

A reference is a source with an optional index, such as `obs[0:3]`, `info.goal` or `my_module:function`. The spec's
models check it with the validators at the end of this module, and the compiler calls `parse` to bind it to the env.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import AfterValidator

from envspec.errors import suggest
from envspec.sources.table import SOURCES
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import IMPORT_PATH

DECLARED_IN = {
    "param.TERM": ("randomize", "randomize term"),
    "push.NAME": ("pushes", "push"),
    "command.NAME": ("commands", "command"),
    "signal.NAME": ("signals", "signal"),
    "group.NAME": ("observations", "group"),
}
"""The sources that name a part of the spec, each with the key of its section, and with what messages call it."""
FUNCTION = "module:function"
_BARE = ("obs", "action", "reward", "done", "time", *SOURCES)
_KEYED = ("obs.KEY", "info.KEY", *DECLARED_IN, "env.METHOD")
_FROM_AN_ENVS_CODE = ("obs.KEY", "info.KEY", "env.METHOD")
_MASK_FORMS = ("info.KEY", "obs.KEY", "env.METHOD", FUNCTION)
_INDEXED = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_END = re.compile(r"(-?[0-9]{1,9})?")


class Reference(NamedTuple):
    """A parsed `from:`.

    Attributes:
        form: The kind of source as the docs write it, such as "obs", "info.KEY" or "module:function". It is empty for
            an unknown source.
        name: The text without its index.
        span: The index as a slice, even if it is a single number, or None if there is no index.
    """

    form: str
    name: str
    span: slice | None

    @property
    def key(self) -> str:
        """The part of the name after its first dot, such as "goal" in `info.goal`."""
        return self.name.partition(".")[2]


@lru_cache(1024)
def parse(text: str) -> Reference:
    """Split a reference into its source and its index. Whether the source exists is not checked here."""
    match = _INDEXED.fullmatch(text.strip())
    if match and match[2] is None:
        return Reference(_form_of(match[1]), match[1], None)

    ends = [end.strip(" ") for end in match[2].split(":")] if match else [""]
    if not match or ends == [""] or len(ends) > 3 or not all(map(_END.fullmatch, ends)):
        hint = "write [index], [start:stop] or [start:stop:step], at the end"
        raise Mistake(Code.BAD_VALUE, f"cannot read the index of {text!r}", hint)
    if len(ends) == 1:
        index = int(ends[0])
        span = slice(index, index + 1 or None)
    else:
        span = slice(*(int(end) if end else None for end in ends))
    if span.step == 0:
        raise Mistake(Code.BAD_VALUE, "a slice cannot have a step of 0", "leave the step out")
    return Reference(_form_of(match[1]), match[1], span)


def _form_of(name: str) -> str:
    if IMPORT_PATH.fullmatch(name):
        return FUNCTION
    if name in _BARE:
        return name
    head, _, key = name.partition(".")
    return next((form for form in _KEYED if key and form.startswith(f"{head}.")), "")


class UnknownSource(Mistake):
    """A `from` that is none of the forms that its place takes. It is found before the env's kind is known."""

    def __init__(self, text: str, forms: Sequence[str]) -> None:
        hint = "remove it, as the kind mujoco has no source for this"
        if forms:
            hint = suggest(text, forms, "sources", most=len(forms))
        if parse(text).form in _BARE and "signal.NAME" in forms:
            hint = f"make a signal of it, as in `signals: {{NAME: {{from: {parse(text).name}}}}}`, and read signal.NAME"
        super().__init__(Code.UNKNOWN_NAME, f"{text!r} is not a source here", hint)
        self._text = text
        self._forms = forms

    def for_bare_model(self) -> Mistake:
        """Offer only the sources that need no env's code."""
        if self._forms == _MASK_FORMS:  # its actions are not discrete
            return UnknownSource(self._text, [])
        return UnknownSource(self._text, [form for form in self._forms if form not in _FROM_AN_ENVS_CODE])


def _one_of(*forms: str) -> AfterValidator:
    def validate(text: str) -> str:
        if parse(text).form not in forms:
            raise UnknownSource(text, forms)
        return text

    return AfterValidator(validate)


TermSource = _one_of(*_BARE, "obs.KEY", "info.KEY", *DECLARED_IN, FUNCTION)
SignalSource = _one_of(
    *_BARE, "obs.KEY", "info.KEY", "param.TERM", "push.NAME", "command.NAME", "signal.NAME", FUNCTION
)
MaskSource = _one_of(*_MASK_FORMS)
MetricSource = _one_of("obs", "obs.KEY", "info.KEY", "reward", "signal.NAME", "command.NAME", FUNCTION)
