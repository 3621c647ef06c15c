"""Playground's LEAP hand. The meshes that it would download are only visual, so stand-ins take their place."""

import re
from pathlib import Path
from unittest import mock

import mujoco
from mujoco_playground._src.manipulation.leap_hand import base, leap_hand_constants, reorient

TETRAHEDRON = b"v 0 0 0\nv .01 0 0\nv 0 .01 0\nv 0 0 .01\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def _assets():
    assets = base.get_assets()
    missing = re.findall(r"mujoco_menagerie/leap_hand/assets/([\w.]+)", assets["leap_rh_mjx.xml"].decode())
    return assets | dict.fromkeys(missing, TETRAHEDRON)


def model():
    """The files as they are."""
    assets = _assets()
    return mujoco.MjSpec.from_string(Path(leap_hand_constants.CUBE_XML).read_text(), include=assets, assets=assets)


def reorientation(config):
    assets = _assets()
    with mock.patch.object(base, "get_assets", lambda: assets):
        return reorient.CubeReorient(config_overrides={"impl": "jax"} | config)
