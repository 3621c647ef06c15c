"""One step of an exported graph, against the runtime with the trainer's own policy, each on one lane and thread."""

import contextlib
import io
import tempfile
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import torch
from brax.training.acme import running_statistics, specs
from rsl_rl.runners import OnPolicyRunner
from stable_baselines3 import PPO
from timing import ROOT, print_rates, take_turns

import envspec
from envspec.adapters import brax, rsl_rl, sb3
from envspec.export import export_policy

SPEC, HIDDEN, STEPS = ROOT / "examples/quadruped.yaml", [128, 128], 200


def with_rsl_rl(path):
    network = {"class_name": "MLPModel", "hidden_dims": HIDDEN}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 10**6,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "algorithm": {"class_name": "PPO"},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        rsl_rl.save(OnPolicyRunner(rsl_rl.make_env(envspec.load(SPEC), 8), config), path)
    return rsl_rl.load(path)


def with_sb3(path):
    env = sb3.make_pair(envspec.load(SPEC), 8, group="policy")[0]
    sb3.save(PPO("MlpPolicy", env, policy_kwargs={"net_arch": HIDDEN}), path)
    return sb3.load(path)


def with_brax(path):
    pipeline = envspec.load(SPEC, {"env.backend": "mjx"})
    training = brax.ppo(pipeline, policy_hidden_layer_sizes=HIDDEN)
    network = training.arguments["network_factory"](None, 12, preprocess_observations_fn=running_statistics.normalize)
    running = running_statistics.init_state(
        {each.name: specs.Array(each.shape, "f") for each in pipeline.layout.groups}
    )
    training.save(path, (running, network.policy_network.init(jax.random.PRNGKey(0))))
    return brax.load(path)


def contenders(make, folder):
    pipeline, (policy, stats) = envspec.load(SPEC), make(folder / "policy.zip")
    export_policy(pipeline, folder / "policy.zip", folder / "policy.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, runtime = onnxruntime.InferenceSession(folder / "policy.onnx", options), pipeline.make_runtime(stats)
    inputs = {each.name: np.zeros((1, *each.shape[1:]), np.float32) for each in session.get_inputs()}
    sensors = {name.removeprefix("obs."): values[0] for name, values in inputs.items() if name != "memory"}

    def graph():
        for _ in range(STEPS):
            _, inputs["memory"] = session.run(["control", "next_memory"], inputs)
        return STEPS

    def in_python():
        for _ in range(STEPS):
            runtime.act(policy(runtime.observe(sensors)[None])[0])
        return STEPS

    in_python()  # JAX compiles
    return {"runtime and policy": in_python, "graph": graph}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for make in (with_rsl_rl, with_sb3, with_brax):
        with tempfile.TemporaryDirectory() as folder:
            rates = take_turns(contenders(make, Path(folder)), turns=9, slices=5)
        print_rates(f"the quadruped {make.__name__.replace('_', ' ', 1)}", rates, "runtime and policy")
