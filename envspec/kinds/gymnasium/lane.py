"""One Gymnasium env as a lane of a batch: everything that cannot be done for all the lanes at once.

A lane writes each episode's draw into its env, repeats actions, applies pushes, and reads the sources that need the
env itself. It may live in a worker process, so all that it takes and gives is plain data.
"""

import copy
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.utils import EzPickle

from envspec.arrays import dig, tree_map
from envspec.compat.gymnasium import limit_of, set_limit
from envspec.errors import EnvspecError
from envspec.kinds.gymnasium.copies import pack_objects, plain_state, refuse_step, restore_objects, restore_state
from envspec.kinds.gymnasium.editing import EnvEditor
from envspec.kinds.gymnasium.inputs import Inputs
from envspec.kinds.gymnasium.making import make_env
from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.gymnasium.starts import reset_into
from envspec.kinds.gymnasium.time_limits import inner_limits
from envspec.kinds.recipe import Recipe
from envspec.kinds.simulation import Info
from envspec.physics.kicks import kick
from envspec.plan.edits import Storage, storages_outside_model
from envspec.plan.plan import Plan
from envspec.stages.channels import Channel
from envspec.stages.simulation import JointChanges

_UNSTABLE = slice(mujoco.mjtWarning.mjWARN_BADQPOS.value, mujoco.mjtWarning.mjWARN_BADCTRL.value + 1)
_SHORTCUTS = ("step", "_readers", "qpos", "qvel", "warnings")  # which cannot be copied


class LanePlan(NamedTuple):
    """The part of a plan that a lane needs. `storages` has those of the drawn fields that are outside the model."""

    channels: dict[str, Channel]
    sampled_channels: tuple[str, ...]
    action_repeat: int
    pushed_bodies: dict[str, list[int]]
    storages: dict[str, Storage]

    @classmethod
    def of(cls, plan: Plan) -> "LanePlan":
        storages = storages_outside_model(plan.edits)
        return cls(plan.wiring.channels, plan.wiring.sampled_channels, plan.action_repeat, plan.pushed_bodies, storages)


class LaneStart(NamedTuple):
    """What one episode starts from.

    Attributes:
        seed: For the env's own reset.
        fields: The draw, as `EnvEditor.apply` takes it.
        inputs: The values of the write-only targets, such as functions.
        task: The arguments for the env's `set_task`, or nothing if it is not to be called.
        has_time_limit: Whether the engine has a time limit, which then replaces those inside the env.
        joints: What the `start` terms change, or None if there are none.
        options: For the env's own reset.
    """

    seed: int
    fields: dict[str, np.ndarray]
    inputs: dict[str, np.ndarray]
    task: tuple[object, ...]
    has_time_limit: bool
    joints: JointChanges | None = None
    options: Info | None = None


class LaneOutput(NamedTuple):
    """The five values of `env.step`, and what else a plan may need. A plain tuple may stop at any field from `info` on.

    Attributes:
        other_channels: The channels that are neither in the observation nor in the info.
        samples: For each sampled channel, its values after each repeat of the action, or None where there are none.
    """

    observation: object
    reward: float
    terminated: bool
    truncated: bool
    info: Info
    other_channels: dict[str, np.ndarray] | None = None
    samples: dict[str, list[np.ndarray | None]] | None = None


class Lane:
    """One env, with the draws of its episode and the values that the plan reads from it.

    `step` takes the action and any pushes of one policy step, and returns a `LaneOutput` or the first fields of one.

    Attributes:
        qpos: A live view of MuJoCo's array, as are `qvel` and `warnings`. They are empty for an env without a model.
        warnings: How often MuJoCo has found the simulation unstable.
    """

    step: Callable[..., tuple[object, ...]]
    qpos: memoryview | bytes = b""
    qvel: memoryview | bytes = b""
    warnings: memoryview | bytes = b""
    warnings_at_reset = b""
    _data: Any = None
    _model: Any = None
    _lost: Sequence[str] = ()  # in a copy, until its first reset: the env's attributes that could not be copied

    def __init__(self, recipe: Recipe, config: LanePlan, render_mode: str | None) -> None:
        arguments = {"render_mode": render_mode} if render_mode else {}
        self.env, _ = make_env(recipe, **arguments)
        self._recipe = recipe
        self._config = config
        self._editor = EnvEditor(self.env, self._config.storages)
        self._inputs = Inputs(recipe, config.storages)
        self._start = LaneStart(0, {}, {}, (), False)  # the last, which a copy of the lane must write again
        self._inner_limits = [(layer, limit_of(layer)) for layer in inner_limits(self.env)]
        self._connect()

    def reset(self, start: LaneStart) -> LaneOutput:
        """Start an episode, and make sure that the env's reset does not do away with its draw."""
        if self._lost:
            self._lost = ()
            self._connect()
        for layer, own in self._inner_limits:
            set_limit(layer, sys.maxsize if start.has_time_limit else own)

        observation, info = self._write_and_reset(start)
        if self._editor.lost():  # an env that makes its model anew only now and then keeps it the second time
            observation, info = self._write_and_reset(start)
            lost = self._editor.lost()
            if lost:
                raise EnvspecError(f"the env's reset {lost[0]}, so the episode would not have its draw; {lost[1]}")
        if not (self._data or self._readers):
            return LaneOutput(observation, 0.0, False, False, info)

        if self._data:
            self._watch()
        others = self._read_other_channels()
        stale = {name: each.origin for name, each in self._config.channels.items() if each.needs_forward_pass}
        if stale:
            data = copy.copy(self._data)  # the env's own data stays as its reset has left it
            mujoco.mj_forward(self._model, data)
            others |= {name: np.array(getattr(data, origin)) for name, origin in stale.items()}
        return LaneOutput(observation, 0.0, False, False, info, others)

    def __getstate__(self) -> dict[str, object]:
        state = {name: value for name, value in vars(self).items() if name not in _SHORTCUTS}
        return state | {"env_state": plain_state(self.env), "env_objects": pack_objects(self.env)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        env_state = state.pop("env_state", {})
        env_objects = state.pop("env_objects", None)
        vars(self).update(state)
        data = self._data
        if isinstance(self.env.unwrapped, EzPickle):  # such an env was made anew from its arguments
            self._editor = EnvEditor(self.env, self._config.storages)
            self._write(self._start)
            restore_state(self.env, env_state, self._model)
        if env_objects:
            restore_objects(self.env, env_objects)
            self._lost = self._lost or env_objects.lost
        self._connect()
        if self._lost:
            self.step = partial(refuse_step, self._lost)
        if data is not self._data:
            mujoco.mj_copyData(self._data, self._model, data)
            self._watch()

    def call(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        """Call a method of the env or of a wrapper, or read an attribute that is no method."""
        value = self.env.get_wrapper_attr(name)
        return value(*args, **kwargs) if callable(value) else value

    def get(self, name: str) -> object:
        """Read an attribute of the env or of a wrapper."""
        return self.env.get_wrapper_attr(name)

    def set(self, name: str, value: object) -> None:
        """Write an attribute, in the layer that has it."""
        self.env.set_wrapper_attr(name, value)

    def motion(self) -> np.ndarray:
        """Return MuJoCo's positions and velocities, or an empty array for an env without a model."""
        if self._data:
            return np.concatenate([self._data.qpos, self._data.qvel])
        return np.zeros(0)

    def is_finite(self) -> bool:
        """Whether the env's MuJoCo state is sound, if it has one."""
        # MuJoCo answers a NaN by restarting the simulation, and leaves only a warning's count behind.
        has_warned = bytes(self.warnings) != self.warnings_at_reset
        return not has_warned and math.isfinite(sum(self.qpos, sum(self.qvel)))

    def _step_in_full(self, action: object, pushes: dict[str, np.ndarray] | None = None) -> LaneOutput:
        pushes = pushes or {}
        repeat = self._config.action_repeat
        if "velocity" in pushes and pushes["velocity"].any():
            self._push_by_velocity(pushes["velocity"])
        force = pushes.get("force")
        if force is not None and not force.any():
            force = None

        total = 0.0
        samples: dict[str, list[np.ndarray | None]] = {name: [None] * repeat for name in self._config.sampled_channels}
        for index in range(repeat):
            own = action if index == repeat - 1 else tree_map(copy.copy, action)  # the env may write to it
            result = self.env.step(own) if force is None else self._step_under_force(own, force)
            observation, reward, terminated, truncated, info = result
            reward = plain_number(reward)
            total += reward
            others = self._read_other_channels()
            for name, so_far in samples.items():
                so_far[index] = self._sample(name, observation, info, reward, others)
            if terminated or truncated or not math.isfinite(reward) or (index < repeat - 1 and not self.is_finite()):
                break
        return LaneOutput(observation, total, terminated, truncated, info, others, samples)

    def _connect(self) -> None:
        """Make the shortcuts into the env, which a copy has to make again."""
        config = self._config
        self._readers = {
            name: self._reader(channel)
            for name, channel in config.channels.items()
            if channel.origin not in ("obs", "info")
        }
        self._watch()
        # This runs for every lane at every step, so it is the least that the plan allows.
        self.step = self._step_in_full
        is_pushed = any(config.pushed_bodies.values())
        if not (self._readers or config.sampled_channels or config.action_repeat > 1 or is_pushed):
            self.step = self.env.step

    def _watch(self) -> None:
        """Find the model and the data, which a reset may have replaced."""
        before = self._data
        self._model, self._data = mujoco_of(self.env) or (None, None)
        if self._data and not (self._data is before and self.qpos):
            self.qpos = self._data.qpos.data
            self.qvel = self._data.qvel.data
            self.warnings = self._data.warning.number[_UNSTABLE].data
        self.warnings_at_reset = bytes(self.warnings)

    def _write_and_reset(self, start: LaneStart) -> tuple[object, Info]:
        self._write(start)
        options = start.options
        if start.inputs:
            options = self._inputs.reset_options(start.inputs, options)
        if start.joints:
            return reset_into(self.env, start.joints, seed=start.seed, options=options)[0]
        return self.env.reset(seed=start.seed, options=options)

    def _write(self, start: LaneStart) -> None:
        self._start = start
        self._editor.undo()
        if start.task:
            self.env.get_wrapper_attr("set_task")(*start.task)
        self._editor.apply(start.fields)
        if start.inputs:
            self._inputs.give(self.env, start.inputs)

    def _push_by_velocity(self, twists: np.ndarray) -> None:
        for body, twist in zip(self._config.pushed_bodies["velocity"], twists, strict=True):
            self._data.qvel += kick(np, self._model, body, twist, self._data.qpos, self._data.xaxis)

    def _step_under_force(self, action: object, force: np.ndarray) -> Any:
        bodies = self._config.pushed_bodies["force"]
        applied = self._data.xfrc_applied
        before = applied[bodies]
        during = before + force
        applied[bodies] = during
        result = self.env.step(action)
        applied[bodies] = np.where(applied[bodies] == during, before, applied[bodies])  # keep what the env wrote
        return result

    def _reader(self, channel: Channel) -> Callable[[], np.ndarray]:
        if channel.origin == "function":
            call = partial(self._recipe.find(str(channel.path[0])), self.env)
        elif channel.origin == "method":
            call = self.env.get_wrapper_attr(str(channel.path[0]))
        elif channel.model_field:
            field = attrgetter(channel.model_field)
            return lambda: np.array(field(self._model))
        else:
            return lambda: np.array(getattr(self._data, channel.origin))
        return lambda: np.array(dig(call(), channel.path[1:]))

    def _read_other_channels(self) -> dict[str, np.ndarray]:
        return {name: read() for name, read in self._readers.items()}

    def _sample(
        self, name: str, observation: object, info: Info, reward: float, others: dict[str, np.ndarray]
    ) -> np.ndarray | None:
        """A flat copy of one channel, as the env may reuse its arrays."""
        if name == "reward":
            return np.array([reward])
        if name in others:
            return others[name].ravel()
        channel = self._config.channels[name]
        try:
            values = dig(observation if channel.origin == "obs" else info, channel.path)
        except KeyError:
            return None
        return None if values is None else np.array(values).ravel()


def plain_number(reward: object) -> float:
    """Make a Python float of an env's reward, which may be an array of one number."""
    if type(reward) is float:
        return reward
    return float(np.asarray(reward).item())
