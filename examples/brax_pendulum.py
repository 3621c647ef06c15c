"""Train Brax's PPO on a generated package. Run `envspec build examples/pendulum.yaml` first, or `make demo`."""

import pendulum_env
from brax.training.agents.ppo import train as ppo

from envspec.adapters import brax

training = brax.ppo(pendulum_env.pipeline(), policy_hidden_layer_sizes=(32, 32), value_hidden_layer_sizes=(64, 64))
print("compiling; this takes about a minute", flush=True)
_, params, _ = ppo.train(
    **training.arguments,
    num_timesteps=300_000,
    num_envs=128,
    batch_size=32,
    num_minibatches=4,
    num_updates_per_batch=4,
    learning_rate=3e-3,
    discounting=0.97,
    reward_scaling=0.1,
    num_evals=11,
    num_eval_envs=64,
    progress_fn=lambda steps, metrics: print(
        f"{steps:7,} steps: return {metrics['eval/episode_reward']:5.1f}", flush=True
    ),
)
training.save("out/pendulum.zip", params)
print("saved out/pendulum.zip")
