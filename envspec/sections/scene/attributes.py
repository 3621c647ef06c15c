"""Sets an attribute of an element of an `MjSpec` by its name in MJCF, as if the model's file had that value.

MuJoCo's own schema says which attributes there are. Most are fields of the same name, and the tables have the rest.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import mujoco
import numpy as np

from envspec.errors import suggest
from envspec.kinds.mujoco.scene import Scene
from envspec.sections.scene.elements import MjsElement
from envspec.sections.scene.keys import FLAGS, AttributeValue
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import flag, number, shown, whole

# The elements of MJCF that give each type its attributes, where those have other names.
_TAGS = {
    "body": ("(world)body",),
    "actuator": ("general",),
    "tendon": ("spatial",),
    "equality": ("connect",),
    "sensor": ("jointpos",),
}
_FIELDS = {
    "actuatorfrclimited": "actfrclimited",
    "actuatorfrcrange": "actfrcrange",
    "actuatorgravcomp": "actgravcomp",
    "solimpfriction": "solimp_friction",
    "solimplimit": "solimp_limit",
    "solreflimit": "solref_limit",
    "joint.solreffriction": "solref_friction",
    "tendon.solreffriction": "solref_friction",
    "user": "userdata",
    "mesh": "meshname",
    "hfield": "hfieldname",
    "fluidcoef": "fluid_coefs",
    "fluidshape": "fluid_ellipsoid",
    "shellinertia": "typeinertia",
    "geom1": "geomname1",
    "geom2": "geomname2",
    "target": "targetbody",
    "projection": "proj",
    "focal": "focal_length",
    "focalpixel": "focal_pixel",
    "principal": "principal_length",
    "principalpixel": "principal_pixel",
    "sensorsize": "sensor_size",
    "inertial.pos": "ipos",
    "inertial.quat": "iquat",
    "inertial.diaginertia": "inertia",
}
# The words of the attributes whose field is a plain number, in the order of their values; or their enum's name.
_WORDS: dict[str, tuple[str, ...] | str] = {
    "option.integrator": "mjtIntegrator",
    "option.cone": "mjtCone",
    "option.jacobian": "mjtJacobian",
    "option.solver": "mjtSolver",
    "option.fricmix": "mjtFricMix",
    "option.solmix": "mjtSolMix",
    "geom.fluidshape": ("none", "ellipsoid"),
    "geom.shellinertia": ("false", "true"),
    "body.simple": ("false", "auto"),
    "body.fuse": ("false", "auto"),
    "actuator.interp": ("zoh", "linear", "cubic"),
    "sensor.interp": ("zoh", "linear", "cubic"),
}
ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
_MAY_BE_CUT_SHORT = re.compile(r"size|friction|o_friction|.*sol(ref|imp).*|gear|.*prm|fluidcoef|damping|stiffness|user")
_MOST_GROUPS = 31


def set_option(scene: Scene, path: Sequence[str], value: AttributeValue) -> None:
    """Set one attribute of <option>, or with a longer `path` one of its <flag>."""
    option = scene.spec.option
    if path[0] == FLAGS and len(path) == 2:
        _set_flag(option, path[1], value)
    elif path[0] == FLAGS:
        raise Mistake(Code.WRONG_TYPE, f"expected a mapping, found {shown(value)}", "write {eulerdamp: disable}")
    elif path[0] in _schema()[FLAGS] and path[0] not in _schema()["option"]:
        raise Mistake(Code.UNKNOWN_KEY, f"{path[0]} is a flag", f"write it under `{FLAGS}`", on_key=True)
    elif path[0] == "actuatorgroupdisable":
        groups = set(map(whole, _numbers(value)))
        if not groups <= set(range(_MOST_GROUPS)):
            raise Mistake(Code.BAD_VALUE, "there is no such group", f"write numbers from 0 to {_MOST_GROUPS - 1}")
        option.disableactuator = sum(1 << group for group in groups)
    else:
        set_attribute(option, "option", path[0], value)
    if option.timestep <= 0:
        raise Mistake(Code.BAD_VALUE, "the timestep is not above zero", "write it in seconds, such as 0.005")


def set_attribute(element: MjsElement, noun: str, attribute: str, value: AttributeValue) -> None:
    """Set an attribute of an element, whose type in MJCF is `noun`."""
    known = [name for tag in _TAGS.get(noun, (noun,)) for name in _schema()[tag]]
    if attribute not in known:
        raise Mistake(
            Code.UNKNOWN_KEY, f"<{noun}> has no attribute {attribute!r}", _hint(noun, attribute, known), on_key=True
        )

    if attribute in ORIENTATIONS and noun != "mesh":
        orientation = element.ialt if noun == "inertial" else element.alt
        orientation.type = getattr(mujoco.mjtOrientation, f"mjORIENTATION_{attribute.upper()}")
        if attribute != "quat":
            element = orientation

    field = _FIELDS.get(f"{noun}.{attribute}") or _FIELDS.get(attribute, attribute)
    if attribute in ("name", "class", "childclass") or not hasattr(element, field):
        message = f"`{attribute}` of <{noun}> counts only while the file is read"
        raise Mistake(Code.UNSUPPORTED, message, "change it in the model's file", on_key=True)
    setattr(element, field, _converted(getattr(element, field), noun, attribute, value))


def _converted(old: Any, noun: str, attribute: str, value: AttributeValue) -> object:
    """Read a value as one that can take the place of `old`."""
    words = _words(old, noun, attribute)
    if words:
        chosen = _choice(value, words)
        return type(old)(chosen) if hasattr(old, "__members__") else chosen
    if isinstance(old, bool):
        return flag(value)
    if isinstance(old, str):
        if not isinstance(value, str):
            raise Mistake(Code.WRONG_TYPE, f"expected a name, found {shown(value)}", "put it in quotes")
        return value
    if isinstance(old, int) and isinstance(value, bool):  # MuJoCo keeps some flags as numbers
        return value
    if isinstance(old, int):
        return whole(_single(value))
    if isinstance(old, float):
        return _single(value)

    numbers = _numbers(value)
    if not isinstance(old, np.ndarray):  # a list of any length
        return numbers
    may_be_short = _MAY_BE_CUT_SHORT.fullmatch(attribute)  # the rest then stays
    if not numbers or len(numbers) > len(old) or (len(numbers) < len(old) and not may_be_short):
        count = f"up to {len(old)}" if may_be_short else len(old)
        raise Mistake(Code.WRONG_SHAPE, f"`{attribute}` takes {count} numbers, found {len(numbers)}", f"give {count}")
    return np.array([*numbers, *old[len(numbers) :]], old.dtype)


def _words(old: object, noun: str, attribute: str) -> dict[str, int]:
    """An enum's member mjGEOM_BOX is the word `box`. There are none for other attributes."""
    listed = _WORDS.get(f"{noun}.{attribute}")
    if isinstance(listed, tuple):
        return {word: index for index, word in enumerate(listed)}
    members = getattr(getattr(mujoco, listed) if listed else old, "__members__", {})
    words = {name.rpartition("_")[2].lower(): member.value for name, member in members.items() if "_" in name}
    return {word: code for word, code in words.items() if code < 100}  # from 100 on, a geom's types are for rendering


def _choice(value: AttributeValue, words: dict[str, int]) -> int:
    word = str(value).lower()
    if word not in words:
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} is not allowed here", suggest(word, words, "choices"))
    return words[word]


def _numbers(value: AttributeValue) -> list[float]:
    """MJCF's own form, "0 0 1", is read too."""
    if isinstance(value, tuple):
        return list(value)
    return [number(part) for part in (value.split() if isinstance(value, str) else [value])]


def _single(value: AttributeValue) -> float:
    numbers = _numbers(value)
    if len(numbers) != 1:
        raise Mistake(Code.WRONG_SHAPE, f"expected one number, found {len(numbers)}", "give one")
    return numbers[0]


def _set_flag(option: mujoco.MjOption, name: str, value: AttributeValue) -> None:
    known = _schema()[FLAGS]
    if name not in known:
        raise Mistake(Code.UNKNOWN_KEY, f"there is no flag {name!r}", suggest(name, known, "flags"), on_key=True)
    is_on = value if isinstance(value, bool) else bool(_choice(value, {"disable": 0, "enable": 1}))

    disabling = getattr(mujoco.mjtDisableBit, f"mjDSBL_{name.upper()}", None)
    if disabling is not None:
        option.disableflags = _with_bit(option.disableflags, disabling.value, not is_on)
    else:
        enabling = getattr(mujoco.mjtEnableBit, f"mjENBL_{name.upper()}")
        option.enableflags = _with_bit(option.enableflags, enabling.value, is_on)


def _with_bit(bits: int, bit: int, is_set: bool) -> int:
    return bits | bit if is_set else bits & ~bit


def _hint(noun: str, attribute: str, known: list[str]) -> str:
    if noun == "body" and attribute in _schema()["inertial"]:
        return "it is an attribute of the body's <inertial>: write `element: inertial`"
    if noun == "actuator" and attribute in ("kp", "kv", "kd"):
        return "give the joint a servo with those gains in `scene.servos`, or set `gainprm` and `biasprm`"
    return suggest(attribute, known, "attributes")


@cache
def _schema() -> dict[str, list[str]]:
    """The attributes of each element of MJCF, from the table that MuJoCo prints: "NAME (COUNT) ATTRIBUTE..."."""
    _, *parts = re.split(r"(\S+) \([!?*R]\)", mujoco.mj_printSchema(False, False))
    schema: dict[str, list[str]] = {}
    for tag, attributes in zip(parts[::2], parts[1::2], strict=True):
        # A tag comes up several times, as in <default>. The element itself has the most attributes.
        schema[tag] = max(schema.get(tag, []), attributes.split(), key=len)
    return schema
