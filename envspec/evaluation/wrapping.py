"""Where a line may end within a name, in the figures, on the page and on the terminal alike.

A name stays whole if a line has room for it. Otherwise it is divided into its parts, as `lag/actions.latency=0.02` is
after the slash and the equals sign. A part that is still too long is divided into its words, as `front_left_hip` is.
"""

import re
from collections.abc import Callable, Iterator

from markupsafe import Markup

Ruler = Callable[[str], float]
"""Measures the width of a text."""

_INTERVAL = r"\S+ \[\S+, \S+\]\S*"  # such as 3.1 [2.9, 3.3]
_ASIDE = r"\([^()]*\)\S*"  # such as (held out)
_TOKEN = re.compile(rf"(?:{_INTERVAL}|{_ASIDE}|\S+)\s*|\s+")
_BETWEEN_PARTS = re.compile(r"(?<=[/=\s])(?=\S)|(?<=,)(?=[^\d\s])|(?<=\w)(?=\[)")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_][_:])(?=\w)|(?<=[^\W_][.-])(?=[^\W\d])")
_PLAIN_WORD = re.compile(r"[A-Za-z0-9']*[.,:;%]?\s*")


def pieces(text: str, width: float, ruler: Ruler) -> Iterator[str]:
    """Divide a text at its spaces, and further only where a piece is wider than `width`. A word is never divided."""

    def divided(piece: str, places: list[re.Pattern[str]]) -> Iterator[str]:
        if not places or ruler(piece.rstrip()) <= width:
            yield piece
            return
        for smaller in places[0].split(piece):
            yield from divided(smaller, places[1:])

    for token in _TOKEN.findall(text):
        yield from divided(token, [_BETWEEN_PARTS, _BETWEEN_WORDS])


def filled(parts: list[str], width: float, ruler: Ruler) -> list[str]:
    """Put pieces on as few lines as they need."""
    lines = [""]
    for part in parts:
        if lines[-1] and ruler(lines[-1] + part.rstrip()) > width:
            lines.append("")
        lines[-1] += part
    return [line.rstrip() for line in lines]


def wrapped(text: str, width: float, ruler: Ruler) -> list[str]:
    """Break a text into lines. Only a line with a single word can be wider than `width`."""
    return filled(list(pieces(text, width, ruler)), width, ruler)


def as_html(text: str) -> Markup:
    """Escape a text, and mark it up so that a browser wraps it by the same rules."""
    html = Markup()
    for token in _TOKEN.findall(text):
        if _PLAIN_WORD.fullmatch(token):
            html += token
            continue
        parts = _BETWEEN_PARTS.split(token)
        if len(parts) == 1:
            html += _kept_whole(_BETWEEN_WORDS.split(token))
        else:
            html += _kept_whole([_kept_whole(_BETWEEN_WORDS.split(part)) for part in parts])
    return html


def _kept_whole(parts: list[str]) -> Markup:
    """The span is an inline block, which moves to the next line as a whole. A space at its end would be lost."""
    inner = Markup("<wbr>").join(parts)
    space = " " if inner.endswith(" ") else ""
    return Markup('<span class="whole">{}</span>{}').format(inner.rstrip(), space)
