"""The keys of `scene`."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, PlainValidator, model_validator

from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Flag, Model, Name, Number, Positive, Selection, Selectors, doc, each, number, shown

Element = Literal[
    "body", "inertial", "joint", "geom", "site", "camera", "light",
    "actuator", "tendon", "pair", "equality", "sensor", "material", "mesh",
]  # fmt: skip
Shape = Literal["box", "sphere", "cylinder", "capsule", "ellipsoid"]
_SIZES = {
    "box": ("half the length", "half the width", "half the height"),
    "sphere": ("the radius",),
    "cylinder": ("the radius", "half the height"),
    "capsule": ("the radius", "half the height without the caps"),
    "ellipsoid": ("the radius along x", "along y", "along z"),
}
FLAGS = "flag"
"""The key of `options` that stands for the <flag> inside MJCF's <option>."""

AttributeValue = bool | float | str | tuple[float, ...]
ByJoint = float | dict[str, float]


def _by_key(read: Callable[[object], object], mapping: dict[str, object]) -> dict[str, object]:
    results = {}
    for key, value in mapping.items():
        try:
            results[key] = read(value)
        except Mistake as mistake:
            raise mistake.at(key, *mistake.path) from None
    return results


def _attribute(value: object) -> AttributeValue:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, list):
        return each(number, value)
    if isinstance(value, int | float):
        return number(value)
    message = f"expected a value as MJCF has it, found {shown(value)}"
    raise Mistake(Code.WRONG_TYPE, message, "write a number, a list of them or a word; `randomize` draws values")


def _option(value: object) -> object:
    if isinstance(value, dict):
        return _by_key(_option, value)
    return None if value is None else _attribute(value)


def _not_negative(value: object) -> float:
    if number(value) < 0:
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} is negative", "write 0 or more")
    return number(value)


def _positive(value: object) -> float:
    if number(value) <= 0:
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} is not above zero", "write a size, or leave the key out")
    return number(value)


def _by_joint(read: Callable[[object], float]) -> PlainValidator:
    def read_all(value: object) -> object:
        return _by_key(read, value) if isinstance(value, dict) else read(value)

    return PlainValidator(read_all, json_schema_input_type=float | dict[str, float | None])


def _vector(*parts: str) -> PlainValidator:
    def read(value: object) -> tuple[float, ...]:
        if not isinstance(value, list) or len(value) != len(parts):
            found = len(value) if isinstance(value, list) else shown(value)
            raise Mistake(
                Code.WRONG_TYPE, f"expected {len(parts)} numbers, found {found}", f"write [{', '.join(parts)}]"
            )
        return each(number, value)

    return PlainValidator(read, json_schema_input_type=list[float])


def _rotation(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if not any(quaternion):  # MuJoCo normalizes any other
        raise Mistake(Code.BAD_VALUE, "zeros are no rotation", "write [1, 0, 0, 0] for upright")
    return quaternion


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


_AS_WRITTEN = bool | float | str | list[float]
Attribute = Annotated[AttributeValue, PlainValidator(_attribute, json_schema_input_type=_AS_WRITTEN)]
Option = Annotated[object, PlainValidator(_option, json_schema_input_type=_AS_WRITTEN | dict[str, bool | str] | None)]
Gain = Annotated[ByJoint, _by_joint(_not_negative)]
Limit = Annotated[ByJoint, _by_joint(_positive)]
Position = Annotated[tuple[float, ...], _vector("x", "y", "z")]
Orientation = Annotated[tuple[float, ...], _vector("w", "x", "y", "z"), AfterValidator(_rotation)]
Size = Annotated[tuple[Positive, ...], BeforeValidator(_as_list, json_schema_input_type=float | list[float])]


class Servo(Model):
    """A position servo on each of some joints. Each number may be a mapping from their names or globs."""

    select: Selection = doc("The hinge and slide joints: names, globs or indices.", ...)
    exclude: Selectors = doc("Joints to leave out.", ())
    kp: Gain = doc("The torque for each radian from the target, or the force for each metre.", ...)
    kd: Gain = doc("The torque against each unit of speed.", 0.0)
    effort: Limit | None = doc("The largest torque. Default: the model's own limit.")
    speed: Limit | None = doc("The speed at which no torque is left to drive the joint faster. Not on mjx.")
    armature: Gain | None = doc("The rotor's inertia, as the joint feels it. Default: the joint's own.")


class Pose(Model):
    """The keyframe `home`, where episodes start."""

    joints: dict[Name, Number] = doc("Radians or metres, by names or globs. The others stay as the model has them.", {})
    height: Number | None = doc("The height of a floating robot's root. Default: it just touches the ground.")


class ElementEdit(Model):
    """New values for attributes of some of the model's elements."""

    element: Element = doc("Their type in MJCF. An `inertial` is selected by its body's name.", ...)
    select: Selection = doc("Names, globs or indices.", ...)
    exclude: Selectors = doc("Elements to leave out.", ())
    set: dict[Name, Attribute] = doc("Values by the attribute's name in MJCF, in the units of the model's file.", ...)


class Site(Model):
    """A named frame on a body."""

    body: Selection = doc("The body that carries it, by its name or index; or `world`.", ...)
    position: Position = doc("In the body's frame.", (0.0, 0.0, 0.0))
    orientation: Orientation = doc("A quaternion w, x, y, z, in the body's frame.", (1.0, 0.0, 0.0, 0.0))


class ObjectChange(Model):
    """What a variant changes of an object. A `shape` or a `model` replaces the other."""

    shape: Shape | None = doc("The type of its one geom.")
    size: Size | None = doc("With `shape`: radii and half lengths, as MJCF has them.")
    mass: Positive | None = doc("With `shape`, in kg. Default: that of as much water.")
    model: Name | None = doc("Instead of `shape`: an MJCF or URDF file, relative to this spec, or `package://`.")
    position: Position | None = doc("Where its origin is. Default: at the world's.")
    orientation: Orientation | None = doc("A quaternion w, x, y, z. Default: upright.")
    fixed: Flag | None = doc("Weld it to the world. Default: it is free.")


class Object(ObjectChange):
    """A body with its key's name: a shape, or another model."""

    @model_validator(mode="after")
    def _is_a_shape_or_a_model(self) -> Self:
        self.require_one_of("shape", "model")
        if not self.shape:
            for key in self.given("size", "mass"):
                hint = "remove it; change the model's own with `scene.edits` or `randomize`"
                raise Mistake(Code.CONFLICT, f"a `model` brings its own {key}", hint, (key,), on_key=True)
            return self

        parts = _SIZES[self.shape]
        hint = f"write `size: [{', '.join(parts)}]`"
        if self.size is None:
            raise Mistake(Code.MISSING_KEY, "`size` is missing", hint, on_key=True)
        if len(self.size) != len(parts):
            message = f"this has {len(self.size)} numbers, and the size of a {self.shape} has {len(parts)}"
            raise Mistake(Code.WRONG_SHAPE, message, hint, ("size",))
        return self


class SceneKeys(Model):
    """Changes to the model before it is compiled. They make the nominal world."""

    floating: Flag = doc("Give the robot's root body a free joint.", False)
    ground: Flag = doc("Add a plane named `ground`, a light, and a camera that follows the robot.", False)
    options: dict[Name, Option] = doc("Attributes of MJCF's <option>, and under `flag` those of its <flag>.", {})
    servos: dict[Name, Servo] = doc("Position servos, by a name for each set of joints.", {})
    pose: Pose | None = doc("The pose in which episodes start.")
    edits: dict[Name, ElementEdit] = doc("Changes to the attributes of elements, by a name for each.", {})
    sites: dict[Name, Site] = doc("New sites, by name.", {})
    objects: dict[Name, Object] = doc("New bodies, by name.", {})


class SceneChange(Model):
    """What a variant may change of the scene."""

    options: dict[Name, Option] | None = doc("Other options. With `env.substeps`, the control period must stay.")
    objects: dict[Name, ObjectChange | None] | None = doc("Changes to objects, by name. Null takes one away.")
