"""The RLlib adapter. Env runners sample in this process, without Ray; whatever needs Ray runs once, in another."""

import os
import pickle
import subprocess
import sys

# Ray reads these when it is imported. The last keeps it from ever starting by itself in this process.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import numpy as np
import pytest
import torch
import yaml
from gymnasium import spaces
from helpers import SUPPORT, TESTS
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from rllib_envs import HEADS, record
from rllib_runners import runner, small

import envspec
from envspec.adapters import rllib
from envspec.adapters.rllib.policy import module_policy
from envspec.errors import EnvspecError
from envspec.pipeline import compiled_spec

pytestmark = pytest.mark.slow

DOORS = {
    "env": {"kind": "gymnasium", "factory": "rllib_envs:Doors"},
    "actions": {"mask": {"from": "obs.action_mask", "on_illegal": "allow"}},  # the env counts them
}
NORMALIZED = {"policy": {"normalize": True, "terms": [{"name": "values", "from": "obs.observations"}]}}
FULL = DOORS | {
    "wrappers": [{"name": "bonus", "factory": "rllib_envs:Bonus", "train_only": True}],
    "randomize": {"weight": {"target": "attr.weight", "scale": {"uniform": [1, 2]}}},
    "observations": NORMALIZED,
    "rewards": {"scale": 0.5, "normalize": {"gamma": 0.9}},
    "metrics": {"depth": {"from": "info.depth", "reduce": "max"}},
    "eval": {"short": {"episode": {"length": 3}}},
}
# Every episode of these lasts 5 steps, so the adaptive level rises whenever its one end has 30 results.
CURRICULUM = {
    "commands": {"goal": {"values": {"x": {"uniform": [0, 1]}, "y": {"uniform": [0, 1]}}}},
    "curriculum": {
        "ramp": {"of": "commands.goal.values.x", "schedule": [{"step": 0, "level": 0}, {"step": 1000, "level": 1}]},
        "frontier": {
            "of": "commands.goal.values.y",
            "adaptive": {"metric": "length", "above": 5, "episodes": 30, "boundary": 1},
        },
    },
}
RAMP, FRONTIER = "commands.goal.values.x", "commands.goal.values.y"


def write(folder, spec):
    path = folder / "spec.yaml"
    path.write_text(yaml.safe_dump({"version": 1, "name": "doors"} | spec))
    return path


@pytest.fixture
def load(tmp_path):
    return lambda spec: envspec.load(write(tmp_path, spec))


def eval_runner(config):
    return runner(config.get_evaluation_config_object())


def assert_describes(stats, samples):
    moments, samples = stats.observations["policy"], np.asarray(samples, float)
    assert moments.count == len(samples)
    np.testing.assert_allclose(moments.mean, samples.mean(0), rtol=1e-10)
    np.testing.assert_allclose(moments.variance, samples.var(0), rtol=1e-8)


@pytest.mark.parametrize("size", [32, sum(HEADS)])
def test_observations_and_mask_reach_their_own_slots_when_the_env_lists_them_unsorted(load, size):
    pipeline = load(DOORS | {"env": DOORS["env"] | {"kwargs": {"size": size}}})
    sampler = runner(rllib.configure(small(lanes=1), pipeline))
    (episode,) = sampler.sample(num_episodes=1)
    obs = episode.get_observations()
    assert list(obs) == list(sampler.env.single_observation_space) == ["action_mask", "observations"]
    np.testing.assert_array_equal(obs["observations"], record(sampler, "shown")[0])
    np.testing.assert_array_equal(obs["action_mask"], record(sampler, "masks")[0])
    assert record(sampler, "illegal") == [0]


def test_observations_are_normalized_once_and_the_mask_never(load):
    sampler = runner(rllib.configure(small(lanes=1), load(FULL)))
    (episode,) = sampler.sample(num_episodes=1)
    raw, obs = np.array(record(sampler, "shown")[0], float), episode.get_observations()
    expected = [(raw[i] - raw[: i + 1].mean(0)) / np.sqrt(raw[: i + 1].var(0) + 1e-8) for i in range(len(raw))]
    np.testing.assert_allclose(obs["observations"], expected, atol=1e-5)
    np.testing.assert_array_equal(obs["action_mask"], record(sampler, "masks")[0])


@pytest.mark.parametrize("make", [runner, eval_runner])
def test_a_discrete_mask_holds_in_training_and_evaluation(make):
    sampler = make(rllib.configure(small(), envspec.load(TESTS.parent / "examples" / "taxi.yaml")))
    for episode in sampler.sample(num_timesteps=200):
        obs, actions = episode.get_observations(), episode.get_actions()
        assert obs["action_mask"][np.arange(len(actions)), actions].all()
        assert obs["observations"].shape[1] == 500
        assert (obs["observations"].sum(1) == 1).all()


def test_the_learner_meets_the_same_masked_logits_as_the_sampler(load):
    sampler = runner(rllib.configure(small(lanes=1), load(DOORS)))
    (episode,) = sampler.sample(num_episodes=1)
    module = sampler.config.get_rl_module_spec(spaces=sampler.get_spaces(), inference_only=False).build()
    module.set_state(sampler.module.get_state())
    batch = {"obs": {key: torch.tensor(values[:-1]) for key, values in episode.get_observations().items()}}
    logits = module.forward_train(batch)["action_dist_inputs"].detach()
    np.testing.assert_allclose(logits, episode.get_extra_model_outputs("action_dist_inputs"), atol=1e-5)
    assert module.compute_values(batch).shape == (5,)


def test_training_learns_from_shaped_rewards_and_reports_raw_returns_and_metrics(load):
    sampler = runner(rllib.configure(small(), load(FULL)))
    assert sampler.sample(num_timesteps=6)[0].get_return() != pytest.approx(3 * 3)
    sampler.sample(num_timesteps=6)
    metrics = sampler.get_metrics()
    assert metrics["episode_return_mean"].peek() == 5 * 3
    assert metrics["metrics"]["depth"].peek() == 50


@pytest.mark.parametrize("configure_first", [True, False])
def test_evaluation_runs_the_variant_without_anything_of_trainings_in_either_order_of_calls(load, configure_first):
    pipeline = load(FULL)
    calls = [
        lambda config: rllib.configure(config, pipeline, "short"),
        lambda config: small(3, config).evaluation(evaluation_interval=2, evaluation_config={"gamma": 0.5}),
    ]
    config = PPOConfig()
    for call in calls if configure_first else reversed(calls):
        call(config)
    assert (runner(config).num_envs, config.evaluation_interval) == (3, 2)
    evaluation = eval_runner(config)
    for episode in evaluation.sample(num_episodes=3):
        assert episode.get_rewards().tolist() == [1, 1, 1]
        heads = np.split(episode.get_extra_model_outputs("action_dist_inputs"), HEADS[:1], axis=1)
        np.testing.assert_array_equal(episode.get_actions(), np.stack([head.argmax(1) for head in heads], 1))
    assert evaluation.env.unwrapped.stats.observations["policy"].count == 0


def test_a_lane_draws_the_same_on_one_runner_as_on_two_and_neighbouring_seeds_share_nothing(load):
    pipeline = load(FULL)

    def first_weights(runners, lanes, seed):
        config = rllib.configure(small(lanes), pipeline).env_runners(num_env_runners=runners).debugging(seed=seed)
        samplers = [runner(config, index) for index in range(1, runners + 1)]
        for sampler in samplers:
            sampler.sample(num_timesteps=lanes)
        return [lane[0] for sampler in samplers for lane in record(sampler, "weights")]

    assert first_weights(2, 4, seed=0) == first_weights(1, 8, seed=0)
    assert len({*first_weights(2, 4, seed=0), *first_weights(2, 4, seed=1)}) == 16


def test_a_runner_that_starts_in_the_middle_of_a_run_draws_new_episodes_but_evaluation_keeps_its_own(load):
    config = rllib.configure(small(lanes=1), load(FULL))

    def weights(make, steps):
        sampler = make(config)
        sampler.set_state({"num_env_steps_sampled_lifetime": steps})
        sampler.sample(num_timesteps=12)
        return record(sampler, "weights")[0]

    assert len({*weights(runner, 0), *weights(runner, 100), *weights(runner, 200)}) == 9
    assert weights(runner, 100) == weights(runner, 100)
    assert weights(eval_runner, 100) == weights(eval_runner, 0)


def test_a_vectorize_mode_that_has_no_effect_gives_a_warning(load):
    with pytest.warns(UserWarning, match="raise `num_env_runners`"):
        runner(rllib.configure(small().env_runners(gym_env_vectorize_mode="async"), load(DOORS)))


def test_sampling_whole_episodes_does_not_replay_them(load):
    sampler = runner(rllib.configure(small(lanes=1), load(FULL)))
    for _ in range(4):
        sampler.sample(num_episodes=1)
    assert len(set(record(sampler, "weights")[0])) == 4


def test_training_and_evaluation_draw_from_their_own_splits_of_the_tasks(load):
    weight = {"target": "attr.weight", "scale": {"uniform": [1, 2]}, "per": "task"}
    pipeline = load(DOORS | {"randomize": {"weight": weight}, "tasks": {"train": 3, "test": 2}})
    config = rllib.configure(small(), pipeline)
    for sampler, split in ((runner(config), "train"), (eval_runner(config), "test")):
        tasks = {episode.get_infos(0)["task"] for episode in sampler.sample(num_episodes=20)}
        assert tasks == set(pipeline.tasks(split))


def test_each_sample_counts_once_however_often_or_late_states_are_merged(load):
    config = rllib.configure(small(), load(FULL)).env_runners(num_env_runners=2)
    remotes = [runner(config, index) for index in (1, 2)]
    driver = config.env_runner_cls(config=config, worker_index=0, spaces=remotes[0].get_spaces())._env_to_module
    for steps in (10, 30, 20):
        states = []
        for remote in remotes:
            remote.sample(num_timesteps=steps * remote.worker_index)
            states.append(remote._env_to_module.get_state())
        driver.merge_states(states)
        remotes[0].sample(num_timesteps=4)  # as an asynchronous algorithm would, before the answer comes
        remotes[0]._env_to_module.set_state(driver.merge_states(states))
    merged = driver.merge_states([remote._env_to_module.get_state() for remote in remotes])
    shown = np.concatenate([lane for remote in remotes for lane in record(remote, "shown")])
    for remote in remotes:
        remote._env_to_module.set_state(merged)
        assert_describes(remote.env.unwrapped.stats, shown)


def test_the_driver_judges_the_results_of_all_runners_together_and_each_only_once(load):
    pipeline = load(FULL | CURRICULUM)
    config = rllib.configure(small(), pipeline).env_runners(num_env_runners=2)
    remotes = [runner(config, index) for index in (1, 2)]
    driver = config.env_runner_cls(config=config, worker_index=0, spaces=remotes[0].get_spaces())
    found = []
    for steps in (50, 50, 400):  # 10, 10 and 80 episodes in each
        for remote in remotes:
            remote.sample(num_timesteps=steps)
        assert len({remote.env.unwrapped.levels[FRONTIER] for remote in remotes}) == 1
        states = [remote._env_to_module.get_state() for remote in remotes]
        driver._env_to_module.merge_states(states)
        for remote in remotes:
            remote._env_to_module.set_state(driver._env_to_module.merge_states(states))
        assert remotes[0].env.unwrapped.levels == remotes[1].env.unwrapped.levels == driver.stats_sync.stats.levels
        found.append(driver.stats_sync.stats.levels[FRONTIER][1])
    assert found == [0, 0.05, 0.1]  # the second runner's last results were for a level that the first's had moved

    stats = driver.stats_sync.stats
    resumed, anew = (runner(rllib.configure(small(), pipeline, stats=stats, resume=each)) for each in (True, False))
    assert resumed.env.unwrapped.levels == stats.levels and anew.env.unwrapped.levels[FRONTIER] == (0, 0)


def test_training_goes_on_from_given_statistics(load):
    pipeline = load(FULL)
    earlier = pipeline.make_train(4)
    earlier.reset(seed=0)
    sampler = runner(rllib.configure(small(), pipeline, stats=earlier.stats))
    sampler.sample(num_timesteps=10)
    assert_describes(
        sampler.env.unwrapped.stats, np.concatenate([*earlier.get_attr("shown"), *record(sampler, "shown")])
    )


def test_the_actor_sees_a_critic_group_only_after_a_warning(load):
    critic = {"terms": [{"name": "secret", "from": "obs.observations[30:32]"}]}
    policy = {"terms": [{"name": "few", "from": "obs.observations[0:3]"}]}
    pipeline = load(DOORS | {"observations": {"policy": policy, "critic": critic}})

    def first_obs(**options):
        sampler = runner(rllib.configure(small(lanes=1), pipeline, **options))
        return sampler.sample(num_episodes=1)[0].get_observations(0)["observations"], record(sampler, "shown")[0][0]

    seen, raw = first_obs(group="policy")
    np.testing.assert_array_equal(seen, raw[:3])
    with pytest.warns(UserWarning, match="will see the group `critic`"):
        seen, raw = first_obs()
    np.testing.assert_array_equal(seen, raw[[30, 31, 0, 1, 2]])
    with pytest.raises(EnvspecError, match="did you mean 'policy'"):
        first_obs(group="polcy")


@pytest.mark.parametrize(
    ("spec", "config"),
    [
        (DOORS, lambda: small(use_lstm=True, lstm_cell_size=8, max_seq_len=5)),
        ({"env": {"kind": "gymnasium", "id": "Pendulum-v1"}, "episode": {"length": 5}}, small),
        ({"env": {"kind": "gymnasium", "id": "CartPole-v1"}}, lambda: small(config=DQNConfig())),
    ],
    ids=["recurrent", "continuous", "dqn"],
)
def test_a_policy_plays_the_episode_that_rllibs_own_evaluation_plays(load, spec, config):
    pipeline = load(spec)
    evaluation = eval_runner(rllib.configure(config(), pipeline))
    (episode,) = evaluation.sample(num_episodes=1)
    policy, env = module_policy(evaluation.module, evaluation.setup, evaluation.config), pipeline.make_eval()
    (obs, info), carry = env.reset(seed=7), policy.initial_carry(1)
    for step in range(len(episode)):
        mask = info.get("action_mask")
        action, carry = policy.act(obs, mask, None, carry)
        if carry is None:  # a runtime gives an observation without the lanes
            np.testing.assert_allclose(policy(obs[0]), action[0], atol=1e-6)
        obs, reward, _, _, info = env.step(action)
        assert reward[0] == pytest.approx(episode.get_rewards(step), rel=1e-7)
        if carry is not None:
            np.testing.assert_array_equal(action[0], episode.get_actions(step))
            state = episode.get_extra_model_outputs("state_out", step)
            np.testing.assert_allclose(carry["actor"]["h"][0], state["actor"]["h"], atol=1e-6)
    assert info["episode_length"][0] == len(episode)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.environment("CartPole-v1"), "the spec names the env"),
        (lambda c: c.environment(env_config={"size": 3}), "`env_config` has size"),
        (lambda c: c.env_runners(env_to_module_connector=lambda *_: MeanStdFilter()), "behind the spec's back"),
        (lambda c: c.env_runners(merge_env_runner_states=False), "its own statistics"),
        (lambda c: c.env_runners(observation_filter="MeanStdFilter"), "ignores `observation_filter`"),
        (lambda c: c.environment(clip_rewards=1.0), "ignores `clip_rewards`"),
        (lambda c: c.environment(action_space=spaces.MultiDiscrete([2, 2])), "`action_space` is"),
        (lambda c: c.evaluation(evaluation_config={"normalize_actions": False}), "act unlike training"),
        (lambda c: c.evaluation(evaluation_interval=None), "would use the training env"),
        (lambda c: c.evaluation(evaluation_config=None), "it explores"),
        (lambda c: c.callbacks(on_evaluate_start=print), "would get no statistics"),
        (lambda c: c.rl_module(rl_module_spec=RLModuleSpec(DefaultPPOTorchRLModule)), "would ignore `actions.mask`"),
    ],
)
def test_a_later_call_that_would_undo_the_spec_is_refused(load, change, message):
    config = change(rllib.configure(small(), load(FULL)))
    with pytest.raises(EnvspecError, match=message):
        runner(config)
        eval_runner(config)


def test_what_rllib_cannot_do_is_refused(load):
    with pytest.raises(EnvspecError, match="needs PPO"):
        rllib.configure(DQNConfig(), load(DOORS))
    with pytest.raises(EnvspecError, match="did you mean 'short'"):
        rllib.configure(small(), load(FULL), "shirt")
    with pytest.raises(EnvspecError, match="built from a config"):
        rllib.to_policy(small())
    weight = {"target": "attr.weight", "scale": {"uniform": [1, 2]}, "per": "task"}
    trials = load(DOORS | {"randomize": {"weight": weight}, "tasks": {"train": 3, "test": 2, "episodes": 2}})
    with pytest.raises(EnvspecError, match="clears a recurrent state"):
        runner(rllib.configure(small(use_lstm=True), trials))


def test_the_statistics_are_saved_under_the_released_name_and_come_back(load, tmp_path):
    first = runner(rllib.configure(small(), load(FULL)))
    first.sample(num_timesteps=10)
    first.save_to_path(tmp_path / "runner")
    assert (tmp_path / "runner/env_to_module_connector/Ledger/state.pkl").exists()
    restored = type(first).from_checkpoint(tmp_path / "runner")
    counts = [own.stats_sync.stats.observations["policy"].count for own in (first, restored)]
    assert counts[0] == counts[1] >= 10


def test_without_ray_the_import_says_what_to_install():
    program = "import sys; sys.modules['ray'] = None; import envspec.adapters.rllib"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "EnvspecError" in error
    assert "extra `rllib`" in error


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """What three iterations of PPO on two remote runners showed. Ray stays on loopback, with a HOME of its own."""
    home = tmp_path_factory.mktemp("ray")
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    path = os.pathsep.join(filter(None, [str(SUPPORT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, SUPPORT / "rllib_envs.py", write(home, FULL | CURRICULUM), home / "results.pickle"]
    env = os.environ | {"HOME": str(home), "PYTHONPATH": path}
    done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-5000:]
    return pickle.loads((home / "results.pickle").read_bytes())


def test_ppo_trains_on_two_remote_runners_without_an_illegal_action(run):
    assert run["illegal"] == [0] * 5  # four lanes, and evaluation's
    assert sum(map(len, run["shown"])) >= 600
    assert np.isfinite([iteration["loss"] for iteration in run["iterations"]]).all()


def test_no_two_remote_lanes_share_draws(run):
    weights, shown = np.concatenate(run["weights"]), np.concatenate(run["shown"])
    assert len(set(weights)) == len(weights) > 100
    assert len(np.unique(shown, axis=0)) == len(shown)


def test_every_runner_holds_the_statistics_of_all_after_each_iteration(run):
    for iteration in run["iterations"]:
        assert len(iteration["runners"]) == 2
        for stats in iteration["runners"]:
            assert_describes(stats, iteration["shown"])
    assert_describes(run["stats"], np.concatenate(run["shown"]))


def test_remote_runners_share_the_levels_the_results_show_them_and_a_checkpoint_keeps_them(run):
    for iteration in run["iterations"]:
        first, second = iteration["runners"]
        assert first.steps == second.steps >= len(iteration["shown"]) - 4 and first.levels == second.levels
    assert run["stats"].levels[RAMP] == (first.steps / 1000,) * 2 and run["stats"].levels[FRONTIER][1] >= 0.1
    assert 0 < iteration["level"] <= run["stats"].levels[FRONTIER][1]
    assert all((stats.steps, stats.levels) == (first.steps, first.levels) for stats in run["restored"])


def test_the_statistics_of_returns_are_merged_too(run):
    ages = np.concatenate([np.arange(len(lane)) % 6 for lane in run["shown"]])
    discounted = 3 * (1 - 0.9 ** ages[ages > 0]) / (1 - 0.9)
    assert run["stats"].returns.count == len(discounted)
    assert run["stats"].returns.variance == pytest.approx(discounted.var())


def test_evaluation_has_the_statistics_of_the_same_iteration_and_changes_none(run):
    for iteration in [*run["iterations"], run["alone"]]:
        assert_describes(iteration["evaluation"], iteration["shown"])
    for stats in run["after_evaluation"]:
        assert_describes(stats, np.concatenate(run["shown"]))


def test_results_hold_raw_returns_and_the_specs_metrics(run):
    for iteration in run["iterations"]:
        assert (iteration["training_return"], iteration["evaluation_return"], iteration["depth"]) == (15, 3, 50)


def test_to_policy_agrees_with_the_module_as_it_was_and_works_with_evaluate(run):
    np.testing.assert_array_equal(run["policy_actions"], run["module_actions"])
    assert run["report"] == {"default": 5, "nominal": 5, "short": 3}


def test_a_checkpoint_brings_back_its_statistics(run):
    for stats in run["restored"]:
        assert_describes(stats, np.concatenate(run["shown"]))
    assert_describes(run["alone"]["loaded"], run["alone"]["shown"])


def test_an_algorithm_from_a_checkpoint_does_not_replay_the_first_runs_episodes(run):
    assert len(run["alone"]["resumed_weights"]) > 1
    assert set(run["alone"]["resumed_weights"]).isdisjoint(run["alone"]["weights"])
    assert run["restored_steps"] == [600, 600]  # from which a remote runner takes its first seed


def test_the_runners_show_what_the_engine_does_with_every_key():
    pipeline = envspec.load(TESTS / "samples/every_key.yaml")
    with pytest.raises(EnvspecError, match=r"undo actions\.scale and actions\.offset.*actions\.range"):
        rllib.configure(small(), pipeline, group="policy")
    unstretched = small(lanes=1).environment(normalize_actions=False, clip_actions=True)
    config = rllib.configure(unstretched, pipeline, "heavy", group="policy")
    for variant, make in ((None, runner), ("heavy", eval_runner)):
        sampler = make(config)
        engine = compiled_spec(pipeline).make_env(variant, stats=sampler.stats_sync.stats)
        first, second = sampler.sample(num_timesteps=110)[:2]
        obs = engine.reset(seed=7)[0]
        for episode in (first, second):
            actions = np.clip(episode.get_actions(), -2.2, 1.8)  # the policy's space
            steps = [engine.step(action[None]) for action in actions]
            seen = [obs["policy"][0], *(step[0]["policy"][0] for step in steps)]
            np.testing.assert_allclose(episode.get_observations(), seen, atol=1e-3)
            np.testing.assert_allclose(episode.get_rewards(), [step[1][0] for step in steps], atol=1e-3)
            assert (episode.is_terminated, episode.is_truncated) == (steps[-1][2][0], steps[-1][3][0])
            obs = engine.step(actions[:1])[0]


def test_a_staggered_first_episode_enters_no_metric(load):
    sampler = runner(
        rllib.configure(
            small(4),
            load(
                {"env": {"kind": "gymnasium", "factory": "host_envs:Game"}, "episode": {"length": 10, "stagger": True}}
            ),
        )
    )
    sampler.sample(num_timesteps=4 * 25)
    metrics = sampler.get_metrics()
    assert [float(metrics[f"episode_{key}"].peek()) for key in ("return_min", "len_min")] == [10, 10]
