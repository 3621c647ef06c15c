"""Opens a session's runner, and says what there is to draw: a MuJoCo model in a pose, or the env's own frame."""

import copy
from typing import Any

import mujoco
import numpy as np

from envspec.engines.base import Engine, Runner, RunnerState
from envspec.engines.host.runner import HostRunner
from envspec.episodes.lanes import drawn_start
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.gymnasium.model import mujoco_of
from envspec.physics.elements import write_field
from envspec.physics.rendering import POSE, Pose
from envspec.plan.edits import in_model
from envspec.plan.plan import Plan


class Pictures:
    """Makes a `runner` of one lane, which the caller must close. `why_none` says so if there is nothing to draw."""

    def __init__(self, engine: Engine, plan: Plan, opened: OpenedEnv) -> None:
        self._plan = plan
        self._opened = opened
        self.why_none: str | None = None
        if engine.is_pure and not opened.simulator:
            self.why_none = "on a JAX kind, only an env with a MuJoCo model can be drawn"

        renders = not (opened.simulator or self.why_none)
        try:
            self.runner: Runner = engine.make_runner(plan, opened, 1, renders)
        except EnvspecError as error:
            if not renders:
                raise
            self.runner = engine.make_runner(plan, opened, 1)
            self.why_none = f"the env cannot be made with render_mode rgb_array: {error}"

    def model(self, state: RunnerState) -> mujoco.MjModel | None:
        """Copy the episode's own model, with all that was drawn for it. None if the env has none."""
        if not self._opened.simulator:
            return None
        own = self._envs_own()
        if own:
            return copy.copy(own[0])
        model = copy.copy(self._opened.simulator.model)
        # With these shortcuts, MuJoCo would not place again what a draw has moved.
        model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
        initial = drawn_start(np, self._plan, np.asarray(state.episode.draws.columns))
        for name, values in in_model(initial.fields, self._plan.edits).items():
            write_field(model, name, np.asarray(values[0]))
        return model

    def pose(self, state: RunnerState) -> Pose:
        """Give the pose of an env that has a model."""
        own = self._envs_own()
        if own:
            return {name: getattr(own[1], name) for name in POSE}
        pose = self.runner.picture(state, 0)
        assert not isinstance(pose, np.ndarray)
        return pose

    def frame(self, state: RunnerState) -> np.ndarray:
        """Let an env without a model render."""
        image: Any = self.runner.picture(state, 0)
        if np.ndim(image) != 3 or np.shape(image)[2] != 3:
            raise EnvspecError(f"the env's render gives {image!r:.40}, and no RGB image; give it that render_mode")
        return np.asarray(image, np.uint8)

    def _envs_own(self) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
        """A Gymnasium env's own code may change its model, as when it places a goal."""
        if self._opened.is_bare_model or not isinstance(self.runner, HostRunner):
            return None
        return mujoco_of(self.runner.attribute("unwrapped")[0])
