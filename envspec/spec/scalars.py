"""Gives YAML scalars their types for `reader`, by the core schema of YAML 1.2.

PyYAML's own rules follow YAML 1.1, in which `no` is a boolean and `1e-3` is text.
"""

import math
import re
import unicodedata

_WORDS: dict[str, bool | float | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **{f"{sign}.{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "Inf", "INF")},
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_BASED = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAGGED_TYPES = {"int": int, "float": float, "bool": bool, "null": type(None)}
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")  # controls, lone surrogates, line and paragraph separators

FLAG_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def resolve(text: str) -> bool | int | float | str | None:
    """Read a scalar without quotes or a tag: the null, boolean or number that it spells, or else the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) else text


def resolve_as(tag: str, text: str) -> bool | int | float | str | None:
    """Read a scalar with a core tag, such as `float`. Raises `ValueError` if the text is not of that type."""
    if tag == "str":
        return text
    value = float(text) if tag == "float" and _FLOAT.fullmatch(text) else resolve(text)
    if type(value) is not _TAGGED_TYPES.get(tag):
        raise ValueError(f"{text!r} is not a value of !!{tag}")
    return value


def one_line(text: str) -> str:
    """Write control characters and line breaks as Python escapes, so that text can label a row or an axis."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _CONTROL_CATEGORIES else c for c in text)
