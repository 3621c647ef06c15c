"""The base of every error that is the user's to fix."""

import difflib
import traceback
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

_HERE = str(Path(__file__).parent)


class EnvspecError(ValueError):
    """A mistake in a spec, a file or a call. The message names the place, the cause and the fix."""


def require_whole(name: str, value: object, least: int, bits: int = 31) -> None:
    if not isinstance(value, Integral) or not least <= int(value) < 2**bits:
        raise EnvspecError(f"{name} must be a whole number, at least {least} and below 2^{bits}; got {value!r}")


def describe_failure(error: Exception) -> str:
    """An error of the user's code in one line, with the last place in it that is not a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    place = "".join(f" ({frame.filename}:{frame.lineno})" for frame in (own or frames)[-1:])
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}{place}"


def is_envspecs_own(error: Exception) -> bool:
    """Say whether an error arose in envspec's code or NumPy's, without passing through an env or anything else."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return all(file.startswith((_HERE, "<")) or "numpy" in Path(file).parts for file in files)


def _is_users(file: str) -> bool:
    return "-packages" not in file and not file.startswith(("<", _HERE)) and not file.endswith(".pyx")


def closest(name: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(name[:100], known := list(known), n=1)
    matches = matches or difflib.get_close_matches(name[:100].lower(), known, n=1)
    return matches[0] if matches else None


def listing(names: Iterable[object], most: int = 20) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + more


def suggest(name: str, known: Iterable[str], noun: str = "names") -> str:
    """A hint for a name that does not exist: the closest one, and those that do."""
    known = list(known)
    guess = closest(name, known)
    return (f"did you mean {guess!r}? " if guess else "") + f"the {noun} here are: {listing(known)}"
