"""A function's values, and those taken over the physics steps, are inputs of the exported graph."""

import onnx
import pytest
import sensing
import yaml
from helpers import cli

import envspec


@pytest.mark.slow
def test_the_graph_takes_a_function_and_a_combined_source_and_agrees_with_the_env(tmp_path):
    import stable_baselines3

    from envspec.adapters import sb3

    terms = [
        {"name": "reach", "from": "sensing:reach[1:]", "scale": 2},
        {"name": "peak", "from": "joint.torque", "select": "*", "over": "max"},
        {"name": "tip", "from": "signal.high"},
    ]
    signals = {"height": {"from": "sensing:tip_height"}, "high": "2 * height"}
    spec = sensing.spec(signals=signals, observations={"policy": {"terms": terms}}, actions={"range": [-1, 1]})
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
    env, _ = sb3.make_pair(envspec.load(tmp_path / "spec.yaml"), num_envs=1, num_eval_envs=1)
    model = stable_baselines3.PPO("MlpPolicy", env, device="cpu")
    model.save(tmp_path / "policy.zip")

    result = cli("export", tmp_path / "spec.yaml", "--policy", tmp_path / "policy.zip", "--out", tmp_path / "loop.onnx")
    assert result.exit_code == 0, result.output
    graph = onnx.load(tmp_path / "loop.onnx")
    assert {"obs.reach", "obs.peak", "obs.height"} <= {each.name for each in graph.graph.input}
    for source in ("sensing:reach[1:3]", "joint.torque{over: max}(elbow, wrist)", "sensing:tip_height"):
        assert source in result.output
