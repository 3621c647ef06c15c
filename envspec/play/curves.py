"""Keeps the latest steps of an episode for the plots: the reward with its terms, the signals and the observation."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.play.stages import PROBE
from envspec.sections.base.binding import Binding
from envspec.sections.objective.model import REWARD_PREFIX
from envspec.stages.observer import stacked

REWARD = "reward"
_MOST_STEPS = 250
_MOST_LINES = 12


class Plot(NamedTuple):
    """Some columns of the values that are kept under `source`, with a label for each."""

    source: str
    columns: slice
    labels: Sequence[str]


class Curves:
    """`plots` has all that can be plotted, by name. A wide vector is split into several."""

    def __init__(self, binding: Binding, first: EpisodeState) -> None:
        layout = binding.wiring.layout
        self._terms = sorted(binding.spec.env.reward)
        self._groups = tuple(group for group in layout.groups if group.flatten)  # an image makes no curves
        self._steps: deque[tuple[int, dict[str, np.ndarray]]] = deque(maxlen=_MOST_STEPS)

        self.plots = {REWARD: Plot(REWARD, slice(None), ["total", *self._terms])}
        labels = binding.reader.labels | {"action": layout.actions.slots}
        probed = first.stage_states[PROBE].values
        for source in sorted(probed, key=lambda source: (not source.startswith("signal."), source)):
            self._offer(source, labels.get(source, ()), probed[source].shape[1])
        for group in self._groups:
            self._offer(f"obs.{group.name}", group.slots(), len(group.slots()))

    def clear(self) -> None:
        self._steps.clear()

    def add(self, episode: EpisodeState, record: StepRecord) -> None:
        """Note the step that has led to `episode`."""
        terms = record.objective_terms or {}
        paid = [0.0 if record.unpaid[0] else terms[REWARD_PREFIX + name][0] for name in self._terms]
        values = {source: each[0] for source, each in episode.stage_states[PROBE].values.items()}
        values[REWARD] = np.array([record.reward[0], *paid])
        for name, seen in stacked(np, self._groups, episode.observations).items():
            values[f"obs.{name}"] = seen[0]
        self._steps.append((int(episode.step_count[0]), {name: each.astype(float) for name, each in values.items()}))

    def lines(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Give the numbers of the kept steps, and a plot's values as (lines, steps)."""
        plot = self.plots[name]
        steps = np.array([step for step, _ in self._steps], float)
        values = np.array([each[plot.source][plot.columns] for _, each in self._steps])
        return steps, values.reshape(len(steps), len(plot.labels)).T

    def _offer(self, source: str, labels: Sequence[str], width: int) -> None:
        if len(labels) != width:
            labels = [f"[{column}]" for column in range(width)]
        for first in range(0, width, _MOST_LINES):
            last = min(first + _MOST_LINES, width)
            title = source if width <= _MOST_LINES else f"{source}[{first}:{last}]"
            self.plots[title] = Plot(source, slice(first, last), labels[first:last])
