"""Writes small URDFs, with one element of the robot on each line, and their meshes."""

import trimesh

from envspec.kinds.mujoco.model import read_model

BALL = '<sphere radius="0.1"/>'


def inertial(mass=1, moments=(0.01, 0.01, 0.01), products=(0, 0, 0), origin=""):
    entries = zip(("ixx", "iyy", "izz", "ixy", "ixz", "iyz"), (*moments, *products), strict=True)
    tensor = " ".join(f'{name}="{value}"' for name, value in entries)
    return f'<inertial>{origin}<mass value="{mass}"/><inertia {tensor}/></inertial>'


def collision(form=BALL, more="", attributes=""):
    return f"<collision {attributes}>{more}<geometry>{form}</geometry></collision>"


def visual(form=BALL, more=""):
    return f"<visual>{more}<geometry>{form}</geometry></visual>"


def mesh(filename, scale="1 1 1"):
    return f'<mesh filename="{filename}" scale="{scale}"/>'


def link(name, *children):
    return f'<link name="{name}">{"".join(children)}</link>'


def joint(name, parent, child, kind="continuous", more=""):
    return f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{more}</joint>'


def robot(*elements):
    return "\n".join(['<robot name="robot">', *elements, "</robot>"])


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def put_box(file, centre=(0, 0, 0), form=None):
    """A mesh with sides of 1, 2 and 3."""
    box = trimesh.creation.box((1, 2, 3)).apply_translation(centre)
    return put(file, box.export(file_type=form or file.suffix[1:].lower()))


def compiled(file, *elements):
    """Write a URDF, and give its model and its warnings' messages."""
    scene = read_model(put(file, robot(*elements)))
    return scene.spec.compile(), [warning.message for warning in scene.warnings]
