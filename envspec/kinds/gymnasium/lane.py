"""One Gymnasium env as a lane of the host engine: everything that cannot be done on the batch."""

import copy
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.utils import EzPickle

from envspec.compat.gymnasium import limit_of, set_limit
from envspec.errors import EnvspecError
from envspec.kinds.base import Recipe
from envspec.kinds.gymnasium.copies import plain_state, restore_state
from envspec.kinds.gymnasium.editing import EnvEditor
from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.gymnasium.source import make_env
from envspec.kinds.gymnasium.time_limits import inner_limits
from envspec.physics.kicks import kick
from envspec.plan.plan import BoundMetric, Channel, Plan
from envspec.stages.arrays import dig, tree_map

_UNSTABLE = slice(mujoco.mjtWarning.mjWARN_BADQPOS.value, mujoco.mjtWarning.mjWARN_BADCTRL.value + 1)


class Duties(NamedTuple):
    """The part of a plan that a lane needs."""

    channels: dict[str, Channel]
    metrics: dict[str, BoundMetric]
    action_repeat: int
    pushed: dict[str, list[int]]

    @classmethod
    def of(cls, plan: Plan) -> "Duties":
        pushed = {kind: plan.pushed_bodies(kind) for kind in ("force", "velocity")}
        return cls(plan.wiring.channels, plan.wiring.metrics, plan.action_repeat, pushed)


class Report(NamedTuple):
    """What `env.step` returns, and what else a plan may need. A plain tuple may stop after any field from `info` on."""

    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    finite: bool = True
    extras: dict[str, Any] | None = None  # the channels that are neither in the observation nor in the info
    samples: dict[str, list[float]] | None = None


class Lane:
    """One env, with the draws of its episode and the values that the plan reads from it.

    Attributes:
        env: The env in the spec's wrappers.
        advance: Takes one policy step, and returns a `Report` or the first fields of one.
    """

    def __init__(self, recipe: Recipe, duties: Duties, render_mode: str | None) -> None:
        self.env = make_env(recipe, **{"render_mode": render_mode} if render_mode else {})[0]
        self._recipe, self._duties = recipe, duties
        self._editor = EnvEditor(self.env)
        self._drawn: tuple[dict[str, Any], list[Any]] = {}, []
        self._inner_limits = [(layer, limit_of(layer)) for layer in inner_limits(self.env)]
        self._connect()

    def begin(self, seed: int, fields: dict[str, Any], task: list[Any], options: Any, has_limit: bool) -> Report:
        """Start an episode.

        Args:
            seed: For the env's own reset.
            fields: The draw, as `EnvEditor.apply` takes it.
            task: A list of the one task for the env's `set_task`, or an empty one.
            options: For the env's own reset.
            has_limit: Whether the engine has a time limit, which then replaces those inside the env.

        Raises:
            EnvspecError: If the env's reset does away with the draw.
        """
        for layer, own in self._inner_limits:
            set_limit(layer, sys.maxsize if has_limit else own)
        self._write(fields, task)
        observation, info = self.env.reset(seed=seed, options=options)
        if self._editor.lost():  # an env that makes its model anew only now and then keeps it the second time
            self._write(fields, task)
            observation, info = self.env.reset(seed=seed, options=options)
            if lost := self._editor.lost():
                raise EnvspecError(f"the env's reset {lost[0]}, so the episode would not have its draw; {lost[1]}")
        if self._data:
            self._watch()
        extras = self._read_extras()
        if "sensordata" in extras:
            extras["sensordata"] = self._sensors_now()
        return Report(observation, 0.0, False, False, info, self._is_finite(), extras)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("advance", "_extras", "_watched")}
        return state | {"env_state": plain_state(self.env)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        env_state = state.pop("env_state", {})
        vars(self).update(state)
        data = self._data
        if isinstance(self.env.unwrapped, EzPickle):  # such an env was made anew from its arguments
            self._editor = EnvEditor(self.env)
            self._write(*self._drawn)
            restore_state(self.env, env_state, self._model)
        self._connect()
        if data is not self._data:
            mujoco.mj_copyData(self._data, self._model, data)
            self._watch()

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = self.env.get_wrapper_attr(name)
        return value(*args, **kwargs) if callable(value) else value

    def get(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def set(self, name: str, value: Any) -> None:
        self.env.set_wrapper_attr(name, value)

    def physics(self) -> np.ndarray:
        return np.concatenate([self._data.qpos, self._data.qvel]) if self._data else np.zeros(0)

    def _advance_watched(self, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info, self._is_finite()

    def _advance_with_duties(self, action: Any, pushes: dict[str, np.ndarray] | None = None) -> Report:
        pushes, repeat = pushes or {}, self._duties.action_repeat
        if "velocity" in pushes and pushes["velocity"].any():
            self._kick(pushes["velocity"])
        force = pushes["force"] if "force" in pushes and pushes["force"].any() else None
        total, samples = 0.0, {name: [math.nan] * repeat for name in self._duties.metrics}
        for index in range(repeat):
            own = action if index == repeat - 1 else tree_map(copy.copy, action)  # the env may write to it
            observation, reward, terminated, truncated, info = (
                self.env.step(own) if force is None else self._pushed(own, force)
            )
            reward = plain_number(reward)
            total += reward
            extras, finite = self._read_extras(), self._is_finite()
            for name, metric in self._duties.metrics.items():
                samples[name][index] = self._sample(metric, observation, info, reward, extras)
            if terminated or truncated or not (finite and math.isfinite(reward)):
                break
        return Report(observation, total, terminated, truncated, info, finite, extras, samples)

    def _connect(self) -> None:
        """Make the shortcuts into the env, which a copy has to make again."""
        duties = self._duties
        self._extras = {
            name: self._reader(channel)
            for name, channel in duties.channels.items()
            if channel.origin not in ("obs", "info")
        }
        self._watch()
        # This runs for every lane at every step, so it is the least that the duties allow.
        self.advance: Callable[..., tuple[Any, ...]] = self._advance_with_duties
        if not (self._extras or duties.metrics or duties.action_repeat > 1 or any(duties.pushed.values())):
            self.advance = self._advance_watched if self._data else self.env.step

    def _watch(self) -> None:
        """Find the model and the data, which a reset may have replaced."""
        self._model: Any
        self._data: Any
        self._model, self._data = mujoco_of(self.env) or (None, None)
        if self._data:
            # Live views. On so few numbers, Python is several times as fast as NumPy.
            self._watched = self._data.qpos.data, self._data.qvel.data, self._data.warning.number[_UNSTABLE].data
            self._upsets = self._watched[2].tolist()

    def _write(self, fields: dict[str, Any], task: list[Any]) -> None:
        self._drawn = fields, task
        self._editor.undo()
        if task:
            self.env.get_wrapper_attr("set_task")(*task)
        self._editor.apply(fields)

    def _sensors_now(self) -> np.ndarray:
        """Not every reset ends with a forward pass. One on a copy leaves the env's own data as the env has it."""
        data = copy.copy(self._data)
        mujoco.mj_forward(self._model, data)
        return data.sensordata.copy()

    def _kick(self, twists: np.ndarray) -> None:
        for body, twist in zip(self._duties.pushed["velocity"], twists, strict=True):
            self._data.qvel += kick(np, self._model, body, twist, self._data.qpos, self._data.xaxis)

    def _pushed(self, action: Any, force: np.ndarray) -> Any:
        bodies, applied = self._duties.pushed["force"], self._data.xfrc_applied
        before = applied[bodies]
        applied[bodies] = during = before + force
        result = self.env.step(action)
        applied[bodies] = np.where(applied[bodies] == during, before, applied[bodies])  # keep what the env wrote
        return result

    def _is_finite(self) -> bool:
        if self._data is None:
            return True
        qpos, qvel, upsets = self._watched
        # MuJoCo answers a NaN by restarting the simulation, and leaves only a warning's count behind.
        return upsets.tolist() == self._upsets and math.isfinite(sum(qpos, sum(qvel)))

    def _reader(self, channel: Channel) -> Any:
        if channel.origin == "function":
            call = partial(self._recipe.find(channel.path[0]), self.env)
        elif channel.origin == "method":
            call = self.env.get_wrapper_attr(channel.path[0])
        else:
            return lambda: getattr(self._data, channel.origin).copy()
        return lambda: np.array(dig(call(), channel.path[1:]))

    def _read_extras(self) -> dict[str, Any]:
        return {name: read() for name, read in self._extras.items()}

    def _sample(self, metric: BoundMetric, observation: Any, info: Any, reward: float, extras: dict[str, Any]) -> float:
        name, columns = metric.feed
        if name == "reward":
            return reward
        channel = self._duties.channels[name]
        try:
            values = (
                extras[name] if name in extras else dig(observation if channel.origin == "obs" else info, channel.path)
            )
        except KeyError:
            return math.nan
        return math.nan if values is None else float(np.ravel(values)[columns][0])


def plain_number(reward: Any) -> float:
    return reward if type(reward) is float else float(np.asarray(reward).item())
