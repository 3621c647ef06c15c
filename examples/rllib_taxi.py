"""Train RLlib's PPO on Taxi with action masks, then evaluate it. Run: python examples/rllib_taxi.py"""

import os
import tempfile
from pathlib import Path

# Keep Ray on this machine. Without these it listens on the network, and asks cloud metadata addresses where it runs.
home = tempfile.TemporaryDirectory()
Path(home.name, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
os.environ.update(HOME=home.name, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")

import ray  # noqa: E402 - Ray reads the variables when it is imported
from ray.rllib.algorithms.ppo import PPOConfig  # noqa: E402

import envspec  # noqa: E402
from envspec.adapters import rllib  # noqa: E402

ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")

pipeline = envspec.load(Path(__file__).with_name("taxi.yaml"))
config = (
    PPOConfig()
    .env_runners(num_env_runners=1, num_envs_per_env_runner=16)
    .training(lr=3e-3, gamma=0.95, lambda_=0.9, num_epochs=4, minibatch_size=256, entropy_coeff=0.02)
    .rl_module(model_config={"fcnet_hiddens": [64]})
    .debugging(seed=0)
)
algorithm = rllib.configure(config, pipeline).build_algo()

for iteration in range(1, 31):
    result = algorithm.train()
    print(f"iteration {iteration}: return {result['env_runners']['episode_return_mean']:.1f}")

policy, stats = rllib.to_policy(algorithm)
algorithm.stop()
ray.shutdown()
print(envspec.evaluate(pipeline, policy, episodes=100, stats=stats))
