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
from envspec.frontend.schema import schema_text
from helpers import only_diagnostic

groups = sensing.groups(
    speed={"from": "trial.speed", "select": ["link", "cord"]},
    span={"from": "trial.span", "select": "wrist"},
    aloft={"from": "trial.aloft", "select": "trunk", "other": "floor"},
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

on_hopper = {"kind": "gymnasium", "id": "Hopper-v5"}
refused = [
    lambda: sensing.load(x={"from": "trial.span", "other": "floor"}),
    lambda: envspec.load(sensing.spec(signals={"x": {"from": "trial.aloft"}}) | {"env": on_hopper}),
]
print(json.dumps({
    "seen": {name: [obs[name][0].tolist() for obs in seen] for name in groups},
    "image": str(env.single_observation_space["image"]),
    "sources": {group.name: group.terms[0].source for group in pipeline.layout.groups},
    "in_schema": [name for name, keys in json.loads(schema_text())["$defs"].items() if "other" in keys["properties"]],
    "refused": [only_diagnostic(load).message for load in refused],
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
    # A step's contacts are those of the pose that it began in.
    heights = [0.117] + [step.qpos[2] for step in steps[:-1]]
    aloft = np.where(np.array(heights) > 0.1, 0.004 * np.arange(1, 13), 0)[2::3]
    assert aloft[1] and not aloft[-1]

    seen = found["seen"]
    assert_allclose(np.ravel(seen["aloft"]), [0, *aloft, 0], rtol=1e-6)
    assert_allclose(seen["speed"][1:5], [step.ten_velocity[::-1] for step in steps[2::3]], rtol=1e-6)
    assert_allclose(seen["span"], np.radians(65), rtol=1e-6)
    assert np.array_equal(seen["image"][1], np.full((4, 6, 3), int(1000 * steps[2].cam_xpos[0, 2])))
    assert found["image"] == "Box(0, 255, (4, 6, 3), uint8)"


def test_a_rows_keys_and_labels_reach_the_schema_and_the_layout(found):
    assert sorted(found["in_schema"]) == ["SourceSignal", "Term"]
    assert found["sources"]["aloft"] == 'trial.aloft{other: "floor"}(trunk)'
    assert found["sources"]["speed"] == "trial.speed(link, cord)"
    assert found["refused"][0] == "`other` goes only with trial.aloft"
    assert "only `kind: mujoco` has a model to change" in found["refused"][1]
