"""Turns the keys of `scene` into edits, for training and for each variant.

A variant may change options and objects, so each of their keys is one of its `values`, at a path such as
("scene", "objects", "cube", "mass").
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from envspec.errors import suggest
from envspec.kinds.scene import SceneEdit
from envspec.kinds.table import MODEL_KIND
from envspec.sections.base.model import Section
from envspec.sections.scene.keys import FLAGS, Object, ObjectChange, SceneChange
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import dump
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Value, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

HOME = "home"
"""The name of the keyframe that `pose` becomes."""
OPTIONS = ("scene", "options")
OBJECTS = ("scene", "objects")
TIMESTEP = (*OPTIONS, "timestep")
SUBSTEPS = ("env", "substeps")


def starting_at_pose(spec: Spec) -> Spec:
    """Let `env.keyframe` name the scene's pose, unless it names another."""
    if not spec.scene.pose or spec.env.keyframe is not None or spec.env.kind != MODEL_KIND:
        return spec
    return spec.model_copy(update={"env": spec.env.model_copy(update={"keyframe": HOME})})


class SceneSection(Section[SceneChange]):
    """Declares `scene`."""

    key = "scene"
    binding = "envspec.sections.scene.binding:BoundScene"
    variant_type = SceneChange
    variant_description = "Other options, or other objects."
    file_paths = ("objects.*.model",)

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        scene = spec.scene
        _take_options(training, OPTIONS, scene.options, OPTIONS)
        for name, given in scene.objects.items():
            _take_object(training, name, given, (*OBJECTS, name))
        if spec.env.kind == MODEL_KIND:
            training.values[SUBSTEPS] = Value(spec.env.substeps, SUBSTEPS)
        if scene.model_fields_set:
            _require_bare_model(spec, (self.key,), findings)

        for name, servo in scene.servos.items():
            if servo.speed is not None and spec.env.backend == "mjx":
                message = "mjx lacks the `dcmotor`, which is MuJoCo's actuator with a torque-speed line"
                hint = "remove `speed`, or use the backend native or warp"
                findings.add(Mistake(Code.UNSUPPORTED, message, hint, on_key=True), (self.key, "servos", name, "speed"))

    def amend(self, spec: Spec, variant: Variant, changes: SceneChange, origin: KeyPath, findings: Findings) -> None:
        _require_bare_model(spec, origin, findings)
        if changes.is_null("options"):
            variant.remove_values(OPTIONS, (*origin, "options"))
        _take_options(variant, OPTIONS, changes.options or {}, (*origin, "options"))

        if changes.is_null("objects"):
            variant.remove_values(OBJECTS, (*origin, "objects"))
        for name, change in (changes.objects or {}).items():
            place = (*origin, "objects", name)
            with findings.at(*place):
                _change_object(variant, name, change, place)

    def named_parts(self, spec: Spec, variant: Variant) -> list[Address]:
        return [(*OBJECTS, name) for name in object_names(variant)]

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        return address[:2] == OBJECTS and variant.value(address) != training.value(address)

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        """Without the model, its own timestep is unknown. But it cancels out if neither side sets one."""
        trained = _period(training)
        for variant in variants:
            is_known = (variant.value(TIMESTEP) is None) == (training.value(TIMESTEP) is None)
            if is_known and abs(_period(variant) - trained) > 1e-6:
                findings.add(another_period(training, variant))

    def scene_edits(self, spec: Spec, variant: Variant) -> Iterator[SceneEdit]:
        """The servos come before the objects, whose joints they leave alone. The pose needs the final shapes."""
        scene = spec.scene
        for path, option in variant.values_under(OPTIONS).items():
            yield _edit("attributes:set_option", option.origin, path=path, value=option.value)
        if scene.floating:
            yield _edit("world:set_floating", (self.key, "floating"))
        if scene.ground:
            yield _edit("world:add_ground", (self.key, "ground"))
        if scene.servos:
            yield _edit("servos:add_servos", (self.key, "servos"), servos=scene.servos)

        objects = object_names(variant)
        for name in objects:
            origin = variant.latest_origin((*OBJECTS, name))
            yield _edit("objects:add_object", origin, name=name, keys=_object(variant, name))
        for name, site in sorted(scene.sites.items()):
            yield _edit("world:add_site", (self.key, "sites", name), name=name, keys=site)
        # An <inertial> starts from what the body's geoms weigh, so theirs come first.
        edits = sorted(scene.edits.items(), key=lambda item: (item[1].element == "inertial", item[0]))
        for count, (name, edit) in enumerate(edits):
            yield _edit("edits:edit_elements", (self.key, "edits", name), edit=edit, earlier=dict(edits[:count]))
        if scene.pose:
            yield _edit("pose:set_pose", (self.key, "pose"), pose=scene.pose, objects=objects)


def another_period(training: Variant, variant: Variant) -> Mistake:
    """Describe a variant whose substeps and timestep do not make training's control period."""
    changed = [path for path in (SUBSTEPS, TIMESTEP) if variant.value(path) != training.value(path)]
    origin = variant.values[changed[0]].origin if changed else variant.origin
    message = f"{variant.name} has another control period than training, so another layout"
    hint = "keep `env.substeps` times `scene.options.timestep` as it is: with half the timestep, twice the substeps"
    return Mistake(Code.VARIANT_CHANGE, message, hint, origin)


def _period(variant: Variant) -> float:
    timestep = variant.value(TIMESTEP)
    substeps = variant.value(SUBSTEPS)
    return (timestep if isinstance(timestep, float) else 1) * (substeps if isinstance(substeps, int) else 1)


def object_names(variant: Variant) -> list[str]:
    """List a variant's objects in the order in which the model has them."""
    return sorted({name for name, _ in variant.values_under(OBJECTS)})


def _edit(function: str, origin: KeyPath, **arguments: object) -> SceneEdit:
    return SceneEdit(f"{__package__}.{function}", arguments, origin)


def _require_bare_model(spec: Spec, path: KeyPath, findings: Findings) -> None:
    if spec.env.kind != MODEL_KIND:
        message = f"only `kind: {MODEL_KIND}` has a scene, as {spec.env.kind} envs bring their own"
        hint = "remove it; an env takes its own settings in `env.kwargs`"
        findings.add(Mistake(Code.UNSUPPORTED, message, hint, path, on_key=True))


def _take_options(variant: Variant, owner: Address, options: Mapping[str, object], origin: KeyPath) -> None:
    for key, value in options.items():
        if value is None:
            variant.remove_values((*owner, key), (*origin, key))
        elif key == FLAGS and isinstance(value, dict):
            _take_options(variant, (*owner, key), value, (*origin, key))
        else:
            variant.values[(*owner, key)] = Value(value, (*origin, key))


def _take_object(variant: Variant, name: str, given: ObjectChange, origin: KeyPath) -> None:
    for key, value in dump(given).items():
        variant.values[(*OBJECTS, name, key)] = Value(value, origin)


def _change_object(variant: Variant, name: str, change: ObjectChange | None, origin: KeyPath) -> None:
    address = (*OBJECTS, name)
    known = object_names(variant)
    if name not in known and not (change and change.given("shape", "model")):
        hint = f"{suggest(name, known, 'objects')}. A new one needs a `shape` or a `model`"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no object {name!r}", hint, on_key=True)
    if change is None:
        variant.remove_values(address, origin)
        return

    replaced: tuple[str, ...] = ()
    if change.model:
        replaced = ("shape", "size", "mass")
    elif change.shape:
        replaced = ("model",)
    for key in replaced:
        variant.remove_values((*address, key), origin)
    _take_object(variant, name, change, origin)
    _object(variant, name)  # to report what does not fit together


def _object(variant: Variant, name: str) -> Object:
    keys: dict[str, Any] = {key: given.value for (key,), given in variant.values_under((*OBJECTS, name)).items()}
    try:
        return Object.model_validate(keys)
    except ValidationError as error:  # each key is valid by itself, so this is the model's own `Mistake`
        raise error.errors()[0]["ctx"]["error"] from None
