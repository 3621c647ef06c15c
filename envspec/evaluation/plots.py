"""Draws the figures of report.html with Matplotlib. `page` chooses them and supplies their data.

A figure's `measure` is the name of what it shows, such as "return".

Each figure is returned as an SVG image in a data URL, so that the page needs no other file and a user's name cannot
become markup in it.
"""

import base64
import io
import itertools
import math
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from envspec.evaluation.intervals import Estimate
from envspec.evaluation.labels import LINE_HEIGHT, add_legend, all_fitted, fitted, lacks_letters, lay_out, text_width
from envspec.evaluation.measure import Measured
from envspec.evaluation.results import Margin
from envspec.frontend.sweeps import value_label

# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers keep them apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"
_TRAINED = "training range"
_OUTLINE: dict[str, Any] = {"facecolor": (1, 1, 1, 0.1), "edgecolor": COLOURS[1], "linewidth": 2}  # of that range
_WIDTH = 6.0  # inches, as are all sizes here
_MOST_MARKS = 300
_MOST_TICKS = 60
_NO_RESULT = Estimate(math.nan, math.nan, math.nan)
_drawing = threading.RLock()  # Matplotlib's settings and fonts are shared by all threads

Value = str | float | None
Means = dict[str, dict[tuple[int, ...], Estimate]]
"""By curve or panel, then by the point's place in each axis' `values`. A point that failed is absent."""


class Axis(NamedTuple):
    """One axis of a sweep: its values as they are drawn, with None for off, and training's range if there is one."""

    label: str
    values: list[Value]
    trained: tuple[float, float] | None

    @property
    def numbers(self) -> np.ndarray | None:
        """The values as an array if all are finite numbers, and otherwise None."""
        is_numeric = all(type(value) in (int, float) and math.isfinite(float(value or 0)) for value in self.values)
        return np.array(self.values, float) if is_numeric else None

    def ticks(self, width: float) -> tuple[list[int], list[str]]:
        """Choose the indices of the values that get a label, evenly spaced if there are too many, and their labels."""
        places = list(range(0, len(self.values), math.ceil(len(self.values) / _MOST_TICKS)))
        names = ["off" if self.values[i] is None else value_label(self.values[i]) for i in places]
        return places, all_fitted(names, width)


@contextmanager
def style() -> Iterator[None]:
    """Apply the report's Matplotlib settings, for one thread at a time. Make and save each figure in this block."""
    settings = matplotlib.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "0.92",
            "legend.frameon": False,
            "figure.constrained_layout.use": True,
            "text.parse_math": False,
            "text.usetex": False,
            "svg.hashsalt": "envspec",
        }
    )
    with _drawing, settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def variants(rows: dict[str, dict[str, Measured]], policies: list[str], measure: str) -> str:
    """Plot each policy's mean, interval and episodes. `rows` are by label, then by the policies that ran."""
    names = all_fitted(list(rows), 2.5, lines=2)
    figure = Figure((_WIDTH, 0.8 + len(rows) * (0.16 + 0.2 * len(policies))))
    plot = figure.subplots()
    legend = {}
    for index, (policy, colour, marker) in enumerate(_looks(policies)):
        heights = np.arange(len(rows)) + (index - (len(policies) - 1) / 2) * 0.7 / len(policies)
        results = [row.get(policy) for row in rows.values()]
        for height, result in zip(heights, results, strict=True):
            marks = result.values[:_MOST_MARKS] if result else np.zeros(0)
            plot.plot(marks, np.full(len(marks), height), "|", color=colour, alpha=0.16, markersize=9)
        value, low, high = _columns(result.mean if result else _NO_RESULT for result in results)
        bars = plot.errorbar(
            value,
            heights,
            xerr=np.abs([value - low, high - value]),
            fmt=marker,
            color=colour,
            markersize=5,
            capsize=3,
            markeredgecolor=colour,
            markerfacecolor="white",
            zorder=3,
        )
        legend[policy] = bars.lines[0]

    plot.set_yticks(range(len(rows)), names)
    plot.set(xlabel=fitted(measure, 3, lines=2), ylim=(len(rows) - 0.5, -0.5))
    plot.tick_params(axis="y", length=0)
    plot.spines.left.set_visible(False)
    plot.grid(axis="x")
    return finished(figure, _if_several(legend))


def curve(axis: Axis, means: Means, measure: str) -> str:
    """Plot each policy's mean along a sweep of one axis, and shade the range that training covers."""
    figure = Figure((_WIDTH, 2.8))
    numbers = axis.numbers
    plot = figure.subplots()
    x = np.arange(len(axis.values)) if numbers is None else numbers
    lines = {}
    for policy, colour, marker in _looks(means):
        value, low, high = _columns(means[policy].get((index,), _NO_RESULT) for index in range(len(x)))
        plot.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        (lines[policy],) = plot.plot(x, value, marker=marker, markersize=4, color=colour)
    legend = _if_several(lines)

    # Values that span a factor of ten, and crowd at the low end, get a logarithmic axis.
    if numbers is not None and x.min() > 0 and x.max() / x.min() >= 10 and np.median(x) < x.mean() * 0.8:
        plot.set_xscale("log")
        plot.xaxis.set_major_formatter("{x:g}")  # the usual one writes mathematics, which names must not become
        plot.minorticks_off()
    if len(x) <= 12 or numbers is None:
        figure.set_figheight(2.8 + _set_x_ticks(plot, axis, x, _WIDTH - 1))

    if axis.trained and numbers is not None:
        finite = [end for end in axis.trained if np.isfinite(end)]
        low, high = np.clip(axis.trained, min([*x, *finite]), max([*x, *finite]))
        legend.append((_TRAINED, plot.axvspan(low, high, linewidth=3, zorder=0, color="0.9")))
    plot.set(xlabel=fitted(axis.label, _WIDTH - 1, lines=2), ylabel=_mean_of(measure))
    plot.grid(axis="y")
    return finished(figure, legend)


def heat_map(across: Axis, up: Axis, means: Means, measure: str) -> str:
    """Plot the mean over two axes of a sweep, on one scale in all panels, and outline what training covers."""
    columns = min(len(means), 2)
    shape = (len(up.values), len(across.values))
    rows, row_names = up.ticks(1.3)
    titles = all_fitted(list(means), 2.2, lines=3)

    # The cells keep their size, and the figure grows by what the labels need.
    width = 2.4 if columns > 1 else 3.4
    height = 2.6 if up.numbers is not None else max(2.6, len(rows) * LINE_HEIGHT)
    figure = Figure((0.9 + columns * (width + 0.6 + max(map(text_width, row_names))), 1))
    panels = panel_grid(figure, len(means), columns)

    grids = np.full((len(means), *shape), np.nan)
    for grid, points in zip(grids, means.values(), strict=True):
        for (column, row), mean in points.items():
            grid[row, column] = mean.value
    scale = Normalize(np.nanmin(grids), np.nanmax(grids))

    x = _trained_cells(across)
    y = _trained_cells(up)
    for plot, title, grid in zip(panels, titles, grids, strict=True):
        edges = [np.arange(size + 1) - 0.5 for size in shape[::-1]]
        mesh = plot.pcolormesh(*edges, grid, norm=scale, cmap="viridis")
        for (row, column), text in _cell_texts(grid, width).items():
            colour = "black" if scale(float(grid[row, column])) > 0.6 else "white"
            plot.text(column, row, text, ha="center", va="center", color=colour, fontsize=8, zorder=4)
        below = _set_x_ticks(plot, across, np.arange(shape[1]), width)
        plot.set_yticks(rows, row_names)
        plot.set(xlabel=fitted(across.label, width, lines=2), ylabel=fitted(up.label, height, lines=2), title=title)
        plot.tick_params(length=0)
        plot.spines[:].set_visible(False)
        if x and y:
            plot.add_patch(Rectangle((x[0], y[0]), x[1] - x[0], y[1] - y[0], clip_on=False, zorder=3, **_OUTLINE))

    above = LINE_HEIGHT * max(len(title.splitlines()) for title in titles)
    figure.set_figheight((height + 0.7 + below + above) * math.ceil(len(means) / columns))
    aspect = 25 * figure.get_figheight() / 3.3  # a taller figure gets a longer bar, not a wider one
    figure.colorbar(mesh, ax=panels, label=_mean_of(measure), aspect=aspect).outline.set_visible(False)
    return finished(figure, [(_TRAINED, Patch(**_OUTLINE))] if x and y else [])


def _cell_texts(grid: np.ndarray, width: float) -> dict[tuple[int, ...], str]:
    """The value of each cell, or nothing if they do not all fit."""
    if max(grid.shape) > 10:
        return {}
    texts = {}
    for place, value in np.ndenumerate(grid):
        if np.isnan(value):
            continue
        texts[place] = f"{value:.0f}" if 100 <= abs(value) < 1e5 else f"{value:.3g}"
        if text_width(texts[place]) > width / grid.shape[1]:
            return {}
    return texts


def _set_x_ticks(plot: Axes, axis: Axis, positions: np.ndarray, width: float) -> float:
    """Label the values. Words that do not fit side by side stand upright; the result is the height that this adds."""
    places, names = axis.ticks(1.6)
    widest = max(map(text_width, names))
    upright = axis.numbers is None and (widest + 0.1) * len(names) > width  # crowded numbers are thinned instead
    plot.set_xticks(positions[places], names, rotation=90 if upright else 0)
    return widest if upright else 0


def _columns(estimates: Iterable[Estimate]) -> np.ndarray:
    """The values, the low ends and the high ends. An unbounded end becomes NaN, which is not drawn."""
    table = np.array(list(estimates)).T
    return np.where(np.isfinite(table), table, np.nan)


def _trained_cells(axis: Axis) -> tuple[float, float] | None:
    """The edges of the cells whose values training draws; or, if there is none, the range's place between cells."""
    numbers = axis.numbers
    if not axis.trained or numbers is None or axis.trained[1] < numbers[0] or axis.trained[0] > numbers[-1]:
        return None
    inside = np.flatnonzero((axis.trained[0] <= numbers) & (numbers <= axis.trained[1]))
    if len(inside):
        return inside[0] - 0.5, inside[-1] + 0.5
    low, high = np.interp(axis.trained, numbers, range(len(numbers)))
    return low, high


def against_draws(drawn: dict[str, np.ndarray], measured: dict[str, np.ndarray], measure: str) -> str:
    """Plot each policy's episodes against each drawn number, with a panel for each. A NaN is left out."""
    columns = min(len(drawn), 2 if len(drawn) == 4 else 3)
    width = _WIDTH if columns > 1 else 4
    labels = all_fitted(list(drawn), (width - 0.9) / columns - 0.3, lines=3)
    height = 1.65 if columns > 2 else 2.35
    height += LINE_HEIGHT * max(len(label.splitlines()) for label in labels)
    figure = Figure((width, height * math.ceil(len(drawn) / columns)))
    panels = panel_grid(figure, len(drawn), columns, sharey=True)

    legend = {}
    for index, (plot, label, values) in enumerate(zip(panels, labels, drawn.values(), strict=True)):
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        bins = np.array_split(order, min(len(order), int(np.clip(len(order) // 12, 2, 8))))
        for policy, colour, _ in _looks(measured):
            own = measured[policy]
            plot.plot(values[:_MOST_MARKS], own[:_MOST_MARKS], ".", color=colour, alpha=0.3, markeredgewidth=0)
            mean_draws = [values[part].mean() for part in bins]
            means = [own[part].mean() for part in bins]
            (legend[policy],) = plot.plot(mean_draws, means, color=colour)
        plot.set(xlabel=label, ylabel="" if index % columns else fitted(measure, 1.4, lines=3))
    return finished(figure, _if_several(legend))


def by_task(tasks: np.ndarray, measured: dict[str, np.ndarray], measure: str) -> str:
    """Plot each policy's mean on each task that was played. `tasks` has the task of each episode."""
    ids, places, counts = np.unique(tasks, return_inverse=True, return_counts=True)
    figure = Figure((_WIDTH, 2.8))
    legend = {}
    plot = figure.subplots()
    means = np.array([np.bincount(places, values) / counts for values in measured.values()])
    plot.vlines(ids, means.min(axis=0), means.max(axis=0), color="0.75", linewidth=1)
    for values, (policy, colour, marker) in zip(means, _looks(measured), strict=True):
        (legend[policy],) = plot.plot(ids, values, marker, color=colour, markersize=5)
    plot.set(xlabel="task", ylabel=_mean_of(measure), xticks=ids[:: math.ceil(len(ids) / 20)])
    plot.grid(axis="y")
    return finished(figure, _if_several(legend))


def _mean_of(measure: str) -> str:
    return fitted(f"mean {measure}", 2, lines=2)


def _if_several(by_policy: Mapping[str, Artist]) -> list[tuple[str, Artist]]:
    """A single policy needs no entry in the legend."""
    return list(by_policy.items()) if len(by_policy) > 1 else []


def _looks(policies: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Pair each policy with its colour and its marker."""
    return zip(policies, itertools.cycle(COLOURS), itertools.cycle(_MARKERS))


def panel_grid(figure: Figure, count: int, columns: int, sharey: bool = False) -> list[Axes]:
    """Add `count` panels to an empty figure, row by row. The last row may be incomplete."""
    panels = list(figure.subplots(math.ceil(count / columns), columns, squeeze=False, sharey=sharey).flat)
    for spare in panels[count:]:
        spare.remove()
    for plot in panels:  # an offset or a power of ten would be written over the label of so narrow an axis
        plot.ticklabel_format(axis="x", style="plain", useOffset=False)
    return panels[:count]


def finished(figure: Figure, legend: Sequence[tuple[str, Artist]]) -> str:
    """Add a legend of names and artists, lay the figure out, and encode it as a data URL."""
    add_legend(figure, legend)
    lay_out(figure)
    svg = io.BytesIO()
    # Outlines look the same everywhere, but only the browser may have a font for a user's script.
    with matplotlib.rc_context({"svg.fonttype": "none" if lacks_letters(figure) else "path"}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def margin_bars(margins: Sequence[Margin], policies: Sequence[str]) -> str:
    """Plot where each policy holds beside training's range: a row for each path, on an axis that spans the search."""
    by_path: dict[str, list[Margin]] = {}
    for margin in margins:
        by_path.setdefault(margin["path"], []).append(margin)
    colours = dict(zip(policies, itertools.cycle(COLOURS)))
    figure = Figure((_WIDTH, 0.4 + len(by_path) * (0.68 + 0.12 * len(policies))))
    legend = dict[str, Artist]()
    panels = figure.subplots(len(by_path), squeeze=False)[:, 0]

    for plot, name, own in zip(panels, all_fitted(list(by_path), _WIDTH - 0.5), by_path.values(), strict=True):
        # Each policy has a bar where it holds, with a cross at each break.
        least, most = own[0]["searched"]
        for height, margin in zip(range(len(own), 0, -1), own, strict=True):
            low = margin["low"]
            high = margin["high"]
            policy = margin["policy"]
            held = [least if low is None else low, most if high is None else high]
            plot.plot([least, most], [height] * 2, color="0.8", linewidth=1, clip_on=False)
            (bar,) = plot.plot(held, [height] * 2, color=colours[policy], linewidth=6, solid_capstyle="butt")
            legend[str(policy) if len(policies) > 1 else "the policy holds"] = bar
            for end in (low, high):
                if end is not None:
                    plot.plot(end, height, "x", color="black", markersize=7, clip_on=False)

        first, last = own[0]["trained"]
        (trained,) = plot.plot([first, last], [0, 0], color="0.6", linewidth=6, solid_capstyle="butt")
        if last - first < 0.01 * (most - least):  # too short to see as a bar
            plot.plot(first, 0, "s", color="0.6", markersize=6, clip_on=False)

        plot.set(xlim=(least, most), ylim=(-0.8, len(own) + 0.6))
        plot.set_title(name, loc="left", pad=2)
        plot.set_yticks([])
        plot.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        plot.xaxis.set_major_formatter("{x:g}")
        plot.spines.left.set_visible(False)
    return finished(figure, [*legend.items(), (_TRAINED, trained)])
