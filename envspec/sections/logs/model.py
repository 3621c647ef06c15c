"""The keys of `logs`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainValidator

from envspec.kinds.table import MODEL_KIND
from envspec.sections.base.model import Section
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import Model, Name, doc, shown
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

NAME = "{}"
"""Stands for an element's name in that of a column."""


def _columns(value: object) -> dict[str, str]:
    by_name: dict[str, Any] = value if isinstance(value, dict) and value else {"*": value}
    for name, column in by_name.items():
        if not (isinstance(column, str) and column.strip()):
            hint = f'write a pattern in quotes, such as "pos_{NAME}", or map names to columns'
            path = (name,) if by_name is value else ()
            raise Mistake(Code.WRONG_TYPE, f"expected the name of a column, found {shown(column)}", hint, path)
    return by_name


Columns = Annotated[dict[str, str], PlainValidator(_columns, json_schema_input_type=str | dict[str, str | None])]


class Logs(Model):
    """The columns of a real robot's logs, for `envspec fit`. They change nothing in training."""

    time: Name = doc("The column of the time, in seconds.", "time")
    control: Columns = doc('What each actuator was sent: columns by name or glob, or a pattern such as "u_{}".', ...)
    position: Columns = doc("What each hinge and slide read, in radians or metres: in the same two forms.", ...)


class LogsSection(Section[None]):
    """Declares `logs`."""

    key = "logs"
    binding = "envspec.sections.logs.binding:BoundLogs"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        if spec.logs and spec.env.kind != MODEL_KIND:
            message = f"only `kind: {MODEL_KIND}` can be given the states and the controls of a log"
            hint = "fit a spec of that kind on the env's model, and copy its terms"
            findings.add(Mistake(Code.UNSUPPORTED, message, hint, on_key=True), (self.key,))
