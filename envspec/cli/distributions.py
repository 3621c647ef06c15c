"""`show --plot`: what training draws, beside what each variant does."""

import io
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from envspec.compiler.tables import Entry, sampler
from envspec.errors import EnvspecError
from envspec.evaluation import plots
from envspec.files import write_whole
from envspec.pipeline import Pipeline
from envspec.spec.distributions import Distribution
from envspec.spec.variants import is_schedule
from envspec.stages.draws import sample
from envspec.stages.host_random import HOST

_QUANTILES = (np.arange(4000)[:, None] + 0.5) / 4000
_MOST_PANELS = 48


def plot_distributions(pipeline: Pipeline, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise EnvspecError(f"cannot draw to {path}; end the name in .png, .svg or .pdf")
    program = pipeline._program
    variants = program.training_and_variants
    drawn = dict.fromkeys(address for variant in variants for address in variant.settings if not is_schedule(address))
    addresses = list(drawn)[:_MOST_PANELS]
    if not addresses:
        raise EnvspecError("the spec draws nothing, so there is nothing to plot")
    names = dict.fromkeys(variant.sweep or variant.name for variant in variants[1:])
    colours = dict(zip(names, itertools.cycle(plots.COLOURS))) | {"train": "0.65"}
    with plots.style():
        columns = min(3, len(addresses))
        figure = Figure((3.2 * columns, 0.4 + 1.9 * -(-len(addresses) // columns)))
        legend = {}
        for plot, address in zip(plots.panel_grid(figure, len(addresses), columns), addresses, strict=True):
            shown = {(v.sweep or v.name, str(d)): d for v in variants if (d := v.distribution(address))}
            for (name, _), distribution in shown.items():
                if name == "train" or distribution != program.training.distribution(address):
                    legend[name] = _draw(plot, distribution, colours[name])
            term = next((v.terms[address] for v in variants if address in v.terms), None)
            plot.set(
                yticks=[],
                ylim=(0, 1.1),
                xlabel=f"{address[1]} ({term.operation} {term.target})" if term else ".".join(address[1:]),
            )
            plot.spines.left.set_visible(False)
        figure.legend(list(legend.values()), list(legend), loc="outside upper right", ncols=6)
        image = io.BytesIO()
        figure.savefig(image, format=path.suffix[1:].lower(), dpi=150)
    write_whole({path: image.getvalue()})


def _draw(plot: Any, distribution: Distribution, colour: str) -> Any:
    """The density, scaled to a height of one; a line at each value of a discrete distribution."""
    values = sample(HOST, sampler([Entry((), 1, distribution)]), _QUANTILES).ravel()
    if distribution.size <= 50:
        points, counts = np.unique(values, return_counts=True)
        return plot.vlines(points, 0, counts / counts.max(), color=colour, linewidth=2)
    counts, edges = np.histogram(values, 40)
    return plot.stairs(counts / counts.max(), edges, fill=True, color=colour, alpha=0.6)
