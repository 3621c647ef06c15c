"""Describes a bare model to the compiler. All backends answer most questions alike, and so have one fingerprint."""

import mujoco
import numpy as np
from gymnasium import spaces
from mujoco.batch import MODEL_FIELDS

from envspec.kinds.base import OpenedEnv
from envspec.kinds.mujoco.model import control_bounds, load_model, start_keyframe
from envspec.kinds.recipe import Recipe
from envspec.kinds.spaces import Space
from envspec.physics.backends import C_ENGINE
from envspec.physics.elements import FREE
from envspec.physics.model_hash import model_hash
from envspec.physics.simulator import Simulator, float_fields
from envspec.plan.edits import Edit, Storage
from envspec.spec.diagnostics import Code, Mistake


class OpenedModel(OpenedEnv):
    """A model on the backend `native`. Its action is the actuators' controls, and its observation qpos and then qvel.

    Attributes:
        model: The compiled model, which must not be changed.
        keyframe: The index of the keyframe at which episodes start, or -1 for the model's own pose.
        substeps: The physics steps in a policy step.
    """

    is_bare_model = True
    default_length: int | None = 1000
    limit = None

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.warnings: list[Mistake] = []
        model = load_model(recipe, self.warnings)
        self.model = model
        self.keyframe = start_keyframe(recipe, model)
        self.model_hash = model_hash(model)
        self.substeps = recipe.env.substeps * recipe.action_repeat
        self.period = model.opt.timestep * recipe.env.substeps
        self.observation_space = spaces.Box(-np.inf, np.inf, (model.nq + model.nv,), np.float64)
        self.action_space = spaces.Box(*control_bounds(model).astype(np.float32))
        self.simulator = Simulator(C_ENGINE, model, float_fields(model) & MODEL_FIELDS)

    def info_space(self, key: str) -> Space:
        raise _has_no_env("`info`", "read MuJoCo's own sources, or a signal")

    def result_space(self, origin: str, name: str) -> Space:
        raise _has_no_env(name, "write it as an expression under `signals`, or as a function of `physics`")

    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        raise _has_no_env("`tasks.from`", "make the tasks from randomize terms with `per: task`")

    def require_input(self, storage: Storage, nominal: np.ndarray) -> None:
        raise _has_no_env(str(storage), "draw a named target, model.FIELD, a start state or a command")

    def model_field(self, attribute: str) -> str | None:
        raise _has_no_env(f"attr.{attribute}", "draw a named target, or model.FIELD")

    def require_start_state(self, shows_own_output: bool) -> None:
        """The observation is read after the start state is set."""

    def require_drawn_start_pose(self, field: str, bodies: dict[int, str]) -> None:
        if self.keyframe < 0:
            return
        for body, name in bodies.items():
            if self.model.body_mocapid[body] >= 0 or _is_free(self.model, body):
                message = f"{name} starts where the keyframe puts it, whatever the drawn model says"
                hint = "draw a free body's pose under `start`, or remove `env.keyframe`, or `exclude` the body"
                raise Mistake(Code.UNSUPPORTED, message, hint, ("target",))

    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        return action


def _is_free(model: mujoco.MjModel, body: int) -> bool:
    return FREE in model.jnt_type[model.jnt_bodyid == body]


def _has_no_env(what: str, hint: str) -> Mistake:
    return Mistake(Code.UNSUPPORTED, f"{what} needs an env's code, and the kind mujoco has only a model", hint)
