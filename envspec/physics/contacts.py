"""Finds the friction that contacts really get, which is often not the friction that was drawn.

MuJoCo gives a contact the friction of the geom with priority. Between equals it takes the larger, unless the option
`fricmix` says otherwise. The compiler uses this module to find a friction term that the other geom, usually the floor,
would override.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

_DIMENSIONS_NEEDED = (3, 4, 6)  # a contact's condim for sliding, torsional and rolling friction
LARGER = "the larger friction"
GEOMETRIC_MEAN = "the geometric mean of two frictions"
SMALLER = "the smaller friction"
_MIXES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    LARGER: np.maximum,
    GEOMETRIC_MEAN: lambda own, other: np.sqrt(own * other),
    SMALLER: np.minimum,
}


class Contacts(NamedTuple):
    """Pairs of geoms that can touch with friction, with an entry in each array for each pair.

    Attributes:
        geom: The geom that was asked about.
        partner: The geom that it touches.
        rank: 1 where `geom` has priority, -1 where its partner has, and 0 where their frictions are mixed.
        mix: The model's rule for that.
    """

    geom: np.ndarray
    partner: np.ndarray
    rank: np.ndarray
    mix: str = LARGER

    def friction(self, of_geoms: np.ndarray) -> np.ndarray:
        """Give each contact its coefficient as MuJoCo does, from one for each geom of the model."""
        own = of_geoms[self.geom]
        other = of_geoms[self.partner]
        return np.select([self.rank > 0, self.rank < 0], [own, other], _MIXES[self.mix](own, other))

    def where(self, keep: np.ndarray) -> "Contacts":
        """Keep the flagged contacts."""
        return Contacts(self.geom[keep], self.partner[keep], self.rank[keep], self.mix)


def _mix_of(model: mujoco.MjModel) -> str:
    if not hasattr(model.opt, "fricmix"):  # before MuJoCo 4.1
        return LARGER
    rules = {"mjFRICMIX_MAX": LARGER, "mjFRICMIX_GEOMETRIC": GEOMETRIC_MEAN, "mjFRICMIX_MIN": SMALLER}
    return rules[mujoco.mjtFricMix(model.opt.fricmix).name]


def contacts_of(model: mujoco.MjModel, geoms: np.ndarray, column: int = 0) -> Contacts:
    """Find the contacts of some geoms, other than those of a <pair>, which has its own friction.

    Args:
        model: The model.
        geoms: The indices of the geoms.
        column: 0, 1 or 2, for the contacts that have sliding, torsional or rolling friction.

    Returns:
        Every pair of one of `geoms` and a geom that can touch it with that kind of friction.
    """
    partners = [_partners(model, geom) for geom in geoms]
    geom = np.repeat(geoms, [len(each) for each in partners])
    partner = np.concatenate([np.zeros(0, int), *partners])
    contacts = Contacts(geom, partner, np.sign(model.geom_priority[geom] - model.geom_priority[partner]))
    has_friction = contacts.friction(model.geom_condim) >= _DIMENSIONS_NEEDED[column]  # the larger condim counts
    return contacts.where(has_friction)._replace(mix=_mix_of(model))


def why_friction_is_unused(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray, high: np.ndarray) -> str | None:
    """Explain why no contact can ever take the friction of a randomized geom.

    Args:
        model: The compiled model.
        contacts: The contacts of the randomized geoms, from `contacts_of`.
        low: The lowest friction that each geom of the model can have.
        high: The highest friction that each geom of the model can have.

    Returns:
        The reason, as part of a message, or None if some contact can take it.
    """
    geom, partner, rank, mix = contacts
    if not len(geom):
        return "its contacts are frictionless, or come from <pair> entries, or it touches nothing"
    counts_among_equals = {
        LARGER: high[geom] > low[partner],
        GEOMETRIC_MEAN: high[partner] > 0,
        SMALLER: low[geom] < high[partner],
    }[mix]
    if ((rank > 0) | ((rank == 0) & (counts_among_equals | np.isin(partner, geom)))).any():
        return None
    rivals = geom_names(model, partner)
    return f"a contact takes {mix}, or that of the geom with priority, and it is outranked by {rivals}"


def masked_contacts(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray, high: np.ndarray) -> Contacts | None:
    """Find out whether the other geoms' friction hides an end of a randomized range.

    Only contacts with the ground count, where there are any, because a robot's own parts seldom touch each other.

    Args:
        model: The compiled model.
        contacts: The contacts of the randomized geoms, from `contacts_of`.
        low: The lowest friction that each geom of the model can have.
        high: The highest.

    Returns:
        The contacts that count, if an end is hidden in all of them. Otherwise None.
    """
    on_ground = model.body_weldid[model.geom_bodyid[contacts.partner]] == 0
    chosen = contacts.where(on_ground) if on_ground.any() else contacts
    geom, partner, rank, mix = chosen
    is_masked = rank < 0
    if mix == LARGER:
        is_masked |= (rank == 0) & (low[partner] > low[geom])
    elif mix == SMALLER:
        is_masked |= (rank == 0) & (high[partner] < high[geom])
    return chosen if len(geom) and (is_masked & ~np.isin(partner, contacts.geom)).all() else None


def geom_names(model: mujoco.MjModel, geoms: np.ndarray) -> str:
    """Name some geoms for a message.

    Args:
        model: The compiled model.
        geoms: The indices of the geoms, which may repeat.

    Returns:
        The names of the first five, separated by commas. A geom without a name is given by its index.
    """
    return ", ".join(model.geom(geom).name or f"geom #{geom}" for geom in np.unique(geoms)[:5])


def _partners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The geoms that can touch this one, other than through a <pair>."""
    can_touch = (model.geom_contype[geom] & model.geom_conaffinity) | (
        model.geom_conaffinity[geom] & model.geom_contype
    )
    body = model.geom_bodyid
    weld = model.body_weldid[model.geom_bodyid]
    paired = [*model.pair_geom2[model.pair_geom1 == geom], *model.pair_geom1[model.pair_geom2 == geom]]
    signatures = (np.minimum(body, body[geom]) << 16) + np.maximum(body, body[geom])
    apart = (weld != weld[geom]) & ~np.isin(signatures, model.exclude_signature)
    if weld[geom] and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT.value:
        parent = model.body_weldid[model.body_parentid[weld]]
        apart &= (weld == 0) | ((parent != weld[geom]) & (weld != parent[geom]))
    return np.setdiff1d(np.flatnonzero((can_touch != 0) & apart), np.array(paired, int))
