"""Does randomization help? Train with and without it on three seeds, and compare on variants that neither has seen."""

from pathlib import Path

from stable_baselines3 import PPO

import envspec
from envspec.adapters import sb3

here = Path(__file__).parent
randomized, fixed = envspec.load(here / "cartpole.yaml"), envspec.load(here / "cartpole_fixed.yaml")

policies, stats = {}, {}
for name, pipeline in {"randomized": randomized, "fixed": fixed}.items():
    for seed in range(3):
        label = f"{name} {seed}"
        print("training", label, flush=True)
        train, _ = sb3.make_pair(pipeline, num_envs=16)
        model = PPO(
            "MlpPolicy", train, n_steps=32, batch_size=256, learning_rate=1e-3, gamma=0.98, gae_lambda=0.8, seed=seed
        )
        policies[label], stats[label] = sb3.to_policy(model.learn(80_000))

variants = ["default", "long_pole", "lengths/pole_length=0.25", "lengths/pole_length=4"]
report = envspec.evaluate(randomized, policies, episodes=50, stats=stats, variants=variants)
report.save("out/comparison")
print(report)
