"""Fits text into the figures that `plots` draws.

The names of variants, policies and terms are the user's. They may be long or many, and must stay readable and apart.
All widths are in inches.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Literal

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from envspec.evaluation.wrapping import Ruler, filled, pieces
from envspec.spec.scalars import one_line

LINE_HEIGHT = 0.17
"""Of one line of text, in inches."""

_MOST_LETTERS = 100  # more than fit on any line
_GAP = 0.08  # inches between neighbouring tick labels


def text_width(text: str) -> float:
    """Measure the longest line of a text in the current style's font."""
    font = FontProperties()
    points = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))
    return 1.08 * points / 72  # fitted to pixels, letters come out a little wider than their outlines


def fitted(name: str, width: float, lines: int = 1) -> str:
    """Wrap a name between its words. If that is not enough its middle words go, as long names differ at their ends."""

    @cache
    def ruler(text: str) -> float:
        return text_width(text) if len(text) <= _MOST_LETTERS else math.inf

    name = one_line(str(name))
    whole = filled([_cut(piece, width, ruler) for piece in pieces(name, width, ruler)], width, ruler)
    if len(whole) <= lines:
        return "\n".join(whole)

    # Take words from the two ends in turn, for as long as they fit.
    words = [_cut(word, width, ruler) for word in pieces(name, 0, ruler)]
    best = [_cut(name, width, ruler)]
    for count in range(1, len(words)):
        kept = [*words[: (count + 1) // 2], "…", *words[len(words) - count // 2 :]]
        longer = filled(kept, width, ruler)
        if len(longer) > lines:
            break
        best = longer
    return "\n".join(best)


def _cut(word: str, width: float, ruler: Ruler) -> str:
    """Leave out the middle of a word that is too long for a line of its own."""
    if ruler(word.rstrip()) <= width:
        return word
    shorter = (f"{word[:kept]}…{word[-kept:]}" for kept in range(min(len(word), _MOST_LETTERS) // 2, 0, -1))
    return next((each for each in shorter if ruler(each) <= width), "…")


def all_fitted(names: Sequence[str], width: float, lines: int = 1) -> list[str]:
    """Make several names fit a space each. Those that come out alike are numbered by their place in the list."""
    labels = [fitted(name, width, lines) for name in names]
    counts = Counter(labels)
    return [label if counts[label] == 1 else f"{label} #{index + 1}" for index, label in enumerate(labels)]


def add_legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """Put a legend above the panels, in as many columns as fit. The figure grows taller by what that needs."""
    if not entries:
        return
    width, height = figure.get_size_inches()
    labels = all_fitted([name for name, _ in entries], min(width - 1.1, 3.2))
    columns = max(1, min(len(labels), int(width // (max(map(text_width, labels)) + 0.65))))
    figure.set_size_inches(width, height + 0.2 * math.ceil(len(labels) / columns))

    # Matplotlib leaves out a label that starts with an underscore.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    figure.legend([handle for _, handle in entries], labels, loc="outside upper right", ncols=columns)


def lacks_letters(figure: Figure) -> bool:
    """Say whether Matplotlib's font has no shape for some letter of a figure, as for Chinese."""
    known = get_font(findfont(FontProperties())).get_charmap()
    letters = {letter for text in figure.findobj(Text) for letter in text.get_text()}
    return any(ord(letter) not in known for letter in letters - {"\n"})


def lay_out(figure: Figure) -> None:
    """Freeze a figure's layout, and hide the tick labels that would run into their neighbours."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for plot in figure.axes:
        _thin(plot.xaxis, 0, _GAP * figure.dpi)
        _thin(plot.yaxis, 1, 0)


def _thin(axis: Axis, direction: Literal[0, 1], gap: float) -> None:
    """Hide the labels that come within `gap` pixels of the last one shown. `direction` is 0 for x and 1 for y."""
    low, high = sorted(axis.get_view_interval())
    labels = [label for label in axis.get_ticklabels() if low <= label.get_position()[direction] <= high]
    boxes = [label.get_window_extent().get_points()[:, direction] for label in labels]

    # Each label gets the room of the largest, so that evenly spaced ticks are thinned evenly.
    room = max((end - start for start, end in boxes), default=0) + gap
    last = None
    for label, box in zip(labels, boxes, strict=True):
        if last is None or abs(box.mean() - last) >= room:
            last = box.mean()
        else:
            label.set_visible(False)
