"""A small runner of rsl_rl."""

import torch
from rsl_rl.runners import OnPolicyRunner


def runner_of(env, log_dir=None, actor=(), critic=()):
    network = {"class_name": "MLPModel", "hidden_dims": [16]}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 1000,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "algorithm": {"class_name": "PPO", "gamma": 0.1, "learning_rate": 0.01, "num_mini_batches": 2},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.5}} | dict(actor),
        "critic": network | dict(critic),
    }
    torch.manual_seed(0)
    return OnPolicyRunner(env, config, log_dir and str(log_dir))
