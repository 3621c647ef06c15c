"""Calls MuJoCo Warp's functions as pure functions of one lane. Under `jax.vmap`, all lanes go in one call."""

import math
from collections.abc import Collection
from dataclasses import replace

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.compat.warp import has_data_array, has_model_field
from envspec.kinds.mujoco import warp_workspace
from envspec.kinds.mujoco.journal import has_hidden_state
from envspec.kinds.mujoco.warp_workspace import Job, WarpModel
from envspec.physics.quaternions import matrix_of
from envspec.sources.data_arrays import blank_arrays
from envspec.stages.simulation import Fields
from envspec.types import Array

MOVED = ("time", "qpos", "qvel", "act", "history", "qacc_warmstart")
"""The arrays of the state that a step changes."""
HELD = ("qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")
"""Those that it only reads, beside the controls."""
CONSTANT = ("eq_active", "userdata")
"""Those that nothing changes on a bare model."""


def follows_from_state(model: mujoco.MjModel) -> bool:
    """Say whether a step of the model depends on nothing but the arrays above."""
    data = mujoco.MjData(model)
    known = sum(np.size(getattr(data, name)) for name in (*MOVED, *HELD, *CONSTANT, "ctrl"))
    is_all_known = known == mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION)
    return is_all_known and not has_hidden_state(model) and not model.nflex


def call_warp(
    model: WarpModel,
    functions: tuple[str, ...],
    fields: Fields,
    data: mjx.Data,
    controls: Array,
    wanted: Collection[str],
) -> dict[str, Array]:
    """Call some of Warp's functions once for each row of controls, and read some arrays in `MjData`'s shapes."""
    fields = {name: values for name, values in sorted(fields.items()) if has_model_field(name) and values.size}
    given = {name: getattr(data, name) for name in (*MOVED, *HELD) if getattr(data, name).size}
    stored_as = {name: _name_in_warp(name) for name in wanted}
    shapes = {name: _shape_of(model.model, data, name) for name in sorted(set(stored_as.values()))}

    not_empty = {name: shape for name, shape in shapes.items() if math.prod(shape)}
    job = Job(model, 0, functions, len(controls), tuple(fields), tuple(given), tuple(not_empty))
    inputs = [_bits(values)[None] for values in (*fields.values(), *given.values(), *controls)]
    outputs = dict(zip(not_empty, _on_lanes(job, list(not_empty.values()), inputs), strict=True))

    arrays = {}
    for name, own in stored_as.items():
        values = outputs[own][0] if own in outputs else jnp.zeros(shapes[own], np.int32)
        if name != "overflow":
            values = jax.lax.bitcast_convert_type(values, np.float32)
        arrays[name] = values if name == own else matrix_of(jnp, values)
    return arrays


def _name_in_warp(name: str) -> str:
    """Since MuJoCo 4, Warp keeps most orientations only as quaternions."""
    return name if has_data_array(name) else name.removesuffix("mat") + "quat"


def _shape_of(model: mujoco.MjModel, data: mjx.Data, name: str) -> tuple[int, ...]:
    if name == "overflow":
        return ()
    return getattr(data, name).shape if name in MOVED else blank_arrays(model)[name].shape


def _bits(values: Array) -> Array:
    dtype = np.float32 if jnp.issubdtype(values.dtype, jnp.floating) else np.int32
    return jax.lax.bitcast_convert_type(jnp.asarray(values, dtype), np.int32)


def _on_lanes(job: Job, shapes: list[tuple[int, ...]], inputs: list[Array]) -> list[Array]:
    """Do a job on arrays that have the lanes first. Each `vmap` around it adds its axis to the lanes."""

    @jax.custom_batching.custom_vmap
    def call(inputs: list[Array]) -> list[Array]:
        lanes = len(inputs[0])
        sizes = [lanes * math.prod(shape) for shape in shapes]
        given = jnp.concatenate([values.ravel() for values in inputs])
        output = warp_workspace.run(replace(job, lanes=lanes), given, sum(sizes))
        parts = jnp.split(output, np.cumsum(sizes)[:-1])
        return [part.reshape(lanes, *shape) for part, shape in zip(parts, shapes, strict=True)]

    @call.def_vmap
    def call_with_axis(size: int, is_batched: list[list[bool]], inputs: list[Array]) -> tuple[list[Array], list[bool]]:
        merged = []
        for values, has_axis in zip(inputs, is_batched[0], strict=True):
            if not has_axis:
                values = jnp.broadcast_to(values, (size, *values.shape))
            merged.append(values.reshape(-1, *values.shape[2:]))
        outputs = [values.reshape(size, -1, *values.shape[1:]) for values in call(merged)]
        return outputs, [True] * len(outputs)

    return call(inputs)
