"""Envs for the RLlib tests, and the one program that starts Ray: `python rllib_envs.py SPEC RESULTS`."""

import os
import pickle
import sys
from collections import OrderedDict
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

HEADS = (4, 6)


class Doors(gymnasium.Env):
    """Its observation comes before its mask, against the sorted order. It pays 1 a step, and keeps a record."""

    def __init__(self, size=32, length=5):
        self.size, self.length, self.weight = size, length, 1.0
        self.action_space = spaces.MultiDiscrete(HEADS)
        boxes = [("observations", (-np.inf, np.inf, (size,))), ("action_mask", (0, 1, (sum(HEADS),)))]
        self.observation_space = spaces.Dict(OrderedDict((key, spaces.Box(*box)) for key, box in boxes))
        self.shown, self.masks, self.weights, self.illegal = [], [], [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.weights.append(float(self.weight))
        return self._show(), {}

    def step(self, action):
        self.illegal += not (self.masks[-1][action[0]] and self.masks[-1][HEADS[0] + action[1]])
        self.age += 1
        return self._show(), 1.0, self.age == self.length, False, {"depth": 10.0 * self.age}

    def _show(self):
        values = (100 + np.arange(self.size) + self.np_random.normal(size=self.size)).astype(np.float32)
        mask = np.concatenate([self.np_random.permutation(size) < 2 for size in HEADS]).astype(np.float32)
        self.shown.append(values)
        self.masks.append(mask)
        return OrderedDict(observations=values, action_mask=mask)


class Bonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 2


def record(runner, name):
    """An attribute of each of a runner's envs."""
    return list(runner.env.unwrapped.get_attr(name))


def train_on_two_runners(spec, folder):
    import ray
    import torch
    from ray.rllib.algorithms.ppo import PPO, PPOConfig

    import envspec
    from envspec.adapters import rllib

    assert Path.home().joinpath("ray_bootstrap_config.yaml").exists()
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")

    def from_runners(read):
        return algorithm.env_runner_group.foreach_env_runner(read, local_env_runner=False)

    def lanes(name):
        return [lane for part in from_runners(lambda r: r.env.unwrapped.get_attr(name)) for lane in part]

    pipeline, seen = envspec.load(spec), {"iterations": []}
    config = rllib.configure(PPOConfig(), pipeline, "short")
    config.env_runners(num_env_runners=2, num_envs_per_env_runner=2, num_cpus_per_env_runner=0)
    config.evaluation(evaluation_interval=1, evaluation_duration=3).debugging(seed=7)
    config.training(train_batch_size_per_learner=200, minibatch_size=100, num_epochs=2, lr=0.01, entropy_coeff=0.01)
    config.rl_module(model_config={"fcnet_hiddens": [16]}).fault_tolerance(restart_failed_env_runners=False)
    algorithm = config.build_algo()
    for _ in range(3):
        result = algorithm.train()
        seen["iterations"].append(
            {
                "shown": np.concatenate(lanes("shown")),
                "runners": from_runners(lambda runner: runner.env.unwrapped.stats),
                "evaluation": algorithm.eval_env_runner.env.unwrapped.stats,
                "loss": float(result["learners"]["default_policy"]["total_loss"]),
                "training_return": float(result["env_runners"]["episode_return_mean"]),
                "evaluation_return": float(result["evaluation"]["env_runners"]["episode_return_mean"]),
                "depth": float(result["env_runners"]["metrics"]["depth"]),
                "level": float(result["env_runners"]["curriculum"]["commands.goal.values.y"]["high"]),
            }
        )
    seen |= {name: lanes(name) for name in ("weights", "shown")}

    policy, seen["stats"] = rllib.to_policy(algorithm)
    algorithm.evaluate()
    seen["after_evaluation"] = [rllib.to_policy(algorithm)[1], algorithm.eval_env_runner.env.unwrapped.stats]
    seen["illegal"] = lanes("illegal") + record(algorithm.eval_env_runner, "illegal")

    obs, info = pipeline.make_eval(num_envs=64, stats=seen["stats"]).reset(seed=0)
    batch = {"observations": torch.tensor(obs), "action_mask": torch.tensor(info["action_mask"])}
    logits = algorithm.get_module().forward_inference({"obs": batch})["action_dist_inputs"]
    seen["module_actions"] = np.stack([head.argmax(1) for head in logits.split(HEADS, 1)], 1)

    checkpoint = algorithm.save_to_path(str(folder / "checkpoint"))
    algorithm.train()
    seen["policy_actions"] = policy.act(obs, info["action_mask"], None, None)[0]
    algorithm.restore_from_path(checkpoint)
    seen["restored"] = [rllib.to_policy(algorithm)[1], *from_runners(lambda runner: runner.env.unwrapped.stats)]
    seen["restored_steps"] = from_runners(lambda runner: runner.num_env_steps_sampled_lifetime)
    algorithm.stop()

    alone = config.copy(copy_frozen=False).env_runners(num_env_runners=0).build_algo()
    alone.train()
    seen["alone"] = {"shown": np.concatenate(record(alone.env_runner, "shown"))}
    seen["alone"]["evaluation"] = alone.eval_env_runner.env.unwrapped.stats
    resumed = PPO.from_checkpoint(alone.save_to_path(str(folder / "alone")))
    seen["alone"]["loaded"] = rllib.to_policy(resumed)[1]
    resumed.env_runner.sample(num_timesteps=20)
    seen["alone"]["weights"] = np.concatenate(record(alone.env_runner, "weights"))
    seen["alone"]["resumed_weights"] = np.concatenate(record(resumed.env_runner, "weights"))
    ray.shutdown()

    envspec.save_stats(folder / "stats.json", seen["stats"])
    report = envspec.evaluate(pipeline, policy, episodes=8, stats=envspec.load_stats(folder / "stats.json"))
    return seen | {"report": {name: report[name].mean.value for name in report.variants}}


if __name__ == "__main__":
    results = Path(sys.argv[2])
    results.write_bytes(pickle.dumps(train_on_two_runners(sys.argv[1], results.parent)))
