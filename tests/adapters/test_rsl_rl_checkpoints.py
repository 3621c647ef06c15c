"""rsl_rl's own checkpoints carry the statistics, the steps and the levels, with the stock runners."""

import json
import zipfile

import numpy as np
import pytest
import torch
import yaml
from bare_models import spec, task
from helpers import cli, python
from numpy.testing import assert_allclose, assert_array_equal
from rsl_rl.runners import DistillationRunner, OffPolicyRunner, OnPolicyRunner

import envspec
from envspec.adapters import rsl_rl

pytestmark = pytest.mark.slow

POSITION = "terms: [{name: x, from: joint.position, offset: -5, scale: 20}]"
SPEED = "terms: [{name: v, from: joint.velocity}]"
RAW = f"""
env: {{reward: {{calm: "-square(action[0])"}}}}
episode: {{length: 5}}
start: {{x: {{target: joint.position, add: {{uniform: [-1, 1]}}}}}}
randomize: {{m: {{target: body.mass, scale: {{uniform: [1, 2]}}}}}}
observations:
  policy: {{{POSITION}}}
"""
NORMALIZED = RAW.replace("policy: {", "policy: {normalize: true, ")
RAMP = "curriculum: {ramp: {of: m, schedule: [{step: 0, level: 0}, {step: 2000, level: 1}]}}\n"
NETWORK = {"class_name": "MLPModel", "hidden_dims": [8]}
POLICY = NETWORK | {"distribution_cfg": {"class_name": "GaussianDistribution"}}


def ppo(env, log_dir=None, runner=OnPolicyRunner, **algorithm):
    config = {
        "num_steps_per_env": 5,
        "save_interval": 1,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO", "num_learning_epochs": 1, "num_mini_batches": 1} | algorithm,
        "actor": POLICY,
        "critic": NETWORK,
    }
    return runner(env, config, log_dir and str(log_dir))


def distillation(env, teacher):
    config = {
        "num_steps_per_env": 5,
        "save_interval": 1,
        "obs_groups": {"student": ["policy"], "teacher": [teacher]},
        "algorithm": {"class_name": "Distillation", "gradient_length": 5},
        "student": POLICY,
        "teacher": POLICY,
    }
    return DistillationRunner(env, config)


def assert_same_moments(found, expected):
    assert found.count == expected.count
    assert_allclose([found.mean, found.variance], [expected.mean, expected.variance], rtol=1e-6)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run of 1,000 steps that never called envspec's `save`, and its last file."""
    folder = tmp_path_factory.mktemp("log")
    runner = ppo(rsl_rl.make_env(task(NORMALIZED + RAMP + "rewards: {normalize: true}"), 20), folder)
    runner.learn(10)
    return runner, folder / "model_9.pt"


def test_a_runner_that_was_given_another_env_does_not_learn_on_new_statistics():
    pipeline = task(NORMALIZED)
    runner = ppo(rsl_rl.make_env(pipeline, 2))
    runner.env = rsl_rl.make_env(pipeline, 2)
    with pytest.raises(envspec.EnvspecError, match="make a new runner on this env"):
        runner.learn(1)


def test_an_actor_of_two_groups_names_them_when_a_runtime_gives_it_one():
    pipeline = task(RAW + f"  more: {{{SPEED}}}")
    groups = {"student": ["policy", "more"], "teacher": ["policy"]}
    config = distillation(rsl_rl.make_env(pipeline, 2), "policy").cfg | {"obs_groups": groups}
    policy, stats = rsl_rl.to_policy(DistillationRunner(rsl_rl.make_env(pipeline, 2), config))
    with pytest.raises(envspec.EnvspecError, match="pass make_runtime groups="):
        policy(pipeline.make_runtime(stats).observe({"x": [0, 0]}))


def test_the_runners_own_file_has_the_statistics_and_the_commands_read_it(trained, tmp_path):
    runner, file = trained
    assert_same_moments(envspec.load_stats(file).observations["policy"], runner.env.stats.observations["policy"])
    assert envspec.load_stats(file.with_name("model_3.pt")).steps == 400
    python("import sys, envspec; envspec.load_stats(sys.argv[1]); assert 'torch' not in sys.modules", file)

    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(spec(NORMALIZED)))
    result = cli("eval", path, "--policy", file, "--episodes", 4, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    policy, stats = rsl_rl.to_policy(runner)
    expected = envspec.evaluate(envspec.load(path), policy, 4, stats=stats)["default"].mean.value
    found = json.loads((tmp_path / "results.json").read_text())["results"][0]["return"]["mean"]["value"]
    assert found == pytest.approx(expected, rel=1e-4)
    result = cli("export", path, "--policy", file, "--out", tmp_path / "policy.onnx")
    assert result.exit_code == 0, result.output


def test_a_policy_takes_the_single_observation_of_a_runtime(trained):
    policy, stats = rsl_rl.load(trained[1])
    obs = task(NORMALIZED).make_runtime(stats).observe({"x": [0.3, 0.1]})
    assert_array_equal(policy(obs), policy(obs[None])[0])


def test_the_runners_own_load_goes_on_with_the_statistics_the_levels_and_new_episodes(trained, backend):
    first, file = trained
    env = rsl_rl.make_env(task(NORMALIZED + RAMP + "rewards: {normalize: true}", backend=backend), 20)
    runner = ppo(env)

    def starts():
        moments = env.stats.observations["policy"]
        return env.get_observations()["policy"].cpu().numpy() * np.sqrt(moments.variance) + moments.mean

    before = starts()
    runner.load(file)
    assert_same_moments(env.stats.observations["policy"], first.env.stats.observations["policy"])
    assert_same_moments(env.stats.returns, first.env.stats.returns)
    assert np.abs(starts() - 100).max() < 20.01 and not np.isclose(starts(), before).any()
    runner.learn(1)
    assert env.stats.steps == 1100 and env.levels["m"] == pytest.approx((0.55, 0.55))


@pytest.mark.parametrize(("options", "load_cfg"), [({"resume": False}, None), ({}, {"actor": True})])
def test_weights_alone_bring_their_moments_and_no_levels(trained, options, load_cfg):
    first, file = trained
    env = rsl_rl.make_env(task(NORMALIZED + RAMP), 2, **options)
    ppo(env).load(file, load_cfg)
    assert_same_moments(env.stats.observations["policy"], first.env.stats.observations["policy"])
    assert (env.stats.steps, env.levels["m"]) == (0, (0, 0))


def test_a_runner_with_a_save_of_its_own_carries_them_too_and_infos_stay_the_users(tmp_path):
    class OwnSave(OnPolicyRunner):
        def save(self, path, infos=None):
            torch.save(self.alg.save() | {"iter": 0, "infos": infos}, path)

    runner = ppo(rsl_rl.make_env(task(NORMALIZED), 3), runner=OwnSave)
    runner.save(tmp_path / "own.pt", {"note": 1})
    assert envspec.load_stats(tmp_path / "own.pt").observations["policy"].count == 3
    assert runner.load(tmp_path / "own.pt") == {"note": 1}


def test_the_off_policy_runner_carries_them_too(tmp_path):
    def sac(env):
        config = {
            "num_steps_per_env": 5,
            "save_interval": 1,
            "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
            "algorithm": {"class_name": "SAC", "replay_buffer_capacity": 400, "num_warmup_transitions": 200},
            "actor": NETWORK | {"distribution_cfg": {"class_name": "SquashedGaussianDistribution"}},
            "critic": NETWORK | {"class_name": "QMLPModel"},
        }
        return OffPolicyRunner(env, config)

    first, later = (sac(rsl_rl.make_env(task(NORMALIZED + RAMP), 4)) for _ in range(2))
    first.learn(1)
    first.save(tmp_path / "sac.pt")
    later.load(tmp_path / "sac.pt")
    assert_same_moments(later.env.stats.observations["policy"], first.env.stats.observations["policy"])
    assert later.env.levels == first.env.levels == {"m": (0.01, 0.01)}
    obs = np.ones((1, 2), np.float32)
    assert_array_equal(rsl_rl.load(tmp_path / "sac.pt")[0](obs), rsl_rl.to_policy(first)[0](obs))


def test_a_file_without_statistics_or_of_another_layout_is_refused_before_anything_changes(trained, tmp_path):
    saved = torch.load(trained[1], weights_only=True)
    del saved["envspec"]
    torch.save(saved, bare := tmp_path / "bare.pt")
    cases = [
        (NORMALIZED, bare, "holds no envspec statistics.*group policy.*stats="),
        (RAW + RAMP, bare, "the curriculum would start again"),
        (NORMALIZED.replace("scale: 20", "scale: 2"), trained[1], "scale was"),
    ]
    for body, file, message in cases:
        runner = ppo(rsl_rl.make_env(task(body), 2))
        with pytest.raises(envspec.EnvspecError, match=message):
            runner.load(file)
        assert not runner.alg.get_policy().mlp[0].weight.equal(saved["actor_state_dict"]["mlp.0.weight"])
    with pytest.raises(envspec.EnvspecError, match="holds no envspec statistics"):
        envspec.load_stats(bare)
    ppo(rsl_rl.make_env(task(RAW), 2)).load(bare)
    ppo(rsl_rl.make_env(task(NORMALIZED + RAMP), 2, stats=trained[0].env.stats)).load(bare)


def test_a_teacher_keeps_its_statistics_and_the_student_learns_its_own(trained, backend, tmp_path):
    first, file = trained
    body = NORMALIZED.replace("policy:", "seen_by_teacher:")
    body += f"  policy: {{normalize: true, {SPEED}}}\n  raw: {{{POSITION}}}\n"
    pipeline = task(body, backend=backend)
    env = rsl_rl.make_env(pipeline, 20)
    runner = distillation(env, "seen_by_teacher")
    runner.load(file)
    runner.learn(2)

    obs, taught = env.get_observations().cpu(), first.env.stats.observations["policy"]
    expected = rsl_rl.to_policy(first)[0]((obs["raw"].numpy() - taught.mean) / np.sqrt(taught.variance))
    assert_allclose(runner.alg.teacher(obs).detach(), expected, atol=1e-4)
    runner.save(tmp_path / "student.pt")
    stats = envspec.load_stats(tmp_path / "student.pt")
    assert_same_moments(stats.observations["seen_by_teacher"], taught)
    assert (stats.steps, stats.observations["policy"].count) == (200, 220)

    later = distillation(rsl_rl.make_env(task(body), 20), "seen_by_teacher")
    later.load(tmp_path / "student.pt")
    later.learn(1)
    assert_same_moments(later.env.stats.observations["seen_by_teacher"], taught)
    assert later.env.stats.observations["policy"].count == 320
    with pytest.raises(envspec.EnvspecError, match="the teacher in"):
        distillation(later.env, "policy").load(file)


def test_a_teacher_without_a_record_keeps_the_given_statistics(trained, tmp_path):
    first, file = trained
    saved = torch.load(file, weights_only=True)
    del saved["envspec"]
    torch.save(saved, tmp_path / "bare.pt")
    runner = distillation(rsl_rl.make_env(task(NORMALIZED), 20, stats=first.env.stats), "policy")
    runner.load(tmp_path / "bare.pt")
    runner.learn(1)
    assert_same_moments(runner.env.stats.observations["policy"], first.env.stats.observations["policy"])


def test_the_runner_loads_the_adapters_zip_file_and_the_entry_in_it(trained, tmp_path):
    rsl_rl.save(trained[0], file := tmp_path / "run.zip")
    with zipfile.ZipFile(file) as entries, entries.open("runner.pt") as entry:
        for source in (file, entry):
            runner = ppo(rsl_rl.make_env(task(NORMALIZED + RAMP), 2))
            runner.load(source)
            assert (runner.current_learning_iteration, runner.env.levels["m"]) == (9, (0.5, 0.5))


def test_rsl_rls_own_export_and_its_mirror_are_refused_where_the_spec_normalizes(trained, tmp_path):
    for export in (trained[0].export_policy_to_jit, trained[0].export_policy_to_onnx):
        with pytest.raises(envspec.EnvspecError, match="envspec export"):
            export(str(tmp_path))
    assert not list(tmp_path.iterdir())

    def mirror(env, obs, actions):
        both = obs if obs is None else torch.cat([obs, -obs])
        return both, actions if actions is None else torch.cat([actions, -actions])

    symmetry = {"data_augmentation_func": mirror, "use_data_augmentation": True}
    with pytest.raises(envspec.EnvspecError, match=r"about its running mean.*obs_normalization"):
        ppo(rsl_rl.make_env(task(NORMALIZED), 2), symmetry_cfg=dict(symmetry))
    runner = ppo(rsl_rl.make_env(task(RAW), 2), symmetry_cfg=dict(symmetry))
    runner.learn(1)
    runner.export_policy_to_jit(str(tmp_path))
    assert (tmp_path / "policy.pt").exists()


class Passing:
    """A wrapper with no more than rsl_rl's interface."""

    def __init__(self, inner):
        self.inner = inner
        self.num_envs = inner.num_envs
        self.num_actions = inner.num_actions
        self.cfg = inner.cfg

    def get_observations(self):
        return self.inner.get_observations()


def test_a_runner_behind_a_plain_wrapper_loads_and_saves_the_statistics(trained, tmp_path):
    first, file = trained
    env = rsl_rl.make_env(task(NORMALIZED + RAMP), 2)
    runner = ppo(Passing(env))
    runner.load(file)
    runner.save(tmp_path / "again.pt")
    expected = first.env.stats.observations["policy"]
    assert_same_moments(env.stats.observations["policy"], expected)
    assert_same_moments(envspec.load_stats(tmp_path / "again.pt").observations["policy"], expected)
