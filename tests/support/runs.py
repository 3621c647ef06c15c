"""Helpers for the tests of `envspec train`."""

import io
import os
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager

import numpy as np
import torch
from helpers import SUPPORT, cli, spec_text
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

RAMP = "commands.goal.values.x"
BODY = """
episode: {length: 3}
actions: {range: [-1, 1]}
commands: {goal: {values: {x: {uniform: [0, 1]}}}}
observations:
  policy: {normalize: true, terms: [{name: o, from: obs}, {name: goal, from: command.goal}]}
  critic: {normalize: true, terms: [{name: o, from: obs}]}
rewards: {scale: 0.5}
metrics: {count: {from: info.counter, reduce: max}}
curriculum:
  ramp: {of: commands.goal.values.x, schedule: [{step: 0, level: 0}, {step: 320, level: 1}]}
"""
# With 4 lanes, each updates once in 32 steps, and with one gradient step.
SMALL = {
    "rsl_rl": "num_steps_per_env: 8\nalgorithm: {num_learning_epochs: 1, num_mini_batches: 1}\n",
    "sb3": "n_steps: 8\nbatch_size: 32\nn_epochs: 1\n",
    "brax": "unroll_length: 8\nbatch_size: 4\nnum_minibatches: 1\nnum_updates_per_batch: 1\n",
}


def small_run(folder, trainer="rsl_rl", body=BODY, settings=""):
    """Write spec.yaml and small.yaml, and return the arguments that train with them in runs/toy."""
    (folder / "spec.yaml").write_text(spec_text("brax" if trainer == "brax" else "gymnasium", body))
    (folder / "small.yaml").write_text(SMALL[trainer] + settings)
    return ["spec.yaml", "--trainer", trainer, "--num-envs", 4, "--config", "small.yaml"]


def train(*arguments):
    result = cli("train", *arguments)
    assert result.exit_code == 0, result.output
    return result


def refusal(*arguments):
    result = cli("train", *arguments)
    assert result.exit_code == 1 and "error" in result.stderr, result.output
    return result.stderr


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def logged(folder):
    """Read a log with TensorBoard's own reader: for each name, its values by step."""
    events = EventAccumulator(str(folder)).Reload()
    return {name: {each.step: each.value for each in events.Scalars(name)} for name in events.Tags()["scalars"]}


def torch_entry(checkpoint, name):
    with zipfile.ZipFile(checkpoint) as entries:
        return torch.load(io.BytesIO(entries.read(name)), weights_only=True)


def weights_of(checkpoint, trainer):
    """All of the policy's weights, as one vector."""
    if trainer != "brax":
        tensors = torch_entry(checkpoint, "actor.pt" if trainer == "rsl_rl" else "policy.pth").values()
        return np.concatenate([each.numpy().ravel() for each in tensors])
    import jax
    from flax import serialization

    with zipfile.ZipFile(checkpoint) as entries:
        leaves = jax.tree.leaves(serialization.msgpack_restore(entries.read("policy.msgpack")))
    return np.concatenate([each.ravel() for each in leaves])


def gradient_steps(checkpoint, trainer="rsl_rl"):
    """Adam's own count."""
    if trainer == "sb3":
        return int(torch_entry(checkpoint, "policy.optimizer.pth")["state"][0]["step"])
    return int(torch_entry(checkpoint, "runner.pt")["optimizer_state_dict"]["state"][0]["step"])


@contextmanager
def started(*arguments, **options):
    """Run Python with some arguments in a process that can import the toy envs, and kill it if it outlasts the block."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    variables = os.environ | {"PYTHONPATH": str(SUPPORT), "GLOO_SOCKET_IFNAME": loopback, "TERM": "xterm"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([sys.executable, *map(str, arguments)], env=variables, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(file, process):
    while not file.exists():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
