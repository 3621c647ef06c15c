"""Shows one lane of a `mujoco.batch.Batch` as the attributes of a single env, for `get_attr`, `call` and `render`."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from envspec.errors import EnvspecError, listing
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.rendering import POSE, render_frames
from envspec.physics.timing import restore_timing

_RENDER_MODES = ["rgb_array"]
_SIZE = 480
_ATTRIBUTES = ("model", "data", "dt", "metadata", "render_mode")


class LaneViews:
    """Answers the requests that a pool of Gymnasium envs would pass on to its envs."""

    def __init__(self, opened: OpenedModel, render_mode: str | None) -> None:
        if render_mode not in (None, *_RENDER_MODES):
            raise EnvspecError(f'the kind mujoco has no render_mode {render_mode!r}; use "rgb_array"')
        self._period = opened.model.opt.timestep * opened.substeps
        self._render_mode = render_mode
        self._nominal = opened.model

    def ask(self, request: str, batch: Batch, row: int, name: str, *rest: Any) -> object:
        """Answer a "get" or a "call" for one lane. `model` and `data` are copies, and nothing can be set."""
        if request == "call" and name == "render":
            return self._render(batch, row, *rest[0], **rest[1])
        if request == "set" or name not in _ATTRIBUTES:
            problem = "cannot be set" if request == "set" else "is not there"
            raise AttributeError(f"{name!r} {problem}: a lane of the kind mujoco only shows its {listing(_ATTRIBUTES)}")

        if name == "model":
            return self._model(batch, row)
        if name == "data":
            data = batch.get_data(row)
            mujoco.mj_forward(self._model(batch, row), data)
            return data
        metadata = {"render_modes": _RENDER_MODES, "render_fps": max(1, round(1 / self._period))}
        return {"dt": self._period, "metadata": metadata, "render_mode": self._render_mode}[name]

    def _model(self, batch: Batch, row: int) -> mujoco.MjModel:
        model = batch.get_model(row)
        model.opt.disableflags = self._nominal.opt.disableflags  # the batch may have turned the sensors off
        restore_timing(model, self._nominal)
        return model

    def _render(
        self, batch: Batch, row: int, height: int = _SIZE, width: int = _SIZE, camera: str | int | None = None
    ) -> np.ndarray | None:
        if self._render_mode is None:
            return None
        poses = {name: batch.bind(name)[[row]] for name in POSE}
        if camera is None:
            camera = 0 if batch.model.ncam else -1
        return render_frames(batch.get_model(row), {}, poses, height, width, camera)[0]
