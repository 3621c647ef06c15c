"""`contact.force` and `contact.air_time`, against a loop over the contacts of a model that has no sensors for them."""

import json
import pickle
import re

import mujoco
import numpy as np
import pytest
import sensing
import touching
from helpers import Rig, only_diagnostic
from numpy.testing import assert_allclose
from touching import TIMESTEP

import envspec
from envspec.frontend.schema import schema_text
from envspec.physics.elements import names_of
from envspec.pipeline import program_of

FLOOR, WALL, BALL, SHIN, TOE, HEEL = range(6)
ANYTHING = range(6)

# What a spec says, and the geoms of each element and of the other side.
SELECTIONS = {
    "geom": ({"select": "ball"}, [[BALL]], ANYTHING),
    "narrowed": ({"select": "ball", "against": "wall"}, [[BALL]], [WALL]),
    "summed": ({"select": "ball", "against": ["wall", "floor"]}, [[BALL]], [WALL, FLOOR]),
    "bodies": ({"select": ["foot", "ball"], "against": "floor"}, [[TOE, HEEL], [BALL]], [FLOOR]),
    "unnamed": ({"select": [HEEL, TOE], "against": "world"}, [[HEEL], [TOE]], [FLOOR, WALL]),
    "static": ({"select": "floor", "against": ["foot", "ball"]}, [[FLOOR]], [TOE, HEEL, BALL]),
}
READINGS = {
    "peak": {"from": "contact.force"},
    "mean": {"from": "contact.force", "over": "mean"},
    "last": {"from": "contact.force", "over": "last"},
    "air": {"from": "contact.air_time"},
    "longest": {"from": "contact.air_time", "over": "max"},
}
GROUPS = {
    reading: {"terms": [{"name": name} | source | keys for name, (keys, _, _) in SELECTIONS.items()]}
    for reading, source in READINGS.items()
}
ACTIONS = np.float32([-1, -1, -1, 1, 1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0.5, -1])


def counted(model, data):
    sides = [(own, others) for _, elements, others in SELECTIONS.values() for own in elements]
    return np.array([touching.contacts_between(model, data, *each) for each in sides]).T


def plain_episode(model, controls):
    """Give each group's observations, from the start on. `controls` has a row of physics steps for each action."""
    data = touching.at_the_start(model)
    _, force = counted(model, data)
    steps_aloft = np.zeros(len(force))
    episode = [{"peak": force, "mean": force, "last": force, "air": steps_aloft, "longest": steps_aloft}]
    for row in controls:
        forces = []
        times = []
        for data.ctrl in row:
            # RK4 would leave the contacts of its last stage.
            mujoco.mj_forward(model, data)
            count, force = counted(model, data)
            mujoco.mj_step(model, data)
            steps_aloft = np.where((force if model.geom_gap.any() else count) > 0, 0, steps_aloft + 1)
            forces.append(force)
            times.append(steps_aloft * TIMESTEP)
        of_forces = {"peak": np.max(forces, axis=0), "mean": np.mean(forces, axis=0), "last": forces[-1]}
        episode.append(of_forces | {"air": times[-1], "longest": np.max(times, axis=0)})
    return {name: np.array([step[name] for step in episode]) for name in READINGS}


def assert_plays(rig, first, expected, tolerance=1e-5):
    """Play one episode in the last lane, while the others do something else."""
    seen = [first.obs]
    for action in ACTIONS:
        view = rig.step(np.float32([[0.3]] * (rig.lanes - 1) + [[action]]))
        seen.append(view.final_obs)
    for name in READINGS:
        scale = expected[name].max()
        assert_allclose([obs[name][-1] for obs in seen], expected[name], atol=tolerance * scale, err_msg=name)
    return view


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_forces_and_air_times_are_those_of_a_plain_loop_in_each_episode(backend):
    spec = touching.spec(backend, observations=GROUPS, episode={"length": len(ACTIONS), "action_repeat": 2})
    expected = plain_episode(touching.model().compile(), np.repeat(ACTIONS[:, None], 10, axis=1))
    assert ((expected["peak"] > 10) & (expected["last"] == 0)).any()  # an impact between two observations
    assert (expected["air"] > 20 * TIMESTEP).any()

    rig = Rig(envspec.load(spec), 2)
    tolerance = 1e-5 if backend == "native" else 2e-3
    second_start = assert_plays(rig, rig.first, expected, tolerance)
    assert second_start.done.all()
    assert_plays(rig, second_start, expected, tolerance)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"option": 'cone="elliptic" integrator="implicitfast" gravity="-4 0 -9"', "geom": 'condim="6"'},
        {"option": 'integrator="RK4"', "geom": 'condim="1"'},
    ],
)
@pytest.mark.parametrize("backend", ["native", pytest.param("mjx", marks=[pytest.mark.slow, pytest.mark.all_envs])])
def test_other_cones_and_integrators_agree_too(backend, kwargs):
    rig = Rig(envspec.load(touching.spec(backend, {"kwargs": kwargs}, observations=GROUPS)), 1)
    expected = plain_episode(touching.model(**kwargs).compile(), np.repeat(ACTIONS[:, None], 5, axis=1))
    assert_plays(rig, rig.first, expected, 1e-5 if backend == "native" else 2e-3)


@pytest.mark.parametrize("substeps", [1, 5])
@pytest.mark.parametrize(
    "beside",
    [
        {"from": "site.position", "select": "toe"},
        {"from": "sensor", "select": "height"},
        {"from": "site.position", "select": "toe", "over": "max"},
    ],
)
def test_they_are_the_same_however_the_batch_takes_its_steps(beside, substeps):
    """What else a spec reads decides that. The latency is two physics steps."""
    observations = GROUPS | sensing.groups(beside=beside)
    spec = touching.spec(env={"substeps": substeps}, observations=observations, actions={"latency": 2 * TIMESTEP})
    rig = Rig(envspec.load(spec), 3)
    controls = np.concatenate([ACTIONS[[0, 0]], np.repeat(ACTIONS, substeps)[:-2]]).reshape(-1, substeps)
    assert_plays(rig, rig.first, plain_episode(touching.model().compile(), controls))


def test_with_a_gap_only_a_force_is_a_touch():
    kwargs = {"geom": 'gap="0.05"'}
    rig = Rig(envspec.load(touching.spec(env={"kwargs": kwargs}, observations=GROUPS)), 1)
    assert touching.at_the_start(touching.model(**kwargs).compile()).ncon > 2
    expected = plain_episode(touching.model(**kwargs).compile(), np.repeat(ACTIONS[:, None], 5, axis=1))
    assert expected["air"].max() > 10 * TIMESTEP
    assert_plays(rig, rig.first, expected)


@pytest.mark.parametrize("reading", ["peak", "air"])
def test_a_lane_that_starts_while_the_others_step_shows_its_start(reading):
    """Without a memory, such a lane takes part in the step's own pass through the stages."""
    start = {"down": {"target": "joint.position", "select": "hop", "add": -0.006}}
    spec = touching.spec(observations={"policy": GROUPS[reading]}, start=start, episode={"length": 4})
    env = envspec.load(spec).make_train(2)
    first = env.reset(seed=0)[0][0]
    assert (first.max() > 10) == (reading == "peak")  # the foot starts in the floor
    second = env.step([[1.0], [1.0]])[0][0]
    env.reset(options={"reset_mask": np.array([False, True])})
    *_, again, after = [env.step([[1.0], [1.0]])[0] for _ in range(5)]
    assert np.array_equal(again[0], first)
    assert np.array_equal(after[0], second)


@pytest.mark.parametrize(
    "kwargs", [{}, {"sensor": 'nsample="3" delay="0.004"'}, {"flag": 'sleep="enable"'}], ids=["plain", "delay", "sleep"]
)
def test_reading_contacts_changes_no_bit_of_the_motion(kwargs):
    def motion(observations, **options):
        spec = touching.spec(
            env={"kwargs": kwargs},
            observations=observations | sensing.groups(state={"from": "obs"}, toe={"from": "site.position"}),
            pushes={"shove": {"select": "ball", "force": {"uniform": [1, 5]}, "every": 3, "duration": 2}},
            actions={"latency": {"uniform": [0, 0.01]}},
            episode={"length": 12, "stagger": True},
        )
        rig = Rig(envspec.load(spec), 4, **options)
        return [rig.step(np.full((4, 1), action)).obs for action in ACTIONS]

    sensed = motion(GROUPS, threads=2)
    np.testing.assert_equal(motion(GROUPS, threads=1), sensed)
    np.testing.assert_equal(motion({}), [{name: obs[name] for name in ("state", "toe")} for obs in sensed])


def test_a_copy_of_the_env_goes_on_counting():
    env = envspec.load(touching.spec(observations=GROUPS)).make_train(1)
    env.reset(seed=0)
    for _ in range(8):
        env.step([[1.0]])
    copied = pickle.loads(pickle.dumps(env))
    seen = copied.step([[1.0]])[0]
    assert seen["air"].max() > 5 * TIMESTEP
    assert all(np.array_equal(seen[name], values) for name, values in env.step([[1.0]])[0].items())


def test_the_added_sensors_show_nowhere():
    observations = sensing.groups(glob={"from": "sensor", "select": "*"}, function={"from": "touching:all_sensors"})
    signals = {"load": {"from": "contact.force", "select": "*", "against": "floor"}}
    env = {"reward": {"soft": "-sum(load)"}}
    plain = envspec.load(touching.spec(observations=observations))
    sensed = envspec.load(touching.spec(env=env, observations=observations, signals=signals))
    assert sensed.layout == plain.layout
    np.testing.assert_equal(Rig(sensed, 1).step().obs, Rig(plain, 1).step().obs)

    opened = [program_of(each).opened_env(program_of(each).training) for each in (plain, sensed)]
    assert opened[0].model_hash == opened[1].model_hash
    assert names_of(opened[0].model) == names_of(opened[1].model)
    by_default = envspec.load(touching.spec(env=env, signals=signals))
    assert by_default.layout == envspec.load(touching.spec()).layout
    by_index = touching.spec(signals=signals | {"second": {"from": "sensor", "select": 1}})
    assert only_diagnostic(lambda: envspec.load(by_index)).message == "no sensor matches 1"


def test_they_read_the_geoms_that_a_scene_makes_also_in_a_variant():
    """A body at rest carries its weight."""
    cube = {"shape": "box", "size": [0.05] * 3, "mass": 2, "position": [1, 1, 0.05]}
    spec = touching.spec(
        env={"kwargs": {"option": ""}, "substeps": 200},
        scene={"objects": {"cube": cube}},
        observations=sensing.groups(
            policy={"from": "contact.force", "select": "cube", "against": "floor", "over": "last"}
        ),
        eval={"heavy": {"scene": {"objects": {"cube": {"mass": 5}}}}},
    )
    pipeline = envspec.load(spec)
    assert_allclose(Rig(pipeline, 1).run(2)[-1].obs, [[2 * 9.81]], rtol=1e-3)
    assert_allclose(Rig(pipeline, 1, "heavy").run(2)[-1].obs, [[5 * 9.81]], rtol=1e-3)


@pytest.mark.parametrize("tile", [{"shape": "stairs", "height": 0.05, "width": 1}, {"shape": "slope", "grade": 0.05}])
def test_a_terrain_goes_by_the_name_of_the_ground(tile):
    """Stairs are many geoms. The cube comes to rest beyond the platform, and the wall is another thing to touch."""
    cube = {"shape": "box", "size": [0.05] * 3, "mass": 2, "position": [1.5, 1.2, 0.11]}
    position = {"from": "body.position", "select": "cube"}
    weight = {"from": "contact.force", "select": "cube", "against": "floor", "over": "mean"}
    spec = touching.spec(
        env={"kwargs": {"option": ""}, "substeps": 300},
        scene={"objects": {"cube": cube}},
        terrain={"tiles": {"only": tile}},
        observations=sensing.groups(weight=weight, on_world=weight | {"against": "world"}, cube=position),
    )
    obs = Rig(envspec.load(spec), 1).run(3)[-1].obs
    assert obs["cube"][0, 2] > 0.07
    assert_allclose(obs["weight"], [[2 * 9.81]], rtol=1e-2)
    assert_allclose(obs["on_world"], obs["weight"])


@pytest.mark.filterwarnings("ignore:(?s).*can never touch")
def test_a_geom_and_a_body_of_one_index_are_two_sources():
    observations = sensing.groups(
        geom={"from": "contact.force", "select": "shin"}, body={"from": "contact.force", "select": "foot"}
    )
    obs = Rig(envspec.load(touching.spec(observations=observations)), 1).step([[-1.0]]).obs
    assert obs["geom"] == 0
    assert obs["body"] > 10


def test_the_keys_reach_the_schema_and_the_layout():
    schema = json.loads(schema_text())["$defs"]
    assert all("against" in schema[name]["properties"] for name in ("SourceSignal", "Term"))
    (group,) = envspec.load(touching.spec(observations={"last": GROUPS["last"]})).layout.groups
    sources = {term.name: term.source for term in group.terms}
    assert sources["bodies"] == 'contact.force{against: ["floor"], over: last}(foot, ball)'


@pytest.mark.parametrize(
    ("keys", "path", "message"),
    [
        ({"select": "foots"}, "select", "no geom or body matches 'foots'"),
        ({"select": ["ball", 40]}, "select[1]", "no geom or body matches 40"),
        ({"select": "foot", "against": ["floor", "ground"]}, "against[1]", "no geom or body matches 'ground'"),
        ({"select": ["shin", "foot"]}, "select", "these are not all of one type: geom or body"),
        ({"select": "shin", "element": "body"}, "select", "no body matches 'shin'"),
        ({"from": "site.position", "against": "floor"}, "against", "`against` goes only with contact.force, contact"),
    ],
)
def test_a_mistake_is_reported_at_its_key(keys, path, message):
    spec = touching.spec(signals={"load": {"from": "contact.force"} | keys})
    diagnostic = only_diagnostic(lambda: envspec.load(spec))
    assert diagnostic.path.startswith(f"signals.load.{path}")
    assert diagnostic.message.startswith(message)


def test_a_model_that_cannot_be_given_sensors_is_refused():
    signals = {"air": {"from": "contact.air_time"}}
    hopper = touching.spec(signals=signals) | {"env": {"kind": "gymnasium", "id": "Hopper-v5"}}
    assert "only `kind: mujoco` has a model to change" in only_diagnostic(lambda: envspec.load(hopper)).message
    blind = touching.spec(env={"kwargs": {"flag": 'sensor="disable"'}}, signals=signals)
    assert "turns all sensors off" in only_diagnostic(lambda: envspec.load(blind)).message


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"select": ["foot", "leg"]}, ["the body leg can never touch anything"]),
        ({"select": "floor", "against": "wall"}, ["the geom floor can never touch what it is `against`"]),
        ({"select": "*"}, []),
        ({"select": "foot"}, ["this reads only the geom foot, and the body of that name has more geoms"]),
        ({"select": "foot", "element": "geom"}, []),
        ({"select": "foot", "element": "body"}, []),
    ],
)
def test_a_select_that_misleads_gets_a_warning(keys, expected, recwarn):
    spec = touching.spec(env={"kwargs": {"heel": "foot"}}, signals={"load": {"from": "contact.force"} | keys})
    envspec.load(spec)
    assert re.findall(r"signals.load.select: (.*)", "".join(str(each.message) for each in recwarn)) == expected
