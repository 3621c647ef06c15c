"""`each`, which gives elements their own distributions, and `nominal`, which a term draws while it is off."""

import json

import jsonschema
import numpy as np
import pytest
import yaml
from bare_models import spec
from helpers import Rig, cli, only_diagnostic
from numpy.testing import assert_allclose

import envspec
from envspec.evaluation.ranges import searched_paths
from envspec.frontend.schema import schema_text
from envspec.pipeline import program_of
from envspec.play.sliders import Sliders

SLIDERS = """<mujoco><option gravity="0 0 0" timestep=".01"/><worldbody>
<body name="left"><joint name="a" type="slide" damping="1"/><geom size=".1" mass="1" contype="0"/></body>
<body name="mid"><joint name="b.1" type="slide" damping="2"/><geom size=".1" mass="1" contype="0"/></body>
<body name="right"><joint name="c" type="slide" damping="3"/><geom size=".1" mass="1" contype="0"/></body>
</worldbody><actuator><position joint="a" kp="9"/><position joint="b.1" kp="9"/><position joint="c" kp="9"/></actuator></mujoco>"""
SEEN = """
episode: {length: 4}
observations: {policy: {terms: [{name: real, from: "logged_robots:dampings"}, {name: q, from: joint.position}]}}
"""
DAMPING = """
randomize:
  d:
    target: joint.damping
    nominal: {a: 4.5, "b*": 6.5}
    set: {each: {c: {uniform: [8, 9]}, b.1: {uniform: [6, 7]}, a: {uniform: [4, 5]}}}
"""


@pytest.fixture
def sliders(tmp_path):
    (tmp_path / "sliders.xml").write_text(SLIDERS)

    def write(body, backend="native", name="spec.yaml"):
        env = {"kind": "mujoco", "model": "sliders.xml", "backend": backend}
        (tmp_path / name).write_text(yaml.safe_dump(spec(SEEN + body) | {"env": env}))
        return tmp_path / name

    return write


def dampings(pipeline, variant=None, lanes=1):
    return Rig(pipeline, lanes, variant).first.obs[:, :3]


def test_elements_draw_their_own_ranges_and_the_nominal_while_off(sliders, backend):
    pipeline = envspec.load(sliders(DAMPING, backend))
    trained = Rig(pipeline, 50).first
    assert (np.abs(trained.obs[:, :3] - [4.5, 6.5, 8.5]) <= 0.5).all() and len(np.unique(trained.params["d"])) == 150
    assert_allclose(trained.params["d"], trained.obs[:, :3], rtol=1e-6)
    off = Rig(pipeline, 1, "nominal").first
    assert_allclose([off.obs[0, :3], off.params["d"][0]], [[4.5, 6.5, 3]] * 2)


def test_variants_sweeps_and_overrides_reach_one_element_or_all(sliders):
    variants = """
eval:
  one: {extends: nominal, held_out: true, randomize: {d: {set: {each: {c: 20}}}}}
  globbed: {randomize: {d: {set: {each: {"*": 7, c: 1, a: null}}}}}
  whole: {sweep: {d: [5]}}
  dotted: {extends: nominal, sweep: {randomize.d.set.each.b.1: [0.5], randomize.d.each.a: [0.25]}}
  replaced: {extends: nominal, randomize: {b4: {target: joint.damping, select: a, set: 11}}}
"""
    path = sliders(DAMPING + variants)
    pipeline = envspec.load(path)
    expected = [[4.5, 6.5, 20], [4.5, 7, 1], [11, 6.5, 3], [0.25, 0.5, 3], [5, 5, 5]]
    found = [dampings(pipeline, name)[0].tolist() for name in pipeline.variants if name not in ("default", "nominal")]
    assert sorted(found) == sorted(expected)
    assert_allclose(dampings(envspec.load(path, overrides={"d": 2})), [[2, 2, 2]])
    assert dampings(envspec.load(path, overrides={"d.each.b.1": 2}))[0, 1] == 2
    assert all(verdict.status == "pass" for verdict in envspec.check(pipeline))
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(schema_text()))


def test_an_elements_draws_do_not_depend_on_the_others(sliders):
    alone = "randomize: {d: {target: joint.damping, set: {each: {c: {uniform: [8, 9]}}}}}"
    found = dampings(envspec.load(sliders(alone)), lanes=5)
    assert (found[:, :2] == [1, 2]).all()
    assert (found[:, 2] == dampings(envspec.load(sliders(DAMPING)), lanes=5)[:, 2]).all()


def test_each_goes_under_an_axis_and_shares_within_a_glob(sliders):
    body = """
randomize:
  com: {target: body.com, select: [right, left], nominal: {left.z: 7}, add: {x: 1, z: {each: {left: 2, right: 3}}}}
  d: {target: joint.damping, shared: true, scale: {each: {"[ac]": {uniform: [2, 3]}, b.1: 5}}}
eval: {low: {randomize: {com: {add: {z: 0.5}}}}}
"""
    pipeline = envspec.load(sliders(body))
    first = Rig(pipeline, 1).first
    assert_allclose(first.params["com"], [[1, 3, 1, 2]])
    assert_allclose(first.obs[0, :3] / [1, 2, 3], first.params["d"][0, [0, 1, 0]], rtol=1e-6)
    assert_allclose(Rig(pipeline, 1, "low").first.params["com"], [[1, 0.5, 1, 0.5]])
    assert_allclose(Rig(pipeline, 1, "nominal").first.params["com"], [[0, 0, 0, 7]])


def test_pushes_and_starts_take_each(sliders):
    body = """
pushes: {p: {select: [right, left], axes: [z], every: 1, force: {each: {left: 2, right: {uniform: [5, 6]}}}}}
start: {s: {target: joint.position, nominal: {a: 0.5}, set: {each: {c: 0.3, a: {uniform: [0.1, 0.2]}}}}}
eval: {still: {start: {s: null}}}
"""
    data = yaml.safe_load(sliders(body).read_text())
    path = sliders(body)
    data["observations"]["policy"]["terms"].append({"name": "push", "from": "push.p"})
    path.write_text(yaml.safe_dump(data))
    pipeline = envspec.load(path)
    rig = Rig(pipeline, 8)
    assert (np.abs(rig.first.obs[:, 3:6] - [0.15, 0, 0.3]) <= [0.05, 0, 1e-6]).all()
    assert (np.abs(rig.run(2)[-1].obs[:, 6:] - [5.5, 2]) <= [0.5, 0]).all()
    assert_allclose(Rig(pipeline, 1, "still").first.obs[0, 3:6], [0.5, 0, 0])


def test_a_push_goes_on_at_its_nominal_while_off(sliders):
    body = """
pushes: {p: {select: [left, right], axes: [z], every: 1, nominal: {left: 2}, force: {uniform: [1, 5]}}}
curriculum: {grow: {of: pushes.p, level: 0}}
eval: {steady: {pushes: {p: {force: 2}}}}
"""
    pipeline = envspec.load(sliders(body))
    steady, off, at_level_zero = (Rig(pipeline, 1, name).run(3)[-1].obs[0, 3:] for name in ("steady", "nominal", None))
    assert steady[0] > 0 and steady[2] > 0
    assert_allclose(off, [steady[0], 0, 0])
    assert_allclose(at_level_zero[0], steady[0], rtol=1e-6)
    assert {verdict.status for verdict in envspec.check(pipeline)} == {"pass"}
    (path,) = searched_paths(program_of(envspec.load(sliders(body.replace("{left: 2}", "2")))))
    assert path.nominal == 2 and path.starts_at_nominal


def test_curricula_margins_and_sliders_start_from_the_nominal(sliders):
    pipeline = envspec.load(sliders(DAMPING + "curriculum: {grow: {of: d, level: 0}}"))
    assert_allclose(dampings(pipeline, lanes=2), [[4.5, 6.5, 8]] * 2)
    program = program_of(pipeline)
    paths = {path.path: (path.nominal, path.starts_at_nominal) for path in searched_paths(program)}
    assert paths == {f"randomize.d.each.{name}": (value, True) for name, value in (("a", 4.5), ("b.1", 6.5), ("c", 3))}
    assert [each.nominal for each in Sliders(program, program.variant("default")).by_address.values()] == [4.5, 6.5, 3]


def test_held_out_goes_by_the_nominal(sliders):
    term = "randomize: {d: {target: joint.damping, nominal: %s, scale: {uniform: [%s]}}}\neval: {nominal: {held_out: true}}"
    assert_allclose(dampings(envspec.load(sliders(term % (3, "0.5, 2"))), "nominal"), [[3, 6, 9]])
    for nominal in (2.5, "{'*': 2.5}"):
        assert "not held out" in only_diagnostic(lambda n=nominal: envspec.load(sliders(term % (n, "2, 3")))).message


def test_files_merge_by_element_and_replace_other_forms(sliders, tmp_path):
    def child(parent, term):
        (tmp_path / "child.yaml").write_text(f"extends: {parent.name}\nrandomize: {{d: {term}}}")
        return dampings(envspec.load(tmp_path / "child.yaml"))[0]

    each = sliders(DAMPING)
    assert np.abs(child(each, "{set: {each: {a: 30}}}") - [30, 6.5, 8.5]).max() <= 0.5
    assert_allclose(child(each, "{set: {choice: [2]}}"), 2)
    plain = sliders("randomize: {d: {target: joint.damping, set: {uniform: [8, 9]}}}", name="plain.yaml")
    assert_allclose(child(plain, "{set: {each: {a: 30}}}"), [30, 2, 3])


def test_show_diff_and_the_lock_know_them_and_the_robot_keeps_its_gains(sliders):
    plain = sliders("", name="plain.yaml")
    path = sliders(DAMPING + "  kp: {target: actuator.kp, nominal: 0.9, scale: {uniform: [0.8, 1]}}")
    shown = json.loads(cli("show", path, "--format", "json").stdout)["randomize"]
    assert shown["d.each.a"]["elements"] == [{"name": "a", "nominal": 4.5, "range": [4, 5]}]
    assert shown["kp"]["elements"][0]["nominal"] == pytest.approx(8.1)
    changes = cli("diff", plain, path)
    assert "+ randomize.d.nominal.a: 4.5" in changes.stdout and "+ randomize.d.set.each.c:" in changes.stdout
    assert changes.exit_code == 0 and envspec.load(path).layout.robot == envspec.load(plain).layout.robot
    assert cli("build", path).exit_code == 0 and cli("build", path, "--check").exit_code == 0


@pytest.mark.parametrize(
    ("term", "place", "words"),
    [
        ("set: {each: {d: 1}}", "set.each.d", "no element matches 'd'"),
        ("set: {each: {a: 1, '*': 2}}", "set.each.a", "both match a"),
        ("select: [a, c], set: {each: {a: 1}}", "set.each", "leaves out c"),
        ("set: {each: {a: {uniform: [2, 1]}}}", "set.each.a.uniform", "above the high end"),
        ("set: {each: {a: {unifrom: [1, 2]}}}", "set.each.a.unifrom", "unknown key"),
        ("set: {each: {a: {uniform: [-1, 1]}}}", "set.each.a", "must stay non-negative"),
        ("set: {each: {uniform: [1, 2]}}", "set.each", "maps names or globs"),
        ("set: {each: {a: 1}, uniform: [1, 2]}", "set.uniform", "exclude each other"),
        ("set: {each: {a: null}}", "set", "every element is null"),
        ("set: 1, nominal: {d: 1}", "nominal.d", "no element matches 'd'"),
        ("set: 1, nominal: [1, 2, 3]", "nominal", "only a function or an option"),
        ("set: 1, nominal: -1", "nominal", "must stay non-negative"),
        ("set: 1, shared: true, nominal: {a: 1, c: 2}", "nominal", "is `shared`"),
    ],
)
def test_mistakes_are_reported_at_their_place(sliders, term, place, words):
    found = only_diagnostic(lambda: envspec.load(sliders(f"randomize: {{d: {{target: joint.damping, {term}}}}}")))
    assert found.path == f"randomize.d.{place}" and words in found.message


def test_a_variant_cannot_split_a_term(sliders):
    body = "randomize: {d: {target: joint.damping, set: 1}}\neval: {v: {randomize: {d: {set: {each: {a: 2}}}}}}"
    assert "a variant cannot add one" in only_diagnostic(lambda: envspec.load(sliders(body))).message
