"""A bare model's simulation can be put into a state."""

import mujoco
import numpy as np
import pytest
import sensing
from numpy.testing import assert_allclose

import envspec
from envspec.kinds.making import make_simulation
from envspec.pipeline import program_of
from envspec.stages.simulation import Control, GivenState, InitialState

BACKENDS = ["native", pytest.param("mjx", marks=pytest.mark.slow), pytest.param("warp", marks=pytest.mark.slow)]
GRAVITY = np.array([[0, 0, -9.0], [1, 0, -3], [0, 2, -5]])
ACTION = np.array([[0.3, -0.2]] * 3)
RANDOM = np.random.default_rng(0)
GIVEN = GivenState(
    np.tile([0, 0, 0.5, 0.6, 0, 0.8, 0, 0.4, -0.3], (3, 1)) + RANDOM.uniform(0, 0.1, (3, 1)) * (np.arange(9) > 6),
    RANDOM.uniform(-1, 1, (3, 8)),
    RANDOM.uniform(-1, 1, (3, 1)),
)


def _started(backend):
    """Three lanes, each with a gravity of its own."""
    terms = sensing.groups(own={"from": "obs"}, tip={"from": "site.position"}, force={"from": "actuator.force"})
    drawn = {"g": {"target": "world.gravity", "add": {"uniform": [-1, 1]}}}
    program = program_of(envspec.load(sensing.spec(backend, observations=terms, randomize=drawn)))
    arguments = program.plan(program.training), program.opened_env(program.training)
    if backend == "native":
        simulation, run = make_simulation(*arguments, lanes=3), lambda method: method
    else:
        import jax

        simulation, run = make_simulation(*arguments), jax.jit
    start = run(simulation.prepare)(InitialState(np.zeros((3, 2), np.uint32), None, 9, {"opt.gravity": GRAVITY}, {}))
    return simulation.reset(None, None, start)[0], run(simulation.step), run(simulation.set_state)


def _require_as(output, row, data, tolerance):
    expected = {
        "obs": np.append(data.qpos, data.qvel),
        "site_xpos": data.site_xpos,
        "actuator_force": data.actuator_force,
    }
    for name, values in expected.items():
        assert_allclose(np.ravel(output.channels[name][row]), np.ravel(values), atol=tolerance, err_msg=name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_lanes_go_on_from_a_given_state_with_their_own_models_and_the_others_are_left_alone(backend):
    tolerance = 1e-12 if backend == "native" else 2e-3
    state, step, set_state = _started(backend)
    state, _ = step(state, Control(ACTION, {}, None))
    rows = [0, 2]
    if backend == "native":
        state, shown = set_state(state, np.array(rows), GivenState(*(values[rows] for values in GIVEN)))
    else:
        state, shown = set_state(state, np.isin(range(3), rows), GIVEN)
    _, result = step(state, Control(ACTION, {}, None))

    for lane in range(3):
        model = sensing.model().compile()
        model.opt.gravity = GRAVITY[lane]
        data = sensing.at_the_start(model)
        if lane in rows:
            data.qpos, data.qvel, data.act = (values[lane] for values in GIVEN)
            mujoco.mj_forward(model, data)
            _require_as(shown, rows.index(lane) if backend == "native" else lane, data, tolerance)
        controls = [ACTION[lane]] * (3 if lane in rows else 6)
        _require_as(result.output, lane, list(sensing.after_each_step(model, data, controls))[-1], tolerance)


def test_a_given_state_heals_a_lane_and_without_activations_the_servos_hold_its_pose():
    state, step, set_state = _started("native")
    set_state(state, None, GIVEN._replace(qvel=GIVEN.qvel * 1e12))
    assert not step(state, Control(ACTION, {}, None))[1].output.is_finite.any()
    _, shown = set_state(state, None, GIVEN._replace(act=None))
    assert shown.is_finite.all()
    assert_allclose(shown.channels["actuator_force"][:, 1], 0, atol=1e-12)
