"""Whose friction a contact takes."""

import mujoco
import numpy as np


def why_friction_is_unused(model: mujoco.MjModel, geoms: np.ndarray, low: np.ndarray, high: np.ndarray) -> str | None:
    """Why no contact can take the friction of any of `geoms`, given each geom's lowest and highest. None if one can."""
    priority, condim, rivals = model.geom_priority, model.geom_condim, set()
    for geom in geoms:
        others = _partners(model, geom)
        equal = priority[others] == priority[geom]
        has_friction = np.where(equal, np.maximum(condim[others], condim[geom]), condim[geom]) > 1
        larger = (high[geom] > low[others]) | np.isin(others, geoms)
        wins = (priority[geom] > priority[others]) | (equal & larger)
        if (wins & has_friction).any():
            return None
        rivals |= set(others[~wins].tolist())
    if not rivals:
        return "its contacts are frictionless, or come from <pair> entries, or it touches nothing"
    names = ", ".join(model.geom(rival).name or f"geom #{rival}" for rival in sorted(rivals)[:5])
    return f"a contact takes the larger friction, or that of the geom with priority, and it is outranked by {names}"


def _partners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The geoms that can touch this one, other than through a <pair>."""
    can_touch = (model.geom_contype[geom] & model.geom_conaffinity) | (
        model.geom_conaffinity[geom] & model.geom_contype
    )
    weld = model.body_weldid[model.geom_bodyid]
    paired = [*model.pair_geom2[model.pair_geom1 == geom], *model.pair_geom1[model.pair_geom2 == geom]]
    apart = weld != weld[geom]
    if weld[geom] and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT.value:
        parent = model.body_weldid[model.body_parentid[weld]]
        apart &= (weld == 0) | ((parent != weld[geom]) & (weld != parent[geom]))
    return np.setdiff1d(np.flatnonzero((can_touch != 0) & apart), np.array(paired, int))
