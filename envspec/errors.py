"""The base class of every error that is the user's to fix, and the helpers that word such errors throughout envspec."""

import difflib
import traceback
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

_HERE = str(Path(__file__).parent)


class EnvspecError(ValueError):
    """A mistake in a spec, a file or a call. The message names the place, the cause and the fix."""


class ChangedSinceTraining(UserWarning):
    """A policy meets a spec that it fits, but whose gains, limits or hidden terms are not those of its training."""


def require_whole(name: str, value: object, least: int, bits: int = 31) -> None:
    """Refuse a value that is not a whole number from `least` to below 2^`bits`. The message calls it `name`."""
    if not isinstance(value, Integral) or not least <= int(value) < 2**bits:
        raise EnvspecError(f"{name} must be a whole number, at least {least} and below 2^{bits}; got {value!r}")


def describe_failure(error: Exception) -> str:
    """Put an exception into one line, with the last place in its traceback that is the user's own, or else the last."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    place = "".join(f" ({frame.filename}:{frame.lineno})" for frame in (own or frames)[-1:])
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}{place}"


def cause_of(error: Exception) -> str:
    """Word any exception for a message. One of envspec's own says all that is needed."""
    return str(error) if isinstance(error, EnvspecError) else describe_failure(error)


def is_envspecs_own(error: Exception) -> bool:
    """Whether an exception's traceback passes only through envspec, NumPy and generated code, and not the user's."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return all(file.startswith((_HERE, "<")) or "numpy" in Path(file).parts for file in files)


def _is_users(file: str) -> bool:
    return "-packages" not in file and not file.startswith(("<", _HERE)) and not file.endswith(".pyx")


def closest(name: str, known: Iterable[str]) -> str | None:
    """Guess which of the known names a misspelt one was meant to be, if any is close."""
    known = list(known)
    matches = difflib.get_close_matches(name[:100], known, n=1)
    matches = matches or difflib.get_close_matches(name[:100].lower(), known, n=1)
    return matches[0] if matches else None


def listing(names: Iterable[object], most: int = 20) -> str:
    """Join names for a message, as in "a, b and 3 more", or "none"."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most]) or "none"
    if len(texts) > most:
        return f"{shown} and {len(texts) - most} more"
    return shown


def suggest(name: str, known: Iterable[str], noun: str = "names", most: int = 30) -> str:
    """Write the hint for a name that does not exist: the closest one, and those that do. `noun` is a plural."""
    known = list(known)
    hint = f"the {noun} here are: {listing(known, most)}"
    guess = closest(name, known)
    return f"did you mean {guess!r}? {hint}" if guess else hint
