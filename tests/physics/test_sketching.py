"""The coarser meshes of a video on a CPU. `tests/rendering.py` looks at the pictures."""

import copy

import mujoco
import numpy as np
import pytest
from large_meshes import write_humanoid

from envspec.physics.sketching import coarsen


def volumes(model):
    """Of each mesh, by the divergence theorem."""
    found = []
    for mesh in range(model.nmesh):
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        found.append(np.linalg.det(model.mesh_vert[model.mesh_vertadr[mesh] + faces].astype(float)).sum() / 6)
    return found


def test_large_meshes_lose_triangles_and_keep_their_volumes_and_hidden_ones_do_not_count(tmp_path):
    model = mujoco.MjModel.from_xml_path(str(write_humanoid(tmp_path, 120_000)))
    coarse = copy.copy(model)
    coarsen(coarse)
    assert 25_000 < coarse.mesh_facenum.sum() <= 50_000
    assert volumes(coarse) == pytest.approx(volumes(model), rel=0.02)

    model.geom_group[model.geom_dataid > 3] = 3
    coarsen(model)
    assert model.mesh_facenum.sum() == model.nmeshface
