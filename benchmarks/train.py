"""`envspec train` against a hand-written script with the same settings, each in a process of its own.

Name the trainers to measure: by default rsl_rl and sb3, as brax takes several minutes.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import ROOT, seconds

TURNS = 3
START = """
import sys, yaml, envspec
spec, lanes, steps, settings = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), yaml.safe_load(open(sys.argv[4]))
pipeline = envspec.load(spec)
"""
# Each script logs its episodes and saves once, as a user's would.
RSL_RL = """
import torch
from rsl_rl.runners import OnPolicyRunner
from envspec.adapters import rsl_rl
torch.manual_seed(0)
runner = OnPolicyRunner(rsl_rl.make_env(pipeline, lanes), settings | {"save_interval": 10**6}, log_dir="log")
runner.learn(steps // lanes // settings["num_steps_per_env"])
"""
SB3 = """
from stable_baselines3 import PPO
from envspec.adapters import sb3
model = PPO(env=sb3.make_pair(pipeline, lanes)[0], seed=0, tensorboard_log="log", **settings)
sb3.save(model.learn(steps), "policy.zip")
"""
BRAX = """
from brax.training.agents.ppo import train as ppo
from envspec.adapters import brax
training = brax.ppo(pipeline, **settings.pop("network_factory"))
settings |= {"log_training_metrics": True, "training_metrics_steps": steps // 10, "progress_fn": print}
_, params, _ = ppo.train(**training.arguments, **settings, num_envs=lanes, num_timesteps=steps, run_evals=False)
training.save("policy.zip", params)
"""
CASES = {
    "rsl_rl": ("quadruped.yaml", 512, 12 * 12_288, RSL_RL),
    "sb3": ("cartpole.yaml", 32, 100 * 1024, SB3),
    "brax": ("pendulum.yaml", 128, 56 * 5120, BRAX),
}


def timed(folder, *arguments):
    """Neither finds compiled code from before."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        command = [sys.executable, *map(str, arguments)]
        return seconds(lambda: subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True))


for trainer in sys.argv[1:] or ["rsl_rl", "sb3"]:
    name, lanes, steps, script = CASES[trainer]
    spec = ROOT / "examples" / name
    flags = ["--trainer", trainer, "--num-envs", lanes, "--steps", steps, "--out", "run"]
    turns = []
    for _ in range(TURNS):
        with tempfile.TemporaryDirectory() as folder:
            ours = timed(folder, "-m", "envspec", "train", spec, *flags)
            by_hand = timed(folder, "-c", START + script, spec, lanes, steps, Path("run/settings.yaml"))
        turns.append((by_hand / ours, steps / ours))
    ratios, rates = zip(*turns, strict=True)
    share = f"{statistics.median(ratios):.2f} of the script's speed ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"{trainer:7} on {name:15}{statistics.median(rates):9,.0f} steps/s with the start, {share}", flush=True)
