"""One of two rsl_rl ranks on this machine's CPU. It is run as `rsl_rl_rank.py FOLDER`, with torchrun's variables."""

import os
import pickle
import sys
from pathlib import Path

import torch
from rsl_rl.runners import OnPolicyRunner

import envspec
from envspec.adapters import rsl_rl

folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])


class RunnerOnGloo(OnPolicyRunner):
    """The stock runner insists on NCCL and a GPU for each rank."""

    def _configure_multi_gpu(self):
        self.is_distributed, self.gpu_world_size = True, 2
        self.gpu_local_rank = self.gpu_global_rank = rank
        self.cfg["multi_gpu"] = {"global_rank": rank, "local_rank": rank, "world_size": 2}
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)


def runner_of(env):
    network = {"class_name": "MLPModel", "hidden_dims": [4]}
    config = {
        "num_steps_per_env": 10,
        "save_interval": 1,
        "obs_groups": {"actor": ["policy"], "critic": ["raw"]},
        "algorithm": {"class_name": "PPO", "num_learning_epochs": 1, "num_mini_batches": 1},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    return RunnerOnGloo(env, config)


def recorded(env):
    seen, step = [env.get_observations()], env.step

    def recording_step(actions):
        result = step(actions)
        seen.append(result[0])
        return result

    env.step = recording_step
    return seen


found = {}
for path in sorted(folder.glob("*.yaml")):
    pipeline = envspec.load(path)
    env = rsl_rl.make_env(pipeline, 20, seed=0)
    seen, runner = recorded(env), runner_of(env)
    runner.learn(4)
    own = found[path.stem] = {"stats": env.stats, "levels": env.levels}
    own |= {name: torch.stack([each[name] for each in seen]).numpy() for name in ("raw", "policy")}
    if path.stem == "brax":
        own["device"] = next(iter(env._batch.episodes.step_count.devices())).id
        continue

    # Only the first rank saves and loads, as rsl_rl gives its weights to the others.
    later = runner_of(rsl_rl.make_env(pipeline, 20, seed=0))
    if rank == 0:
        runner.save(folder / "model.pt")
        later.load(folder / "model.pt")
    later.learn(1)
    own["later"] = later.env.stats
(folder / f"rank{rank}.pkl").write_bytes(pickle.dumps(found))
torch.distributed.destroy_process_group()
