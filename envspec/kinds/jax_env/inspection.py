"""Looks into a JAX env for its MuJoCo model, and describes that to the compiler as a `Simulator`."""

import copy
import dataclasses

import jax
import mujoco
import numpy as np
from mujoco import mjx

from envspec.compat import warp
from envspec.compat.brax import backend_of
from envspec.kinds.layers import layers
from envspec.physics import backends
from envspec.physics.elements import field_of, write_field
from envspec.physics.encoding import require_utf8_names
from envspec.physics.simulator import Simulator
from envspec.spec.diagnostics import Code, Mistake

_STOCK_WRAPPERS = ("AutoResetWrapper", "VmapWrapper", "EpisodeWrapper")


def refuse_stock_wrappers(env: object) -> None:
    """Refuse an env in one of Brax's or Playground's training wrappers, which batch or reset it."""
    for layer in layers(env):
        kind = type(layer)
        if kind.__name__.endswith(_STOCK_WRAPPERS) and kind.__module__.startswith(("brax.", "mujoco_playground.")):
            hint = "return the bare env, such as brax.envs.get_environment gives; envspec batches and resets it"
            raise Mistake(Code.UNSUPPORTED, f"the env is wrapped in {kind.__name__}", hint)


def live_model(env: object) -> mjx.Model:
    """Find the MJX model or the Brax `System` that an env steps, or None if it has none."""
    return next((value for value in vars(layers(env)[-1]).values() if isinstance(value, mjx.Model)), None)


def simulator_of(env: object, live: mjx.Model) -> Simulator:
    """Describe the physics of an env without wrappers. What its `live` model has now counts as nominal."""
    holders = [getattr(live, "mj_model", None), *vars(env).values()]
    compiled = next((value for value in holders if isinstance(value, mujoco.MjModel)), None)
    if compiled is None:
        raise Mistake(Code.UNSUPPORTED, "the env has an MJX model and no MjModel", "keep that in an attribute too")
    require_utf8_names(compiled, None)

    backend = _backend(env, live)
    model = copy.copy(compiled)
    batchable = _float_arrays(live, compiled)
    for field in batchable:
        # Envs edit their live model after loading it. Elsewhere, keep the XML's values at their full precision.
        values = backends.as_simulated(backend, live, field)
        nominal = field_of(model, field)
        values = values.reshape(nominal.shape)
        values = np.where(values.astype(np.float32) == nominal.astype(np.float32), nominal, values)
        write_field(model, field, values)

    if backend == backends.WARP:
        batchable = frozenset(filter(warp.differs_between_worlds, batchable))
    tempering = {}
    if backend in ("positional", "spring"):
        tempering = {"body_mass": float(live.spring_mass_scale), "body_inertia": float(live.spring_inertia_scale)}
    return Simulator(backend, model, batchable, tempering)


def _backend(env: object, live: mjx.Model) -> str:
    impl = getattr(live.impl, "value", "jax")
    if impl == "jax":
        return next((own for own in backends.BRAX_OWN if own == backend_of(env)), backends.MJX)
    if impl != "warp":
        raise Mistake(Code.UNSUPPORTED, f"the env's model has impl {impl}", 'build it with impl="jax" or impl="warp"')
    if jax.dtypes.canonicalize_dtype(float) != np.float32:
        raise Mistake(Code.UNSUPPORTED, "Warp computes in float32, and JAX is set to 64 bits", "unset jax_enable_x64")
    return backends.WARP


def _float_arrays(live: mjx.Model, compiled: mujoco.MjModel) -> frozenset[str]:
    """Find the fields that can differ between lanes: MJX's arrays of floats that have MuJoCo's size."""

    def arrays(kind: type, owner: object, reference: object) -> list[str]:
        names = [field.name for field in dataclasses.fields(kind) if field.type is jax.Array]
        shared = [name for name in names if hasattr(reference, name)]
        floats = [name for name in shared if np.asarray(getattr(owner, name)).dtype.kind == "f"]
        return [name for name in floats if np.size(getattr(owner, name)) == np.size(getattr(reference, name))]

    options = [f"opt.{name}" for name in arrays(mjx.Option, live.opt, compiled.opt)]
    return frozenset(arrays(mjx.Model, live, compiled) + options)
