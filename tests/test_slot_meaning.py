"""What a slot means in the model is stored beside the fingerprint, and compared wherever both sides have it."""

import json
import warnings

import pytest
from arms import ARM, ELBOW, FIRST, SECOND, SHOULDER, arm, edited, written
from helpers import TESTS, cli, only_diagnostic

import envspec
from envspec.layout.stored import layout_from_data, layout_to_data

SWAPPED = edited(SHOULDER + ELBOW, ELBOW + SHOULDER)
BY_NAME = """
actions: {order: [a, b]}
observations: {policy: {terms: [{name: q, from: joint.position, select: [shoulder, elbow]}, {name: e, from: sensor}]}}
"""
THROUGH_A_SIGNAL = "signals: {q: {from: 'obs[0]'}}\nobservations: {policy: {terms: [{name: q, from: signal.q}]}}"
SERVO = '<position name="a" joint="shoulder" kp="16" kv="2"'


def stored_stats(pipeline, path):
    envspec.save_stats(path, pipeline.make_train().stats)
    return envspec.load_stats(path)


@pytest.mark.parametrize("kind", ["mujoco", "gymnasium"])
@pytest.mark.parametrize(
    ("body", "xml", "words"),
    [
        ("", edited(SERVO, '<motor name="a" joint="shoulder"'), "actuator a: type was position and is motor"),
        ("", edited('name="a"', 'name="a" gear="-1"'), "actuator a: gear was 1 and is -1"),
        (
            "",
            edited('"a" joint="shoulder"', '"a" joint="elbow"'),
            "a drives joint elbow, in the place of joint shoulder",
        ),
        ("", edited('"elbow" axis="0 0 1"', '"elbow" axis="0 0 -1"'), "joint elbow: axis was 0 0 1 and is 0 0 -1"),
        ("", edited('"elbow" axis', '"elbow" type="slide" axis'), "joint elbow: type was hinge and is slide"),
        ("", SWAPPED, "position of joint elbow is in the place of position of joint shoulder"),
        (THROUGH_A_SIGNAL, SWAPPED, "position of joint elbow is in the place of position of joint shoulder"),
        (BY_NAME, edited("<jointpos", "<jointvel"), "jointvel of joint shoulder is in the place of jointpos"),
        (BY_NAME, edited('"encoder" joint="shoulder"', '"encoder" joint="elbow"'), "jointpos of joint elbow is in"),
    ],
    ids=["type", "gear", "joint", "axis", "slide", "order", "signal", "sensor's type", "sensor's joint"],
)
def test_a_slot_that_means_something_else_is_refused(body, xml, words, kind, tmp_path):
    old = written(tmp_path / "old.yaml", body, kind=kind)
    new = written(tmp_path / "new.yaml", body, xml, kind)
    diff = cli("diff", old, new)
    assert diff.exit_code == 1 and "does not survive" in diff.stdout and words in diff.stdout

    stats = stored_stats(envspec.load(old), tmp_path / "stats.json")
    pipeline = envspec.load(new)
    assert pipeline.layout.fingerprint == stats.fingerprint
    with pytest.raises(envspec.EnvspecError, match=words):
        pipeline.make_eval(stats=stats)


def test_joints_without_names_go_by_their_bodies(tmp_path):
    def with_toys(first, second):
        toys = "".join(f'<body name="{name}"><joint/><geom size="1"/></body>' for name in (first, second))
        return arm("observations: {policy: {terms: [{name: q, from: joint.position}]}}", edited(ELBOW, ELBOW + toys))

    stats = stored_stats(with_toys("door", "lid"), tmp_path / "stats.json")
    with pytest.raises(envspec.EnvspecError, match="joint #0 of lid is in the place of position of joint #0 of door"):
        with_toys("lid", "door").make_runtime(stats)


@pytest.mark.parametrize(
    ("body", "xml", "kind"),
    [
        (BY_NAME, SWAPPED, "mujoco"),
        (BY_NAME, edited(FIRST + SECOND, SECOND + FIRST), "mujoco"),
        (BY_NAME, ARM, "gymnasium"),
        ("", ARM, "gymnasium"),
        ("", edited('"elbow"', '"forearm"'), "mujoco"),
        ("", edited('mass="1"', 'mass="2"'), "mujoco"),
        ("", edited('<body name="upper"', '<body name="upper" euler="2 0 0"'), "mujoco"),
        (
            "",
            edited(SERVO, '<general name="a" joint="shoulder" gainprm="16" biastype="affine" biasprm="0 -16 -2"'),
            "mujoco",
        ),
    ],
    ids=["bodies", "actuators", "kind", "kind's own obs", "renamed", "mass", "turned", "general"],
)
def test_the_same_slots_are_taken_without_a_word(body, xml, kind, tmp_path):
    stats = stored_stats(arm(body), tmp_path / "stats.json")
    pipeline = arm(body, xml, kind)
    with warnings.catch_warnings(action="error"):
        pipeline.make_eval(stats=stats)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:this spec differs")
def test_another_backend_is_taken_although_brax_gives_its_own_another_gear(tmp_path):
    def ant(backend):
        return envspec.load(
            {"version": 1, "name": "ant", "env": {"kind": "brax", "id": "ant", "kwargs": {"backend": backend}}}
        )

    positional = ant("positional")
    generalized = ant("generalized")
    assert [each.layout.robot.actuators[0].gear for each in (positional, generalized)] == [(200,), (150,)]
    stats = envspec.stats.statistics.fresh_stats(positional.layout)
    assert generalized.make_runtime(stats).act([3] * 8).tolist() == [1] * 8


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ((SERVO, SERVO.replace("16", "96")), "actuator a: kp was 16 and is 96"),
        (("-90 90", "-9 9"), "actuator b: forcerange was -90 90 and is -9 9"),
        (('name="a"', 'name="a" timeconst="0.1"'), "actuator a: dynprm was not set and is 0.1"),
    ],
)
def test_other_gains_and_limits_are_named(changes, words, tmp_path):
    old = written(tmp_path / "old.yaml")
    new = written(tmp_path / "new.yaml", "", edited(*changes))
    diff = cli("diff", old, new)
    assert diff.exit_code == 0 and words in diff.stdout
    with pytest.warns(UserWarning, match=words):
        envspec.load(new).make_eval(stats=stored_stats(envspec.load(old), tmp_path / "stats.json"))


def test_every_type_of_actuator_and_sensor_is_described_and_stored():
    env = {"kind": "mujoco", "factory": "bare_models:zoo", "reward": {"alive": "1"}}
    observations = {"policy": {"terms": [{"name": "all", "from": "sensor"}]}}
    layout = envspec.load({"version": 1, "name": "zoo", "env": env, "observations": observations}).layout
    targets = {actuator.name: actuator.target for actuator in layout.robot.actuators}
    assert [targets[name] for name in ("velocity", "thrust", "orientation")] == [
        "tendon link",
        "site rotor",
        "joint wrist",
    ]
    stored = json.dumps(layout_to_data(layout), allow_nan=False)
    assert layout_from_data(json.loads(stored)).robot == layout.robot


def test_a_variant_may_change_a_gear_but_not_which_joint_a_slot_is():
    def with_variant(xml):
        return arm({"eval": {"other": {"env": {"kwargs": {"xml": xml}}}}})

    pipeline = with_variant(edited(SERVO, SERVO.replace("16", "96") + ' gear="2"'))
    with warnings.catch_warnings(action="error"):
        pipeline.make_eval("other", stats=pipeline.make_train().stats)
    assert "joint elbow is in the place of" in only_diagnostic(lambda: with_variant(SWAPPED)).message


def test_a_file_without_the_robot_is_taken_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "stats.json"
    stats = stored_stats(arm(), path)
    assert layout_to_data(stats.layout) == layout_to_data(arm().layout)
    record = json.loads(path.read_text())

    record["layout"]["robot"]["actuators"][0]["limits"]["ctrlrange"] = [1, -1]
    path.write_text(json.dumps(record))
    with pytest.raises(envspec.EnvspecError, match="a limit of the actuator a is not a range"):
        envspec.load_stats(path)

    del record["layout"]["robot"]
    path.write_text(json.dumps(record))
    assert arm("", SWAPPED).make_runtime(envspec.load_stats(path)).act([5, 5]).tolist() == pytest.approx([0.6, 2])


def test_stored_statistics_keep_their_limits_fixed_settings_and_robot():
    stats = envspec.load_stats(TESTS / "samples/robot/stats.json")
    runtime = envspec.Runtime(stats.layout, stats)
    for action in (9, 1, 2):
        seen = runtime.observe({"q": [0.5, 1], "v": [7, 7]})
        control = runtime.act([action + 2, action])
    assert seen.tolist() == [0.5, 1, 0, 0, 4, 4]
    assert control.tolist() == pytest.approx([0.6, 0.5])

    body = """
    actions: {range: [-4, 4], scale: 0.25}
    observations:
      policy:
        terms: [{name: q, from: joint.position}, {name: v, from: joint.velocity, dropout: 1}, {name: old, from: action, delay: 1}]
    """
    with warnings.catch_warnings(action="error"):
        arm(body).make_runtime(stats)
    with pytest.raises(envspec.EnvspecError, match="gear was 1 and is 2"):
        arm(body, edited('name="a"', 'name="a" gear="2"')).make_runtime(stats)


WITH_IMU_AND_ROPE = edited(
    '<joint name="elbow" axis="0 0 1"/>',
    '<joint name="elbow" axis="0 0 1"/><site name="imu"/>',
    "</sensor>",
    '<gyro name="spin" site="imu"/></sensor><tendon><fixed name="rope"><joint joint="elbow" coef="1"/></fixed></tendon>',
    SECOND,
    '<motor name="b" tendon="rope"/>',
)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('<site name="imu"', '<site name="imu" euler="0 0 1.57"', "site imu: its frame has turned"),
        ('coef="1"', 'coef="-1"', "tendon rope: coef was 1 and is -1"),
        ('name="shoulder"', 'name="shoulder" ref="0.8"', "joint shoulder: ref was 0 and is 0.8"),
    ],
)
def test_a_turned_sensor_another_tendon_and_another_zero_are_refused(old, new, words, tmp_path):
    body = "observations: {policy: {terms: [{name: s, from: sensor}]}}"
    stats = stored_stats(arm(body, WITH_IMU_AND_ROPE), tmp_path / "stats.json")
    arm(body, WITH_IMU_AND_ROPE).make_runtime(stats)
    with pytest.raises(envspec.EnvspecError, match=words):
        arm(body, edited(old, new, xml=WITH_IMU_AND_ROPE)).make_runtime(stats)
