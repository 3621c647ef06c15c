"""`envspec export` on checkpoints of each trainer. The oracle is the eval env with the trainer's own policy."""

import json
import shutil
from functools import partial

import jax
import numpy as np
import onnx
import pytest
import torch
import yaml
from bare_models import observing, spec
from brax.training.acme import running_statistics, specs
from brax.training.agents.ppo.networks import make_ppo_networks
from graphs import Robot
from helpers import EXAMPLES, TESTS, cli, python
from numpy.testing import assert_allclose, assert_array_equal
from rsl_rl.runners import OnPolicyRunner
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import FlattenExtractor

import envspec
from envspec.adapters import brax, rsl_rl, sb3

pytestmark = pytest.mark.slow

BRIEF = {"seed": 0, "n_steps": 8, "batch_size": 8, "n_epochs": 1}
OFF_POLICY = {"seed": 0, "learning_starts": 8, "batch_size": 8, "buffer_size": 99}

# The group `raw` shows the test what a robot's sensors would give.
EVERYTHING = """
env: {reward: {near: -norm(place)}}
episode: {length: 5}
start: {anywhere: {target: joint.position, add: {uniform: [-1, 1]}}}
commands: {goal: {values: {x: {uniform: [-1, 1]}, y: {uniform: [999, 1001]}}, every: 2}}
signals:
  place: {from: joint.position, offset: 0.5, scale: 2}
  moved: (place - previous(place)) / dt
  total: previous(total) + place[0] * goal.x
  bearing: "[atan2(place[1], place[0]), cos(time * dt)]"
observations:
  frame: {terms: [{name: speed, from: joint.velocity, scale: 3, clip: [-0.1, 0.1]}, {name: last, from: action}]}
  policy:
    normalize: true
    history: {length: 3, order: term}
    terms:
      - {name: seen, from: group.frame}
      - {name: moved, from: signal.moved}
      - {name: total, from: signal.total}
      - {name: bearing, from: signal.bearing}
      - {name: goal, from: command.goal, offset: [0, 1000]}
      - {name: time, from: time}
  raw: {terms: [{name: q, from: joint.position}, {name: v, from: joint.velocity}, {name: g, from: command.goal}]}
actions: {order: [y, x], scale: [2, 30], offset: [0.5, 0], clip: [-1, 4]}
"""


def export(folder, checkpoint="policy.zip"):
    return cli("export", folder / "spec.yaml", "--policy", folder / checkpoint, "--out", folder / "policy.onnx")


def exported(folder, lanes=1):
    result = export(folder)
    assert result.exit_code == 0, result.output
    onnx.checker.check_model(folder / "policy.onnx", full_check=True)
    robot = Robot(folder / "policy.onnx", lanes)
    robot.assert_passes_its_self_test()
    return robot


def written(folder, data):
    (folder / "spec.yaml").write_text(yaml.safe_dump(data))
    return envspec.load(folder / "spec.yaml")


def toy(folder, env="trainer_envs:Recorder", body="", **kwargs):
    header = {"version": 1, "name": "toy", "env": {"kind": "gymnasium", "factory": env, "kwargs": kwargs}}
    return written(folder, header | {"episode": {"length": 6}} | (yaml.safe_load(body) or {}))


def save_sb3(pipeline, path, algorithm=PPO, policy="MlpPolicy", group=None, **options):
    model = algorithm(policy, sb3.make_pair(pipeline, 2, group=group)[0], **options or BRIEF).learn(32)
    with torch.no_grad():  # so that the action depends on what it sees
        for weights in model.policy.parameters():
            weights += 0.2 * torch.randn_like(weights)
    sb3.save(model, path)
    return sb3.load(path)


def save_rsl_rl(pipeline, path, **actor):
    network, spread = {"class_name": "MLPModel", "hidden_dims": [16]}, {"class_name": "GaussianDistribution"}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 1000,
        "obs_groups": {"actor": ["policy", "frame"], "critic": ["raw"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": spread} | actor,
        "critic": network | actor,
    }
    torch.manual_seed(0)
    runner = OnPolicyRunner(rsl_rl.make_env(pipeline, 4), config)
    runner.learn(2)
    rsl_rl.save(runner, path)
    return rsl_rl.load(path)


def save_brax(pipeline, path, **options):
    """Random weights, with the statistics of a short run of the env."""
    data = yaml.safe_load((path.parent / "spec.yaml").read_text())
    training = brax.ppo(envspec.load(data, {"env.backend": "mjx"}), policy_hidden_layer_sizes=(16, 8), **options)
    networks = training.arguments["network_factory"](None, 2, preprocess_observations_fn=running_statistics.normalize)
    env = pipeline.make_eval("default", 64, stats=envspec.stats.statistics.fresh_stats(pipeline.layout))
    env.reset(seed=0)
    shapes = {group.name: specs.Array(group.shape, "f") for group in pipeline.layout.groups}
    seen = env.step(np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32))[0]
    running = running_statistics.update(running_statistics.init_state(shapes), seen)
    training.save(path, (running, networks.policy_network.init(jax.random.PRNGKey(0))))
    return brax.load(path, network_factory=options.get("network_factory"))


TRAINERS = {
    "brax": save_brax,
    "brax normal": partial(save_brax, distribution_type="normal", activation="elu"),
    "rsl_rl": save_rsl_rl,
    "rsl_rl gru": partial(save_rsl_rl, class_name="RNNModel", rnn_type="gru", rnn_hidden_dim=5, rnn_num_layers=2),
    "rsl_rl lstm": partial(save_rsl_rl, class_name="RNNModel", rnn_type="lstm", rnn_hidden_dim=5),
    "sac": partial(save_sb3, algorithm=SAC, group="policy", **OFF_POLICY),
    "recurrent ppo": partial(
        save_sb3, algorithm=RecurrentPPO, policy="MlpLstmPolicy", group="policy",
        policy_kwargs={"lstm_hidden_size": 6, "n_lstm_layers": 2}, **BRIEF,
    ),
}  # fmt: skip


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_graph_acts_from_raw_values_as_the_policy_does_in_the_env(trainer, tmp_path):
    body = EVERYTHING.replace("actions: {", "actions: {range: [-1, 1], ") if trainer == "sac" else EVERYTHING
    pipeline = written(tmp_path, spec(body))
    policy, stats = TRAINERS[trainer](pipeline, tmp_path / "policy.zip")
    robot, env = exported(tmp_path, 3), pipeline.make_eval("nominal", 3, stats=stats, autoreset_mode="same_step")
    assert robot.shapes.keys() == {"obs.speed", "obs.place", "obs.goal", "memory"}
    for episode in range(2):
        obs, carry, actions = env.reset(seed=episode)[0], policy.initial_carry(3), []
        robot.memory[:] = 0
        for _ in range(4):
            place, speed, goal = np.split(obs["raw"], 3, axis=1)
            outputs = robot.step({"place": place, "speed": speed, "goal": goal})
            action, carry = policy.act(obs, None, np.zeros((3, 2), np.uint32), carry)
            assert_allclose(outputs["action"], action, atol=2e-3)  # `moved` magnifies the rounding of `raw`
            obs = env.step(outputs["action"])[0]
            assert_allclose(outputs["control"], (obs["raw"][:, 2:4] - speed) / 0.01, atol=1e-4)  # force = mass * a
            actions.append(action)
        assert np.ptp(actions, axis=0).max() > 0.02


@pytest.mark.parametrize(
    ("algorithm", "actions", "observations"),
    [(DQN, "discrete", "multi"), (PPO, "multi", "dict"), (PPO, "box", "image"), (PPO, "discrete", "discrete")],
)
def test_discrete_values_and_images_with_sb3(algorithm, actions, observations, tmp_path):
    pipeline = toy(tmp_path, actions=actions, observations=observations)
    network, options = (
        "MultiInputPolicy" if observations == "dict" else "MlpPolicy",
        OFF_POLICY if algorithm is DQN else BRIEF,
    )
    policy, stats = save_sb3(pipeline, tmp_path / "policy.zip", algorithm, network, **options)
    obs, robot = pipeline.make_eval("default", 40, stats=stats).reset(seed=0)[0], exported(tmp_path, 40)
    by_group = obs if isinstance(obs, dict) else {pipeline.layout.structure: obs}
    outputs = robot.step({pipeline.layout.group(name).terms[0].name: values for name, values in by_group.items()})
    assert_allclose([outputs["action"], outputs["control"]], [policy(obs)] * 2, atol=1e-5)
    assert len(np.unique(outputs["action"])) > 1


@pytest.mark.parametrize("heads", [None, [3, 2]])
def test_a_masked_policy_takes_only_legal_actions(heads, tmp_path):
    body = "actions: {mask: {from: info.action_mask}}\nobservations: {policy: {history: 2, terms: [{name: t, from: obs}, {name: a, from: action}]}}"
    pipeline = toy(tmp_path, "host_envs:Game", body, heads=heads, mask=heads and [True] * 5)
    save_sb3(pipeline, tmp_path / "policy.zip", MaskablePPO)
    robot, sizes, rng = exported(tmp_path, 9), heads or [3], np.random.default_rng(0)
    for step in range(3):
        legal = rng.integers(sizes, size=(9, len(sizes)))
        mask = np.hstack([np.eye(size)[column] for size, column in zip(sizes, legal.T, strict=True)])
        assert_array_equal(robot.step({"t": np.full((9, 1), step)}, mask)["control"].reshape(9, -1), legal)


@pytest.mark.parametrize("trainer", ["brax", "sb3"])
def test_a_checkpoint_of_the_first_release_is_exported(trainer, tmp_path):
    shutil.copy(TESTS / "samples/every_key.yaml", tmp_path / "spec.yaml")
    shutil.copy(TESTS / f"samples/v1/{trainer}.zip", tmp_path / "policy.zip")
    robot, pipeline = exported(tmp_path), envspec.load(tmp_path / "spec.yaml")
    policy, stats = {"brax": brax, "sb3": sb3}[trainer].load(tmp_path / "policy.zip")
    runtime = pipeline.make_runtime(stats)
    for row in np.random.default_rng(0).normal(0, 0.2, (4, 8)).astype(np.float32):
        action = policy(runtime.observe({"speed": row[:6], "angles": row[6:]})[None])[0]
        assert_allclose(
            robot.step({"speed": [row[:6]], "angles": [row[6:]]})["control"][0], runtime.act(action), atol=1e-5
        )
    assert (robot.metadata["format"], robot.metadata["version"]) == ("envspec-policy", "1")
    assert robot.metadata["fingerprint"] == json.loads(robot.metadata["layout"])["fingerprint"] == stats.fingerprint
    assert str(TESTS.parent).encode() not in (tmp_path / "policy.onnx").read_bytes()


def test_a_jax_env_is_compared_with_its_graph_on_the_host(tmp_path):
    terms = [
        {"name": "seen", "from": "obs", "noise": {"normal": {"std": 1}}},
        {"name": "old", "from": "action", "delay": 2},
    ]
    env = {"kind": "brax", "factory": "jax_envs:Toy"}
    sections = {"episode": {"length": 6}, "actions": {"range": [-1, 1]}, "observations": {"policy": {"terms": terms}}}
    save_sb3(written(tmp_path, {"version": 1, "name": "toy", "env": env} | sections), tmp_path / "policy.zip")
    assert exported(tmp_path).shapes["obs.seen"] == [4]


def test_names_stay_text(tmp_path):
    name = 'a "b", <c>\n\\ ü'
    pipeline = written(tmp_path, spec("actions: {clip: [-1, 1]}\n" + observing("joint.position"), "ODD_NAMES"))
    save_sb3(pipeline, tmp_path / "policy.zip")
    assert json.loads(exported(tmp_path).metadata["layout"])["groups"][0]["terms"][0]["labels"] == [name, "y"]


class Forgetful(FlattenExtractor):
    """It computes something else while it is exported."""

    def forward(self, observations):
        return observations * (1.001 if torch.compiler.is_exporting() else 1)


class Branching(FlattenExtractor):
    def forward(self, observations):
        return observations if observations.sum() > 0 else -observations


@pytest.mark.parametrize(
    ("extractor", "words"),
    [
        (Forgetful, "the graph's action differs from that of the runtime"),
        (Branching, "cannot export the network Actor"),
    ],
)
def test_a_graph_that_is_wrong_or_cannot_be_made_replaces_no_file(extractor, words, tmp_path):
    save_sb3(toy(tmp_path), tmp_path / "policy.zip", policy_kwargs={"features_extractor_class": extractor}, **BRIEF)
    (tmp_path / "policy.onnx").write_text("earlier")
    result = export(tmp_path)
    assert (result.exit_code, (tmp_path / "policy.onnx").read_text()) == (1, "earlier")
    assert words in result.stderr and len(result.stderr) < 900, result.stderr


def own_networks(*sizes, **options):
    return make_ppo_networks(*sizes, **options)


def test_what_cannot_be_exported_is_refused_by_name(tmp_path):
    save_brax(written(tmp_path, spec(EVERYTHING)), tmp_path / "policy.zip", network_factory=own_networks)
    assert "it was trained with the network factory own_networks" in export(tmp_path).stderr
    toy(tmp_path)
    assert "fingerprint" in export(tmp_path).stderr
    toy(tmp_path, actions="dict")
    assert "a dict or a tuple of actions cannot be exported" in export(tmp_path).stderr
    assert "--out" in cli("export", tmp_path / "spec.yaml", "--policy", "x", "--out", tmp_path / "spec.yaml").output
    assert not (tmp_path / "policy.onnx").exists()


def test_a_missing_extra_names_the_install_command():
    code = """
    import sys
    sys.modules["onnxruntime"] = None
    from helpers import EXAMPLES, cli
    print(cli("export", EXAMPLES / "cartpole.yaml", "--policy", "policy.zip").stderr)
    """
    assert 'pip install onnxruntime; or in envspec\'s folder, pip install ".[onnx]"' in python(code)


def test_the_examples_plain_mujoco_loop_earns_the_return_of_nominal(tmp_path):
    run = "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0]); print({'envspec', 'torch'} & sys.modules.keys())"
    python(run, EXAMPLES / "rsl_rl_walk.py", "--iterations", 2, "--lanes", 16, "--out", tmp_path)
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.move(tmp_path / "quadruped.yaml", tmp_path / "spec.yaml")
    assert export(tmp_path, "quadruped.zip").exit_code == 0
    printed = python(run, EXAMPLES / "onnx_walk.py", tmp_path / "policy.onnx", "--twist", 0.3, 0, -0.5)
    fixed = {"start": None, "commands.twist": {"values": {"vx": 0.3, "vy": 0, "yaw": -0.5}, "zero": 0}}
    policy, stats = rsl_rl.load(tmp_path / "quadruped.zip")
    report = envspec.evaluate(envspec.load(tmp_path / "spec.yaml", fixed), policy, 1, stats=stats, variants=["nominal"])
    assert float(printed.split()[4].rstrip(";")) == pytest.approx(report["nominal"].mean.value, rel=1e-4)
    assert printed.endswith("set()\n")
