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
    """Refuse a value that is not a whole number within a range.

    Args:
        name: What the message calls the value, such as "a seed".
        value: The value that the user gave.
        least: The lowest value that is allowed.
        bits: The value must be below 2 to this power.

    Raises:
        EnvspecError: If it is not an integer, or is out of range.
    """
    if not isinstance(value, Integral) or not least <= int(value) < 2**bits:
        raise EnvspecError(f"{name} must be a whole number, at least {least} and below 2^{bits}; got {value!r}")


def describe_failure(error: Exception) -> str:
    """Summarize an exception from the user's code for a message.

    Args:
        error: The exception, with its traceback.

    Returns:
        One line with its type, its text, and the last file and line that are the user's own (or else the very last).
    """
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    place = "".join(f" ({frame.filename}:{frame.lineno})" for frame in (own or frames)[-1:])
    return f"{type(error).__name__}: {' '.join(str(error).split()):.400}{place}"


def is_envspecs_own(error: Exception) -> bool:
    """Tell a failure of envspec from a failure of the user's env.

    Args:
        error: The exception, with its traceback.

    Returns:
        True if the traceback passes only through envspec, NumPy and generated code.
    """
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return all(file.startswith((_HERE, "<")) or "numpy" in Path(file).parts for file in files)


def _is_users(file: str) -> bool:
    return "-packages" not in file and not file.startswith(("<", _HERE)) and not file.endswith(".pyx")


def closest(name: str, known: Iterable[str]) -> str | None:
    """Guess which name a misspelt one was meant to be.

    Args:
        name: The name that the user gave.
        known: The names that exist.

    Returns:
        The most similar of `known`, or None if none is close.
    """
    known = list(known)
    matches = difflib.get_close_matches(name[:100], known, n=1)
    matches = matches or difflib.get_close_matches(name[:100].lower(), known, n=1)
    return matches[0] if matches else None


def listing(names: Iterable[object], most: int = 20) -> str:
    """Join names for a message.

    Args:
        names: The things to list, in order.
        most: How many to show. The rest are only counted.

    Returns:
        Text such as "a, b and 3 more", or "none" if there are no names.
    """
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) or "none") + more


def suggest(name: str, known: Iterable[str], noun: str = "names") -> str:
    """Write the hint for a name that does not exist.

    Args:
        name: The name that the user gave.
        known: The names that exist.
        noun: What the hint calls them, in the plural.

    Returns:
        The closest name, if one is close, and a list of those that exist.
    """
    known = list(known)
    guess = closest(name, known)
    return (f"did you mean {guess!r}? " if guess else "") + f"the {noun} here are: {listing(known, 30)}"
