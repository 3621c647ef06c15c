"""`--policy FILE.onnx`, on what the real exporters write, against the networks that they were given."""

import csv
from types import SimpleNamespace

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from graphs import Robot
from helpers import cli
from networks import Function, export, isaac_lab, mlp, rsl_rl_actor, stepping
from torch import nn

import envspec
from envspec.export import load_network
from envspec.export.plain.reading import read_network
from envspec.export.plain.rows import as_one_batch

pytestmark = pytest.mark.slow

PENDULUM = "version: 1\nname: swing\nenv: {kind: gymnasium, id: Pendulum-v1}\nepisode: {length: 12}\n"
ONE = torch.zeros(1, 3)


def pipeline_of(env):
    return envspec.load({"version": 1, "name": "plain", "env": {"kind": "gymnasium", "id": env}})


def assert_acts_as(source, path, env="Pendulum-v1", is_batched=None):
    pipeline = pipeline_of(env)
    policy = load_network(pipeline, path)
    episodes = np.random.default_rng(1).normal(size=(5, 4, *pipeline.layout.groups[0].shape)).astype(np.float32)
    carry = policy.initial_carry(5)
    actions = []
    for obs in episodes.swapaxes(0, 1):
        action, carry = policy.act(obs, None, np.zeros((5, 2), np.uint32), carry)
        assert action.shape == (5, *pipeline.layout.actions.shape)
        actions.append(action.reshape(5, -1))
    np.testing.assert_allclose(np.stack(actions, axis=1), [source(episode) for episode in episodes], atol=1e-5)
    if is_batched is not None:
        assert bool(as_one_batch(read_network(path, pipeline.layout))) == is_batched


@pytest.mark.parametrize(
    ("module", "example", "options", "is_batched"),
    [
        (mlp(3, 1), ONE, {"opset_version": 11}, True),
        (mlp(3, 1), ONE, {"opset_version": 7}, True),
        (mlp(3, 1, activation=nn.GELU), ONE, {"opset_version": 20}, True),
        (mlp(3, 1), ONE, {"input_names": ["obs"], "dynamic_axes": {"obs": {0: "batch", 1: "width"}}}, True),
        (mlp(3, 1), torch.zeros(3), {}, False),
        (mlp(3, 1, activation=nn.Tanh).double(), ONE.double(), {}, True),
        (Function(lambda net, obs: net(obs.view(1, 3)), mlp(3, 1)), ONE, {}, False),
        (Function(lambda net, obs: net(obs - obs.mean()), mlp(3, 1)), ONE, {}, False),
    ],
    ids=["opset 11", "opset 7", "opset 20", "free axes", "no batch", "float64", "fixed shape", "mixes lanes"],
)
def test_a_feedforward_network_acts_as_its_source(tmp_path, module, example, options, is_batched):
    path = export(tmp_path / "policy.onnx", module, example, **options)
    assert_acts_as(stepping(module, example), path, is_batched=is_batched)


@pytest.mark.parametrize(("cell", "layers"), [(nn.LSTM, 1), (nn.LSTM, 2), (nn.GRU, 2)])
def test_states_with_the_batch_after_the_layers_pair_up_and_run_as_a_batch(tmp_path, cell, layers):
    module, examples = isaac_lab(cell, 3, 1, layers)
    path = export(tmp_path / "policy.onnx", module, *examples, opset_version=11)
    assert_acts_as(stepping(module, *examples), path, is_batched=True)


@pytest.mark.parametrize(("before", "after"), [("_in", "_out"), ("0", "n"), ("_0", "_n")])
def test_states_pair_up_by_name_beside_a_value(tmp_path, before, after):
    inner, examples = isaac_lab(nn.LSTM, 3, 1)

    def forward(net, *inputs):
        action, hidden, cell = net(*inputs)
        return action, cell, action * 2, hidden

    module = Function(forward, inner)
    names = {
        "input_names": ["obs", f"h{before}", f"c{before}"],
        "output_names": ["actions", f"c{after}", "value", f"h{after}"],
    }
    path = export(tmp_path / "policy.onnx", module, *examples, **names)
    assert_acts_as(stepping(module, *examples, states=[3, 1]), path)


@pytest.mark.parametrize("options", [{}, {"rnn_type": "lstm", "rnn_hidden_dim": 5, "rnn_num_layers": 2}])
def test_rsl_rls_own_export_acts_as_its_actor(tmp_path, options):
    from rsl_rl.runners import OnPolicyRunner

    actor = rsl_rl_actor(3, 1, **options)
    runner = SimpleNamespace(alg=SimpleNamespace(get_policy=lambda: actor))
    OnPolicyRunner.export_policy_to_onnx(runner, str(tmp_path))

    def source(episode):
        actor.reset()
        with torch.no_grad():
            return [actor({"policy": torch.tensor(obs[None])})[0].numpy() for obs in episode]

    assert_acts_as(source, tmp_path / "policy.onnx")


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_sb3s_policy_with_its_value_and_log_probability(tmp_path, env):
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", env, seed=0, device="cpu")
    example = torch.zeros(1, *model.observation_space.shape)
    path = export(tmp_path / "a.onnx", Function(lambda net, obs: net(obs, deterministic=True), model.policy), example)
    assert_acts_as(lambda episode: model.predict(episode, deterministic=True)[0].reshape(4, 1), path, env, True)

    sampling = export(tmp_path / "b.onnx", model.policy, example)
    with pytest.raises(envspec.EnvspecError, match="samples its action"):
        load_network(pipeline_of(env), sampling)


def test_scores_give_the_best_legal_choice(tmp_path):
    module = mlp(500, 6)
    path = export(tmp_path / "q.onnx", module, torch.zeros(1, 500))
    (taxi,) = (name for name in gymnasium.registry if name.startswith("Taxi"))
    keys = {"observations": {"policy": {"terms": [{"name": "state", "from": "obs"}]}}}
    keys |= {"actions": {"mask": {"from": "info.action_mask"}}}
    pipeline = envspec.load({"version": 1, "name": "taxi", "env": {"kind": "gymnasium", "id": taxi}} | keys)
    rng = np.random.default_rng(0)
    obs = rng.normal(size=(20, 500)).astype(np.float32)
    mask = rng.permuted(np.tile([True, True, False, False, False, False], (20, 1)), axis=1)
    action = load_network(pipeline, path)(obs, mask, np.zeros((20, 2), np.uint32))
    assert action.tolist() == np.where(mask, module(torch.tensor(obs)).detach(), -np.inf).argmax(axis=1).tolist()


@pytest.mark.parametrize("is_batched", [True, False])
def test_eval_replay_and_export_play_a_recurrent_network_with_statistics(tmp_path, is_batched):
    spec = tmp_path / "swing.yaml"
    spec.write_text(PENDULUM + "observations: {policy: {normalize: true, terms: [{name: all, from: obs}]}}")
    pipeline = envspec.load(spec)
    env = pipeline.make_train(16)
    env.reset(seed=0)
    env.step(np.ones((16, 1), np.float32))
    envspec.save_stats(tmp_path / "stats.json", env.stats)

    module, examples = isaac_lab(nn.LSTM, 3, 1)
    if not is_batched:
        module = Function(lambda net, obs, *state: net(obs.view(1, 3), *state), module)
    path = export(tmp_path / "nét work.onnx", module, *examples, opset_version=11)
    given = [spec, "--policy", path, "--stats", tmp_path / "stats.json"]
    for command in ("replay", "export"):
        assert "pass --stats" in cli(command, *given[:3]).output

    def source(obs, mask, key, carry):
        with torch.no_grad():
            action, *state = (
                module.parts[0](torch.tensor(obs), *carry) if not is_batched else module(torch.tensor(obs), *carry)
            )
        return action.numpy(), state

    policy = envspec.Policy(source, lambda lanes: [torch.zeros(2, lanes, 6)] * 2)
    wanted = envspec.evaluate(pipeline, policy, 5, stats=env.stats, variants="default")["default"].episodes.returns
    result = cli("eval", *given, "--episodes", 5, "--num-envs", 2, "--variant", "default", "--out", tmp_path / "report")
    assert result.exit_code == 0, result.output
    with (tmp_path / "report" / "episodes.csv").open() as file:
        np.testing.assert_allclose([float(row["return"]) for row in csv.DictReader(file)], wanted, rtol=1e-5)
    assert f"{wanted[3]:.4f}"[:5] in cli("replay", *given, "--episode", 3).output

    out = tmp_path / "robot.onnx"
    result = cli("export", *given, "--out", out)
    assert result.exit_code == 0, result.output
    onnx.checker.check_model(out, full_check=True)
    robot = Robot(out)
    robot.assert_passes_its_self_test()
    raw = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
    runtime = pipeline.make_runtime(env.stats)
    runtime.reset()
    seen = []
    for values in raw:
        seen.append(runtime.observe({"all": values}))
        runtime.act(np.zeros(1))
    found = [robot.step({"all": values[None]})["action"][0] for values in raw]
    np.testing.assert_allclose(found, stepping(module, *examples)(seen), atol=1e-5)

    assert "is for the robot" in cli("replay", spec, "--policy", out).output
    before = path.read_bytes()
    assert "would overwrite" in cli("export", *given, "--out", path).output
    assert path.read_bytes() == before


def test_a_normalized_critic_needs_no_statistics(tmp_path):
    terms = "terms: [{name: all, from: obs}]"
    spec = tmp_path / "swing.yaml"
    spec.write_text(PENDULUM + f"observations: {{policy: {{{terms}}}, critic: {{normalize: true, {terms}}}}}")
    path = export(tmp_path / "actor.onnx", mlp(3, 1), ONE)
    assert cli("replay", spec, "--policy", path).exit_code == 0
    assert cli("export", spec, "--policy", path, "--out", tmp_path / "robot.onnx").exit_code == 0


def test_what_cannot_be_played_is_refused_with_the_cause(tmp_path, monkeypatch):
    spec = tmp_path / "swing.yaml"
    spec.write_text(
        PENDULUM + "observations: {policy: {terms: [{name: angle, from: 'obs[:2]'}, {name: speed, from: 'obs[2]'}]}}"
    )

    def refusal(path, command="replay"):
        result = cli(command, spec, "--policy", path)
        assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
        return result.output

    for command in ("replay", "export"):
        wide = refusal(export(tmp_path / "wide.onnx", mlp(5, 1), torch.zeros(1, 5), input_names=["obs"]), command)
        assert "'obs' (1, 5)" in wide and "(3,): angle 2, speed 1" in wide
    free = {"input_names": ["obs"], "dynamic_axes": {"obs": {1: "width"}}}
    assert "(3,): angle 2, speed 1" in refusal(export(tmp_path / "free.onnx", mlp(5, 1), torch.zeros(1, 5), **free))
    assert "(1, 2)" in refusal(export(tmp_path / "two.onnx", mlp(3, 2), ONE))
    timed = Function(lambda net, obs, time: net(obs) + time, mlp(3, 1))
    assert "input 'time'" in refusal(export(tmp_path / "t.onnx", timed, ONE, ONE[:, :1], input_names=["obs", "time"]))

    good = export(tmp_path / "good.onnx", mlp(3, 1), ONE)
    for content in (b"", b"version https://git-lfs.github.com/spec/v1\n", good.read_bytes()[:300]):
        (tmp_path / "bad.onnx").write_bytes(content)
        assert "as ONNX" in refusal(tmp_path / "bad.onnx")

    apart = tmp_path / "apart.onnx"
    onnx.save(onnx.load(good), apart, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert_acts_as(stepping(mlp(3, 1), ONE), apart)
    (tmp_path / "weights.bin").unlink()
    assert "weights.bin" in refusal(apart)

    monkeypatch.setattr("envspec.export.find_spec", lambda name: name != "onnxruntime")
    assert "pip install onnxruntime" in refusal(good)
