"""`kind: mujoco`: its files, its two backends, and the lanes that MuJoCo fails on."""

import copy
import json
import pickle
import shutil
import warnings
from functools import cache

import mujoco
import numpy as np
import pytest
import yaml
from bare_models import PUCK, observing, spec, task
from helpers import EXAMPLES, Rig, cli, only_diagnostic, python, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec

BUSY = """
env:
  substeps: 3
  reward: {up: "-down[2]", calm: {value: "sum(square(action - previous(action)))", weight: -0.1}, aim: "goal.a * down[0]"}
  terminations: {tipped: "down[2] > -0.9"}
episode: {length: 12}
signals: {down: {from: body.gravity, select: trunk}}
commands: {goal: {values: {a: {uniform: [-1, 1]}}, every: 5}}
start:
  pose: {target: joint.position, select: [trunk, elbow, wrist], add: {uniform: [-0.1, 0.1]}}
randomize:
  mass: {target: body.mass, scale: {uniform: [0.5, 2]}}
  com: {target: body.com, select: trunk, add: {uniform: [-0.02, 0.02]}}
  kp: {target: actuator.kp, select: elbow, scale: {uniform: [0.5, 2]}}
pushes:
  shove: {select: arm, force: {uniform: [-3, 3]}, every: 4, duration: 2}
  kick: {select: trunk, velocity: {uniform: [-0.5, 0.5]}, every: {integers: [1, 3]}}
actions: {latency: {uniform: [0, 0.02]}, noise: {normal: {std: 0.1}}}
""" + observing("obs", "signal.down", "command.goal", "push.shove", "param.mass", "body.linear_velocity hand")
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (30, 6, 2)).astype(np.float32)


@cache
def busy(backend="native"):
    return task(BUSY, "TUMBLER", backend)


def rollout(rig, lanes=slice(None)):
    views = [rig.first, *(rig.step(action[lanes]) for action in ACTIONS)]
    return np.concatenate(
        [series(views, "obs"), series(views, "reward")[..., None], series(views, "done")[..., None]], 2
    )


def test_the_bits_depend_neither_on_the_threads_nor_on_the_other_lanes():
    whole = rollout(Rig(busy(), 6, threads=1))
    assert whole[..., -1].sum() >= 12
    assert_array_equal(rollout(Rig(busy(), 6, threads=3)), whole)
    assert_array_equal(rollout(Rig(busy(), 2, first_lane=3), slice(3, 5)), whole[:, 3:5])


@pytest.mark.slow
def test_both_backends_have_one_fingerprint_and_agree_from_one_state():
    assert busy().layout.fingerprint == busy("mjx").layout.fingerprint
    # The engines have different generators, so each range becomes its upper end.
    text = json.dumps(spec(BUSY.replace(", noise: {normal: {std: 0.1}}", ""), "TUMBLER"))
    constant = json.loads(text, object_hook=lambda d: d["uniform"][1] if "uniform" in d else d["integers"][0] if "integers" in d else d)  # fmt: skip
    native, mjx = (rollout(Rig(envspec.load(constant, {"env.backend": name}), 6)) for name in ("native", "mjx"))
    assert native[..., -1].sum() >= 12
    assert_allclose(mjx, native, atol=2e-3)


@pytest.mark.slow
def test_braxs_ppo_trains_on_mjx_and_its_policy_runs_on_native():
    from brax.training.agents.ppo import train as ppo

    from envspec.adapters import brax

    body = 'env: {reward: {aim: "-square(action[0] - 1)"}}\nepisode: {length: 10}\nactions: {clip: [-3, 3]}\n'
    training = brax.ppo(task(body, backend="mjx"))
    sizes = {"num_envs": 16, "batch_size": 16, "num_minibatches": 1, "unroll_length": 5, "num_eval_envs": 4}
    _, params, _ = ppo.train(**training.arguments, **sizes, num_timesteps=4000, learning_rate=3e-3, num_evals=1)
    policy, stats = training.to_policy(params)
    assert envspec.evaluate(task(body), policy, 4, stats=stats, variants=["default"])["default"].mean.value > -2


def test_a_push_on_a_bare_model_has_its_closed_form_and_a_critic_can_see_it(backend):
    body = "env: {substeps: 2}\npushes: {gust: {select: puck, axes: [x], force: 5, every: 3, duration: 2}}\n"
    obs = series(Rig(task(body + observing("joint.velocity x", "push.gust"), backend=backend), 1).run(7), "obs")[:, 0]
    assert obs[:, 1].tolist() == [0, 0, 0, 5, 5, 0, 5]
    assert_allclose(obs[:, 0], np.cumsum(obs[:, 1]) * 0.02, 1e-5)


@pytest.mark.parametrize("force", [1e13, 9e9], ids=["a control that MuJoCo refuses", "a restart within the step"])
def test_a_lane_that_mujoco_restarts_ends_is_counted_and_disturbs_no_other(force, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its log here
    pipeline = task("env: {substeps: 3, reward: {r: 1}}\nrandomize: {light: {target: body.mass, set: 0.001}}")
    calm, hit = Rig(pipeline, 3), Rig(pipeline, 3)
    actions = np.full((3, 3, 2), 1e-3)
    expected, actions[1, 1, 1] = [calm.step(action) for action in actions.copy()], force
    found = [hit.step(action) for action in actions]
    assert series(found, "terminated").tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert (found[-1].errors["nan"].tolist(), found[1].reward.tolist()) == ([0, 1, 0], [1, 0, 1])
    assert_array_equal(series(found, "obs")[:, ::2], series(expected, "obs")[:, ::2])
    assert_array_equal(found[2].obs[1], expected[0].obs[1])


CRAMPED = """
<mujoco>
  <size memory="MEMORY"/>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="0 0 1"><joint name="z" type="slide"/><replicate count="30" offset="0.3 0 0"><geom type="box" size="0.1 0.1 0.1"/></replicate></body>
  </worldbody>
  <actuator><motor joint="z"/></actuator>
</mujoco>
""".replace("MEMORY", "40K")


def test_a_lane_that_runs_out_of_memory_ends_and_the_others_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cramped.xml").write_text(CRAMPED)
    start = {"start": {"z": {"target": "joint.position", "add": {"choice": [-0.95, 0]}}}}
    rig = Rig(envspec.load({"version": 1, "name": "x", "env": {"kind": "mujoco", "model": "cramped.xml"}} | start), 12)
    is_on_floor, view = rig.first.obs[:, 0] < 0, rig.step()
    assert 0 < is_on_floor.sum() < 12
    assert_array_equal([view.terminated, view.errors["nan"]], [is_on_floor, is_on_floor])
    assert_allclose(view.obs[~is_on_floor, 1], -9.81 * 0.002, 1e-6)


def test_a_copy_of_an_env_goes_on_as_the_env_does():
    rig = Rig(busy(), 6)
    for action in ACTIONS[:7]:
        rig.step(action)
    for twin in (copy.deepcopy(rig), pickle.loads(pickle.dumps(rig))):
        assert_allclose(rollout(twin), rollout(copy.deepcopy(rig)), atol=1e-9)
    assert_allclose(rollout(copy.deepcopy(rig)), rollout(rig), atol=1e-6)


def test_tasks_and_the_other_host_adapters_work_on_a_bare_model():
    from gymnasium.utils.env_checker import check_env

    from envspec.adapters.gymnasium import make_env

    body = "randomize: {m: {target: body.mass, set: {uniform: [1, 5]}, per: task}}\ntasks: {train: 3, test: 2}"
    rig = Rig(pipeline := task(body), 3, tasks=[2, 0, 2])
    masses = [each.body("puck").mass[0] for each in rig.env.get_attr("model")]
    assert masses[0] == masses[2] != masses[1]
    assert_allclose(rig.step(np.ones((3, 2))).obs[:, 2], 0.01 / np.array(masses))
    with warnings.catch_warnings(action="ignore"):  # about the open bounds
        check_env(make_env(pipeline), skip_render_check=True)


@pytest.fixture
def project(tmp_path):
    """A spec whose model is in a folder of its own, and includes another file."""
    (robot := tmp_path / "project" / "my robot").mkdir(parents=True)
    (robot / "puck.xml").write_text(PUCK)
    (robot / "scene.xml").write_text('<mujoco><include file="puck.xml"/></mujoco>')
    env = {"kind": "mujoco", "model": "my robot/scene.xml", "reward": {"r": "time"}}
    (path := robot.parent / "puck.yaml").write_text(yaml.safe_dump({"version": 1, "name": "puck", "env": env}))
    return path


def test_a_package_finds_its_model_after_a_move_never_imports_jax_and_notices_another_model(project, tmp_path):
    assert cli("build", project, "--out", project.parent / "generated").exit_code == 0
    moved = shutil.move(project.parent, tmp_path / "moved")
    code = """
    import sys, warnings, envspec, puck_env
    with warnings.catch_warnings(record=True) as caught:
        env = puck_env.make_train(2, threads=1)
    env.reset(seed=0)
    envspec.check(puck_env.pipeline()), envspec.evaluate(puck_env.pipeline(), lambda obs: obs[:, :2], 1)
    print(env.step([[1, 0], [0, 0]])[0][0, 2], "jax" in sys.modules, *(each.message for each in caught))
    """
    assert python(code, cwd=moved / "generated").split() == ["0.01", "False"]
    build = ("build", moved / "puck.yaml", "--out", moved / "generated", "--check")
    assert cli(*build).exit_code == 0
    (moved / "my robot/puck.xml").write_text(PUCK.replace('mass="1"', 'mass="2"'))
    assert cli(*build).exit_code == 1
    speed, _, warning = python(code, cwd=moved / "generated").split(maxsplit=2)
    assert speed == "0.005" and "model" in warning


def test_an_extended_specs_model_is_relative_to_the_file_that_names_it(project, tmp_path):
    (child := tmp_path / "child.yaml").write_text("extends: project/puck.yaml\nenv: {substeps: 3}")
    assert envspec.load(child).layout.period_us == 30_000


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "Error opening file"),
        ("<mujoco><worldbody></mujoco>", "XML parse error"),
        (PUCK.replace('size="0.1"', 'sise="0.1"'), "unrecognized attribute: 'sise'"),
        (PUCK.replace("<worldbody>", '<asset><mesh file="leg.stl"/></asset><worldbody>'), "leg.stl"),
        ("<mujoco/>", "no actuators"),
    ],
)
def test_a_bad_model_is_a_diagnostic_with_mujocos_own_message(project, text, words):
    scene = project.parent / "my robot/scene.xml"
    scene.write_text(text) if text else scene.unlink()
    found = only_diagnostic(lambda: envspec.load(project))
    assert found.path == "env.model" and words in found.message, found
    result = cli("init", "mujoco", scene, "--out", project.with_name("new.yaml"))
    assert result.exit_code == 1 and words in result.output and not project.with_name("new.yaml").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("env: {keyframe: awya}", "away"),
        ("env: {id: Hopper-v5}", "no registry"),
        ("env: {factory: 'builtins:dict'}", "MjSpec or MjModel"),
        ("env: {factory: null, kwargs: null, model: 'package://no_such_package/a.xml'}", "no Python package"),
        ("wrappers: [{factory: 'builtins:str'}]", "no env to wrap"),
        ("randomize: {a: {target: attr.dt, scale: 2}}", "only a model"),
        ("metrics: {m: {from: info.success}}", "only a model"),
    ],
)
def test_what_needs_an_envs_code_is_refused(body, words):
    assert words in str(only_diagnostic(lambda: task(body)))


def models_of_other_people():
    import dm_control
    import gymnasium

    suite, assets = f"{dm_control.__path__[0]}/suite", f"{gymnasium.__path__[0]}/envs/mujoco/assets"
    yield from (f"{suite}/{name}.xml" for name in ("cartpole", "finger", "ball_in_cup", "fish"))
    yield from (f"{assets}/{name}.xml" for name in ("ant", "humanoid", "pusher_v5"))
    yield from (EXAMPLES / "quadruped.xml", "package://gymnasium/envs/mujoco/assets/hopper.xml", "bare_models:model")


@pytest.mark.slow
@pytest.mark.parametrize("model", list(models_of_other_people()), ids=lambda model: str(model).rpartition("/")[2])
def test_the_starter_for_a_model_builds_and_passes_check(model, tmp_path):
    path = tmp_path / "starter.yaml"
    for arguments in (
        ("init", "mujoco", model, "--out", path),
        ("validate", "--strict", path),
        ("build", path),
        ("check", path),
    ):
        result = cli(*arguments)
        assert result.exit_code == 0 and "warning[" not in result.output, result.output
    assert "pass  reward smoothness" in result.output


def test_a_binary_model_gives_the_same_task(project):
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_string(PUCK), str(project.with_name("puck.mjb")))
    assert envspec.load(project, {"env.model": "puck.mjb"}).layout == envspec.load(project).layout
