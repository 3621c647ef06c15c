"""What a source sees of a bare model, after the last physics step and over all of them, against C MuJoCo."""

import mujoco
import numpy as np
import pytest
import sensing
from helpers import Rig, only_diagnostic, spec_text
from mujoco.batch import Batch
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.pipeline import program_of
from envspec.sources.data_arrays import READABLE, has_array

ACTIONS = np.random.default_rng(0).uniform(-1.5, 1.5, (4, 2, 2)).astype(np.float32)  # some are beyond the ctrlrange


def _in_its_frame(model, data):
    velocity = np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, model.body("hand").id, velocity, 1)
    return velocity[3:]


# Each source's keys, and the same values from MuJoCo's model and data.
SOURCES = {
    "torque": ({"from": "joint.torque", "select": ["wrist", "elbow"]}, lambda model, data: data.qfrc_actuator[[7, 6]]),
    "tip": ({"from": "site.position[1:]", "select": "tip"}, lambda model, data: data.site("tip").xpos[1:]),
    "speed": ({"from": "body.linear_velocity", "select": "hand"}, _in_its_frame),
    "down": ({"from": "body.gravity", "select": "arm"}, lambda model, data: -data.body("arm").xmat[6:]),
    "sensors": ({"from": "sensor"}, lambda model, data: data.sensordata),
    "own": ({"from": "obs[6:]"}, lambda model, data: np.concatenate([data.qpos, data.qvel])[6:]),
    "power": ({"from": "sensing:power"}, lambda model, data: data.qfrc_actuator[6:] * data.qvel[6:]),
}
OVER = {"last": lambda steps: steps[-1], "max": lambda steps: steps.max(0), "min": lambda steps: steps.min(0)}
OVER["mean"] = lambda steps: steps.mean(0)


def _is_close(found, expected, backend):
    share = 1e-6 if backend == "native" else 2e-3
    return np.allclose(found, expected, rtol=share, atol=share * max(np.abs(expected).max(initial=0), 0.1))


def _judge(backend, integrator):
    """Play two lanes with a latency of two physics steps, in policy steps of twice three."""
    terms = {f"{name}_{over}": keys | {"over": over} for name, (keys, _) in SOURCES.items() for over in OVER}
    terms["all"] = {"from": "sensing:every_array_of_mjx" if backend == "mjx" else "sensing:every_array"}
    terms["low"] = {"from": "sensing:lower_limits", "over": "max"}
    terms["push"] = {"from": "push.wind"}
    data = sensing.spec(
        backend,
        {"kwargs": {"integrator": integrator}},
        observations=sensing.groups(**terms),
        actions={"latency": 0.008},
        episode={"action_repeat": 2},
        randomize={"limits": {"target": "model.jnt_range", "select": "wrist", "scale": {"uniform": [0.8, 0.9]}}},
        pushes={"wind": {"select": "arm", "force": {"x": 2}, "every": 1}},
    )
    rig = Rig(envspec.load(data), 2)
    views = [rig.first, *(rig.step(action) for action in ACTIONS)]
    assert any(view.obs["push"].any() for view in views)

    wrong = set()
    for lane in range(2):
        model = sensing.model(integrator).compile()
        model.jnt_range[2] *= rig.first.params["limits"][lane]
        data = sensing.at_the_start(model)
        steps = [data]
        for index, view in enumerate(views):
            if index:
                data.body("arm").xfrc_applied[0] = view.obs["push"][lane, 0]
                controls = [ACTIONS[max(index - 2, 0), lane]] * 2 + [ACTIONS[index - 1, lane]] * 4
                steps = list(sensing.after_each_step(model, data, controls))
            for name, (_, read) in SOURCES.items():
                values = np.array([read(model, step) for step in steps])
                for over, combine in OVER.items():
                    if not _is_close(view.obs[f"{name}_{over}"][lane], combine(values), backend):
                        wrong.add((f"{name} {over}", index))

            assert_allclose(view.obs["low"][lane], model.jnt_range[1:, 0], rtol=1e-6)
            found = view.obs["all"][lane]
            for name in sorted(name for name in READABLE if has_array(backend, name)):
                expected = np.ravel(getattr(steps[-1], name)).astype(float)
                if not _is_close(found[: len(expected)], expected, backend):
                    wrong.add((name, index))
                found = found[len(expected) :]
            assert not len(found)
    assert not wrong, " ".join(map(str, sorted(wrong)))


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_every_array_and_each_way_to_combine_the_steps_is_as_in_a_plain_loop(backend):
    _judge(backend, "Euler")


@pytest.mark.parametrize("integrator", ["RK4", "implicitfast"])
def test_the_steps_are_recorded_alike_with_other_integrators(integrator):
    _judge("native", integrator)


def test_recording_changes_no_bit_of_the_motion_and_a_new_episode_shows_only_its_start():
    def play(over):
        terms = sensing.groups(own={"from": "obs"}, tip={"from": "site.position", "over": over})
        env = envspec.load(sensing.spec(observations=terms, episode={"length": 2})).make_train(2)
        return [env.reset(seed=0)[0], *(env.step(action)[0] for action in ACTIONS)]

    plain, recorded = play("last"), play("max")
    assert_array_equal([obs["own"] for obs in recorded], [obs["own"] for obs in plain])
    assert (recorded[1]["tip"] > plain[1]["tip"]).any()
    assert_array_equal(recorded[3]["tip"], plain[0]["tip"])


@pytest.mark.parametrize(("over", "calls"), [(None, [3]), ("last", [3]), ("mean", [1, 1, 1])])
def test_only_a_spec_that_records_takes_its_physics_steps_one_by_one(monkeypatch, over, calls):
    pipeline = sensing.load(tip={"from": "sensing:tip_height", "over": over}, down={"from": "body.gravity"})
    env = pipeline.make_train(2)
    env.reset(seed=0)
    made = []
    for name in ("step", "forward", "rollout"):
        own = getattr(Batch, name)
        monkeypatch.setattr(Batch, name, lambda *given, own=own: made.append(given[2]) or own(*given))
    env.step(ACTIONS[0])
    assert made == calls
    program = program_of(pipeline)
    wiring = program.plan(program.training).wiring
    assert set(wiring.channels) == {"site_xpos", "xmat", "opt.gravity"}
    assert wiring.recorded_channels == (("site_xpos",) if over == "mean" else ())


def test_over_enters_the_layout_unless_it_is_the_default_and_keeps_the_joints_meaning():
    def layout(over):
        keys = {"from": "joint.position", "select": "wrist", "offset": {"keyframe": "thrown"}, "over": over}
        return sensing.load(angle=keys).layout

    assert layout(None).fingerprint == layout("last").fingerprint
    assert len({layout(over).fingerprint for over in OVER}) == 4
    (term,) = layout("mean").groups[0].terms
    assert (term.source, term.offset) == ("joint.position{over: mean}(wrist)", (-0.1,))
    assert list(layout("mean").robot.readings.values()) == list(layout(None).robot.readings.values())


def test_over_is_refused_by_name_where_there_are_no_physics_steps_to_see(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(spec_text("gymnasium", "signals: {q: {from: joint.position, over: max}}"))
    found = only_diagnostic(lambda: envspec.load(path))
    assert found.path == "signals.q.over" and "kind gymnasium" in found.message
    for source in ("action", "time"):
        found = only_diagnostic(lambda source=source: sensing.load(x={"from": source, "over": "max"}))
        assert found.path.endswith("terms[0].over") and f"{source} has only one value" in found.message
