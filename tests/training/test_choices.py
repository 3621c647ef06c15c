"""Which trainer `envspec train` picks, and what `--config` may say to it."""

import re
import sys
from pathlib import Path

import gymnasium
import pytest
import yaml
from gymnasium import spaces
from helpers import EXAMPLES, cli, spec_text
from runs import refusal, small_run, torch_entry, train

import envspec
from envspec.adapters.learner import default_discount
from envspec.adapters.trainers import BRAX, RSL_RL
from envspec.training.choice import choose_trainer, notes

pytestmark = pytest.mark.slow

RUN = Path("runs/toy")
MODEL = "package://gymnasium/envs/mujoco/assets/inverted_pendulum.xml"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("env", "kwargs", "body", "trainer", "policy"),
    [
        ("Toy", {}, "", "rsl_rl", None),
        ("trainer_envs:Goal", {}, "", "rsl_rl", None),
        ("Game", {"strict": True}, "actions: {mask: {from: info.action_mask}}", "sb3", "MlpPolicy"),
        ("trainer_envs:Recorder", {"observations": "image"}, "", "sb3", "MlpPolicy"),
        ("trainer_envs:Recorder", {"observations": "dict", "actions": "multi"}, "", "sb3", "MultiInputPolicy"),
    ],
)
def test_it_picks_a_trainer_that_takes_the_actions_the_mask_and_the_groups(env, kwargs, body, trainer, policy):
    Path("spec.yaml").write_text(spec_text("gymnasium", f"episode: {{length: 5}}\n{body}", env, **kwargs))
    assert f"with {trainer}'s PPO" in train("spec.yaml", "--steps", 1).stdout
    assert yaml.safe_load((RUN / "settings.yaml").read_text()).get("policy") == policy
    assert cli("replay", "spec.yaml", "--policy", RUN).exit_code == 0


class Nested(gymnasium.Env):
    """SB3's own networks take none of this observation's forms."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        hand=spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(-1, 1, (2,))]), clock=spaces.Box(0, 9, ())
    )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


def test_sb3_trains_on_tuples_and_bare_numbers_and_the_policy_plays_and_is_exported(tmp_path):
    arguments = small_run(tmp_path, "sb3")
    Path("spec.yaml").write_text(spec_text("gymnasium", "episode: {length: 5}", f"{__name__}:Nested"))
    train(*arguments, "--steps", 32)
    train("spec.yaml", "--resume", "--steps", 64)
    assert torch_entry(RUN / "latest.zip", "policy.pth")["mlp_extractor.policy_net.0.weight"].shape[1] == 3 + 2 + 1
    for command in ("replay", "export"):  # which compares the graph with the policy
        result = cli(command, "spec.yaml", "--policy", RUN)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(("length", "rate", "discount"), [(1000, 50, 0.97), (1000, 100, 0.985), (20, 50, 0.9)])
def test_the_discount_follows_the_control_rate_and_the_length_of_an_episode(load, monkeypatch, length, rate, discount):
    monkeypatch.setattr("host_envs.Toy.dt", 1 / rate)
    assert default_discount(load("gymnasium", f"episode: {{length: {length}}}")) == discount


@pytest.mark.all_envs
@pytest.mark.parametrize(
    ("env", "trainer"),
    [
        (f"{{kind: mujoco, backend: mjx, model: '{MODEL}', reward: {{up: '1'}}}}", "rsl_rl"),
        (f"{{kind: mujoco, backend: warp, model: '{MODEL}', reward: {{up: '1'}}}}", "rsl_rl"),
        ("{kind: playground, id: PendulumSwingup}", "rsl_rl"),
        ("{kind: gymnasium, id: Blackjack-v1}", "sb3"),
        ("{kind: jumanji, id: Snake-v1}", "sb3"),
        ("{kind: gymnax, id: CartPole-v1}", "sb3"),
        ("{kind: jumanji, id: Game2048-v1}\nactions: {mask: {from: obs.action_mask}}", "sb3"),
        ("{kind: pgx, id: tic_tac_toe}\nactions: {mask: {from: info.action_mask}}", "sb3"),
    ],
)
def test_the_other_kinds_train_with_no_choice_made(env, trainer):
    Path("spec.yaml").write_text(f"version: 1\nname: toy\nepisode: {{length: 9}}\nenv: {env}")
    assert f"with {trainer}'s PPO" in train("spec.yaml", "--steps", 1).stdout
    assert cli("replay", "spec.yaml", "--policy", RUN).exit_code == 0


def test_a_trainer_that_is_missing_is_passed_over_or_names_its_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "rsl_rl.env", None)
    assert [choose_trainer(load(kind), None).name for kind in ("brax", "gymnasium")] == ["brax", "sb3"]
    with pytest.raises(envspec.EnvspecError, match="extra `rsl-rl`"):
        choose_trainer(load("gymnasium"), "rsl_rl")
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.vec_env", None)
    with pytest.raises(envspec.EnvspecError, match=r"rsl_rl: .*`rsl-rl`.*\n.*brax: .*needs the kind.*\n.*sb3: .*`sb3`"):
        choose_trainer(load("gymnasium"), None)


def test_what_cannot_train_is_refused_with_the_fix(monkeypatch):
    assert "or use SB3" in refusal(EXAMPLES / "taxi.yaml", "--trainer", "rsl_rl")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "SB3 does not train in several processes" in refusal(EXAMPLES / "taxi.yaml")


@pytest.mark.parametrize(
    ("backend", "trainer", "device", "faster"),
    [
        ("native", RSL_RL, "cuda:0", "warp"),
        ("mjx", BRAX, "gpu", "warp"),
        ("mjx", BRAX, "cpu", "native"),
        ("native", RSL_RL, "cpu", None),
    ],
)
def test_it_says_which_backend_would_be_faster(monkeypatch, backend, trainer, device, faster):
    env = {"kind": "mujoco", "model": MODEL, "backend": backend, "reward": {"up": "1"}}
    pipeline = envspec.load({"version": 1, "name": "toy", "env": env})
    assert ("only one of JAX and PyTorch" in " ".join(notes(pipeline, RSL_RL, "cuda:0"))) == (backend == "mjx")
    monkeypatch.setattr("jax.default_backend", lambda: device)
    said = " ".join(notes(pipeline, trainer, device))
    assert re.findall(r"--set env.backend=(\w+)", said) == [faster] * bool(faster)
    assert ("the actions go further" in said) == (trainer is BRAX)  # this model's reach to 3


@pytest.mark.parametrize("reward", [{}, {"up": "1"}])
def test_it_says_if_a_model_has_no_reward(reward):
    pipeline = envspec.load({"version": 1, "name": "toy", "env": {"kind": "mujoco", "model": MODEL, "reward": reward}})
    assert ("nothing to learn" in " ".join(notes(pipeline, RSL_RL, "cpu"))) == (not reward)


@pytest.mark.parametrize(
    ("trainer", "text", "words"),
    [
        ("rsl_rl", "num_step_per_env: 8", "did you mean 'num_steps_per_env'"),
        ("rsl_rl", "algorithm:\n  lerning_rate: 1", "bad.yaml:2:3: error[unknown-key] algorithm.lerning_rate"),
        ("rsl_rl", "actor: {distribution_cfg: {init_sdt: 1}}", "did you mean 'init_std'"),
        ("rsl_rl", "actor: {rnn_type: gru}", "no such setting"),
        ("rsl_rl", "actor: {class_name: Nothing}", "check the name of the class"),
        ("rsl_rl", "algorithm: {gamma: high}", "expected a number"),
        ("rsl_rl", "algorithm: 3", "expected a mapping"),
        ("rsl_rl", "algorithm:\n  # gamma: 0.9", "bad.yaml:1:1: error[wrong-type] algorithm: there is nothing under"),
        ("rsl_rl", "algorithm: {class_name: 'os:getcwd'}", "cannot start with these settings"),
        ("sb3", "n_steps: 2e3", "expected a whole number, found 2000.0"),
        ("rsl_rl", "algorithm: {schedule: sometimes}", "Unsupported learning rate schedule"),
        ("rsl_rl", "num_steps_per_env: 0", "takes no steps"),
        ("rsl_rl", "max_iterations: 9", "use --steps"),
        ("rsl_rl", "[1, 2]", "are a mapping"),
        ("sb3", "n_step: 8", "did you mean 'n_steps'"),
        ("sb3", "policy_kwargs: {net_arc: [8]}", "did you mean 'net_arch'"),
        ("sb3", "policy_kwargs: {activation_fn: Relu}", "PyTorch has no 'Relu'"),
        ("sb3", "seed: 1", "use --seed"),
        ("brax", "discount: 0.9", "did you mean 'discounting'"),
        ("brax", "network_factory: {policy_hidden_layers: [8]}", "did you mean 'policy_hidden_layer_sizes'"),
        ("brax", "batch_size: 3\nnum_minibatches: 1", "a multiple of the 4 lanes"),
    ],
)
def test_a_mistake_in_the_settings_is_refused_before_a_run_is_begun(tmp_path, trainer, text, words):
    Path("bad.yaml").write_text(text)
    assert words in refusal(*small_run(tmp_path, trainer), "--config", "bad.yaml", "--steps", 1)
    assert not RUN.exists()


def test_a_setting_that_fails_only_in_an_update_is_blamed_and_can_be_mended(tmp_path):
    said = refusal(*small_run(tmp_path, "sb3", settings="gamma:"), "--steps", 32)
    assert "the first update has failed: TypeError" in said and "check the values in small.yaml" in said
    train(*small_run(tmp_path, "sb3"), "--steps", 32)


def test_settings_are_merged_and_reach_the_trainer(tmp_path):
    recurrent = "actor: {class_name: RNNModel, rnn_type: gru, rnn_hidden_dim: 7}"
    arguments = small_run(tmp_path, settings=recurrent)
    Path("small.yaml").write_bytes(Path("small.yaml").read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    train(*arguments, "--steps", 32)
    assert torch_entry(RUN / "latest.zip", "actor.pt")["mlp.0.weight"].shape == (128, 7)
    train("spec.yaml", "--num-envs", 4, "--steps", 32, "--config", RUN / "settings.yaml", "--out", "again")
    assert Path("again/settings.yaml").read_text() == (RUN / "settings.yaml").read_text()

    arguments = small_run(tmp_path, "sb3", settings="policy_kwargs: {net_arch: [7], activation_fn: ReLU}")
    train(*arguments, "--steps", 32, "--out", "other")
    assert torch_entry("other/latest.zip", "policy.pth")["action_net.weight"].shape == (2, 7)
    assert cli("replay", "spec.yaml", "--policy", "other").stderr == ""  # it holds no code
