"""Says which of a model's geoms can be touched, and which are seen."""

import mujoco
import numpy as np

_SHOWN_GROUPS = 3  # MuJoCo hides the geoms of the others


def has_contact_bits(model: mujoco.MjModel) -> np.ndarray:
    """Flag the geoms that have a `contype` or a `conaffinity`."""
    return (model.geom_contype | model.geom_conaffinity) != 0


def can_collide(model: mujoco.MjModel) -> np.ndarray:
    """Flag the geoms that can touch another, by their bits or through a <pair>."""
    return has_contact_bits(model) | np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])


def in_shown_groups(model: mujoco.MjModel) -> np.ndarray:
    """Flag the geoms of the groups that MuJoCo draws by default."""
    return model.geom_group < _SHOWN_GROUPS
