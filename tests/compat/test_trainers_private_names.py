"""Each private name of a trainer that envspec uses is still there, and still means the same.

garage has a venv of its own, so its test is in `tests/garage`. Nothing here starts Ray.
"""

import ast
import importlib
import inspect
import os

# Ray reads these when it is imported. The last keeps it from ever starting by itself in this process.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import gymnasium
import numpy as np
import pytest
from helpers import ROOT

from envspec import EnvspecError
from envspec.compat import brax

# Trainers document these as the methods to override.
DOCUMENTED_HOOKS = {"_init_callback", "_on_step", "_forward_inference", "_forward_exploration", "_forward_train"}


def test_the_adapters_read_no_private_attribute_that_envspec_does_not_define_and_no_frame():
    def nodes(paths):
        return [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]

    own = nodes(path for path in (ROOT / "envspec").rglob("*.py") if path.parent.name != "compat")
    defined = {node.name for node in own if isinstance(node, ast.FunctionDef)}
    defined |= {node.attr for node in own if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    defined |= DOCUMENTED_HOOKS | {"_asdict", "_fields", "_replace"}
    read = {node.attr for node in nodes((ROOT / "envspec/adapters").rglob("*.py")) if isinstance(node, ast.Attribute)}
    assert {name for name in read - defined if name.startswith(("_", "f_")) and not name.startswith("__")} == set()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_the_options_of_braxs_train_can_be_read_from_within_it(algorithm):
    class Stop(Exception):
        pass

    def wrap_env_fn(env, **_):
        raise Stop(brax.running_train_call())

    train = importlib.import_module(f"brax.training.agents.{algorithm}.train").train
    with pytest.raises(Stop) as caught:
        train(environment=object(), num_timesteps=10**6, episode_length=7, wrap_env_fn=wrap_env_fn)
    (call,) = caught.value.args
    assert (call.algorithm, call.options["episode_length"]) == (algorithm, 7)
    assert brax.running_train_call() is None
    assert brax.TrainCall("my_ppo", {}).algorithm is None

    # The adapter takes a missing option for one that is off, so a renamed one would pass unchecked.
    shared = "action_repeat eval_env normalize_observations num_evals randomization_fn restore_checkpoint_path wrap_env"
    own = {
        "ppo": "normalize_observations_mode normalize_until_count num_resets_per_eval restore_params run_evals "
        "save_checkpoint_path",
        "sac": "checkpoint_logdir",
    }
    assert (
        call.options.keys() == inspect.signature(train).parameters.keys() >= {*shared.split(), *own[algorithm].split()}
    )


@pytest.mark.slow
def test_jax_can_replicate_arrays_for_braxs_trainers():
    import jax

    brax.supply_device_put_replicated()
    for replicate in (jax.device_put_replicated, brax.device_put_replicated):
        copies = replicate({"x": np.arange(3.0)}, jax.local_devices()[:1])
        assert jax.pmap(lambda tree: tree["x"] + 1)(copies).tolist() == [[1, 2, 3]]


@pytest.fixture
def vec_env():
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * 2)


@pytest.mark.slow
def test_sb3_keeps_seeds_and_options_until_the_next_reset(vec_env):
    from envspec.compat import sb3

    vec_env.seed(5)
    vec_env.set_options({"low": 0})
    assert (sb3.pending_seeds(vec_env), sb3.pending_options(vec_env)) == ([5, 6], [{"low": 0}] * 2)
    sb3.clear_pending(vec_env)
    assert (sb3.pending_seeds(vec_env), sb3.pending_options(vec_env)) == ([None] * 2, [{}] * 2)
    assert [list(sb3.chosen_lanes(vec_env, indices)) for indices in (None, 1, [0])] == [[0, 1], [1], [0]]


@pytest.mark.slow
def test_every_sb3_algorithm_seeds_itself_when_it_is_made_and_starts_to_learn_in_one_method(monkeypatch):
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.base_class import BaseAlgorithm

    from envspec.compat import sb3
    from envspec.compat.extending import extend

    calls = []

    def note(stock, model, *args, **kwargs):
        calls.append(stock.__name__)
        return stock(model, *args, **kwargs)

    for name in ("set_random_seed", "_setup_learn"):  # so that both are put back
        monkeypatch.setattr(BaseAlgorithm, name, getattr(BaseAlgorithm, name))
    extend(BaseAlgorithm, "set_random_seed", note, sb3.PACKAGE)
    sb3.extend_start_of_learning(note)
    members = [*vars(stable_baselines3).values(), *vars(sb3_contrib).values()]
    algorithms = [each for each in members if isinstance(each, type) and issubclass(each, BaseAlgorithm)]
    assert len(algorithms) >= 12
    for algorithm in algorithms:
        calls.clear()
        is_recurrent = algorithm is sb3_contrib.RecurrentPPO
        env = "CartPole-v1" if algorithm.__name__.endswith(("DQN", "MaskablePPO")) else "Pendulum-v1"
        masking = {"use_masking": False} if algorithm is sb3_contrib.MaskablePPO else {}
        model = algorithm("MlpLstmPolicy" if is_recurrent else "MlpPolicy", env, device="cpu").learn(0, **masking)
        assert calls == ["set_random_seed", "_setup_learn"]
        assert sb3.is_recurrent(model) == is_recurrent
    parameters = list(inspect.signature(BaseAlgorithm._setup_learn).parameters)
    assert parameters[:4] == ["self", "total_timesteps", "callback", "reset_num_timesteps"]

    monkeypatch.delattr(BaseAlgorithm, "_setup_learn")
    with pytest.raises(EnvspecError, match="_setup_learn of stable-baselines3"):
        sb3.extend_start_of_learning(note)


@pytest.mark.slow
def test_an_sb3_model_is_found_when_it_is_evaluated(vec_env):
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecMonitor

    from envspec.compat import sb3

    found, real_reset = [], vec_env.reset

    def reset():
        found.append(sb3.model_being_evaluated(vec_env))
        return real_reset()

    vec_env.reset = reset
    model = PPO("MlpPolicy", vec_env)
    evaluate_policy(model, VecMonitor(vec_env), 1)
    vec_env.reset()
    assert found == [model, None]


@pytest.mark.slow
def test_an_sb3_wrapper_can_be_copied_around_another_env(vec_env):
    from stable_baselines3.common.vec_env import VecMonitor

    from envspec.compat import sb3

    wrapper, other = VecMonitor(vec_env), VecMonitor(vec_env)
    duplicate = sb3.copy_around(wrapper, other)
    duplicate.reset()
    duplicate.step(np.zeros(2, int))
    assert duplicate.venv is other
    assert duplicate.envs is vec_env.envs
    assert (duplicate.episode_returns.tolist(), wrapper.episode_returns.tolist()) == ([1, 1], [0, 0])


@pytest.fixture
def config():
    from ray.rllib.algorithms.ppo import PPOConfig

    return PPOConfig().environment("CartPole-v1").rl_module(model_config={"fcnet_hiddens": [4]})


@pytest.mark.slow
@pytest.mark.parametrize("option", ["env_to_module_connector", "module_to_env_connector"])
def test_rllibs_config_shows_the_users_connectors(config, option):
    from envspec.compat.rllib import has_custom_connectors

    assert not has_custom_connectors(config)
    assert has_custom_connectors(config.env_runners(**{option: lambda *_: []}))


@pytest.mark.slow
def test_rllibs_runner_reports_each_episode_and_resets_a_new_env(config):
    from envspec.compat.rllib import ExtensibleEnvRunner

    reported, created = [], []

    class Runner(ExtensibleEnvRunner):
        def report_episode(self, summed_rewards, final_info):
            reported.append((summed_rewards, final_info))
            return -1.0

    runner = Runner(config=config.callbacks(on_environment_created=lambda env, **_: created.append(env)))
    episodes = runner.sample(num_episodes=3)
    assert runner.get_metrics()["episode_return_mean"].peek() == -1
    assert reported == [(episode.get_return(), episode.get_infos(-1)) for episode in episodes]

    runner.sample(num_timesteps=2)
    assert runner.sample(num_timesteps=2)[0].t_started == 2
    runner.announce_new_env("new")
    assert runner.sample(num_timesteps=2)[0].t_started == 0
    assert created[-1] == "new"


@pytest.mark.slow
def test_rllib_stores_a_prepended_connector_under_the_chosen_name(config, tmp_path):
    from ray.rllib.connectors.connector_v2 import ConnectorV2

    from envspec.compat.rllib import ExtensibleEnvRunner, set_checkpoint_name

    class Counter(ConnectorV2):
        def __call__(self, *, batch, **_):
            return batch

        def get_state(self, *_, **__):
            return {"count": 3}

    set_checkpoint_name(Counter, "Chosen")
    runner = ExtensibleEnvRunner(config=config)
    runner.prepend_connector(Counter())
    assert runner.get_state()["env_to_module_connector"] == {"Chosen": {"count": 3}}
    runner.save_to_path(tmp_path)
    assert (tmp_path / "env_to_module_connector/Chosen/state.pkl").exists()
