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
    """Find out whether Warp can take a field with a row for each lane.

    Args:
        field: MuJoCo's name for it, such as "body_mass" or "opt.gravity".

    Returns:
        True if so.
    """
    from mujoco.mjx.warp import types

    return bool(private(types, "_BATCH_DIM", _PACKAGE)["Model"].get(field.replace(".", "__")))


def scratch_arrays(model: mujoco.MjModel, shapes: Any, data: Any) -> list[tuple[object, np.ndarray]]:
    """Pick out what a step of Warp makes anew: the contacts, the constraints' rows, and the flags of an overflow.

    Args:
        model: The compiled model.
        shapes: One lane's `mjx.Data`, of which only the shapes and the sizes are read.
        data: The `mjx.Data` to pick from, whose leaves may be anything.

    Returns:
        Each of those leaves, with a value that broadcasts to what `mjx.make_data` gives for it.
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
    names = [name for name in vars(blank) if name in shared or name.startswith("efc__") or name == "overflow"]
    arrays = {name: np.asarray(value) for name in names if hasattr(value := getattr(blank, name), "shape")}
    # As constants, large arrays would slow the compilation down.
    small = {name: each.flat[0] if len(np.unique(each)) == 1 else each for name, each in arrays.items()}
    return [(getattr(_own(data), name), np.asarray(value)) for name, value in small.items()]


def has_overflowed(data: object) -> Array:
    """Find out whether a buffer was too small. If it was the shared one, that holds for every lane.

    Args:
        data: One lane's `mjx.Data`.

    Returns:
        A boolean scalar.
    """
    from mujoco.mjx import warp

    flags = private(warp.mjwp_types, "OverflowType", _PACKAGE)
    return (private(_own(data), "overflow", _PACKAGE) & ~sum(flags[name].value for name in _SOLVER_LIMITS)) != 0


def without_printing(model: Any) -> Any:
    """Stop Warp's kernels from printing a line for each lane and step that overflows, or meets the solver's limit.

    Args:
        model: An `mjx.Model`.

    Returns:
        A changed copy.
    """
    return model.tree_replace({"opt._impl": _own(model.opt).replace(warn_overflow=0)})


def ready_to_step(model: Any, drawn: Collection[str]) -> Any:
    """Copy a model for Warp, so that it steps quietly, with its drawn fields, on the device where JAX now computes."""
    from mujoco.mjx.warp import types

    model = without_printing(model)
    # MuJoCo 4.2 passes these sets of bits through JAX, which has no room for them in an int. Warp reads a float alike.
    masks = {name: float(getattr(_own(model), name)) for name in _SENSOR_MASKS if hasattr(_own(model), name)}
    switches = {flag: True for field, flag in _SKIPPED_AT_ZERO.items() if field in drawn and hasattr(_own(model), flag)}
    if "body_gravcomp" in drawn:
        model = model.replace(flg_gravcomp=True)
    options = _own(model.opt)
    if default_device().platform == "cpu":
        options = options.replace(graph_mode=types.GraphMode.JAX)
    elif options.graph_mode == types.GraphMode.WARP:
        # That default captures a new CUDA graph whenever JAX moves a buffer, which it does between any two calls.
        options = options.replace(graph_mode=types.GraphMode.WARP_STAGED)
    return model.replace(_impl=_own(model).replace(**masks, **switches)).tree_replace({"opt._impl": options})


def default_sizes(model: mujoco.MjModel) -> tuple[int, int]:
    """Ask Warp how much room it would give one lane.

    Args:
        model: The compiled model.

    Returns:
        The number of contacts, and that of the constraints' rows.
    """
    from mujoco import mjx

    sizes = _own(mjx.make_data(model, impl="warp"))
    return sizes.naconmax, sizes.njmax


def with_zeros(model: Any, fields: Collection[str]) -> Any:
    """Set some of the fields that only Warp's part of a model has to zero."""
    return model.tree_replace({f"_impl.{name}": 0 * getattr(_own(model), name) for name in fields})


def _own(holder: object) -> Any:
    return private(holder, "_impl", _PACKAGE)
