"""Finds which geoms can touch, and the friction that their contacts really get, which is often not the one drawn.

MuJoCo gives a contact the friction of the geom with priority. Between equals it takes the larger, unless the option
`fricmix` says otherwise. So the other geom, usually the floor, may override a friction term.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.terrain.geoms import ground_geoms, leaders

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
    """Pairs of geoms that can touch with friction, with an entry in each array for each pair."""

    geom: np.ndarray  # the one that was asked about
    partner: np.ndarray
    rank: np.ndarray  # 1 where `geom` has priority, -1 where its partner has, and 0 where their frictions are mixed
    mix: str = LARGER  # the model's rule for that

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
    """Find the contacts of some geoms that have sliding, torsional or rolling friction, for `column` 0, 1 or 2.

    Those of a <pair> are left out, as that has its own friction.
    """
    partners = [_partners(model, geom) for geom in geoms]
    geom = np.repeat(geoms, [len(each) for each in partners])
    partner = np.concatenate([np.zeros(0, int), *partners])
    contacts = Contacts(geom, partner, np.sign(model.geom_priority[geom] - model.geom_priority[partner]))
    has_friction = contacts.friction(model.geom_condim) >= _DIMENSIONS_NEEDED[column]  # the larger condim counts
    return contacts.where(has_friction)._replace(mix=_mix_of(model))


def why_friction_is_unused(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray, high: np.ndarray) -> str | None:
    """Explain why none of the randomized geoms' contacts can ever take their friction, or return None if one can.

    `low` and `high` bound the friction of each geom of the model.
    """
    geom, partner, rank, mix = contacts
    if not len(geom):
        return "its contacts are frictionless, or come from <pair> entries, or it touches nothing"
    counts_among_equals = {
        LARGER: high[geom] > low[partner],
        GEOMETRIC_MEAN: high[partner] > 0,
        SMALLER: low[geom] < high[partner],
    }[mix]
    is_partner_drawn = np.isin(partner, geom)
    counts = (rank > 0) | ((rank == 0) & (counts_among_equals | is_partner_drawn))
    if counts.any():
        return None
    rivals = geom_names(model, partner)
    return f"a contact takes {mix}, or that of the geom with priority, and it is outranked by {rivals}"


def masked_contacts(model: mujoco.MjModel, contacts: Contacts, low: np.ndarray, high: np.ndarray) -> Contacts | None:
    """Return the randomized geoms' contacts if in all of them the partner hides an end of the range, and else None.

    `low` and `high` bound the friction of each geom of the model. Only contacts with the ground count, where there are
    any, because a robot's own parts seldom touch each other.
    """
    on_ground = model.body_weldid[model.geom_bodyid[contacts.partner]] == 0
    chosen = contacts.where(on_ground) if on_ground.any() else contacts
    geom, partner, rank, mix = chosen
    is_masked = rank < 0
    if mix == LARGER:
        is_masked |= (rank == 0) & (low[partner] > low[geom])
    elif mix == SMALLER:
        is_masked |= (rank == 0) & (high[partner] < high[geom])
    is_masked &= ~np.isin(partner, contacts.geom)  # a partner that is drawn too hides nothing
    return chosen if len(geom) and is_masked.all() else None


def geom_names(model: mujoco.MjModel, geoms: np.ndarray) -> str:
    """Name the first five different ones of some geoms, for a message. A terrain's all go by its one name."""
    if len(ground_geoms(model)):
        geoms = leaders(model)["geom"][geoms]
    return ", ".join(model.geom(geom).name or f"geom #{geom}" for geom in np.unique(geoms)[:5])


def touching_pairs(model: mujoco.MjModel, bodies: np.ndarray) -> np.ndarray:
    """List the pairs of geoms that can collide, as rows of one of the flagged bodies' and one of the others'."""
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT.value:
        return np.zeros((0, 2), int)
    is_own = bodies[model.geom_bodyid]
    own = np.flatnonzero(is_own)[:, None]
    others = np.flatnonzero(~is_own)
    rows, columns = np.nonzero(_pass_filters(model, own, others) | _are_paired(model, own, others))
    return np.column_stack([own[rows, 0], others[columns]])


def can_touch(model: mujoco.MjModel, others: np.ndarray) -> np.ndarray:
    """Mark the geoms that can collide with any of some flagged ones."""
    geoms = np.arange(model.ngeom)
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT.value:
        return np.zeros(model.ngeom, bool)
    touches: np.ndarray = np.any(_are_paired(model, geoms[:, None], geoms[others]), axis=1)
    for other in geoms[others]:
        touches[_partners(model, other)] = True
    return touches


def _partners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The geoms that can touch this one, other than through a <pair>."""
    others = np.arange(model.ngeom)
    collides = _pass_filters(model, geom, others) & ~_are_paired(model, geom, others)

    # Bodies that are welded together never collide. Nor do a parent and its child, unless the parent is the world.
    weld = model.body_weldid[model.geom_bodyid]
    collides &= weld != weld[geom]
    if weld[geom] and not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT.value:
        parent = model.body_weldid[model.body_parentid[weld]]
        collides &= (weld == 0) | ((parent != weld[geom]) & (weld != parent[geom]))
    return np.flatnonzero(collides)


def _pass_filters(model: mujoco.MjModel, first: np.ndarray | int, second: np.ndarray) -> np.ndarray:
    """Whether the `contype` and `conaffinity` of geoms match, and no <exclude> parts their bodies. They broadcast."""
    shared_bits = model.geom_contype[first] & model.geom_conaffinity[second]
    shared_bits |= model.geom_conaffinity[first] & model.geom_contype[second]
    lower_body = np.minimum(model.geom_bodyid[first], model.geom_bodyid[second])
    higher_body = np.maximum(model.geom_bodyid[first], model.geom_bodyid[second])
    return (shared_bits != 0) & ~np.isin((lower_body << 16) + higher_body, model.exclude_signature)


def _are_paired(model: mujoco.MjModel, first: np.ndarray | int, second: np.ndarray) -> np.ndarray:
    """Whether a <pair> joins geoms, in either order. They then collide whatever the filters say."""
    forwards = model.pair_geom1 * model.ngeom + model.pair_geom2
    backwards = model.pair_geom2 * model.ngeom + model.pair_geom1
    return np.isin(first * model.ngeom + second, np.concatenate([forwards, backwards]))
