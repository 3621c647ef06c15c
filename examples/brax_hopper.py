"""Train on MJX, then evaluate the same policy on C MuJoCo, through a spec that changes only `env`."""

from pathlib import Path

from brax.training.agents.ppo import train as ppo

import envspec
from envspec.adapters import brax

here = Path(__file__).parent
on_mjx, on_mujoco = envspec.load(here / "hopper.yaml"), envspec.load(here / "hopper_mujoco.yaml")

training = brax.ppo(on_mjx, policy_hidden_layer_sizes=(64, 64), value_hidden_layer_sizes=(64, 64))
_, params, _ = ppo.train(
    **training.arguments,
    num_timesteps=500_000,
    num_envs=128,
    batch_size=64,
    num_minibatches=4,
    num_updates_per_batch=4,
    learning_rate=1e-3,
    discounting=0.99,
    reward_scaling=0.1,
    num_evals=6,
    num_eval_envs=16,
    progress_fn=lambda steps, metrics: print(
        f"{steps:7,} steps: return {metrics['eval/episode_reward']:5.1f}", flush=True
    ),
)
training.save("out/hopper.zip", params)

policy, stats = training.to_policy(params)
for pipeline in (on_mjx, on_mujoco):
    report = envspec.evaluate(pipeline, policy, episodes=50, stats=stats, variants=["default", "heavy", "ice", "blind"])
    print(f"\n{pipeline.name}\n{report}")
