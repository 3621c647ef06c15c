"""A distribution for each axis, in randomize terms and in pushes."""

import csv
import json

import jsonschema
import numpy as np
import pytest
import yaml
from helpers import Rig, cli, only_diagnostic
from numpy.testing import assert_allclose

import envspec
from envspec.frontend.schema import schema_text

BALLS = """<mujoco><option gravity="0 0 0" timestep=".01"/><worldbody>
<body name="a"><freejoint/><geom size=".1" mass="1" pos=".01 0 0"/></body>
<body name="b" pos="1 0 0"><freejoint/><geom size=".1" mass="1" pos=".01 0 0"/></body>
</worldbody></mujoco>"""
COM = """
episode: {length: 4}
randomize:
  com: {target: body.com, select: [upper, lower], add: {z: {uniform: [0.03, 0.04]}, x: {uniform: [0.01, 0.02]}}}
eval:
  far_x: {held_out: true, randomize: {com: {add: {x: 0.1}}}}
  no_z: {randomize: {com: {add: {z: null}}}}
  only_z: {extends: nominal, randomize: {com: {add: {z: 0.2}}}}
  both: {randomize: {com: {add: 0.3}}}
  x: {extends: nominal, sweep: {randomize.com.add.x: [0.05]}}
  all: {sweep: {com: [0.06, 0.07]}}
"""


@pytest.fixture
def arm(write):
    return lambda body: write("gymnasium", body, "Robot", xml="SERVOS")


def test_each_axis_has_its_own_draws_which_come_element_after_element(arm):
    pipeline = envspec.load(arm(COM))

    def shifts(env):
        params = env.reset(seed=0)[1]["params"]["com"]
        return params, np.array([model.body_ipos[1:3] for model in env.get_attr("model")])

    (params, moved), (_, nominal) = shifts(pipeline.make_train(20)), shifts(pipeline.make_eval("nominal", 20))
    assert_allclose((moved - nominal)[:, :, [0, 2]].reshape(20, 4), params)
    assert (moved == nominal)[:, :, 1].all() and len(np.unique(params)) == 80
    assert (np.abs(params - [0.015, 0.035] * 2) <= 0.005).all()

    x, z = shifts(pipeline.make_eval("default"))[0].reshape(2, 2).T
    expected = {
        "far_x": (0.1, z),
        "no_z": (x, 0),
        "only_z": (0, 0.2),
        "both": (0.3, 0.3),
        "x/randomize.com.add.x=0.05": (0.05, 0),
        "all/com=0.06": (0.06, 0.06),
    }
    for variant, columns in expected.items():
        found = shifts(pipeline.make_eval(variant))[0].reshape(2, 2).T
        assert_allclose(found, [np.broadcast_to(each, 2) for each in columns], err_msg=variant)


def test_every_command_knows_the_axes(arm, tmp_path):
    spec = arm(COM)
    jsonschema.validate(yaml.safe_load(spec.read_text()), json.loads(schema_text()))
    assert {"randomize.com.x", "randomize.com.z", "randomize.com.x in far_x"} <= {
        v.subject for v in envspec.check(spec)
    }
    shown = json.loads(cli("show", spec, "--format", "json", "--plot", tmp_path / "plot.png").output)
    assert shown["randomize"]["com.z"]["draw"] == "add uniform[0.03, 0.04]"
    assert shown["variants"]["far_x"]["changes"] == {"randomize.com.x": ["uniform[0.01, 0.02]", "0.1"]}
    assert "~ randomize.com.add.x: " in cli("diff", spec, arm(COM.replace("0.02", "0.025"))).output
    assert cli("build", spec).exit_code == cli("build", spec, "--check").exit_code == 0
    assert cli("eval", spec, "--policy", "random", "--episodes", 2, "--out", tmp_path / "report").exit_code == 0
    with (tmp_path / "report" / "episodes.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["variant"] == "only_z")
    assert {key[-9:]: float(value) for key, value in row.items() if "com[" in key} == pytest.approx(
        {"[upper.x]": 0, "[upper.z]": 0.2, "[lower.x]": 0, "[lower.z]": 0.2}
    )


def test_a_push_has_a_distribution_for_each_axis(load, kind):
    body = "pushes: {p: {select: [a, b], every: 1, velocity: {y: {uniform: [3, 4]}, x: {uniform: [1, 2]}}}}"
    velocities = Rig(load(kind, body, "Robot", xml=BALLS), 5).run(2)[1].obs[:, 14:].reshape(5, 2, 6)
    assert (np.abs(velocities[:, :, :3] - [1.5, 3.5, 0]) <= [0.5, 0.5, 1e-6]).all()
    assert len(np.unique(velocities[:, :, :2])) == 20


def test_check_finds_the_one_axis_that_does_nothing(arm):
    push = "episode: {length: 9}\npushes: {p: {select: upper, every: 5, force: {y: {uniform: [1, 2]}, z: {uniform: [1, 2]}}}}"
    with pytest.raises(envspec.EnvspecError) as caught:
        envspec.check(arm(push))
    assert [(v.subject, v.status) for v in caught.value.verdicts[-2:]] == [
        ("pushes.p.force.y", "fail"),
        ("pushes.p.force.z", "pass"),
    ]


@pytest.mark.parametrize(
    ("inherited", "new", "expected"),
    [
        ("{x: 1, z: 2}", "{z: 3}", [1, 3]),
        ("{x: 1, z: 2}", "{x: null}", [2]),
        ("{x: 1, z: {uniform: [1, 2]}}", "{z: {choice: [3]}}", [1, 3]),
        ("{uniform: [1, 2]}", "{z: 3}", [3]),
        ("{x: 1}", "{choice: [3]}", [3, 3, 3]),
    ],
)
def test_files_merge_by_axis(arm, tmp_path, inherited, new, expected):
    base = arm(f"randomize: {{g: {{target: world.gravity, add: {inherited}}}}}")
    (child := tmp_path / "child.yaml").write_text(f"extends: {base.name}\nrandomize: {{g: {{add: {new}}}}}")
    assert Rig(envspec.load(child), 1).first.params["g"][0].tolist() == expected


@pytest.mark.parametrize(
    ("body", "path", "words"),
    [
        ("randomize: {t: {target: body.com, add: {x: 1, w: 1}}}", "randomize.t.add.w", "no axis 'w'"),
        ("randomize: {t: {target: body.com, add: {x: 1, yaw: 1}}}", "randomize.t.add.yaw", "no axis 'yaw'"),
        ("randomize: {t: {target: body.com, add: {x: 1, 0: 1}}}", "randomize.t.add", "partly by name"),
        ("randomize: {t: {target: body.com, add: {x: null}}}", "randomize.t.add", "every axis is null"),
        ("randomize: {t: {target: body.com, add: {x: {unifrom: [0, 1]}}}}", "randomize.t.add.x.unifrom", "unknown key"),
        ("randomize: {t: {target: body.com, scale: {x: {normal: {std: 1}}}}}", "randomize.t.scale.x.normal", "`mean`"),
        ("randomize: {t: {target: body.com, axes: x, add: {x: 1}}}", "randomize.t.axes", "twice"),
        ("randomize: {t: {target: body.mass, add: {x: 1}}}", "randomize.t.add", "has no axes"),
        ("randomize: {t: {target: model.body_mass, add: {1: 1}}}", "randomize.t.add.1", "no such axis"),
        ("randomize: {t: {target: body.inertia, scale: {x: 1, y: 0}}}", "randomize.t.scale.y", "positive"),
        (
            "randomize: {t: {target: body.com, add: {x: 1}}}\neval: {v: {randomize: {t: {add: {y: 1}}}}}",
            "eval.v.randomize.t.add.y",
            "cannot add",
        ),
        (
            "pushes: {p: {select: tip, every: 1, direction: random, force: {x: 1}}}",
            "pushes.p.direction",
            "one magnitude",
        ),
        ("pushes: {p: {select: tip, every: 1, velocity: {x: 1}}}", "pushes.p.velocity", "do not move it"),
    ],
)
def test_a_mistake_is_shown_at_its_axis(arm, body, path, words):
    found = only_diagnostic(lambda: envspec.load(arm(body)))
    assert (found.path, words in found.message) == (path, True)
