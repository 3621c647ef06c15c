"""Does an adaptive curriculum help? Train on wide ranges with and without it on three seeds, and judge all alike."""

from pathlib import Path

from stable_baselines3 import PPO

import envspec
from envspec.adapters import sb3

spec = Path(__file__).with_name("cartpole_wide.yaml")
adaptive, fixed = envspec.load(spec), envspec.load(spec, {"curriculum": None})

policies, stats = {}, {}
for name, pipeline in {"adaptive": adaptive, "fixed": fixed}.items():
    for seed in range(3):
        label = f"{name} {seed}"
        print("training", label, flush=True)
        train, _ = sb3.make_pair(pipeline, num_envs=16)
        model = PPO(
            "MlpPolicy", train, n_steps=32, batch_size=256, learning_rate=1e-3, gamma=0.98, gae_lambda=0.8, seed=seed
        )
        policies[label], stats[label] = sb3.to_policy(model.learn(100_000))

report = envspec.evaluate(adaptive, policies, episodes=100, stats=stats, variants=["default", "nominal", "long_pole"])
report.save("out/curriculum")
print(report)
