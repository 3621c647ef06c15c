"""Runs one lane of a pure JAX env, whichever library made it. `simulation.py` makes a batch of that with `jax.vmap`.

Brax's and Playground's envs hold their model in an attribute. The user's env is never changed: a lane resets and steps
a `twin` of it, which holds the lane's draws.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from operator import attrgetter
from typing import cast

import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from envspec.arrays import dig
from envspec.compat import warp
from envspec.kinds.attributes import owner_of, write_into_copies
from envspec.kinds.base import OpenedEnv
from envspec.kinds.jax_env import states
from envspec.kinds.jax_env.drawn_model import completed_fields
from envspec.kinds.jax_env.inspection import live_model
from envspec.kinds.jax_env.states import EnvState, PureEnv, data_of, info_of, with_data
from envspec.kinds.jax_env.twins import twin_layers
from envspec.kinds.layers import layers
from envspec.physics import backends
from envspec.physics.set_points import kept_set_points, moved_act
from envspec.physics.starts import changed_state
from envspec.plan.edits import Setter, Storage
from envspec.stages.channels import Channel
from envspec.stages.simulation import Fields, JointChanges
from envspec.types import Array, ArrayTree

# The envs of these modules copy `done` to `info["time_out"]` when their pole falls, and have no time limit at all.
_FAILS_WITH_A_TIME_OUT = ("brax.envs.inverted_pendulum", "mujoco_playground._src.dm_control_suite.cartpole")


class LaneRunner(OpenedEnv):
    """The half of `OpenedJaxEnv` that the simulation uses. Every `fields` here is one lane's, and only of the model.

    Attributes:
        env: The user's env in the spec's wrappers.
    """

    env: PureEnv
    _live: mjx.Model  # the model that the env steps, or None
    _start: EnvState  # the shapes of a state after a reset
    _starts_in_pipeline: bool  # whether its reset calls Brax's `pipeline_init` just once

    physics = staticmethod(states.physics)
    with_physics = staticmethod(states.with_physics)

    def completed(self, fields: Fields) -> Fields:
        """Turn drawn fields into the arrays of the env's own model, which is what the other methods take."""
        if not (fields and self.simulator):
            return {}
        return completed_fields(self.simulator, self._live, fields)

    def own(self, path: str) -> np.ndarray:
        """Read an array of the env's own model, such as "opt.gravity", without any draw."""
        return np.asarray(attrgetter(path)(self._live))

    def twin(self, fields: Fields, task: object = None, outside: Mapping[Storage, Array] | None = None) -> PureEnv:
        """Copy the env and its wrappers for one lane, with its task and its draws in and `outside` the model."""
        twins = twin_layers(self.env)
        if fields or self.can_overflow:
            edited = self._model_with(fields)
            for layer in twins:
                vars(layer).update({name: edited for name, value in vars(layer).items() if value is self._live})
        if task is not None:
            twins[0].set_task(task)

        # The setters come last, so that a user's function sees the drawn attributes.
        outside = outside or {}
        for storage in sorted(outside, key=lambda storage: (isinstance(storage, Setter), str(storage))):
            if isinstance(storage, Setter):
                storage.give(twins[-1], outside[storage], self.recipe.find)
            else:
                names = storage.path.split(".")
                write_into_copies(owner_of(twins[0], names[0])[0], names, outside[storage])
        return twins[0]

    def started(self, twin: PureEnv, fields: Fields, key: Array, joints: JointChanges | None) -> EnvState:
        """Reset a twin, and change its start state as the `start` terms say, if there are any."""
        if not joints:
            return twin.reset(key)
        change = partial(changed_state, jnp, self.require_simulator("a start state").model, joints)
        if self._starts_in_pipeline:
            state, _ = reset_through_pipeline(twin, key, change)
            return self._with_set_points_moved(twin, fields, key, state)

        state = twin.reset(key)
        qpos, qvel = change(cast(Array, self.physics(state, "qpos")), cast(Array, self.physics(state, "qvel")))
        state = self._with_set_points_moved(twin, fields, key, self.with_physics(state, qpos=qpos, qvel=qvel))
        return with_data(state, self.after_forward_pass(fields, state))

    def after_forward_pass(self, fields: Fields, state: EnvState) -> mjx.Data:
        """Bring a copy of the simulator's data up to date, as not every reset does."""
        return mjx.forward(self._model_with(fields), data_of(state))

    def arrays_after_forward_pass(self, fields: Fields, state: EnvState, names: Collection[str]) -> dict[str, Array]:
        """Read some arrays from such a copy."""
        data = self.after_forward_pass(fields, state)
        return {name: states.array_of(data, name) for name in names}

    def read(self, twin: PureEnv, state: EnvState, channel: Channel) -> Array:
        """Read one of the values that the plan needs from the env."""
        if channel.origin == "obs":
            value = dig(state.obs, channel.path)
        elif channel.origin == "info":
            value = dig(info_of(state), channel.path)
        elif channel.origin in ("function", "method"):
            call = self._callable(twin, channel.origin, str(channel.path[0]))
            value = dig(call(state), channel.path[1:])
        elif channel.model_field:
            value = attrgetter(channel.model_field)(live_model(twin))
        else:
            value = self.physics(state, channel.origin)
        return jnp.asarray(value)

    def is_out_of_time(self, state: EnvState) -> Array:
        """Say whether the env marks a step as the end of a time limit of its own."""
        keys = ["truncation"]  # which Brax's wrappers set
        ancestors = type(layers(self.env)[-1]).__mro__
        if not any(cls.__module__ in _FAILS_WITH_A_TIME_OUT for cls in ancestors):
            keys.append("time_out")  # which Brax's PPO reads
        info = getattr(state, "info", {})
        return jnp.array([jnp.asarray(info.get(key, 0)).reshape(()) != 0 for key in keys]).any()

    def scratch(self, state: EnvState) -> list[tuple[object, np.ndarray]]:
        """Pick out the leaves that Warp must not keep between steps, each with the value it is to have before one."""
        if not (self.simulator and self.can_overflow):
            return []
        return warp.scratch_arrays(self.simulator.model, data_of(self._start), data_of(state))

    def has_overflowed(self, state: EnvState) -> Array | None:
        """Find out whether Warp has dropped contacts or constraints in a step. It is None on the other backends."""
        if self.can_overflow:
            return warp.has_overflowed(data_of(state))
        return None

    def _model_with(self, fields: Fields) -> mjx.Model:
        edited = self._live.tree_replace(fields)
        if self.can_overflow:
            return warp.ready_to_step(edited, fields)
        return edited

    def _callable(self, twin: PureEnv, origin: str, name: str) -> Callable[[EnvState], ArrayTree]:
        if origin == "function":
            return self.recipe.find(name)
        return getattr(twin, name)

    def _with_set_points_moved(self, twin: PureEnv, fields: Fields, key: Array, state: EnvState) -> EnvState:
        """A servo that keeps its set point in `act` would pull its joint back to the pose of the env's own reset."""
        simulator = self.require_simulator("a start state")
        if simulator.backend in backends.BRAX_OWN or "act" not in kept_set_points(simulator.model):
            return state
        own = self.after_forward_pass(fields, twin.reset(key))
        new = self.after_forward_pass(fields, state)
        lane_model = partial(getattr, self._model_with(fields))
        act = moved_act(jnp, simulator.model, lane_model, own.actuator_length, new.actuator_length, new.act)
        return self.with_physics(state, act=act)


def reset_through_pipeline(
    twin: PureEnv, key: Array, change: Callable[[Array, Array], tuple[Array, Array]]
) -> tuple[EnvState, int]:
    """Reset a twin, and change the state that it gives to Brax's `pipeline_init`. Also count the calls of that."""
    inner = layers(twin)[-1]
    own = getattr(inner, "pipeline_init", None)
    if not own:
        return twin.reset(key), 0
    calls = 0

    def pipeline_init(q: Array, qd: Array, *more: object, **named: object) -> object:
        nonlocal calls
        calls += 1
        return own(*change(q, qd), *more, **named)

    inner.pipeline_init = pipeline_init
    state = twin.reset(key)
    inner.pipeline_init = own
    return state, calls
