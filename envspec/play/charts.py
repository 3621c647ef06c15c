"""Plots a session's curves with viser's charts."""

from itertools import cycle

import numpy as np
import viser
from viser import uplot

from envspec.play.curves import Curves

_COLOURS = (
    *("#222222", "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf", "#f2b701"),
)
_HEIGHT = 170


class Chart:
    """One chart in a place of the page. It is made anew whenever its lines are others."""

    def __init__(self, gui: viser.GuiApi) -> None:
        self._gui = gui
        self._place = gui.add_folder(None)
        self._handle: viser.GuiUplotHandle | None = None
        self._labels: list[str] = []

    def draw(self, curves: Curves, name: str) -> None:
        """Show one of the plots."""
        steps, lines = curves.lines(name)
        if len(steps) < 2:  # a chart that has once had no width never draws again
            first = lines if len(steps) else np.full((len(lines), 1), np.nan)
            steps = np.array([0.0, 1.0])
            lines = first.repeat(2, axis=1)
        data = (steps, *np.where(np.isfinite(lines), lines, np.nan))
        labels = list(curves.plots[name].labels)
        if self._handle and labels == self._labels:
            self._handle.data = data
            return

        if self._handle:
            self._handle.remove()
        series = [uplot.Series(label="step")]
        for label, colour in zip(labels, cycle(_COLOURS)):
            series.append(uplot.Series(label=label, stroke=colour, width=1.5, points={"show": False}))
        with self._place:
            self._handle = self._gui.add_uplot(
                data, tuple(series), scales={"x": {"time": False}}, height=_HEIGHT, padding=(10, 8, 0, 0)
            )
        self._labels = labels
