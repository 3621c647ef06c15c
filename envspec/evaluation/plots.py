"""The report's figures. Each function returns an SVG image as a data URL, in which no name can become markup."""

import base64
import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from envspec.evaluation.results import Estimate, Result

# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers keep them apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"
_TRAINED = {"color": "0.9", "label": "training range"}
_WIDTH = 7.0
_MOST_MARKS = 300

Means = dict[str, dict[tuple[Any, ...], Estimate]]
"""By policy, then by the point of a sweep."""


class Axis(NamedTuple):
    label: str
    values: list[Any]
    trained: tuple[float, float] | None

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)

    @property
    def in_order(self) -> list[Any]:
        return sorted(self.values) if self.is_numeric else self.values

    @property
    def ticks(self) -> list[str]:
        return [
            f"{value:g}" if type(value) in (int, float) else "off" if value is None else str(value)
            for value in self.in_order
        ]


@contextmanager
def style() -> Iterator[None]:
    settings: Any = {
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": "0.92",
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        "text.parse_math": False,
        "svg.hashsalt": "envspec",
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def variants(rows: dict[str, dict[str, Result]]) -> str:
    policies = list(next(iter(rows.values())))
    figure = Figure((_WIDTH, 0.8 + len(rows) * (0.16 + 0.2 * len(policies))))
    plot = figure.subplots()
    for index, (policy, colour, marker) in enumerate(_looks(policies)):
        heights = np.arange(len(rows)) + (index - (len(policies) - 1) / 2) * 0.7 / len(policies)
        results = [row[policy] for row in rows.values()]
        for height, result in zip(heights, results, strict=True):
            returns = result.episodes.returns[:_MOST_MARKS]
            plot.plot(returns, np.full(len(returns), height), "|", color=colour, alpha=0.16, markersize=9)
        value, low, high = np.array([result.mean for result in results]).T
        plot.errorbar(
            value,
            heights,
            xerr=np.abs([value - low, high - value]),
            fmt=marker,
            color=colour,
            label=policy,
            markersize=5,
            capsize=3,
            markeredgecolor=colour,
            markerfacecolor="white",
            zorder=3,
        )
    plot.set_yticks(
        range(len(rows)), [textwrap.shorten(name, 40, placeholder="…") if " " in name else name[:40] for name in rows]
    )
    plot.set(xlabel="return", ylim=(len(rows) - 0.5, -0.5))
    plot.tick_params(axis="y", length=0)
    plot.spines.left.set_visible(False)
    plot.grid(axis="x")
    return _image(figure, plot, len(policies) > 1)


def curve(axis: Axis, means: Means) -> str:
    figure = Figure((_WIDTH, 2.8))
    plot, x = figure.subplots(), np.array(axis.in_order if axis.is_numeric else range(len(axis.values)), float)
    for policy, colour, marker in _looks(means):
        value, low, high = np.array([means[policy][point,] for point in axis.in_order]).T
        plot.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        plot.plot(x, value, marker=marker, markersize=4, color=colour, label=policy if len(means) > 1 else None)
    if axis.is_numeric and x.min() > 0 and x.max() / x.min() >= 10 and np.median(x) < x.mean() * 0.8:
        plot.set_xscale("log")
        plot.minorticks_off()
    if len(x) <= 12 or not axis.is_numeric:
        plot.set_xticks(x, axis.ticks)
    if axis.trained and axis.is_numeric:
        finite = [end for end in axis.trained if np.isfinite(end)]
        low, high = np.clip(axis.trained, min([*x, *finite]), max([*x, *finite]))
        plot.axvspan(low, high, linewidth=3, zorder=0, **_TRAINED)  # type: ignore[arg-type]
    plot.set(xlabel=axis.label, ylabel="mean return")
    plot.grid(axis="y")
    return _image(figure, plot, True)


def heat_map(across: Axis, up: Axis, means: Means) -> str:
    columns = min(len(means), 2)
    figure = Figure((_WIDTH if columns > 1 else 4.8, 3.3 * -(-len(means) // columns)))
    panels = panel_grid(figure, len(means), columns)
    grids = [
        np.array([[points[x, y].value for x in across.in_order] for y in up.in_order]) for points in means.values()
    ]
    for plot, policy, grid in zip(panels, means, grids, strict=True):
        edges = [np.arange(size + 1) - 0.5 for size in grid.shape[::-1]]
        mesh = plot.pcolormesh(*edges, grid, vmin=np.min(grids), vmax=np.max(grids), cmap="viridis")
        for (row, column), value in np.ndenumerate(grid) if max(grid.shape) <= 10 else ():
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
            colour = "black" if mesh.norm(value) > 0.6 else "white"
            plot.text(column, row, text, ha="center", va="center", color=colour, fontsize=8, zorder=4)
        plot.set_xticks(range(len(across.values)), across.ticks)
        plot.set_yticks(range(len(up.values)), up.ticks)
        plot.set(xlabel=across.label, ylabel=up.label, title=policy if len(means) > 1 else "")
        plot.tick_params(length=0)
        plot.spines[:].set_visible(False)
        if (x := _trained_cells(across)) and (y := _trained_cells(up)):
            look: Any = {
                "facecolor": (1, 1, 1, 0.1),
                "edgecolor": COLOURS[1],
                "linewidth": 2,
                "label": _TRAINED["label"],
            }
            plot.add_patch(Rectangle((x[0], y[0]), x[1] - x[0], y[1] - y[0], clip_on=False, zorder=3, **look))
            if plot is panels[0]:
                figure.legend(handles=[Patch(**look)], loc="outside upper right")
    figure.colorbar(mesh, ax=panels, label="mean return", aspect=25).outline.set_visible(False)
    return _image(figure, panels[0], False)


def _trained_cells(axis: Axis) -> tuple[float, float] | None:
    """The edges of the cells whose values training draws; or, if there is none, the range's place between cells."""
    if (
        not (axis.trained and axis.is_numeric)
        or axis.trained[1] < min(axis.values)
        or axis.trained[0] > max(axis.values)
    ):
        return None
    inside = [index for index, value in enumerate(axis.in_order) if axis.trained[0] <= value <= axis.trained[1]]
    low, high = (
        (inside[0] - 0.5, inside[-1] + 0.5)
        if inside
        else np.interp(axis.trained, axis.in_order, range(len(axis.values)))
    )
    return low, high


def against_draws(drawn: dict[str, np.ndarray], returns: dict[str, np.ndarray]) -> str:
    columns = min(len(drawn), 3 if len(drawn) in (5, 6, 9) else 4)
    figure = Figure((_WIDTH if columns > 1 else 4, (1.8 if columns > 2 else 2.5) * -(-len(drawn) // columns)))
    panels = panel_grid(figure, len(drawn), columns, sharey=True)
    for index, (plot, (label, values)) in enumerate(zip(panels, drawn.items(), strict=True)):
        bins = np.array_split(np.argsort(values), int(np.clip(len(values) // 12, 2, 8)))
        for policy, colour, _ in _looks(returns):
            plot.plot(
                values[:_MOST_MARKS], returns[policy][:_MOST_MARKS], ".", color=colour, alpha=0.3, markeredgewidth=0
            )
            plot.plot(
                *([each[part].mean() for part in bins] for each in (values, returns[policy])),
                color=colour,
                label=policy,
            )
        plot.set(xlabel=label[:32], ylabel="" if index % columns else "return")
    return _image(figure, panels[0], len(returns) > 1)


def by_task(tasks: np.ndarray, returns: dict[str, np.ndarray]) -> str:
    figure, ids = Figure((_WIDTH, 2.8)), np.unique(tasks)
    plot = figure.subplots()
    means = np.array([[values[tasks == task].mean() for task in ids] for values in returns.values()])
    plot.vlines(ids, means.min(axis=0), means.max(axis=0), color="0.75", linewidth=1)
    for values, (policy, colour, marker) in zip(means, _looks(returns), strict=True):
        plot.plot(ids, values, marker, color=colour, markersize=5, label=policy)
    plot.set(xlabel="task", ylabel="mean return", xticks=ids[:: -(-len(ids) // 20)])
    plot.grid(axis="y")
    return _image(figure, plot, len(returns) > 1)


def _looks(policies: Any) -> Iterator[tuple[str, str, str]]:
    return zip(policies, itertools.cycle(COLOURS), itertools.cycle(_MARKERS))


def panel_grid(figure: Figure, count: int, columns: int, **options: Any) -> Sequence[Any]:
    panels = list(figure.subplots(-(-count // columns), columns, squeeze=False, **options).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _image(figure: Figure, labelled: Any, with_legend: bool) -> str:
    handles, labels = labelled.get_legend_handles_labels()
    if with_legend and handles:
        figure.legend(handles, labels, loc="outside upper right", ncols=4)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
