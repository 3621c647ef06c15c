"""Hints about the attributes of Gymnasium's and gymnax's classic-control envs, which a spec draws as `attr.NAME`.

These envs have no model that says which draws are impossible or without effect, or what follows from them.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class AttributeHints(NamedTuple):
    """What is known about the attributes of one class of env."""

    typical: tuple[str, ...] = ()  # those that a starter spec randomizes
    positive: tuple[str, ...] = ()  # those that must stay above zero
    in_spaces: tuple[str, ...] = ()  # those that the env's constructor copies into its spaces
    derived: Mapping[str, Callable[[Any], float]] = {}  # computes again each one that the env computes only once


# These are not lambdas, because an env that holds them must be picklable.
def _total_mass(env: Any) -> float:
    return env.masspole + env.masscart


def _polemass_length(env: Any) -> float:
    return env.masspole * env.length


_MOUNTAIN_CAR = AttributeHints(positive=("max_speed",), in_spaces=("max_speed", "max_position"))
_BY_CLASS = {
    "CartPoleEnv": AttributeHints(
        typical=("length", "masscart"),
        positive=("masscart", "masspole", "length", "tau"),
        derived={"total_mass": _total_mass, "polemass_length": _polemass_length},
    ),
    "PendulumEnv": AttributeHints(
        typical=("m", "l"), positive=("m", "l", "dt", "max_torque", "max_speed"), in_spaces=("max_torque", "max_speed")
    ),
    "AcrobotEnv": AttributeHints(
        typical=("LINK_MASS_1", "LINK_MASS_2"),
        positive=("LINK_LENGTH_1", "LINK_LENGTH_2", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI", "dt"),
        in_spaces=("MAX_VEL_1", "MAX_VEL_2"),
    ),
    "MountainCarEnv": _MOUNTAIN_CAR._replace(typical=("force", "gravity")),
    "Continuous_MountainCarEnv": _MOUNTAIN_CAR._replace(typical=("power",)),
}
_BY_GYMNAX_CLASS = {
    "CartPole": _BY_CLASS["CartPoleEnv"],
    "Pendulum": _BY_CLASS["PendulumEnv"]._replace(in_spaces=("max_torque",)),
    "Acrobot": AttributeHints(
        typical=("link_mass_1", "link_mass_2"),
        positive=("link_length_1", "link_length_2", "link_mass_1", "link_mass_2", "link_moi", "dt"),
    ),
    "MountainCar": AttributeHints(typical=("force", "gravity"), positive=("max_speed",)),
    "ContinuousMountainCar": AttributeHints(typical=("power",), positive=("max_speed",), in_spaces=("max_action",)),
}
_BY_LIBRARY = {"gymnasium": _BY_CLASS, "gymnax": _BY_GYMNAX_CLASS}


def known_attributes(env: object) -> AttributeHints:
    """Look up the hints for an unwrapped env, by its class or a base of that. Only classic control has any."""
    for cls in type(env).__mro__:
        library = cls.__module__.partition(".")[0]
        hints = _BY_LIBRARY.get(library, {}).get(cls.__name__)
        if hints is not None:
            return hints
    return AttributeHints()
