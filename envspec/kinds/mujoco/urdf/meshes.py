"""Reads mesh files: with MuJoCo where it can, and otherwise with trimesh."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from envspec.physics.sketching import merge_vertices

Scale = tuple[float, ...]

_MUJOCOS_FORMATS = (".stl", ".obj", ".msh")
_MATERIALS = re.compile(rb"<bind_material>.*?</bind_material>", re.DOTALL)
_FLAT = 1e-6  # a thickness, as a part of the length
_REMEMBERED = 256


class Unreadable(Exception):
    """A file gives no mesh. The arguments are what is wrong with it, such as "is missing", and the fix."""


class Mesh(NamedTuple):
    """The attributes of an `MjsMesh`, and the colour that its file gives most of it, if any."""

    attributes: dict[str, Any]
    rgba: np.ndarray | None = None


def collision_mesh(file: Path, scale: Scale) -> Mesh:
    """Give a mesh whose convex hull collides, or raise `Unreadable`."""
    return _remembered(_read_collision, file, scale)


def visual_mesh(file: Path, scale: Scale, most_triangles: int) -> Mesh:
    """Give a mesh to be drawn, made coarser if it has too many triangles, or raise `Unreadable`."""
    return _remembered(_read_visual, file, scale, most_triangles)


def _remembered(read: Callable[..., Mesh], file: Path, *arguments: object) -> Mesh:
    """Each env that is made reads its model again, and a large mesh takes seconds."""
    status = file.stat()
    return _read_version((status.st_ctime_ns, status.st_mtime_ns, status.st_size), read, file, *arguments)


@lru_cache(_REMEMBERED)
def _read_version(version: object, read: Callable[..., Mesh], *arguments: object) -> Mesh:
    try:
        return read(*arguments)
    except Unreadable:
        raise
    except Exception as error:  # the readers of a dozen formats each fail in their own way
        cause = str(error).removeprefix("Error: ").partition("\n")[0]
        raise Unreadable(f"cannot be read ({cause})", "save it again as STL, OBJ, DAE or GLB") from None


def _read_collision(file: Path, scale: Scale) -> Mesh:
    if file.suffix.lower() in _MUJOCOS_FORMATS:
        with suppress(ValueError):  # as for an STL file that is text, or has too many triangles
            return _tried(Mesh({"file": str(file), "scale": scale}))
    whole, _ = _load(file, scale, is_visual=False)
    if np.linalg.matrix_rank(whole.vertices - whole.vertices[0], rtol=_FLAT) < 3:
        raise Unreadable("is flat, and only a solid can collide", "give it a thickness, or use a thin box")
    hull = whole.convex_hull
    return _tried(Mesh({"uservert": hull.vertices.ravel(), "userface": hull.faces.ravel()}))


def _read_visual(file: Path, scale: Scale, most_triangles: int) -> Mesh:
    whole, rgba = _load(file, scale, is_visual=True)
    vertices = np.asarray(whole.vertices)
    faces = np.asarray(whole.faces)
    if len(faces) > most_triangles:
        vertices, cells, kept = merge_vertices(vertices, faces, most_triangles)
        faces = cells[faces[kept]]
    # A shell may be open or flat, where a solid must have a volume.
    shell = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    return _tried(Mesh({"uservert": vertices.ravel(), "userface": faces.ravel(), "inertia": shell}, rgba))


def _load(file: Path, scale: Scale, is_visual: bool) -> tuple[Any, np.ndarray | None]:
    """Join all that a file holds into one `Trimesh`, in metres, and find the colour of its largest piece."""
    import trimesh
    from trimesh.resolvers import FilePathResolver

    content = file.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise Unreadable("is only a pointer of Git LFS", "run `git lfs pull` in its repository")
    is_collada = file.suffix.lower() == ".dae"
    if is_collada and (b"<texture" in content or not is_visual):
        content = _MATERIALS.sub(b"", content)  # the reader silently drops a piece whose material it cannot follow
    scene = trimesh.load_scene(io.BytesIO(content), file.suffix[1:].lower(), FilePathResolver(file), process=False)
    pieces = [piece for piece in scene.dump() if isinstance(piece, trimesh.Trimesh) and len(piece.faces)]
    if not pieces:
        raise ValueError("it has no triangles")
    material = getattr(max(pieces, key=lambda piece: piece.area).visual, "material", None)
    is_plain = material and not (getattr(material, "image", None) or getattr(material, "baseColorTexture", None))
    rgba = np.append(material.main_color[:3] / 255, 1) if material and is_plain else None

    whole = trimesh.util.concatenate([trimesh.Trimesh(piece.vertices, piece.faces) for piece in pieces])
    # Like ROS, this follows the unit that a COLLADA file states, and not its up axis.
    metres = trimesh.units.unit_conversion(scene.units, "meters") if is_collada else 1
    return whole.apply_scale(metres * np.array(scale)), rgba


def _tried(mesh: Mesh) -> Mesh:
    """Compile a mesh by itself, so that a bad one is known before it stops the whole robot."""
    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", **mesh.attributes)
    spec.compile()
    return mesh
