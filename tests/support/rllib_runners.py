"""Small RLlib configs, and env runners that sample without Ray."""

from ray.rllib.algorithms.ppo import PPOConfig


def small(lanes=2, config=None, **model):
    config = (config or PPOConfig()).env_runners(num_env_runners=0, num_envs_per_env_runner=lanes)
    return config.rl_module(model_config={"fcnet_hiddens": [16]} | model).debugging(seed=7)


def runner(config, index=0):
    return config.env_runner_cls(config=config, worker_index=index)
