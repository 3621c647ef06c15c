"""What `envspec export` checks before it writes a graph, and what it puts beside the graph for the robot."""

import json

import numpy as np
import onnx
import pytest
import torch
from arms import ARM, edited, written
from graphs import Robot
from helpers import cli
from numpy.testing import assert_allclose
from rsl_rl.runners import OnPolicyRunner

import envspec
from envspec import control_loop
from envspec.adapters import rsl_rl

pytestmark = pytest.mark.slow

BODY = """
episode: {length: 20}
actions: {scale: 0.25, noise: {normal: {std: 0.1}}}
signals: {wave: "sin(2 * pi * 1.7 * time * dt)"}
observations:
  policy:
    terms:
      - {name: q, from: joint.position, noise: {normal: {std: 0.1}}}
      - {name: wave, from: signal.wave}
      - {name: old, from: action, delay: 1, scale: 0.1}
"""


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """An actor whose first output is always far beyond its servo's range."""
    folder = tmp_path_factory.mktemp("arm")
    network = {"class_name": "MLPModel", "hidden_dims": [8]}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 1000,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(network),
    }
    torch.manual_seed(0)
    runner = OnPolicyRunner(rsl_rl.make_env(envspec.load(written(folder / "arm.yaml", BODY)), 2), config)
    with torch.no_grad():
        runner.alg.actor.mlp[-1].bias[0] = 6.7
    rsl_rl.save(runner, folder / "policy.zip")
    return folder / "policy.zip"


def export(checkpoint, folder, body=BODY, xml=ARM):
    spec = written(folder / "arm.yaml", body, xml)
    return cli("export", spec, "--policy", checkpoint, "--out", folder / "policy.onnx")


@pytest.fixture(scope="module")
def graph(checkpoint):
    result = export(checkpoint, checkpoint.parent, BODY + "env: {backend: mjx}")
    assert result.exit_code == 0 and "differs from the training env" in result.stdout, result.output
    return checkpoint.parent / "policy.onnx"


def test_the_graph_keeps_a_servo_within_its_range_and_tells_its_gains(graph):
    robot = Robot(graph)
    outputs = robot.step({"q": [[0, 0]]})
    assert outputs["action"][0, 0] > 6
    assert_allclose(outputs["control"][0], [0.6, 0.25 * outputs["action"][0, 1]])
    assert json.loads(robot.metadata["actuators"])[1] == {
        "name": "b",
        "type": "position",
        "target": "joint elbow",
        "gear": [1],
        "gains": {"kp": 16, "kd": 2},
        "limits": {"ctrlrange": [-1, 2], "forcerange": [-90, 90]},
    }


def test_the_self_test_fails_where_float64_is_computed_as_float32(graph):
    Robot(graph).assert_passes_its_self_test()
    model = onnx.load(graph)
    for constant in model.graph.initializer:
        if constant.data_type == onnx.TensorProto.DOUBLE:
            values = onnx.numpy_helper.to_array(constant).astype(np.float32)
            constant.CopyFrom(onnx.numpy_helper.from_array(values, constant.name))
    for attribute in (each for node in model.graph.node if node.op_type == "Cast" for each in node.attribute):
        if attribute.i == onnx.TensorProto.DOUBLE:
            attribute.i = onnx.TensorProto.FLOAT
    robot = Robot(model.SerializeToString())
    steps = json.loads(robot.metadata["self_test"])
    errors = [np.abs(robot.run(step["inputs"])["action"] - step["outputs"]["action"]).max() for step in steps]
    assert max(errors[:2]) < 1e-5 and errors[2] > 1e-3


@pytest.mark.parametrize(
    ("name", "broken", "words"),
    [
        ("clip", lambda xp, values, low, high: values, "control differs from the one that took effect"),
        ("as_source", lambda xp, layout, action: 0 * action, "group policy differs from that of the training env"),
    ],
    ids=["limits", "last action"],
)
def test_a_loop_that_is_wrong_in_both_runtime_and_graph_is_caught(
    name, broken, words, checkpoint, tmp_path, monkeypatch
):
    monkeypatch.setattr(control_loop, name, broken)
    result = export(checkpoint, tmp_path)
    assert result.exit_code == 1 and words in result.stderr
    assert not (tmp_path / "policy.onnx").exists()


def test_export_refuses_another_gear_and_another_fixed_delay(checkpoint, tmp_path):
    result = export(checkpoint, tmp_path, xml=edited('name="a"', 'name="a" gear="2"'))
    assert result.exit_code == 1 and "actuator a: gear was 1 and is 2" in result.stderr
    result = export(checkpoint, tmp_path, BODY.replace("delay: 1", "delay: 2"))
    assert result.exit_code == 1 and "would not compute" in result.stderr and "delay was 1 and is 2" in result.stderr


def test_eval_refuses_a_motor_and_names_other_gains_once(checkpoint, tmp_path):
    def evaluate(*changes):
        spec = written(tmp_path / "arm.yaml", BODY, edited(*changes))
        return cli(
            "eval", spec, "--policy", checkpoint, "--episodes", 2, "--variant", "default", "--out", tmp_path / "out"
        )

    result = evaluate('<position name="a" joint="shoulder" kp="16" kv="2"', '<motor name="a" joint="shoulder"')
    assert result.exit_code == 1 and "actuator a: type was position and is motor" in result.stderr
    result = evaluate('joint="shoulder" kp="16"', 'joint="shoulder" kp="96"')
    assert result.exit_code == 0 and result.stderr.count("actuator a: kp was 16 and is 96") == 1
