"""Gives a URDF's links the masses that it states, and changes only those that no simulation could run with."""

from xml.etree.ElementTree import Element

import numpy as np

from envspec.kinds.mujoco.urdf.document import Urdf, child_of
from envspec.kinds.mujoco.urdf.links import WORLD, Part

_ENTRIES = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}
_DENSITY = 1000.0  # of water, which MuJoCo also takes for geoms
_TOKEN_MASS = 1e-3
_LEAST_MASS = 1e-14  # MuJoCo takes masses and moments up to 1e-15 for none
_LEAST_MOMENT = 1e-14
_THINNEST = 1e-6  # a mended body's spread along one axis, as a part of its largest
_ROUNDING = 1e-3  # a plate's or a rod's moments, written to a few digits, may be impossible by this part
_HINT = "give each an <inertial> with its real mass and inertia"


def mend_inertias(urdf: Urdf, parts: list[Part]) -> None:
    """Leave each part that can move with a mass, and each link with an inertia that a body can have."""
    for inertial in urdf.robot.findall(f"link[@name='{WORLD}']/inertial"):
        inertial.clear()  # the world never moves
    _mend_moments(urdf, parts)
    _mend_masses(urdf, parts)


def _mend_moments(urdf: Urdf, parts: list[Part]) -> None:
    point_masses = {}
    impossible = {}
    for part in parts:
        massive = _massive(urdf, part)
        extended = [link for link in massive if np.linalg.eigvalsh(_tensor(urdf, link)).max() > _LEAST_MOMENT]
        for link in massive:
            mass = _mass(urdf, link)
            if link in extended:
                written = _tensor(urdf, link)
                tensor = _possible(written)
                if np.abs(tensor - written).max() > _ROUNDING * np.abs(written).max():
                    impossible[urdf.text(link, "name")] = link
            elif extended:  # a point mass is fine on a part that has an inertia
                tensor = np.zeros((3, 3))
            else:
                tensor = _of_a_ball(mass)
                point_masses[urdf.text(link, "name")] = link
            _set_inertial(link, mass, tensor)
    urdf.warn(point_masses, "these links have a mass but no inertia, so each gets that of a ball of water", _HINT)
    urdf.warn(impossible, "no body can have the inertia of these links, so each gets the closest possible one", _HINT)


def _mend_masses(urdf: Urdf, parts: list[Part]) -> None:
    from_shapes = {}
    with_token = {}
    for part in parts:
        massive = _massive(urdf, part)
        for link in part.links:
            if link not in massive:
                _set_inertial(link, 0.0, np.zeros((3, 3)))  # or MuJoCo would add the mass of its geoms
        if massive:
            continue

        # The root gets a mass too, as a scene may set it free.
        colliding = [link for link in part.colliding if link.get("name") != WORLD]
        for link in colliding:
            link.remove(child_of(link, "inertial"))
            from_shapes[urdf.text(link, "name")] = link
        if part.parent and not colliding:
            link = part.links[0]
            _set_inertial(link, _TOKEN_MASS, _of_a_ball(_TOKEN_MASS))
            with_token[urdf.text(link, "name")] = link
    urdf.warn(from_shapes, "these links have no mass, so they get that of their collision shapes full of water", _HINT)
    urdf.warn(with_token, "these links move but have no mass or shape, so each gets 1 g", _HINT)


def _massive(urdf: Urdf, part: Part) -> list[Element]:
    return [link for link in part.links if _mass(urdf, link) > _LEAST_MASS]


def _mass(urdf: Urdf, link: Element) -> float:
    element = link.find("inertial/mass")
    if element is None:
        return 0.0
    urdf.text(element, "value")
    mass = urdf.number(element, "value")
    if mass < 0:
        raise urdf.error(element, f"the link {link.get('name')!r} has a mass of {mass:g}", "give 0 or more, in kg")
    return mass


def _tensor(urdf: Urdf, link: Element) -> np.ndarray:
    element = child_of(child_of(link, "inertial"), "inertia")
    tensor = np.zeros((3, 3))
    for name, (row, column) in _ENTRIES.items():
        tensor[row, column] = tensor[column, row] = urdf.number(element, name)
    return tensor


def _set_inertial(link: Element, mass: float, tensor: np.ndarray) -> None:
    inertial = child_of(link, "inertial")
    child_of(inertial, "mass").set("value", repr(mass))
    child_of(inertial, "inertia").attrib.update({name: repr(float(tensor[at])) for name, at in _ENTRIES.items()})


def _of_a_ball(mass: float) -> np.ndarray:
    radius = (3 * mass / (4 * np.pi * _DENSITY)) ** (1 / 3)
    return max(0.4 * mass * radius**2, _LEAST_MOMENT) * np.eye(3)


def _possible(tensor: np.ndarray) -> np.ndarray:
    """A body's mass has a positive spread along each axis, and each moment is the sum of the other two spreads."""
    moments, axes = np.linalg.eigh(tensor)
    spreads = moments.sum() / 2 - moments
    least = max(_THINNEST * spreads.max(), _LEAST_MOMENT)
    if spreads.min() >= least:
        return tensor
    spreads = np.maximum(spreads, least)
    return axes @ np.diag(spreads.sum() - spreads) @ axes.T
