"""A small walker on a terrain, and C MuJoCo's own view of the ground that a lane has."""

import mujoco
import numpy as np
from PIL import Image

import envspec

FLOOR = '<geom name="floor" type="plane" size="0 0 0.1" friction="0.7" priority="1"/>'
WEDGE = '<mesh name="wedge" vertex="0 0 0  .12 0 0  0 .08 0  0 0 .05  .12 .08 .01"/>'
GRID = {"x": [-0.8, 0.8], "y": [-0.5, 0.5], "step": 0.1}
BALL = '<geom name="foot" size="0.03" pos="0 0 -0.2"/>'
TILES = {
    "flat": {"shape": "flat"},
    "slope": {"shape": "slope", "grade": {"uniform": [-0.5, 0.5]}},
    "stairs": {"shape": "stairs", "height": {"uniform": [-0.2, 0.2]}, "width": {"uniform": [0.3, 0.5]}},
    "bumps": {"shape": "bumps", "height": {"uniform": [0.02, 0.1]}},
    "waves": {"shape": "waves", "height": {"uniform": [0.1, 0.4]}, "width": {"uniform": [1, 2]}},
    "blocks": {"shape": "blocks", "height": {"uniform": [0.05, 0.2]}},
    "stones": {"shape": "stones", "gap": {"uniform": [0.05, 0.2]}, "depth": {"uniform": [0.2, 0.4]}},
    "image": {"shape": "image", "height": {"uniform": [0.1, 0.5]}},
}


def walker(world=FLOOR, foot=BALL, trunk="", root="<freejoint/>", after=""):
    """In the model's own pose, its ball of a foot is 1 cm above z = 0."""
    return f"""<mujoco><option timestep="0.004"/><asset>{WEDGE}</asset>
      <worldbody>{world}
        <body name="trunk" pos="0 0 0.24">{root}<inertial pos="0 0 0" mass="1" diaginertia=".01 .01 .01"/>{trunk}
          <site name="head" pos="0.1 0 0.05" euler="0 0 40"/>
          <body name="leg"><joint name="hip" axis="0 1 0"/>{foot}</body>
        </body>
      </worldbody>
      <actuator><position name="hip" joint="hip" kp="5" kv="0.1"/></actuator>{after}
    </mujoco>"""


def spec_of(folder, tiles, xml=None, size=None, env=None, **sections):
    """Write a model and an image, and give the data of a spec. `tiles` may be names from `TILES`."""
    (folder / "walker.xml").write_text(xml or walker())
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 20), np.uint8)).save(folder / "map.png")
    if not isinstance(tiles, dict):
        tiles = {name: TILES[name] for name in tiles}
    picture = {"file": str(folder / "map.png")}
    tiles = {name: picture | tile if tile.get("shape") == "image" else tile for name, tile in tiles.items()}
    env = {"kind": "mujoco", "model": str(folder / "walker.xml"), "reward": {"alive": 1}} | (env or {})
    terrain = {"terrain": {"tiles": tiles, "size": size}} if tiles else {}
    return {"version": 1, "name": "walker", "env": env} | terrain | sections


def load(*arguments, **keys):
    return envspec.load(spec_of(*arguments, **keys))


def scattered(reach, tilt=0.0, **more):
    """A `start` section that puts the walker anywhere within some reach, at any heading."""
    ranges = {"x": reach, "y": reach, "yaw": 3.1, "roll": tilt, "pitch": tilt}
    add = {axis: {"uniform": [-end, end]} for axis, end in ranges.items() if end}
    return {"anywhere": {"target": "joint.position", "select": "trunk", "add": add} | more}


def seeing(**terms):
    return {"policy": {"terms": [{"name": name} | term for name, term in terms.items()]}}


def lanes_of(env):
    return list(zip(env.get_attr("model"), env.get_attr("data"), strict=True))


def ground_at(model, data, places):
    """Cast rays straight down at all that cannot move. A miss gives NaN."""
    is_fixed = model.body_rootid[model.geom_bodyid] != model.body("trunk").id
    model.geom_group[:] = is_fixed
    heights = []
    for x, y in np.reshape(places, (-1, 2)):
        distance = mujoco.mj_ray(model, data, [x, y, 50], [0, 0, -1], np.uint8([0, 1, 0, 0, 0, 0]), 1, -1, None)
        heights.append(50 - distance if distance >= 0 else np.nan)
    return np.reshape(heights, np.shape(places)[:-1])


def profile(lane, x, y=0.0):
    return ground_at(*lane, np.stack(np.broadcast_arrays(x, y), axis=-1))


def depth_in_ground(model, data, lift=0.0):
    """How deep the walker is in the ground once it is lifted, by MuJoCo's own collisions."""
    moved = mujoco.MjData(model)
    moved.qpos = data.qpos
    moved.qpos[2] += lift
    mujoco.mj_fwdPosition(model, moved)
    return -min([0, *moved.contact.dist])
