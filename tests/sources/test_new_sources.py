"""A new source needs its row in the table, and nothing in any other file."""

import json

import numpy as np
import pytest
import sensing
from helpers import python
from numpy.testing import assert_allclose

CODE = """
import json, pickle
import more_sources, sensing, envspec, numpy as np

groups = sensing.groups(
    speed={"from": "trial.speed", "select": ["link", "cord"]},
    span={"from": "trial.span", "select": "wrist"},
    image={"from": "trial.image", "select": "eye"},
)
groups["image"]["flatten"] = False
start = {"up": {"target": "joint.position", "select": "trunk", "add": {"z": 0.015}}}
limits = {"half": {"target": "model.jnt_range", "select": "wrist", "scale": 0.5}}
pipeline = envspec.load(sensing.spec(observations=groups, randomize=limits, start=start, episode={"length": 4}))
env = pipeline.make_train(1)
seen = [env.reset(seed=0)[0], env.step([[0, 0]])[0]]
env = pickle.loads(pickle.dumps(env))
seen += [env.step([[0, 0]])[0] for _ in range(4)]

print(json.dumps({
    "seen": {name: [obs[name][0].tolist() for obs in seen] for name in groups},
    "image": str(env.single_observation_space["image"]),
    "sources": {group.name: group.terms[0].source for group in pipeline.layout.groups},
}))
"""


@pytest.fixture(scope="module")
def found():
    return json.loads(python(CODE).splitlines()[-1])


def test_each_form_of_a_row_reads_as_a_plain_loop_does(found):
    model = sensing.model().compile()
    data = sensing.at_the_start(model)
    data.qpos[2] += 0.015
    steps = list(sensing.after_each_step(model, data, np.zeros((12, 2))))

    seen = found["seen"]
    assert_allclose(seen["speed"][1:5], [step.ten_velocity[::-1] for step in steps[2::3]], rtol=1e-6)
    assert_allclose(seen["span"], np.radians(65), rtol=1e-6)
    assert np.array_equal(seen["image"][1], np.full((4, 6, 3), int(1000 * steps[2].cam_xpos[0, 2])))
    assert found["image"] == "Box(0, 255, (4, 6, 3), uint8)"


def test_a_rows_labels_reach_the_layout(found):
    assert found["sources"]["speed"] == "trial.speed(link, cord)"
