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
        """Nothing is rendered yet.

        Args:
            opened: The model.
            render_mode: "rgb_array", or None.

        Raises:
            EnvspecError: If it is another mode.
        """
        if render_mode not in (None, *_RENDER_MODES):
            raise EnvspecError(f'the kind mujoco has no render_mode {render_mode!r}; use "rgb_array"')
        self._period = opened.model.opt.timestep * opened.substeps
        self._render_mode = render_mode
        self._nominal = opened.model

    def ask(self, request: str, batch: Batch, row: int, name: str, *rest: Any) -> object:
        """Read an attribute of one lane, or render it.

        Args:
            request: "get", "set" or "call".
            batch: The lanes.
            row: The lane.
            name: One of the attributes, of which `model` and `data` are copies; or "render".
            *rest: For a call, its positional arguments and its keywords.

        Returns:
            The attribute, or the image.

        Raises:
            AttributeError: For any other name, and for a "set".
        """
        if request == "call" and name == "render":
            return self._render(batch, row, *rest[0], **rest[1])
        if request == "set" or name not in _ATTRIBUTES:
            problem = "cannot be set" if request == "set" else "is not there"
            raise AttributeError(f"{name!r} {problem}: a lane of the kind mujoco only shows its {listing(_ATTRIBUTES)}")
        if name == "model":
            return self._model(batch, row)
        if name == "data":
            mujoco.mj_forward(self._model(batch, row), data := batch.get_data(row))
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
        default = 0 if batch.model.ncam else -1
        return render_frames(batch.get_model(row), {}, poses, height, width, default if camera is None else camera)[0]
