"""Shows one lane of a `mujoco.batch.Batch` as the attributes of a single env, for `get_attr`, `call` and `render`."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from envspec.errors import EnvspecError, listing
from envspec.kinds.mujoco.lane_models import LaneModels
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.rendering import POSE, render_frames
from envspec.physics.terrain.geoms import keep_own_field
from envspec.physics.timing import restore_timing

CONTROLS = "_controls"
"""The attribute under which `check` reads a lane's `ctrl`, as its whole `data` would take a copy of the model."""
_RENDER_MODES = ["rgb_array"]
_SIZE = 480
_ATTRIBUTES = ("model", "data", "dt", "metadata", "render_mode")
_MOST_BYTES_OF_MODELS = 2**28


class LaneViews:
    """Answers the requests that a pool of Gymnasium envs would pass on to its envs."""

    def __init__(self, opened: OpenedModel, render_mode: str | None) -> None:
        if render_mode not in (None, *_RENDER_MODES):
            raise EnvspecError(f'the kind mujoco has no render_mode {render_mode!r}; use "rgb_array"')
        self._period = opened.model.opt.timestep * opened.substeps
        self._render_mode = render_mode
        self._nominal = opened.model

    def ask_lanes(self, request: str, batch: Batch, rows: Sequence[int], arguments: Sequence[tuple[Any, ...]]) -> Any:
        """Do as `HostSimulation.ask` says. It gives a list, unless that would hold too many copies of the meshes."""
        wants_models = request != "set" and all(own[0] == "model" for own in arguments)
        if wants_models and len(rows) * self._nominal.nbuffer > _MOST_BYTES_OF_MODELS:
            return LaneModels(self._nominal, (self._write_model(batch, row, self._scratch) for row in rows))
        return [self.ask(request, batch, row, *own) for row, own in zip(rows, arguments, strict=True)]

    def ask(self, request: str, batch: Batch, row: int, name: str, *rest: Any) -> object:
        """Answer a "get" or a "call" for one lane. `model` and `data` are copies, and nothing can be set."""
        if request == "call" and name == "render":
            return self._render(batch, row, *rest[0], **rest[1])
        if (request, name) == ("get", CONTROLS):
            return batch.bind("ctrl")[row].copy()
        if request == "set" or name not in _ATTRIBUTES:
            problem = "cannot be set" if request == "set" else "is not there"
            raise AttributeError(f"{name!r} {problem}: a lane of the kind mujoco only shows its {listing(_ATTRIBUTES)}")

        if name == "model":
            return self._write_model(batch, row, copy.copy(self._nominal))
        if name == "data":
            data = batch.get_data(row)
            mujoco.mj_forward(self._write_model(batch, row, self._scratch), data)
            return data
        metadata = {"render_modes": _RENDER_MODES, "render_fps": max(1, round(1 / self._period))}
        return {"dt": self._period, "metadata": metadata, "render_mode": self._render_mode}[name]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_scratch"}

    @cached_property
    def _scratch(self) -> mujoco.MjModel:
        """One model that stands in for each lane's in turn."""
        return copy.copy(self._nominal)

    def _write_model(self, batch: Batch, row: int, model: mujoco.MjModel) -> mujoco.MjModel:
        """Make a copy of the nominal model into a lane's. This leaves its meshes alone, and so takes no time."""
        batch.get_model(row, model)
        # The batch may have turned off what nothing reads, such as the sensors.
        model.opt.disableflags = self._nominal.opt.disableflags
        model.sensor_needstage = self._nominal.sensor_needstage
        restore_timing(model, self._nominal)
        keep_own_field(model, self._nominal)
        return model

    def _render(
        self, batch: Batch, row: int, height: int = _SIZE, width: int = _SIZE, camera: str | int | None = None
    ) -> np.ndarray | None:
        if self._render_mode is None:
            return None
        poses = {name: batch.bind(name)[[row]] for name in POSE}
        if camera is None:
            camera = 0 if batch.model.ncam else -1
        return render_frames(self._write_model(batch, row, self._scratch), {}, poses, height, width, camera)[0]
