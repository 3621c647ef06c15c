"""The private names of MJX's Warp backend. Importing this module imports neither MJX nor Warp.

Warp calls a lane a world. Most of its data has a row for each, but all worlds share one buffer of contacts.
"""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from envspec.compat.mjx import default_device
from envspec.compat.private import private
from envspec.types import Array

_PACKAGE = "mujoco-mjx"
_SENSOR_MASKS = ("sensor_plain_types", "sensor_maybe_plain_types", "sensor_delayed_types")
# Warp skips some work if a field is all zeros in the nominal model. These flags turn it back on for a draw.
_SKIPPED_AT_ZERO = {
    "tendon_stiffness": "has_tendon_stiffness",
    "tendon_damping": "has_tendon_damping",
    "actuator_gainprm": "has_efm_actuator",
    "actuator_biasprm": "has_efm_actuator",
}
_SOLVER_LIMITS = ("ITERATIONS", "LS_ITERATIONS")  # Warp counts these as overflows, and models reach them on purpose


def differs_between_worlds(field: str) -> bool:
    """Tell whether Warp can take a field, such as "body_mass" or "opt.gravity", with a row for each lane."""
    from mujoco.mjx.warp import types

    return bool(private(types, "_BATCH_DIM", _PACKAGE)["Model"].get(field.replace(".", "__")))


def scratch_arrays(model: mujoco.MjModel, shapes: Any, data: Any) -> list[tuple[object, np.ndarray]]:
    """Pick out what a step of Warp makes anew: the contacts, the constraints' rows, and the flags of an overflow.

    Each such leaf of `data`, which may be anything, comes with a value that broadcasts to what `mjx.make_data` gives.
    `shapes` is one lane's `mjx.Data`, of which only the shapes and the sizes are read.
    """
    import jax
    from mujoco import mjx
    from mujoco.mjx.warp import types

    sizes = _own(shapes)
    shared = private(types, "DATA_NON_VMAP", _PACKAGE)
    is_compact = np.size(getattr(sizes, "cdof_tri_row", ()))  # only before MuJoCo 4
    compact = {"nvmax": sizes.nvmax} if is_compact else {}
    with jax.ensure_compile_time_eval():
        blank = _own(mjx.make_data(model, impl="warp", naconmax=1, njmax=sizes.njmax, **compact))

    arrays = []
    for name, value in vars(blank).items():
        is_scratch = name in shared or name.startswith("efc__") or name == "overflow"
        if not (is_scratch and hasattr(value, "shape")):
            continue
        value = np.asarray(value)
        if len(np.unique(value)) == 1:  # as constants, large arrays would slow the compilation down
            value = np.asarray(value.flat[0])
        arrays.append((getattr(_own(data), name), value))
    return arrays


def has_overflowed(data: object) -> Array:
    """Tell whether a buffer of one lane's data was too small. If it was the shared one, that holds for every lane."""
    from mujoco.mjx import warp

    flags = private(warp.mjwp_types, "OverflowType", _PACKAGE)
    harmless = sum(flags[name].value for name in _SOLVER_LIMITS)
    return (private(_own(data), "overflow", _PACKAGE) & ~harmless) != 0


def ready_to_step(model: Any, drawn: Collection[str]) -> Any:
    """Copy a model for Warp, so that it steps quietly, with its drawn fields, on the device where JAX now computes."""
    from mujoco.mjx.warp import types

    # MuJoCo 4.2 passes these sets of bits through JAX, which has no room for them in an int. Warp reads a float alike.
    masks = {name: float(getattr(_own(model), name)) for name in _SENSOR_MASKS if hasattr(_own(model), name)}
    switches = {flag: True for field, flag in _SKIPPED_AT_ZERO.items() if field in drawn and hasattr(_own(model), flag)}
    if "body_gravcomp" in drawn:
        model = model.replace(flg_gravcomp=True)

    # Its kernels would print a line for each lane and step that overflows, or meets the solver's limit.
    options = _own(model.opt).replace(warn_overflow=0)
    if default_device().platform == "cpu":
        options = options.replace(graph_mode=types.GraphMode.JAX)
    elif options.graph_mode == types.GraphMode.WARP:
        # That default captures a new CUDA graph whenever JAX moves a buffer, which it does between any two calls.
        options = options.replace(graph_mode=types.GraphMode.WARP_STAGED)
    return model.replace(_impl=_own(model).replace(**masks, **switches)).tree_replace({"opt._impl": options})


def mujoco_warp() -> Any:
    """Return the copy of MuJoCo Warp that comes with MJX, so that both are of one version and share their kernels."""
    from mujoco.mjx import warp

    return private(warp, "mujoco_warp", _PACKAGE)


def has_model_field(path: str) -> bool:
    """Tell whether Warp's own model has a field of MJX's, such as "body_mass" or "opt.gravity"."""
    holder, _, name = path.rpartition(".")
    classes = {"": mujoco_warp().Model, "opt": mujoco_warp().Option}
    return holder in classes and name in classes[holder].__annotations__


def has_data_array(name: str) -> bool:
    """Tell whether Warp's own data has an array."""
    return name in mujoco_warp().Data.__annotations__


def put_model(model: mujoco.MjModel, drawn: Collection[str], lanes: int) -> Any:
    """Make Warp's own model on its present device. It steps quietly, and its drawn fields have a row for each lane."""
    import warp as wp

    own = mujoco_warp().put_model(model)
    own.opt.warn_overflow = 0
    for path in drawn:
        holder_name, _, name = path.rpartition(".")
        holder = getattr(own, holder_name) if holder_name else own
        shared = getattr(holder, name)
        setattr(holder, name, wp.zeros((lanes, *shared.shape[1:]), dtype=shared.dtype))
        if hasattr(own, _SKIPPED_AT_ZERO.get(path, "")):
            setattr(own, _SKIPPED_AT_ZERO[path], True)
    if "body_gravcomp" in drawn and hasattr(own, "flg_gravcomp"):
        own.flg_gravcomp.fill_(1)
    return own


def with_overflow(data: Any, flags: Array) -> Any:
    """Put the flags that `has_overflowed` reads into one lane's data."""
    return data.tree_replace({"_impl.overflow": flags.reshape(_own(data).overflow.shape)})


def default_sizes(model: mujoco.MjModel) -> tuple[int, int]:
    """Ask Warp how many contacts and how many rows of constraints it would give one lane."""
    from mujoco import mjx

    sizes = _own(mjx.make_data(model, impl="warp"))
    return sizes.naconmax, sizes.njmax


def with_zeros(model: Any, fields: Collection[str]) -> Any:
    """Set some of the fields that only Warp's part of a model has to zero."""
    return model.tree_replace({f"_impl.{name}": 0 * getattr(_own(model), name) for name in fields})


def _own(holder: object) -> Any:
    return private(holder, "_impl", _PACKAGE)
