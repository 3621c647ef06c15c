"""`show --plot`: what training draws, beside what each variant does, and the curriculum's schedules."""

import io
import itertools
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from envspec.episodes.host_random import HOST
from envspec.episodes.samplers import DrawEntry, make_sampler
from envspec.episodes.sampling import sample
from envspec.errors import EnvspecError
from envspec.evaluation import labels, plots
from envspec.files import uninterrupted, write_whole
from envspec.pipeline import Pipeline, program_of
from envspec.sections.table import BARE_TERMS
from envspec.spec.distributions import Distribution
from envspec.spec.fields import dump
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_QUANTILES = (np.arange(4000)[:, None] + 0.5) / 4000
_MOST_PANELS = 48


def plot_distributions(pipeline: Pipeline, path: Path) -> None:
    """Draw a panel for each of a spec's draws, to an image whose suffix picks the format."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EnvspecError(f"cannot draw to {path}; end the name in .png, .svg or .pdf")
    program = program_of(pipeline)
    variants = program.training_and_variants
    drawn = dict.fromkeys(address for variant in variants for address in variant.addresses())
    addresses = list(drawn)[:_MOST_PANELS]
    if not addresses:
        raise EnvspecError("the spec draws nothing, so there is nothing to plot")
    schedules = {name: entry.schedule for name, entry in program.spec.curriculum.items() if entry.schedule}
    count = len(addresses) + len(schedules)
    columns = min(3, count)

    with plots.style():
        figure = Figure((3.2 * columns, 0.4 + 2 * math.ceil(count / columns)))
        panels = list(plots.panel_grid(figure, count, columns))
        for title, knots in zip(labels.all_fitted(list(schedules), 2.7, lines=1), schedules.values(), strict=True):
            steps = [knot.step for knot in knots]
            _draw_schedule(panels.pop(len(addresses)), title, steps, [knot.level for knot in knots])
        legend = _draw_settings(panels, addresses, variants, program.training)
        if len(drawn) > len(addresses):
            figure.supxlabel(f"The first {len(addresses)} of {len(drawn)} draws are shown.", fontsize=9)
        labels.add_legend(figure, [(name or "training", handle) for name, handle in legend.items()])
        labels.lay_out(figure)
        image = io.BytesIO()
        figure.savefig(image, format=path.suffix[1:].lower(), dpi=150)
    with uninterrupted():
        write_whole({path: image.getvalue()})


def _draw_settings(
    panels: list[Axes], addresses: list[Address], variants: list[Variant], training: Variant
) -> dict[str | None, Artist]:
    """Draw each setting on its panel, and give the legend. Training goes by None, as a variant may be named `train`."""
    colours: dict[str | None, str] = defaultdict(itertools.cycle(plots.COLOURS).__next__, {None: "0.65"})
    titles = labels.all_fitted([_title(address, variants) for address in addresses], 2.7, lines=2)
    legend = {}
    for plot, address, title in zip(panels, addresses, titles, strict=True):
        shown = {}
        for variant in variants:
            name = None if variant.training else variant.sweep or variant.name
            distribution = variant.distribution(address)
            if distribution:
                shown[name, str(distribution)] = distribution  # the points of a sweep may share one
        for (name, _), distribution in shown.items():
            if name is None or distribution != training.distribution(address):
                legend[name] = _draw(plot, distribution, colours[name])
        plot.set(yticks=[], ylim=(0, 1.1), xlabel=title)
        plot.spines.left.set_visible(False)
    return legend


def _title(address: Address, variants: list[Variant]) -> str:
    term = next(filter(None, (variant.term_at(address) for variant in variants)), None)
    name = ".".join(address[1:])
    if term and address[0] == BARE_TERMS:
        return f"{name} ({term.operation} {dump(term)['target']})"
    return name


def _draw_schedule(plot: Axes, title: str, steps: list[float], levels: list[float]) -> None:
    ends = [0, *steps, 1.15 * steps[-1] or 1]
    plot.plot(ends, [levels[0], *levels, levels[-1]], color="0.3", marker="o", markevery=slice(1, -1), markersize=3)
    plot.set(xlabel=f"{title}: training steps", ylabel="level", ylim=(-0.05, 1.1))


def _draw(plot: Axes, distribution: Distribution, colour: str) -> Artist:
    """The density, scaled to a height of one; a line at each value of a discrete distribution."""
    values = sample(HOST, make_sampler([DrawEntry((), 1, distribution)]), _QUANTILES).ravel()
    if distribution.size <= 50:
        points, counts = np.unique(values, return_counts=True)
        return plot.vlines(points, 0, counts / counts.max(), color=colour, linewidth=2)
    counts, edges = np.histogram(values, 40)
    return plot.stairs(counts / counts.max(), edges, fill=True, color=colour, alpha=0.6)
