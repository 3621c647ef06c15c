"""A bare model's simulation can be put into a state."""

import mujoco
import numpy as np
import pytest
import sensing
from numpy.testing import assert_allclose

import envspec
from envspec.kinds.making import make_host_simulation
from envspec.pipeline import program_of
from envspec.stages.simulation import Control, GivenState, InitialState

GRAVITY = np.array([[0, 0, -9.0], [1, 0, -3], [0, 2, -5]])
ACTION = np.array([[0.3, -0.2]] * 3)
RANDOM = np.random.default_rng(0)
GIVEN = GivenState(
    np.tile([0, 0, 0.5, 0.6, 0, 0.8, 0, 0.4, -0.3], (3, 1)) + RANDOM.uniform(0, 0.1, (3, 1)) * (np.arange(9) > 6),
    RANDOM.uniform(-1, 1, (3, 8)),
    RANDOM.uniform(-1, 1, (3, 1)),
)


def _started(backend, factory="sensing:model"):
    """Three lanes, each with a gravity of its own."""
    terms = sensing.groups(own={"from": "obs"}, tip={"from": "site.position"}, force={"from": "actuator.force"})
    drawn = {"g": {"target": "world.gravity", "add": {"uniform": [-1, 1]}}}
    program = program_of(envspec.load(sensing.spec(backend, {"factory": factory}, observations=terms, randomize=drawn)))
    simulation = make_host_simulation(program.plan(program.training), program.opened_env(program.training), 3)
    initial = InitialState(np.zeros(3, np.uint64), None, 9, {"opt.gravity": GRAVITY}, {})
    simulation.reset(None, None, simulation.prepare(initial))
    return simulation


def _step(simulation):
    return simulation.step(None, Control(ACTION, {}, None))[1].output


def _require_as(output, row, data, tolerance):
    expected = {
        "obs": np.append(data.qpos, data.qvel),
        "site_xpos": data.site_xpos,
        "actuator_force": data.actuator_force,
    }
    for name, values in expected.items():
        assert_allclose(np.ravel(output.channels[name][row]), np.ravel(values), atol=tolerance, err_msg=name)


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_lanes_go_on_from_a_given_state_with_their_own_models_and_the_others_are_left_alone(backend):
    tolerance = 1e-12 if backend == "native" else 2e-3
    simulation = _started(backend)
    _step(simulation)
    rows = [0, 2]
    _, shown = simulation.set_state(None, np.array(rows), GivenState(*(values[rows] for values in GIVEN)))
    after = _step(simulation)

    for lane in range(3):
        model = sensing.model().compile()
        model.opt.gravity = GRAVITY[lane]
        data = sensing.at_the_start(model)
        if lane in rows:
            data.qpos, data.qvel, data.act = (values[lane] for values in GIVEN)
            mujoco.mj_forward(model, data)
            _require_as(shown, rows.index(lane), data, tolerance)
        controls = [ACTION[lane]] * (3 if lane in rows else 6)
        _require_as(after, lane, list(sensing.after_each_step(model, data, controls))[-1], tolerance)


def test_a_given_state_heals_a_lane_and_without_activations_the_servos_hold_its_pose():
    simulation = _started("native", "sensing:with_a_filtered_servo")
    simulation.set_state(None, None, GIVEN._replace(qvel=GIVEN.qvel * 1e12))
    assert not _step(simulation).is_finite.any()
    _, shown = simulation.set_state(None, None, GIVEN._replace(act=None))
    assert shown.is_finite.all()
    assert_allclose(shown.channels["actuator_force"][:, 1], 0, atol=1e-12)
