"""The friction that contacts really get. MuJoCo takes that of the geom with priority, or else the larger of the two."""

from typing import NamedTuple

import mujoco
import numpy as np

_DIMENSIONS_NEEDED = (3, 4, 6)  # a contact's condim for sliding, torsional and rolling friction


class Contacts(NamedTuple):
    """Pairs of geoms that can touch with friction, with an entry in each array for each pair.

    Attributes:
        geom: The geom that was asked about.
        partner: The geom that it touches.
        rank: 1 where `geom` has priority, -1 where its partner has, and 0 where the larger friction counts.
    """

    geom: np.ndarray
    partner: np.ndarray
    rank: np.ndarray

    def friction(self, of_geoms: np.ndarray) -> np.ndarray:
        """Return each contact's friction, given each geom's."""
        own, other = of_geoms[self.geom], of_geoms[self.partner]
        return np.select([self.rank > 0, self.rank < 0], [own, other], np.maximum(own, other))


def contacts_of(model: mujoco.MjModel, geoms: np.ndarray, column: int = 0) -> Contacts:
    """Find the contacts of some geoms, other than those of a <pair>, which has its own friction.

    Args:
        model: The model.
        geoms: The indices of the geoms.
        column: 0, 1 or 2, for the contacts that have sliding, torsional or rolling friction.
    """
    partners = [_partners(model, geom) for geom in geoms]
    geom, partner = np.repeat(geoms, [len(each) for each in partners]), np.concatenate([np.zeros(0, int), *partners])
    contacts = Contacts(geom, partner, np.sign(model.geom_priority[geom] - model.geom_priority[partner]))
    has_friction = contacts.friction(model.geom_condim) >= _DIMENSIONS_NEEDED[column]  # condim mixes by the same rule
    return Contacts(*(part[has_friction] for part in contacts))


def why_friction_is_unused(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray, high: np.ndarray) -> str | None:
    """Say why no contact can take the friction of its `geom`, given each geom's range. Returns None if one can."""
    geom, partner, rank = contacts
    if not len(geom):
        return "its contacts are frictionless, or come from <pair> entries, or it touches nothing"
    if ((rank > 0) | ((rank == 0) & ((high[geom] > low[partner]) | np.isin(partner, geom)))).any():
        return None
    rivals = geom_names(model, partner)
    return f"a contact takes the larger friction, or that of the geom with priority, and it is outranked by {rivals}"


def masked_contacts(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray) -> Contacts | None:
    """Return the contacts that matter most, if in all of them the partner's friction hides the low end of the geom's.

    Those with the ground matter most, where there are any: a robot's own parts seldom touch each other.
    """
    on_ground = model.body_weldid[model.geom_bodyid[contacts.partner]] == 0
    geom, partner, rank = chosen = Contacts(*(part[on_ground] for part in contacts)) if on_ground.any() else contacts
    is_masked = (rank < 0) | ((rank == 0) & (low[partner] > low[geom]))
    return chosen if len(geom) and (is_masked & ~np.isin(partner, contacts.geom)).all() else None


def geom_names(model: mujoco.MjModel, geoms: np.ndarray) -> str:
    """Name the first few of some geoms, for a message."""
    return ", ".join(model.geom(geom).name or f"geom #{geom}" for geom in np.unique(geoms)[:5])


def _partners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The geoms that can touch this one, other than through a <pair>."""
    can_touch = (model.geom_contype[geom] & model.geom_conaffinity) | (
        model.geom_conaffinity[geom] & model.geom_contype
    )
    body, weld = model.geom_bodyid, model.body_weldid[model.geom_bodyid]
    paired = [*model.pair_geom2[model.pair_geom1 == geom], *model.pair_geom1[model.pair_geom2 == geom]]
    signatures = (np.minimum(body, body[geom]) << 16) + np.maximum(body, body[geom])
    apart = (weld != weld[geom]) & ~np.isin(signatures, model.exclude_signature)
    if weld[geom] and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT.value:
        parent = model.body_weldid[model.body_parentid[weld]]
        apart &= (weld == 0) | ((parent != weld[geom]) & (weld != parent[geom]))
    return np.setdiff1d(np.flatnonzero((can_touch != 0) & apart), np.array(paired, int))
