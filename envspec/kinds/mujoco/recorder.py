"""Keeps some arrays of a `mujoco.batch.Batch` after each physics step, for the sources that need them all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from mujoco.batch import Batch

from envspec.physics.contact_sensors import part_of, stored_in
from envspec.sources.data_arrays import blank_arrays
from envspec.types import Array


class Recorder:
    """Its `channels` are arrays of (lanes, physics steps, ...), which the next policy step overwrites."""

    def __init__(self, batch: Batch, origins: Mapping[str, str], substeps: int) -> None:
        """`origins` names each channel's array."""
        blanks = {name: blank_arrays(batch.model)[name] for name in map(stored_in, origins.values())}
        self._live = {name: batch.bind(name) for name in blanks}
        self._steps = {name: np.zeros((batch.nsim, substeps, *each.shape), each.dtype) for name, each in blanks.items()}
        self.channels: dict[str, Array] = {}
        for channel, origin in origins.items():
            self.channels[channel] = part_of(batch.model, origin, self._steps[stored_in(origin)])

    def record(self, step: int) -> None:
        """Take the batch's present arrays as those after one physics step."""
        for name, live in self._live.items():
            self._steps[name][:, step] = live

    @contextmanager
    def rollout(self, stepping: np.ndarray | None, substeps: int) -> Iterator[dict[str, np.ndarray]]:
        """Give `out` for a rollout of the first physics steps. The lanes that are not `stepping` stay as they are."""
        lanes = slice(None) if stepping is None else stepping
        out = {name: np.ascontiguousarray(steps[lanes, :substeps]) for name, steps in self._steps.items()}
        yield out
        for name, steps in self._steps.items():
            if stepping is not None:
                resting = np.delete(np.arange(len(steps)), stepping)
                steps[resting] = self._live[name][resting, None]
            steps[lanes, :substeps] = out[name]  # NumPy copies nothing if these are one array
