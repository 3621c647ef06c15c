"""What `randomize` says of a term is true on the env at hand: its hints, and its proofs of `held_out`."""

import mujoco
import numpy as np
import pytest
from helpers import only_diagnostic

import envspec
from envspec.physics.actuators import saturating_limits

CART = """<mujoco><option gravity="0 0 0"/><worldbody><geom name="wall" size=".1" pos="0 9 0"/>
<body name="cart"><joint name="x" type="slide" axis="1 0 0" {joint}/><geom name="cart" size=".1" mass="1"/></body>
</worldbody><tendon><fixed name="cord" {tendon}><joint joint="x" coef="1"/></fixed></tendon>
<actuator>{actuator}</actuator></mujoco>"""
SERVO = '<position name="drive" joint="x" kp="1000" gear="2" forcerange="-1 1"/>'


def cart(actuator='<motor joint="x" ctrlrange="-1 1"/>', joint="", tendon=""):
    return CART.format(actuator=actuator, joint=joint, tendon=tendon)


@pytest.fixture
def load_model(tmp_path):
    def load_model(xml, backend="native", **sections):
        (file := tmp_path / "model.xml").write_text(xml)
        env = {"kind": "mujoco", "model": str(file), "backend": backend, "reward": {"effort": "-square(action[0])"}}
        return envspec.load({"version": 1, "name": "cart", "env": env, "episode": {"length": 20}} | sections)

    return load_model


@pytest.mark.parametrize(
    "xml",
    [
        cart(SERVO, joint='actuatorfrcrange="-6 6"'),
        cart(SERVO.replace("-1 1", "-0.5 1"), joint='actuatorfrcrange="-6 4"'),
        cart(SERVO.replace('joint="x"', 'tendon="cord"'), tendon='actuatorfrcrange="-6 6"'),
        cart('<general joint="x" gainprm="3" gear="5" ctrlrange="-1 2" forcerange="-1 1"/>'),
    ],
    ids=["joint", "uneven", "tendon", "controls"],
)
def test_a_force_limit_changes_mujocos_forces_just_up_to_where_another_limit_acts(xml):
    def forces(limit):
        model = mujoco.MjModel.from_xml_string(xml)
        model.actuator_forcerange *= limit
        data, found = mujoco.MjData(model), []
        for control in (-9, 9):
            data.ctrl = control
            mujoco.mj_forward(model, data)
            found.append(data.qfrc_actuator[0])
        return found

    (cap,) = saturating_limits(mujoco.MjModel.from_xml_string(xml))
    assert np.allclose(forces(cap), forces(10 * cap)) and not np.allclose(forces(cap), forces(0.99 * cap))


def test_a_force_limit_that_the_joints_limit_hides_is_not_held_out(load_model):
    def claim(limit):
        term = {"target": "actuator.force_limit", "set": {"uniform": [2, 4]}}
        variant = {"held_out": True, "randomize": {"strength": {"set": limit}}}
        return load_model(cart(SERVO, 'actuatorfrcrange="-6 6"'), randomize={"strength": term}, eval={"new": variant})

    assert "every force limit from 3 up acts alike on drive" in only_diagnostic(lambda: claim(9)).message
    assert "new" in claim(1).variants


@pytest.mark.parametrize("target", ["geom.friction", "pair.friction", "actuator.gear", "actuator.force_limit"])
def test_axes_on_a_target_of_one_column_lead_to_its_whole_field(load_model, target):
    fields = {"actuator.force_limit": "model.actuator_forcerange"}
    found = only_diagnostic(lambda: load_model(cart(), randomize={"t": {"target": target, "axes": [1], "scale": 2}}))
    assert fields.get(target, f"model.{target.replace('.', '_')}") in found.hint


@pytest.mark.parametrize(
    "sections",
    [
        {"randomize": {"grip": {"target": "geom.friction", "scale": {"uniform": [1, 2]}}}},
        {"pushes": {"shove": {"select": "cart", "axes": ["y"], "force": 5, "every": 2}}},
    ],
    ids=["randomize", "pushes"],
)
def test_check_blames_no_env_where_there_is_only_a_model(load_model, sections):
    with pytest.raises(envspec.EnvspecError, match="no effect seen") as caught:
        envspec.check(load_model(cart(), **sections))
    assert "the env" not in str(caught.value)


@pytest.mark.slow
def test_a_delay_that_mjx_cannot_draw_leads_to_another_backend(load_model):
    term = {"target": "model.actuator_delay", "set": {"uniform": [0, 0.02]}}
    hint = only_diagnostic(lambda: load_model(cart(), "mjx", randomize={"lag": term})).hint
    assert "backend: native" in hint and "actions.latency" in hint and "XML" not in hint
