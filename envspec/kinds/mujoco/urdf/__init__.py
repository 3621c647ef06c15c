"""Reads a URDF as its maker ships it. docs/scene.md says what becomes of each part.

MuJoCo's own parser makes the `MjSpec`. Before that, the XML is checked and mended, where each element still has its
line: the tree in `links`, limits in `joints`, masses in `inertia`, and shapes in `geoms`, which finds their files with
`mesh_files` and reads them with `meshes`. After it, those modules and `collisions` add what the parser leaves out.
"""

from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco

from envspec.kinds.mujoco.urdf import collisions, geoms, inertia, joints
from envspec.kinds.mujoco.urdf.document import Urdf, is_urdf
from envspec.kinds.mujoco.urdf.joints import velocity_limits
from envspec.kinds.mujoco.urdf.links import link_tree
from envspec.spec.diagnostics import Mistake

__all__ = ["is_urdf", "read_urdf", "velocity_limits"]

# By an element's tag, those of its children that reach the model.
_USED = {
    "robot": ("link", "joint", "material", "mujoco"),
    "link": ("inertial", "collision", "visual"),
    "joint": ("parent", "child", "origin", "axis", "limit", "dynamics", "mimic"),
    "mujoco": ("compiler", "option", "size"),
}
# By tag, how many numbers each attribute has that only MuJoCo reads.
_NUMBERS = {
    "origin": {"xyz": 3, "rpy": 3},
    "axis": {"xyz": 3},
    "limit": {"effort": 1},
    "dynamics": {"damping": 1, "friction": 1},
}


def read_urdf(file: Path) -> tuple[mujoco.MjSpec, list[Mistake]]:
    """Give a URDF's model, in which each link is a body, with a warning for each kind of thing that had to change."""
    urdf = Urdf(file)
    _drop_unused(urdf)
    tree = link_tree(urdf)
    joints.mend_joints(urdf)
    _check_numbers(urdf)
    mimics = joints.take_mimics(urdf)
    shapes = geoms.prepare_shapes(urdf, tree)
    inertia.mend_inertias(urdf, tree)

    # The meshes have been found, so the settings that would look for them elsewhere must not apply again.
    urdf.compiler.attrib.update(fusestatic="false", discardvisual="false", strippath="false", meshdir="")
    spec = urdf.to_spec()

    geoms.finish_shapes(spec, shapes)
    collisions.exclude_neighbours(spec, tree)
    collisions.exclude_overlaps(spec, urdf, mimics)
    geoms.list_visuals(spec, shapes)
    joints.add_mimics(spec, mimics)
    joints.add_velocity_limits(spec, urdf)
    return spec, urdf.warnings


def _check_numbers(urdf: Urdf) -> None:
    """MuJoCo's parser would take a NaN, and does not quote what it refuses."""
    for tag, attributes in _NUMBERS.items():
        for element in urdf.robot.iter(tag):
            for attribute, count in attributes.items():
                urdf.numbers(element, attribute, [0.0] * count)


def _drop_unused(urdf: Urdf) -> None:
    """Name what is meant for other programs, such as Gazebo. A misspelt tag is among them."""
    unused: dict[str, Element] = {}
    for parent in (urdf.robot, *urdf.links, *urdf.joints, *urdf.robot.findall("mujoco")):
        for child in list(parent):
            if child.tag not in _USED[parent.tag]:
                unused.setdefault(f"<{child.tag}>", child)
                parent.remove(child)
    if urdf.compiler.get("fusestatic") == "true":
        unused["fusestatic"] = urdf.compiler
    hint = "tags for ROS or Gazebo do no harm; if they hold friction or gains that you need, give those under `scene`"
    urdf.warn(unused, "these are not used", hint)
