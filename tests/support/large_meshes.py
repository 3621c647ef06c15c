"""A humanoid whose limbs are drawn with large meshes, for the tests and the benchmarks."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np

HUMANOID = Path(gymnasium.__file__).parent / "envs/mujoco/assets/humanoid.xml"
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def ribbed_limb(radius, half_length, faces):
    """The corners of about so many triangles, as (faces, 3, 3)."""
    count = round((faces / 2) ** 0.5)
    down, around = np.meshgrid(np.linspace(0.02, np.pi - 0.02, count + 1), np.linspace(0, 2 * np.pi, count + 1))
    width = radius * np.sin(down) ** 0.5 * (1.1 + 0.05 * np.cos(12 * down))
    grid = np.stack([width * np.cos(around), width * np.sin(around), (half_length + radius) * np.cos(down)], axis=-1)
    grid[-1] = grid[0]
    upper = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:]], axis=2)
    lower = np.stack([grid[:-1, :-1], grid[1:, 1:], grid[1:, :-1]], axis=2)
    return np.concatenate([upper, lower]).reshape(-1, 3, 3)


def write_stl(file, corners):
    faces = np.zeros(len(corners), _STL_FACE)
    faces["corners"] = corners
    file.write_bytes(bytes(80) + np.uint32(len(faces)).tobytes() + faces.tobytes())


def write_humanoid(folder, faces):
    """Write Gymnasium's humanoid with red meshes of so many triangles in all. Its own geoms collide, unseen."""
    spec = mujoco.MjSpec.from_file(str(HUMANOID))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model = spec.compile()
    limbs = [geom for geom in spec.geoms if geom.name != "floor"]
    for geom in limbs:
        own = model.geom(geom.name)
        file = folder / f"{geom.name}.stl"
        write_stl(file, ribbed_limb(*own.size[:2], faces / len(limbs)))
        spec.add_mesh(name=geom.name, file=str(file))
        seen = geom.parent.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=geom.name, pos=own.pos, quat=own.quat)
        seen.contype = seen.conaffinity = seen.density = 0
        seen.rgba = [0.9, 0.1, 0.1, 1]
        geom.group = 3
    file = folder / "humanoid.xml"
    file.write_text(spec.to_xml())
    return file


def humanoid_spec(model):
    """A spec with draws, noise and variants."""
    pose = {"name": "pose", "from": "joint.position", "select": "*", "noise": {"uniform": [-0.01, 0.01]}}
    return {
        "version": 1,
        "name": "humanoid",
        "env": {"kind": "mujoco", "model": str(model), "substeps": 5, "reward": {"height": "position[2]"}},
        "signals": {"position": {"from": "body.position", "select": "torso"}},
        "start": {"limbs": {"target": "joint.position", "add": {"uniform": [-0.01, 0.01]}}},
        "randomize": {
            "payload": {"target": "body.mass", "select": "torso", "add": {"uniform": [0, 2]}},
            "gravity": {"target": "model.opt.gravity", "scale": {"uniform": [0.9, 1.1]}},
        },
        "observations": {"policy": {"normalize": True, "terms": [pose]}},
        "actions": {"latency": {"uniform": [0, 0.01]}},
        "eval": {
            "heavy": {"held_out": True, "randomize": {"payload": {"add": 5}}},
            "lag": {"sweep": {"actions.latency": [0, 0.015, 0.03]}},
        },
    }
