"""A session against `evaluate`, against sweeps, and against closed forms."""

from contextlib import closing

import numpy as np
import pytest
from bare_models import task
from helpers import END, EXAMPLES, NAN_STATE
from sessions import evaluated, finish, outcomes, started

import envspec

PUCK = """
env:
  reward: {near: "-abs(place.x_goal - q[0])", effort: {value: sum(square(action)), weight: -0.1}}
  terminations: {far: "q[0] > 0.01"}
  truncations: {fast: "v[1] > 0.2"}
episode: {length: 20}
commands: {place: {values: {x_goal: {uniform: [-1, 1]}, still: 0}, every: 4, zero: 0.5}}
signals:
  q: {from: joint.position, select: "*"}
  v: {from: joint.velocity, select: "*"}
  unread: 3 * v[0] - previous(v[0])
randomize: {load: {target: body.mass, select: puck, add: {uniform: [0, 1]}}}
actions: {delay: {integers: [0, 2]}}
observations:
  policy:
    terms: [{name: q, from: signal.q, noise: {normal: {std: 0.1}}}, {name: place, from: command.place}]
"""
LOAD = ("randomize", "load")
DELAY = ("actions", "delay")
NOISE = ("observations", "policy", "q", "noise")
GOAL = ("commands", "place", "values", "x_goal")


def follow(obs):
    return obs[:, 3:] - obs[:, :2]


def still(obs):
    return 0 * obs[:, :2]


def plotted(session, name):
    return session.curves.lines(name)[1]


@pytest.mark.parametrize(
    ("example", "variant"),
    [("quadruped", "default"), ("quadruped", "nominal"), ("quadruped", "heavy"), ("hopper_mujoco", "default"),
     ("cartpole", "default"), ("taxi", "default")],
)  # fmt: skip
def test_an_untouched_session_plays_the_episodes_of_an_evaluation(example, variant):
    pipeline = envspec.load(EXAMPLES / f"{example}.yaml", {"episode.length": 60})
    with closing(started(pipeline, "random", variant, seed=3)) as session:
        assert outcomes(session, 3) == evaluated(pipeline, "random", variant, 3, seed=3)


def test_sliders_and_pushes_work_on_both_engines_and_leave_nothing_behind(backend):
    pipeline = task(PUCK + "pushes: {gust: {select: puck, force: {uniform: [-1, 1]}, every: 3}}", backend=backend)
    session = started(pipeline, follow)
    session.hold(LOAD, 2)
    session.hold(GOAL, 2.5)
    session.push(1, np.array([0, -50, 0]))
    session.step()
    assert plotted(session, "command.place")[1, -1] == 2.5
    assert plotted(session, "signal.v")[1, -1] == pytest.approx(-50 / 3 * 0.01, abs=0.01)

    session.release([LOAD, GOAL])
    assert outcomes(session, 3) == evaluated(pipeline, follow, "default", 3)


@pytest.mark.filterwarnings("ignore::envspec.evaluation.run.TooFewTrials")
def test_a_trial_is_played_in_order_with_the_policys_memory(load):
    body = "tasks: {from: 'host_envs:goals', episodes: 2}\nepisode: {length: 4}"
    pipeline = load("gymnasium", body, "Point")
    counting = envspec.Policy(lambda obs, mask, key, carry: (carry / 10, carry + 1), lambda lanes: np.zeros((lanes, 1)))
    session = started(pipeline, counting)
    assert outcomes(session, 4) == evaluated(pipeline, counting, "default", 4)
    session.start(3)
    assert session.number == 2


@pytest.mark.parametrize(
    ("address", "path", "value"),
    [(LOAD, "load", 1.75), (DELAY, "actions.delay", 4), (NOISE, "observations.policy.q.noise.normal.std", 0.2)],
)
@pytest.mark.parametrize("variant", ["default", "nominal"])
def test_a_held_slider_plays_the_point_of_a_sweep_beyond_trainings_range(address, path, value, variant):
    session = started(task(PUCK), follow, variant)
    assert session.sliders[address].trained[1] < value <= session.sliders[address].high
    untouched = outcomes(session, 2)
    session.hold(address, value)
    session.start(0)
    swept = task(PUCK + f"eval: {{swept: {{extends: {variant}, sweep: {{{path}: [{value}]}}}}}}")
    held = outcomes(session, 2)
    assert np.allclose(held, evaluated(swept, follow, "swept", 2), rtol=1e-6)
    assert held != untouched


def test_a_setting_of_the_episode_starts_it_again_and_one_of_the_step_does_not():
    session = started(task(PUCK), still)
    session.next_episode()
    session.step()
    session.hold(NOISE, 0)
    session.step()
    assert session.steps == 2
    assert [bool(each) for each in plotted(session, "obs.policy")[0]] == [True, False]
    session.hold(LOAD, 1.5)
    assert (session.number, session.steps) == (1, 0)
    assert session.pictures.model(session.state).body("puck").mass == 2.5


def test_a_held_command_changes_at_once_and_stays_through_its_draws():
    session = started(task(PUCK), still)
    session.step()
    session.hold(GOAL, -2)
    finish(session)
    goal = plotted(session, "command.place")[1]
    assert goal[0] != -2 and (goal[1:] == -2).all()
    assert session.sliders["commands", "place", "values", "still"][1:3] == (-1, 1)


def test_sliders_stand_at_the_episodes_draws_and_reach_the_variants_own():
    wind = "{target: world.gravity, axes: [x], add: {uniform: [1, 2]}}"
    pipeline = task(PUCK + f"eval: {{far: {{randomize: {{load: {{add: 9}}, wind: {wind}}}}}}}")
    _, info = pipeline.make_eval().reset(seed=0)
    assert started(pipeline, follow).value(LOAD) == info["params"]["load"][0, 0]
    assert started(pipeline, follow, "nominal").value(LOAD) == 0
    swept = task(PUCK + "eval: {lag: {sweep: {actions.delay: [9]}}}")
    assert started(swept, follow).sliders[DELAY].high == 9

    session = started(pipeline, follow, "far")
    assert session.value(LOAD) == session.sliders[LOAD].high == 9
    session.hold(("randomize", "wind"), 2.75)
    assert session.pictures.model(session.state).opt.gravity[0] == 2.75


def test_a_slider_stops_short_of_what_is_impossible():
    session = started(task(PUCK.replace("add: {uniform: [0, 1]}", "scale: {uniform: [0.2, 2]}")), follow)
    session.hold(LOAD, -5)
    session.hold(DELAY, 1.4)
    assert 0 < session.held[LOAD] < 0.2
    assert session.held[DELAY] == 1


def test_a_push_gives_its_impulse_where_the_spec_has_none():
    session = started(task(PUCK), still, "nominal")
    session.step()
    session.push(1, np.array([-3, 1, 0]))
    assert session.pushed[0] == 1
    finish(session)
    assert np.allclose(plotted(session, "signal.v")[:, [0, -1]], [[0, -0.3], [0, 0.1]])
    assert session.pushed is None


def test_a_gymnasium_envs_model_can_be_pushed():
    session = started(envspec.load(EXAMPLES / "hopper_mujoco.yaml"), "zero", "nominal")
    session.push(1, np.array([300, 0, 0]))
    for _ in range(20):
        session.step()
    assert session.pictures.pose(session.state)["qpos"][0] > 0.1


def test_the_curves_have_the_rewards_terms_and_a_signal_that_nothing_reads():
    session = started(task(PUCK), follow)
    ending = finish(session)
    assert session.curves.plots["reward"].labels == ["total", "effort", "near"]
    total, effort, near = plotted(session, "reward")
    assert np.allclose(total, effort + near) and np.isclose(total.sum(), ending.episode_return)
    assert np.allclose(effort, -0.1 * np.square(plotted(session, "action")).sum(axis=0))
    speed = plotted(session, "signal.v")[0]
    assert speed.any() and np.allclose(plotted(session, "signal.unread")[0], 3 * speed - [0, *speed[:-1]])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([0, 0], "truncated by the time limit"),
        ([9, 0], "terminated by far"),
        ([0, 9], "truncated by fast"),
        ([np.nan, 0], "terminated by a NaN or an infinity"),
    ],
)
def test_an_ending_has_its_cause(action, cause):
    assert finish(started(task(PUCK), lambda obs: np.array([action]))).cause == cause


@pytest.mark.parametrize(("order", "cause"), [(END, "by the env"), (NAN_STATE, "by a NaN or an infinity")])
def test_an_envs_own_ending_has_its_cause(load, order, cause):
    assert finish(started(load("gymnasium"), lambda obs: np.array([[0, order]]))).cause == f"terminated {cause}"


def test_an_env_without_a_model_gives_its_own_frames_or_says_why_not(load):
    session = started(envspec.load(EXAMPLES / "cartpole.yaml"), "zero")
    first = session.pictures.frame(session.state)
    finish(session)
    assert first.shape == (400, 600, 3) and (first != session.pictures.frame(session.state)).any()
    assert session.pictures.model(session.state) is None and not session.bodies

    blind = started(load("gymnasium", "episode: {length: 3}", "Game"), "zero")
    assert "render_mode" in blind.pictures.why_none
    assert finish(blind).length == 3


@pytest.mark.slow
@pytest.mark.parametrize("example", ["pendulum", "connect_four"])
def test_a_jax_kind_plays_the_episodes_of_an_evaluation(example):
    pipeline = envspec.load(EXAMPLES / f"{example}.yaml", {"episode.length": 10, "eval": None})
    session = started(pipeline, "random")
    assert bool(session.pictures.why_none) == (session.pictures.model(session.state) is None)
    assert np.allclose(outcomes(session, 2), evaluated(pipeline, "random", "default", 2), rtol=1e-6)
