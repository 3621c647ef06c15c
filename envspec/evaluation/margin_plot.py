"""Draws the margins for report.html: for each path, the values at which a policy holds beside those of training."""

import itertools
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from envspec.evaluation.labels import all_fitted
from envspec.evaluation.plots import COLOURS, finished
from envspec.evaluation.results import Margin


def margin_bars(margins: Sequence[Margin], policies: Sequence[str]) -> str:
    """Plot a row for each path, on an axis of its own that spans the searched range. The image is a data URL."""
    by_path: dict[str, list[Margin]] = {}
    for margin in margins:
        by_path.setdefault(margin["path"], []).append(margin)
    colours = dict(zip(policies, itertools.cycle(COLOURS)))
    figure = Figure((7.0, 0.4 + len(by_path) * (0.68 + 0.12 * len(policies))))
    legend = dict[str, Artist]()
    panels = figure.subplots(len(by_path), squeeze=False)[:, 0]

    for plot, name, own in zip(panels, all_fitted(list(by_path), 6.0), by_path.values(), strict=True):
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
    return finished(figure, [*legend.items(), ("training range", trained)])
