"""A loop of your own, to copy where `envspec train` is not enough: rsl_rl's PPO teaches the quadruped to walk."""

import argparse
from pathlib import Path

import torch
from rsl_rl.runners import OnPolicyRunner

import envspec
from envspec.adapters import rsl_rl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("spec", nargs="?", type=Path, default=Path(__file__).with_name("quadruped.yaml"))
parser.add_argument("--iterations", type=int, default=180, help="of 24 steps in each lane")
parser.add_argument("--lanes", type=int, default=512)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path("out"))
arguments = parser.parse_args()

pipeline = envspec.load(arguments.spec)
has_critic = any(group.name == "critic" for group in pipeline.layout.groups)
network = {"class_name": "MLPModel", "hidden_dims": [128, 128]}  # no obs_normalization, as the spec normalizes
config = {
    "num_steps_per_env": 24,
    "save_interval": 10**6,
    "obs_groups": {"actor": ["policy"], "critic": ["critic" if has_critic else "policy"]},
    "algorithm": {"class_name": "PPO", "gamma": 0.97, "entropy_coef": 0.005},
    "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.6}},
    "critic": network,
}

torch.manual_seed(arguments.seed)
env = rsl_rl.make_env(pipeline, arguments.lanes, seed=arguments.seed)
runner = OnPolicyRunner(env, config, log_dir=str(arguments.out / f"{pipeline.name}_log"))
runner.learn(arguments.iterations)
rsl_rl.save(runner, arguments.out / f"{pipeline.name}.zip")
