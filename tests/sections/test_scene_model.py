"""The model that a scene makes. The oracle is the same model written by hand, which MuJoCo compiles itself."""

import mujoco
import numpy as np
import pytest
from helpers import only_diagnostic
from scenes import GROUND, POSITIONS, SERVOS, TETRAHEDRON, assert_same_model, compiled, leg, model_of, refusal, spec_of

import envspec
from envspec.sections.scene.attributes import _schema, set_attribute
from envspec.spec.diagnostics import Mistake

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*settotalmass")

CUBE = {"shape": "box", "size": [0.02, 0.03, 0.04], "mass": 0.05, "position": [0.4, 0, 0.04]}
WITH_INERTIAL = """<mujoco><compiler {}/><worldbody><body><joint name="j"/>
  <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody></mujoco>"""
FLOATING = {"floating": True, "ground": True}


def edit(element, select, **values):
    return {"edits": {"change": {"element": element, "select": select, "set": values}}}


def test_a_whole_scene_is_the_model_that_is_written_by_hand(tmp_path):
    scene = FLOATING | {
        "options": {"timestep": 0.004, "integrator": "implicitfast", "cone": "elliptic", "flag": {"warmstart": False}},
        "servos": {
            "b": {"select": "hip", "kp": 25, "kd": 0.5, "effort": 8, "speed": 20, "armature": 0.01},
            "a": {"select": "knee", "kp": 20, "kd": 0.5, "effort": 5},
        },
        "pose": {"joints": {"h*": 0.5, "knee": -1}, "height": 0.5},
        "edits": {"feet": {"element": "geom", "select": "foot", "set": {"condim": 4, "priority": 1, "friction": 0.6}}},
        "sites": {"imu": {"body": "trunk", "position": [0, 0, 0.05], "orientation": [0, 0, 0, 1]}},
        "objects": {"cube": CUBE, "ball": {"shape": "sphere", "size": 0.1, "position": [0, 1, 0], "fixed": True}},
    }
    by_hand = leg(
        '<option timestep="0.004" integrator="implicitfast" cone="elliptic"><flag warmstart="disable"/></option>'
        '<keyframe><key name="home" qpos="0 0 0.5 1 0 0 0 0.5 -1 0.4 0 0.04 1 0 0 0" ctrl="0.5 -1"/></keyframe>',
        world=GROUND,
        trunk='<freejoint/><site name="imu" pos="0 0 0.05" quat="0 0 0 1"/>',
        hip='armature="0.01"',
        foot='condim="4" priority="1" friction="0.6"',
        after='<body name="ball" pos="0 1 0"><geom name="ball" size="0.1"/></body>'
        '<body name="cube" pos="0.4 0 0.04"><freejoint/><geom type="box" size="0.02 0.03 0.04" mass="0.05"/></body>',
        actuators='<dcmotor joint="hip" motorconst="1" resistance="2.5" saturation="8" input="pos" '
        'controller="25 0 0.5 0 0 20"/><position joint="knee" kp="20" kv="0.5" forcerange="-5 5"/>',
    )
    model = compiled(tmp_path, scene)
    assert_same_model(model, by_hand)
    assert [model.actuator(index).name for index in range(2)] == ["hip", "knee"]
    assert model.geom("cube").bodyid == model.body("cube").id


def test_what_a_scene_adds_does_not_take_the_robots_defaults(tmp_path):
    head = '<default><geom condim="1" conaffinity="0"/><general ctrlrange="-1 1" gear="9" dyntype="filter"/></default>'
    model = compiled(tmp_path, {"ground": True, "objects": {"cube": CUBE}}, leg(head))
    for name in ("ground", "cube"):
        assert (model.geom(name).condim, model.geom(name).conaffinity) == (3, 1)
    assert not model.actuator_ctrllimited.any()
    assert (model.na, *model.actuator_gear[:, 0]) == (0, 1, 1)


def test_the_camera_looks_at_a_turned_robot_wherever_that_goes(tmp_path):
    model = compiled(tmp_path, FLOATING, leg().replace('name="trunk">', 'name="trunk" euler="1 2 0.5" pos="3 0 1">', 1))
    data = mujoco.MjData(model)
    data.qpos[:7] = [9, -4, 1, 1, 0, 0, 0]
    mujoco.mj_forward(model, data)
    axes = data.cam_xmat[0].reshape(3, 3)
    to_robot = data.body("trunk").xpos - data.cam_xpos[0]
    assert -axes[:, 2] @ to_robot / np.linalg.norm(to_robot) > 0.95
    assert abs(axes[2, 0]) < 1e-9 < axes[2, 1]  # it is level
    assert model.nlight == 1


@pytest.mark.parametrize("knee", [0, -0.7, -2])
def test_a_floating_robot_starts_in_its_pose_and_just_touches_the_ground(tmp_path, knee):
    env = envspec.load(spec_of(tmp_path, FLOATING | {"pose": {"joints": {"knee": knee}}})).make_train()
    env.reset(seed=0)
    data = env.get_attr("data")[0]
    lowest = max(0.2 + 0.2 * np.cos(knee) + 0.05, 0.22)
    np.testing.assert_allclose(data.qpos, [0, 0, lowest, 1, 0, 0, 0, 0, knee], atol=1e-12)
    np.testing.assert_array_equal(data.ctrl, [0, knee])


def test_keyframes_stay_true_as_joints_and_servos_come_and_home_is_replaced(tmp_path):
    keys = """<keyframe><key name="home" qpos="9 9"/><key name="bent" time="2" qpos="0.3 -1" qvel="4 5" ctrl="6 7"
      act="8"/><key name="bare" qpos="0.1 -0.2"/></keyframe>"""
    actuators = '<motor name="old" joint="knee"/><position joint="hip" timeconst="0.1"/>'
    scene = FLOATING | {"servos": {"a": {"select": "knee", "kp": 9}}, "objects": {"cube": CUBE}, "pose": {}}
    pipeline = envspec.load(spec_of(tmp_path, scene, leg(keys, actuators=actuators), {"keyframe": "bent"}))
    model = model_of(pipeline)
    bent = model.key("bent")
    assert bent.qpos.tolist() == [0, 0, 0, 1, 0, 0, 0, 0.3, -1, 0.4, 0, 0.04, 1, 0, 0, 0]
    assert bent.qvel.tolist() == [0] * 6 + [4, 5] + [0] * 6
    assert (bent.time, bent.act, bent.ctrl.tolist()) == (2, 8, [-1, 7])
    assert model.key("bare").ctrl.tolist() == [-0.2, 0.1]
    assert (model.nkey, *model.key("home").qpos[7:9]) == (3, 0, 0)
    assert pipeline.make_train().reset(seed=0)[0][0, 7:9].tolist() == pytest.approx([0.3, -1])


def test_a_joint_that_follows_another_gets_no_servo_from_a_glob_and_follows_the_pose(tmp_path):
    xml = leg('<equality><joint joint1="knee" joint2="hip" polycoef="-0.1 -2 0 0 0"/></equality>')
    model = compiled(tmp_path, {"pose": {"joints": {"hip": 0.4}}}, xml)
    assert model.nu == 1
    np.testing.assert_allclose(model.key("home").qpos, [0.4, -0.9])


def test_a_joint_that_the_pose_leaves_out_of_its_range_goes_to_the_limit_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="position of hip is out of range"):
        model = compiled(tmp_path, {"pose": {}}, leg(hip='range="0.5 1"'))
    assert model.key("home").qpos.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("scene", "old", "new"),
    [
        (edit("geom", "foot", type="box", size=[0.1, 0.2, 0.3]), 'size="0.05"', 'type="box" size="0.1 0.2 0.3"'),
        (
            edit("geom", "foot", solimp="0.5 0.6", density=900),
            'size="0.05"',
            'size="0.05" solimp="0.5 0.6" density="900"',
        ),
        (edit("geom", 0, euler=[0.1, 0.2, 0.3]), 'type="box"', 'type="box" euler="0.1 0.2 0.3"'),
        (edit("geom", "trunk", shellinertia=True), 'type="box"', 'type="box" shellinertia="true"'),
        (edit("geom", "trunk", fluidshape="ellipsoid"), 'type="box"', 'type="box" fluidshape="ellipsoid"'),
        (
            edit("joint", "knee", limited=False, damping=2),
            'range="-2 0.1"',
            'range="-2 0.1" limited="false" damping="2"',
        ),
        (
            edit("joint", "k*", solreflimit=0.1, type="slide"),
            'name="knee" a',
            'name="knee" solreflimit=".1" type="slide" a',
        ),
        (edit("joint", "hip", actuatorfrcrange=[-1, 2]), 'name="hip" a', 'name="hip" actuatorfrcrange="-1 2" a'),
        (edit("body", "calf", gravcomp=1, zaxis=[1, 0, 1]), 'name="calf"', 'name="calf" gravcomp="1" zaxis="1 0 1"'),
        (edit("actuator", "hip", ctrlrange=[-1, 0], gear=2), 'joint="hip"', 'joint="hip" ctrlrange="-1 0" gear="2"'),
        (
            edit("inertial", "calf", mass=2, pos=[0, 0, 1], diaginertia=[1, 2, 2]),
            '<joint name="knee"',
            '<inertial mass="2" pos="0 0 1" diaginertia="1 2 2"/><joint name="knee"',
        ),
        (
            {
                "options": {
                    "solver": "CG",
                    "gravity": [0, 1, -3],
                    "actuatorgroupdisable": [2, 3],
                    "flag": {"energy": "enable"},
                }
            },
            "<worldbody>",
            '<option solver="CG" gravity="0 1 -3" actuatorgroupdisable="2 3"><flag energy="enable"/></option><worldbody>',
        ),
    ],
)
def test_an_attribute_acts_as_in_mjcf(tmp_path, scene, old, new):
    assert_same_model(compiled(tmp_path, scene), leg(actuators=POSITIONS).replace(old, new, 1))


def test_each_attribute_in_mujocos_schema_has_its_field_unless_it_only_steers_the_reading():
    spec = mujoco.MjSpec()
    body = spec.worldbody.add_body()
    elements = {"option": spec.option, "inertial": body, "pair": spec.add_pair()}
    elements |= {noun: getattr(body, f"add_{noun}")() for noun in ("joint", "geom", "site", "camera", "light")}
    lacking = set()
    for noun, element in elements.items():
        for attribute in _schema()[noun]:
            try:
                set_attribute(element, noun, attribute, 1.0)
            except Mistake as mistake:
                if mistake.code == "unsupported":
                    lacking.add(attribute)
    assert lacking <= {"name", "class", "actuatorgroupdisable", "directional", "solmix"}


def test_a_new_mass_leaves_the_rest_of_an_inertial_and_an_edit_may_mend_the_model(tmp_path):
    plain = compiled(tmp_path, {}).body("calf")
    heavy = compiled(tmp_path, edit("inertial", "calf", mass=3)).body("calf")
    assert (heavy.mass, *heavy.ipos, *heavy.inertia) == (3, *plain.ipos, *plain.inertia)
    mended = compiled(tmp_path, FLOATING | edit("geom", "foot", density=500), leg(foot='mass="0"'))
    assert mended.body("calf").mass == plain.mass / 2


def test_a_geoms_mass_that_an_inertial_hides_gets_a_warning(tmp_path):
    xml = leg(trunk='<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>')
    with pytest.warns(UserWarning, match="changes nothing"):
        compiled(tmp_path, edit("geom", "trunk", mass=2), xml)


def test_angles_that_look_like_radians_in_a_model_with_degrees_get_a_warning(tmp_path):
    xml = leg().replace("radian", "degree")
    with pytest.warns(UserWarning, match="change.set.range: .* degrees"):
        compiled(tmp_path, edit("joint", "hip", range=[-1, 1]), xml)
    model = compiled(tmp_path, edit("joint", "hip", range=[-90, 90]), xml)
    assert model.joint("hip").range[1] == np.pi / 2


@pytest.mark.parametrize("fixed", [False, True])
def test_two_objects_from_one_file_with_a_mesh_are_as_if_written_in_place(tmp_path, fixed):
    (tmp_path / "my things/meshes").mkdir(parents=True)
    (tmp_path / "my things/meshes/mug.obj").write_text(TETRAHEDRON)
    lid = '<body name="{0}lid"><joint name="{0}hinge" range="0 {1}"/><geom size="0.01"/></body>'
    (tmp_path / "my things/mug.xml").write_text(
        f"""<mujoco><compiler meshdir="meshes"/><option timestep="0.1"/><asset><mesh file="mug.obj"/></asset>
        <default><geom friction="0.3"/></default><contact><exclude body1="cup" body2="lid"/></contact><worldbody>
        <body name="cup" pos="0 0 0.5"><freejoint/><geom type="mesh" mesh="mug"/>{lid.format("", 90)}</body>
        </worldbody></mujoco>"""
    )
    mug = {"model": str(tmp_path / "my things/mug.xml"), "fixed": fixed}
    objects = {"a": mug | {"position": [1, 0, 0]}, "b": mug | {"position": [2, 0, 0]}}
    with pytest.warns(UserWarning, match="left out of .*mug.xml: its <option>"):
        model = compiled(tmp_path, {"objects": objects, "options": {"timestep": 0.001}})

    joint = "" if fixed else "<freejoint/>"
    mugs = "".join(
        f'<body name="{name}" pos="{x} 0 0.5" childclass="mug">{joint}<geom type="mesh" mesh="{name}"/>'
        f"{lid.format(name, np.pi / 2)}</body>"
        for name, x in (("a", 1), ("b", 2))
    )
    file = tmp_path / "my things/meshes/mug.obj"
    head = f"""<option timestep="0.001"/><asset><mesh name="a" file="{file}"/><mesh name="b" file="{file}"/></asset>
        <default><default class="mug"><geom friction="0.3"/></default></default>
        <contact><exclude body1="a" body2="alid"/><exclude body1="b" body2="blid"/></contact>"""
    assert_same_model(model, leg(head, after=mugs, actuators=POSITIONS))
    assert model.joint("b/hinge").bodyid == model.body("b/lid").id


def test_an_object_of_loose_geoms_or_of_a_urdf_is_one_body_with_its_name(tmp_path):
    (tmp_path / "table.xml").write_text('<mujoco><worldbody><geom name="top" size="1"/></worldbody></mujoco>')
    (tmp_path / "can.urdf").write_text(
        """<robot name="can"><link name="can"><collision><geometry><sphere radius="0.1"/></geometry></collision>
        <inertial><mass value="2"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>"""
    )
    objects = {
        "table": {"model": str(tmp_path / "table.xml"), "position": [5, 0, 0], "fixed": True},
        "can": {"model": str(tmp_path / "can.urdf"), "position": [0, 5, 0]},
    }
    keys = '<keyframe><key name="bent" qpos="0.3 -1"/></keyframe>'
    model = compiled(tmp_path, {"objects": objects, "pose": {}}, leg(keys))
    assert model.geom("table/top").bodyid == model.body("table").id
    assert (model.body("can").mass, model.body("table").pos[0]) == (2, 5)
    assert model.key("bent").qpos.tolist() == [0.3, -1, 0, 5, 0, 1, 0, 0, 0]


def servo(**keys):
    return {"servos": {"legs": SERVOS["legs"] | keys}}


TWO_EDITS = {name: {"element": "geom", "select": "foot", "set": {"condim": n}} for name, n in (("a", 1), ("b", 3))}


@pytest.mark.parametrize(
    ("scene", "path", "words"),
    [
        (servo(select="elbow"), "servos.legs.select", "no joint matches 'elbow'"),
        (servo(kp={"hip": 1}), "servos.legs.kp", "leaves out knee"),
        (servo(effort={"hop": 1}), "servos.legs.effort.hop", "did you mean 'hip'"),
        (servo(kd=-1), "servos.legs.kd", "negative"),
        (servo(speed=3), "servos.legs.speed", "add `effort`"),
        (FLOATING | servo(select="trunk"), "servos.legs.select", "a hinge or a slide"),
        ({"servos": SERVOS | {"more": {"select": "hip", "kp": 1}}}, "servos.more.select", "`legs` gives hip a servo"),
        ({"pose": {"joints": {"knee": 1}}}, "pose.joints.knee", "-2 to 0.1"),
        ({"pose": {"joints": {"kne": 0}}}, "pose.joints.kne", "did you mean 'knee'"),
        ({"pose": {"joints": {"*": 0, "knee": -1}}}, "pose.joints.knee", "both match"),
        ({"pose": {"height": 1}}, "pose.height", "floating: true"),
        (FLOATING | {"pose": {}} | edit("geom", "ground", contype=0, conaffinity=0), "pose", "add `height`"),
        (edit("geom", "foot", frction=1), "edits.change.set.frction", "did you mean 'friction'"),
        (edit("geom", "foot", type="cube"), "edits.change.set.type", "box"),
        (edit("geom", "foot", pos=[1, 2]), "edits.change.set.pos", "takes 3 numbers"),
        (edit("geom", "foot", condim=2.5), "edits.change.set.condim", "whole number"),
        (edit("geom", "foot", condim=2), "edits.change", "condim"),
        (edit("geom", "foot", friction={"uniform": [0, 1]}), "edits.change.set.friction", "`randomize`"),
        (edit("geom", "thigh", pos=[0, 0, 1]), "edits.change.set.pos", "fromto"),
        (edit("geom", "foot", name="toe"), "edits.change.set.name", "model's file"),
        (edit("body", "calf", mass=1), "edits.change.set.mass", "element: inertial"),
        (edit("site", "*", size=1), "edits.change.select", "no site matches"),
        ({"edits": TWO_EDITS}, "edits.b.set.condim", "edits have no order"),
        ({"options": {"timestap": 1}}, "options.timestap", "did you mean 'timestep'"),
        ({"options": {"timestep": 0}}, "options.timestep", "above zero"),
        ({"options": {"integrator": "leapfrog"}}, "options.integrator", "implicitfast"),
        ({"options": {"eulerdamp": "disable"}}, "options.eulerdamp", "under `flag`"),
        ({"options": {"flag": {"fast": True}}}, "options.flag.fast", "no flag"),
        ({"options": {"gravity": {"z": 1}}}, "options.gravity", "found a mapping"),
        ({"sites": {"imu": {"body": "base"}}}, "sites.imu.body", "no body matches"),
        ({"sites": {"imu": {"body": "trunk", "position": [0, 1]}}}, "sites.imu.position", "[x, y, z]"),
        ({"objects": {"trunk": CUBE}}, "objects.trunk", "already"),
        ({"objects": {"cube": CUBE | {"size": [1]}}}, "objects.cube.size", "half the width"),
        ({"objects": {"cube": CUBE | {"model": "x.xml"}}}, "objects.cube.model", "exclude each other"),
        ({"objects": {"cube": CUBE | {"orientation": [0, 0, 0, 0]}}}, "objects.cube.orientation", "no rotation"),
        ({"objects": {"mug": {"model": "nowhere.xml"}}}, "objects.mug.model", "check the path"),
    ],
)
def test_a_mistake_has_its_place_and_its_fix(tmp_path, scene, path, words):
    found = refusal(tmp_path, scene)
    assert found.path == f"scene.{path}"
    assert words in f"{found.message} {found.hint}"


@pytest.mark.parametrize(
    ("scene", "xml", "path", "words"),
    [
        ({"ground": True}, leg(world=GROUND.replace("ground", "floor")), "scene.ground", "the plane floor"),
        ({"floating": True}, leg(trunk='<joint name="rail" type="slide"/>'), "scene.floating", "by rail"),
        ({"floating": True}, leg(after='<body name="b"><joint/><geom size="1"/></body>'), "scene.floating", "trunk, b"),
        ({"objects": {"a": CUBE}}, WITH_INERTIAL.format('settotalmass="1"'), "scene.objects.a", "settotalmass"),
        (FLOATING, leg(foot='material="none"'), "env.model", "MuJoCo cannot load the model"),
    ],
)
def test_a_model_that_does_not_fit_its_scene_is_refused(tmp_path, scene, xml, path, words):
    found = refusal(tmp_path, scene, xml)
    assert found.path == path
    assert words in found.message


def test_other_kinds_have_no_scene():
    spec = {"version": 1, "name": "pole", "env": {"kind": "gymnasium", "id": "CartPole-v1"}}
    assert only_diagnostic(lambda: envspec.load(spec | {"scene": {"ground": True}})).path == "scene"
    variant = {"eval": {"fine": {"env": {"substeps": 2}}}}
    assert only_diagnostic(lambda: envspec.load(spec | variant)).path == "eval.fine.env.substeps"


@pytest.mark.parametrize(
    "compiler", ['inertiafromgeom="false"', 'boundmass="1" boundinertia="1"', 'inertiagrouprange="3 3"']
)
def test_a_shape_keeps_its_mass_whatever_the_robots_compiler_does(tmp_path, compiler):
    xml = WITH_INERTIAL.format(compiler)
    cube = compiled(tmp_path, {"objects": {"cube": CUBE}}, xml).body("cube")
    assert cube.mass == pytest.approx(0.05)
    assert cube.inertia[0] == pytest.approx(0.05 * (0.03**2 + 0.04**2) / 3)


def test_fused_bodies_do_not_mix_up_the_joints(tmp_path):
    link = '<body><joint name="{}"/><geom size="0.1"/></body>'.format
    xml = f"""<mujoco><compiler fusestatic="true"/><keyframe><key name="k" qpos="1 2 3"/></keyframe>
      <worldbody><body><geom size="1"/><body>{link("a")}{link("b")}</body>{link("c")}</body></worldbody></mujoco>"""
    plain = mujoco.MjModel.from_xml_string(xml)
    scene = {"floating": True, "servos": {"s": {"select": "*", "kp": 1, "effort": {"a": 1, "b": 2, "c": 3}}}}
    model = compiled(tmp_path, scene, xml)
    for name, effort in (("a", 1), ("b", 2), ("c", 3)):
        position = plain.key("k").qpos[plain.joint(name).qposadr]
        assert (
            model.key("k").qpos[model.joint(name).qposadr] == position == model.key("k").ctrl[model.actuator(name).id]
        )
        assert model.actuator(name).forcerange[1] == effort


@pytest.mark.parametrize("scene", [{"servos": {}}, FLOATING | {"objects": {"cube": CUBE}}])
def test_a_factorys_attached_robot_keeps_its_keyframes(tmp_path, scene):
    xml = leg('<keyframe><key name="bent" qpos="0.3 -1"/></keyframe>', actuators=POSITIONS)
    env = {"model": None, "factory": "scenes:with_attached", "kwargs": {"xml": xml}}
    model = model_of(envspec.load(spec_of(tmp_path, scene | {"pose": {"joints": {"*hip": 1}}}, env=env)))
    joints = [model.joint(name).qposadr[0] for name in ("a/hip", "a/knee")]
    assert model.key("a/bent").qpos[joints].tolist() == [0.3, -1]
    assert model.key("home").qpos[joints].tolist() == model.key("home").ctrl.tolist() == [1, 0]
