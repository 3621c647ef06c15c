"""MaskablePPO on Taxi. The spec says `on_illegal: error`, so one illegal action would stop this script."""

from pathlib import Path

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback

import envspec
from envspec.adapters import sb3

pipeline = envspec.load(Path(__file__).with_name("taxi.yaml"))
train, evaluation = sb3.make_pair(pipeline, num_envs=16, num_eval_envs=5)

model = MaskablePPO("MlpPolicy", train, n_steps=64, batch_size=256, n_epochs=4, learning_rate=3e-3, seed=0)
model.learn(10_000, callback=MaskableEvalCallback(evaluation, eval_freq=300))

policy, stats = sb3.to_policy(model)
print(envspec.evaluate(pipeline, policy, episodes=10, stats=stats))
