"""Stable-Baselines3's PPO on a randomized CartPole, with the stock EvalCallback."""

from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback

import envspec
from envspec.adapters import sb3

pipeline = envspec.load(Path(__file__).with_name("cartpole.yaml"))
train, evaluation = sb3.make_pair(pipeline, num_envs=16, num_eval_envs=5, variant="default")

model = PPO("MlpPolicy", train, n_steps=32, batch_size=256, learning_rate=1e-3, gamma=0.98, gae_lambda=0.8, seed=0)
keep_best = sb3.SaveCheckpoint("out/cartpole.zip")
model.learn(60_000, callback=EvalCallback(evaluation, eval_freq=500, callback_on_new_best=keep_best))
print("next: envspec eval examples/cartpole.yaml --policy out/cartpole.zip")
