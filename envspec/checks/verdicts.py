"""What a check finds, in the forms in which it is raised, printed and returned."""

from typing import Literal, NamedTuple

from envspec.errors import EnvspecError
from envspec.spec.diagnostics import printable


class Verdict(NamedTuple):
    """The result of one check. `subject` is the setting that it has judged, or "", and `hint` the fix for a failure.

    "acknowledged" is for a term whose effect was not seen, and which the spec marks as `rare`; or for an impossible
    start that `env.allow_starts` lists.
    """

    check: str
    subject: str
    status: Literal["pass", "fail", "acknowledged"]
    message: str
    hint: str = ""

    def __str__(self) -> str:
        text = f"{self.status:4}  {title_of(self)}: {printable(self.message)}"
        if self.hint:
            text += f"\n      hint: {printable(self.hint)}"
        return text


def title_of(verdict: Verdict) -> str:
    """Name a verdict by its check and its subject, safely for a terminal."""
    return printable(" ".join(filter(None, (verdict.check, verdict.subject))))


class Failure(Exception):
    """Raised by a check that has found a fault. It is `acknowledged` if the spec says that this is to be expected."""

    def __init__(self, message: str, hint: str, acknowledged: bool = False) -> None:
        super().__init__(message)
        self.hint = hint
        self.acknowledged = acknowledged


class CheckError(EnvspecError):
    """Some checks failed. `verdicts` holds those of all the checks."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        super().__init__(verdicts)
        self.verdicts = verdicts

    def __str__(self) -> str:
        return "\n".join(str(verdict) for verdict in self.verdicts if verdict.status == "fail")
