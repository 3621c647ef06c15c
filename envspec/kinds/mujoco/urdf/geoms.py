"""Turns a URDF's <collision> and <visual> elements into named geoms, with their meshes."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from envspec.kinds.mujoco.urdf.document import Urdf
from envspec.kinds.mujoco.urdf.links import Part
from envspec.kinds.mujoco.urdf.mesh_files import MeshFinder
from envspec.kinds.mujoco.urdf.meshes import Mesh, Unreadable, collision_mesh, visual_mesh
from envspec.physics.elements import VISUALS

# The attributes that give each shape its size, each with a stand-in of the right length.
_SIZES = {
    "box": {"size": [1.0, 1.0, 1.0]},
    "cylinder": {"radius": [1.0], "length": [1.0]},
    "capsule": {"radius": [1.0], "length": [1.0]},
    "sphere": {"radius": [1.0]},
    "mesh": {"scale": [1.0, 1.0, 1.0]},
}
_FORMS = "box, cylinder, capsule, sphere or mesh"
_HIDDEN_GROUP = 3
_MOST_TRIANGLES = 200_000  # in all of a URDF's visual meshes, which share them evenly
_FEWEST_TRIANGLES = 2_000


@dataclass
class Shape:
    """A <collision> or a <visual>, with what the parser cannot be told of it."""

    element: Element
    place: str
    mesh: Mesh | None = None
    is_hidden: bool = False


def prepare_shapes(urdf: Urdf, parts: list[Part]) -> list[Shape]:
    """Name each shape and read its mesh. The visuals whose mesh cannot be had are removed."""
    _name_shapes(urdf)
    _drop_empty_shapes(urdf)
    for material in urdf.robot.iter("material"):
        if material.find("color") is None and not material.get("name"):
            material.set("name", "a texture")  # which MuJoCo would refuse without a name
    shapes = {element: Shape(element, urdf.place(element)) for link in urdf.links for element in _shapes_of(link)}
    left_out = urdf.robot.findall("link/visual") if urdf.compiler.get("discardvisual") == "true" else []
    left_out += _read_meshes(urdf, [shape for element, shape in shapes.items() if element not in left_out])

    for part in parts:
        # A part is drawn by its visuals if it has them all, and otherwise by its collision shapes too.
        visuals = [visual for link in part.links for visual in link.findall("visual")]
        is_drawn = bool(visuals) and not any(visual in left_out for visual in visuals)
        for link in part.links:
            for element in _shapes_of(link):
                shapes[element].is_hidden = is_drawn and element.tag == "collision"
                link.remove(element)
                if element not in left_out:
                    link.append(element)  # so the collision geoms come first
    return [shape for element, shape in shapes.items() if element not in left_out]


def finish_shapes(spec: mujoco.MjSpec, shapes: list[Shape]) -> None:
    """Give the parser's geoms their meshes and colours."""
    for shape in shapes:
        geom = spec.geom(shape.element.get("name"))
        geom.info = shape.place
        if shape.is_hidden:
            geom.group = _HIDDEN_GROUP
        if shape.mesh is None:
            continue
        if shape.mesh.rgba is not None and shape.element.find("material") is None:
            geom.rgba = shape.mesh.rgba
        mesh = spec.mesh(geom.meshname)
        mesh.info = shape.place
        for name, value in {"file": "", **shape.mesh.attributes}.items():
            setattr(mesh, name, value)


def list_visuals(spec: mujoco.MjSpec, shapes: list[Shape]) -> None:
    """Record in the model which geoms are visuals, so that no glob selects them."""
    visuals = [shape.element.get("name") for shape in shapes if shape.element.tag == "visual"]
    if visuals:
        types = [mujoco.mjtObj.mjOBJ_GEOM.value] * len(visuals)
        spec.add_tuple(name=VISUALS, objtype=types, objname=visuals, objprm=np.zeros(len(visuals)))


def _shapes_of(link: Element) -> list[Element]:
    return link.findall("collision") + link.findall("visual")


def _drop_empty_shapes(urdf: Urdf) -> None:
    """Makers mark a place with a shape of size zero, and CAD programs write a mesh without a file."""
    empty = {}
    for link in urdf.links:
        for element in _shapes_of(link):
            forms = [each for each in element.iterfind("geometry/*") if each.tag in _SIZES]
            if len(forms) > 1 or (not forms and element.tag == "collision"):
                message = f"this <{element.tag}> has {len(forms)} shapes that MuJoCo knows"
                raise urdf.error(element, message, f"give its <geometry> one {_FORMS}")
            if not forms or _is_empty(urdf, forms[0]):
                empty[urdf.text(element, "name")] = element
                link.remove(element)
    urdf.warn(empty, "these shapes are empty, so they are left out", f"give each a {_FORMS} with a size above zero")


def _is_empty(urdf: Urdf, form: Element) -> bool:
    sizes = [size for attribute in _SIZES[form.tag].items() for size in urdf.numbers(form, *attribute)]
    return 0 in sizes or form.get("filename") == ""


def _name_shapes(urdf: Urdf) -> None:
    """Collision shapes choose first, so their names do not depend on the visuals."""
    taken: set[str] = set()
    for tag in ("collision", "visual"):
        unnamed = []
        for link in urdf.links:
            for element in link.findall(tag):
                name = element.get("name")
                if name and name not in taken:
                    taken.add(name)
                else:
                    unnamed.append((link, element))
        for link, element in unnamed:
            element.set("name", _free_name(urdf.text(link, "name"), taken))
        # A link's name must go on selecting what collides, even where that has names of its own.
        taken.update(urdf.text(link, "name") for link in urdf.links if link.find("collision") is not None)


def _free_name(stem: str, taken: set[str]) -> str:
    """Take `stem`, or else the first of `stem_2`, `stem_3` and so on that is free."""
    name = stem
    numbers = count(2)
    while name in taken:
        name = f"{stem}_{next(numbers)}"
    taken.add(name)
    return name


def _read_meshes(urdf: Urdf, shapes: list[Shape]) -> list[Element]:
    """Give each shape its mesh, and return the visuals for which there is none."""
    meshdir = urdf.compiler.get("meshdir") or urdf.compiler.get("assetdir", "")
    finder = MeshFinder(urdf.file, meshdir, urdf.compiler.get("strippath") == "true")
    visual_files = {mesh.get("filename") for mesh in urdf.robot.iterfind("link/visual/geometry/mesh")}
    most_triangles = max(_MOST_TRIANGLES // max(len(visual_files), 1), _FEWEST_TRIANGLES)

    names: dict[object, str] = {}
    left_out = []
    failures: dict[str, Element] = {}
    hints = []
    for shape in shapes:
        element = shape.element.find("geometry/mesh")
        if element is None:
            continue
        filename = urdf.text(element, "filename")
        scale = tuple(urdf.numbers(element, "scale", [1.0, 1.0, 1.0]))
        is_visual = shape.element.tag == "visual"
        file = finder.find(filename)
        try:
            if file is None:
                raise Unreadable("is missing", finder.advice(filename))
            shape.mesh = visual_mesh(file, scale, most_triangles) if is_visual else collision_mesh(file, scale)
        except Unreadable as error:
            cause, hint = error.args
            if not is_visual:
                raise urdf.error(element, f"the collision mesh {filename} {cause}", hint) from None
            left_out.append(shape.element)
            failures.setdefault(Path(filename).name, element)
            hints.append(f"{filename} {cause}: {hint}")
            continue

        # The parser names a mesh after its file, which would confuse equal names in different folders.
        key = (file, scale, is_visual)
        if key not in names:
            names[key] = _free_name(file.stem, set(names.values()))
        element.attrib = {"filename": f"{names[key]}.stl"}

    if hints:
        urdf.warn(failures, "these visual meshes are left out, which changes no physics", hints[0])
    return left_out
