"""Draws the figures of a fit's report, in the style of the evaluation's."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from envspec.evaluation import plots
from envspec.evaluation.labels import all_fitted
from envspec.fitting.run import Parameter
from envspec.fitting.validation import Replay

_WIDTH = 7.0  # inches
_MOST_POINTS = 800
_FITTED, _NOMINAL, *_ = plots.COLOURS
_MARKERS = {"fitted": ("o", _FITTED), "at_limit": ("D", _NOMINAL), "unseen": ("x", "0.4")}


def held_out(replay: Replay, names: Sequence[str], units: Sequence[str]) -> str:
    """Plot each joint's log against the simulations, and beside that their errors, on the scale of the band."""
    shown = slice(None, None, math.ceil(len(replay.before) / _MOST_POINTS))
    times = replay.window.times[shown]
    figure = Figure((_WIDTH, 0.7 + 1.25 * len(names)))
    panels = figure.subplots(len(names), 2, sharex=True, squeeze=False)
    legend = {}
    for joint, name in enumerate(all_fitted(list(names), 2.4)):
        logged = replay.window.positions[shown, joint]
        before, after, low, high = (errors[shown, joint] for errors in replay[1:])
        whole, close = panels[joint]
        for plot, base in ((whole, logged), (close, 0 * logged)):
            (legend["log"],) = plot.plot(times, base, color="black", linewidth=1.2)
            (legend["after"],) = plot.plot(times, base + after, color=_FITTED, linewidth=0.9)
            legend["band"] = plot.fill_between(times, base + low, base + high, color=_FITTED, alpha=0.2, linewidth=0)
        close.set_ylim(close.get_ylim())  # a large error before the fit must not flatten the one after it
        for plot, line in ((whole, logged + before), (close, before)):
            (legend["before"],) = plot.plot(times, line, color=_NOMINAL, linewidth=0.7, linestyle="--", zorder=1)
        whole.set_title(f"{name} ({units[joint]})", loc="left")
        close.set_title("simulation less log", loc="left")
    for plot in panels[-1]:
        plot.set(xlabel="seconds", xlim=(times[0], times[-1]))
    return plots.finished(figure, list(legend.items()))


def ranges(parameters: Sequence[Parameter]) -> str:
    """Plot each new range and its value, on a line that stands for the spec's range."""
    figure = Figure((_WIDTH, 0.8 + 0.2 * len(parameters)))
    plot = figure.subplots()
    legend = {}
    for row, (unknown, value, low, high, status) in enumerate(parameters):
        marker, colour = _MARKERS[status]
        plot.hlines(row, 0, 1, color="0.85", linewidth=1)
        plot.hlines(row, unknown.share_of(low), unknown.share_of(high), color=colour, linewidth=5, alpha=0.4)
        (legend[status],) = plot.plot(unknown.share_of(value), row, marker, color=colour, markersize=4)
    plot.set_yticks(np.arange(len(parameters)), all_fitted([each.unknown.label for each in parameters], 2.6))
    plot.set_xticks([0, 1], ["the spec's low end", "its high end"])
    plot.set(xlim=(-0.02, 1.02), ylim=(len(parameters) - 0.5, -0.5))
    plot.tick_params(axis="y", length=0)
    plot.spines.left.set_visible(False)
    return plots.finished(figure, list(legend.items()))
