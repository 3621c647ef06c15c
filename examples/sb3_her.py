"""SAC with hindsight replay on a goal env. The spec has no `observations`, so the env's dict passes through."""

from pathlib import Path

from stable_baselines3 import SAC, HerReplayBuffer

import envspec
from envspec.adapters import sb3

pipeline = envspec.load(Path(__file__).with_name("reach.yaml"))
train, _ = sb3.make_pair(pipeline, num_envs=4)

model = SAC(
    "MultiInputPolicy",
    train,
    replay_buffer_class=HerReplayBuffer,
    buffer_size=10_000,
    learning_rate=3e-3,
    gamma=0.9,
    policy_kwargs={"net_arch": [64, 64]},
    seed=0,
)
model.learn(4_000)
sb3.save(model, "out/reach.zip")

policy, stats = sb3.load("out/reach.zip", pipeline)
print(envspec.evaluate(pipeline, policy, episodes=50, stats=stats))
