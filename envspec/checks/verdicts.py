"""What a check says."""

from typing import Literal, NamedTuple

from envspec.errors import EnvspecError
from envspec.spec.diagnostics import printable


class Verdict(NamedTuple):
    check: str
    subject: str
    status: Literal["pass", "fail", "acknowledged"]
    message: str
    hint: str = ""

    def __str__(self) -> str:
        line = f"{self.status:4}  {' '.join(filter(None, (self.check, self.subject)))}: {self.message}"
        return printable(line) + (f"\n      hint: {printable(self.hint)}" if self.hint else "")


class Failure(Exception):
    """Raised by a check, with the cause and the remedy."""

    def __init__(self, message: str, hint: str, acknowledged: bool = False) -> None:
        super().__init__(message)
        self.hint, self.acknowledged = hint, acknowledged


class CheckError(EnvspecError):
    """Some checks failed. `verdicts` holds those of all the checks."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        super().__init__(verdicts)
        self.verdicts = verdicts

    def __str__(self) -> str:
        return "\n".join(str(verdict) for verdict in self.verdicts if verdict.status == "fail")
