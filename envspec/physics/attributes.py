"""What is known about the attributes of Gymnasium's classic-control envs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Known(NamedTuple):
    typical: tuple[str, ...] = ()  # for a starter spec
    positive: tuple[str, ...] = ()
    in_spaces: tuple[str, ...] = ()  # copied into a space at construction
    derived: Mapping[str, Callable[[Any], float]] = {}  # worked out once, at construction


_MOUNTAIN_CAR = Known(positive=("max_speed",), in_spaces=("max_speed", "max_position"))
_BY_CLASS = {
    "CartPoleEnv": Known(
        typical=("length", "masscart"),
        positive=("masscart", "masspole", "length", "tau"),
        derived={
            "total_mass": lambda env: env.masspole + env.masscart,
            "polemass_length": lambda env: env.masspole * env.length,
        },
    ),
    "PendulumEnv": Known(
        typical=("m", "l"), positive=("m", "l", "dt", "max_torque", "max_speed"), in_spaces=("max_torque", "max_speed")
    ),
    "AcrobotEnv": Known(
        typical=("LINK_MASS_1", "LINK_MASS_2"),
        positive=("LINK_LENGTH_1", "LINK_LENGTH_2", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI", "dt"),
        in_spaces=("MAX_VEL_1", "MAX_VEL_2"),
    ),
    "MountainCarEnv": _MOUNTAIN_CAR._replace(typical=("force", "gravity")),
    "Continuous_MountainCarEnv": _MOUNTAIN_CAR._replace(typical=("power",)),
}


def known_attributes(env: object) -> Known:
    classes = [cls.__name__ for cls in type(env).__mro__ if cls.__module__.startswith("gymnasium.")]
    return next((_BY_CLASS[name] for name in classes if name in _BY_CLASS), Known())
