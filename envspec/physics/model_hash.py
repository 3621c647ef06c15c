"""Hashes a compiled model, so that a lock file and `diff` notice when it changes.

One XML file has one hash on every version of MuJoCo, unless that version compiles it to other physics.
"""

import hashlib

import mujoco
import numpy as np

from envspec.physics.contact_sensors import own_sensors

# What the physics and the sensors depend on. Colours, textures, cameras and the files' paths are left out.
_HASHED = (
    *("body_", "jnt_", "dof_", "geom_", "site_", "pair_", "exclude_", "eq_", "tendon_", "wrap_", "actuator_"),
    *("sensor_", "key_", "qpos", "mesh_vert", "hfield_data", "hfield_size", "flex_"),
)
_COLOURS = ("rgba", "matid")
# MuJoCo 4 added these. Each is for rendering, or follows from other fields. Its other new fields are zero unless used.
_ADD_NOTHING = {
    *("geom_castshadow", "jnt_plasticadr", "tendon_plasticadr", "tendon_type", "tendon_capadr", "tendon_slipadr"),
    *("flex_plasticadr", "flex_celladr", "flex_cagevertadr", "flex_vertcell", "flex_vertnode"),
}


def model_hash(model: mujoco.MjModel) -> str:
    """Hash the numbers that a model's physics and sensors depend on."""
    arrays = {name: values for name, values in _arrays(model).items() if name not in _ADD_NOTHING}
    # From MuJoCo 4.1 on, all geoms and flexes weigh the same in a contact. That was these fields' default.
    arrays.setdefault("geom_solmix", np.ones(model.ngeom))
    arrays.setdefault("flex_solmix", np.ones(model.nflex))
    return _digest(arrays)


def has_hash(model: mujoco.MjModel, stored: str) -> bool:
    """Say whether a stored hash is this model's. envspec 0.2 hashed the fields just as its MuJoCo had them."""
    return stored in (model_hash(model), _digest(_arrays(model)))


def _arrays(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    names = [name for name in dir(model) if name.startswith(_HASHED) and not name.endswith(_COLOURS)]
    options = [name for name in dir(model.opt) if not name.startswith("_")]
    arrays = {name: np.asarray(getattr(model, name)) for name in names}
    # The sensors that envspec adds follow from the spec, and change no physics.
    arrays |= {name: arrays[name][: own_sensors(model)] for name in names if name.startswith("sensor_")}
    return arrays | {f"opt.{name}": np.asarray(getattr(model.opt, name)) for name in options}


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        if values.dtype.kind in "fiub" and values.any():
            # Another machine may compile the last digits differently. Adding zero turns -0 into 0.
            rounded = np.round(values.astype(float), 9).astype("<f4") + 0
            digest.update(name.encode() + rounded.tobytes())
    return digest.hexdigest()[:16]
