"""What MuJoCo 4 has added or removed, against C MuJoCo itself."""

import warnings

import mujoco
import numpy as np
import pytest
from helpers import EXAMPLES, only_diagnostic
from zoo import IS_MUJOCO_4

import envspec
from envspec.physics import contacts
from envspec.physics.model_hash import has_hash, model_hash
from envspec.pipeline import program_of

ON_MUJOCO_4 = pytest.mark.skipif(not IS_MUJOCO_4, reason="MuJoCo 3 does not have this feature")
BALL = """<mujoco><option {option}/><worldbody><geom name="floor" type="plane" size="1 1 1" friction="0.5"/>
<body name="ball" pos="0 0 .09"><joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" {joint}/>
<geom name="ball" size=".1" friction="0.2"/></body></worldbody>
<actuator><motor joint="x" ctrlrange="-1 1"/></actuator>{rest}</mujoco>"""
WINCH = """<mujoco><worldbody><site name="fairlead" pos=".3 0 .2"/><site name="other"/>
<body name="drum"><joint name="drum" axis="0 1 0"/><geom name="drum" type="cylinder" size=".04 .03" zaxis="0 1 0"/>
<site name="knot" pos="0 0 .04"/></body></worldbody>
<tendon><spatial stiffness="3"><site site="knot"/><geom geom="drum" turns="2"/><site site="fairlead"/></spatial></tendon>
<actuator><motor joint="drum" ctrlrange="-1 1"/></actuator></mujoco>"""


def ball(option="", joint="", rest=""):
    return BALL.format(option=option, joint=joint, rest=rest)


@pytest.fixture
def load_model(tmp_path):
    def load_model(xml, backend="native", **sections):
        (file := tmp_path / "model.xml").write_text(xml)
        env = {"kind": "mujoco", "model": str(file), "backend": backend}
        return envspec.load({"version": 1, "name": "model", "env": env} | sections)

    return load_model


@ON_MUJOCO_4
@pytest.mark.parametrize("rule", ["max", "geometric", "min"])
def test_a_contacts_friction_follows_the_models_rule(rule):
    model = mujoco.MjModel.from_xml_string(ball(f'fricmix="{rule}"'))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    found = contacts.contacts_of(model, np.array([1])).friction(model.geom_friction[:, 0])
    assert found == pytest.approx(data.contact.friction[:, 0])


@ON_MUJOCO_4
@pytest.mark.parametrize(
    ("rule", "drawn", "words"),
    [
        ("min", [0.1, 0.4], None),
        ("min", [0.3, 0.9], "its contacts get 0.3 to 0.5"),
        ("min", [0.6, 0.9], "is dead: a contact takes the smaller friction"),
        ("geometric", [0.1, 0.4], None),
        ("max", [0.1, 0.4], "is dead: a contact takes the larger friction"),
    ],
)
def test_a_friction_is_called_outranked_only_where_the_models_rule_makes_it_so(load_model, rule, drawn, words):
    term = {"target": "geom.friction", "select": "ball", "set": {"uniform": drawn}}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load_model(ball(f'fricmix="{rule}"'), randomize={"grip": term})
    found = [str(each.message) for each in caught if "dead-term" in str(each.message)]
    assert [words in message for message in found] == ([True] if words else [])


@ON_MUJOCO_4
def test_a_friction_is_held_out_by_the_models_rule(load_model):
    def claim(friction):
        term = {"target": "geom.friction", "select": "ball", "set": {"uniform": [0.3, 0.5]}}
        variant = {"held_out": True, "randomize": {"grip": {"set": friction}}}
        return load_model(ball('fricmix="min"'), randomize={"grip": term}, eval={"new": variant})

    assert "new" in claim(0.1).variants
    with pytest.raises(envspec.SpecError, match="not-held-out"):
        claim(2)


@ON_MUJOCO_4
@pytest.mark.parametrize(
    ("xml", "term", "backend", "words"),
    [
        (ball(), {"target": "model.jnt_springyield", "set": 0.1}, "native", "small springyield in the XML"),
        (
            ball(joint='stiffness="1" springyield=".1"', rest="<keyframe><key/></keyframe>"),
            {"target": "model.qpos_spring", "add": 0.1},
            "native",
            "a keyframe holds the resting point",
        ),
        (WINCH, {"target": "model.wrap_capstan", "set": 0.1}, "native", "small capstan in the XML"),
        (WINCH, {"target": "model.wrap_prm", "select": 1, "add": 1}, "native", "derived from its turns"),
        (WINCH, {"target": "model.geom_quat", "add": 0.1}, "native", "does not allow to tilt"),
        (WINCH, {"target": "model.jnt_axis", "add": 0.1}, "native", "does not allow to tilt"),
        pytest.param(
            WINCH, {"target": "model.site_pos", "add": 0.1}, "mjx", "wound on its spool", marks=pytest.mark.slow
        ),
    ],
    ids=["yield", "resting point", "capstan", "winding", "spool", "hinge", "fairlead"],
)
def test_a_draw_that_a_new_feature_would_lose_is_refused(load_model, xml, term, backend, words):
    found = only_diagnostic(lambda: load_model(xml, backend, randomize={"term": term}))
    assert words in f"{found.message} {found.hint}"


def test_a_models_hash_is_the_same_on_each_version_of_mujoco():
    model = mujoco.MjModel.from_xml_string(ball())
    assert model_hash(model) == "884274f05a2283d5"  # as MuJoCo 3.17 gave it
    assert not IS_MUJOCO_4 or has_hash(model, "99c0200e4d22359f")  # as envspec 0.2 stored it on MuJoCo 4.2


@ON_MUJOCO_4
@pytest.mark.parametrize("changed", [ball('fricmix="min"'), ball('solmix="series"'), ball(joint='springyield="1"')])
def test_a_models_hash_covers_the_new_physics(changed):
    assert not has_hash(mujoco.MjModel.from_xml_string(changed), model_hash(mujoco.MjModel.from_xml_string(ball())))


@pytest.mark.slow
def test_braxs_own_backends_still_refuse_what_they_cannot_simulate():
    from brax.io import mjcf

    envspec.load(EXAMPLES / "point.yaml")
    mjcf.validate_model(mujoco.MjModel.from_xml_string(ball()))
    with pytest.raises(NotImplementedError, match="geom_priority"):
        mjcf.validate_model(mujoco.MjModel.from_xml_string(ball().replace('name="floor"', 'priority="1"')))


@ON_MUJOCO_4
@pytest.mark.slow
def test_warps_constants_count_an_actuators_armature_and_one_force_for_its_two_controls(load_model):
    xml = ball().replace("<actuator>", '<actuator><pid joint="z" kp="3" input="pos vel" armature="0.5"/>')
    program = program_of(load_model(xml, "warp", randomize={"mass": {"target": "body.mass", "scale": 2}}))
    masses = 2 * mujoco.MjModel.from_xml_string(xml).body_mass
    found = program.opened_env(program.training).completed({"body_mass": masses})
    assert np.asarray(found["actuator_acc0"]) == pytest.approx([1 / (masses[1] + 0.5), 1 / masses[1]])
