"""What rsl_rl's interface lacks: ranks without GPUs, and a way for an env to know which runner is calling it.

Only the call stack shows every runner. An extension of the stock class would miss a subclass with a `learn` of its
own, and could not see through a wrapper, so those would train unchecked or save no statistics.
"""

import inspect
import os
import traceback

import torch
from rsl_rl.runners import OnPolicyRunner

PACKAGE = "rsl-rl-lib"


class RunnerOnCpus(OnPolicyRunner):
    """A rank of torchrun's that talks over Gloo. The stock runner insists on NCCL, and on a GPU for each rank."""

    def _configure_multi_gpu(self) -> None:
        torch.distributed.init_process_group("gloo")
        self.is_distributed = True
        self.gpu_world_size = torch.distributed.get_world_size()
        self.gpu_global_rank = torch.distributed.get_rank()
        self.gpu_local_rank = int(os.getenv("LOCAL_RANK", "0"))
        self.cfg["multi_gpu"] = {
            "global_rank": self.gpu_global_rank,
            "local_rank": self.gpu_local_rank,
            "world_size": self.gpu_world_size,
        }


def runner_being_made(env: object) -> OnPolicyRunner | None:
    """Find the runner that is asking an env for its observations in its `__init__`. It has no algorithm yet."""
    return _calling_runner("__init__", env)


def runner_starting_to_learn(env: object) -> OnPolicyRunner | None:
    """Find the runner that is asking an env for its observations at the start of its `learn`."""
    return _calling_runner("learn", env)


def _calling_runner(method: str, env: object) -> OnPolicyRunner | None:
    # rsl_rl's VecEnv has no `unwrapped`, so a wrapper is also known by passing the call on.
    askers: list[object] = [env]
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "get_observations":
            askers.append(frame.f_locals.get("self"))
        elif frame.f_code.co_name == method:
            runner = frame.f_locals.get("self")
            outer = getattr(runner, "env", None)
            inner = getattr(outer, "unwrapped", outer)
            if isinstance(runner, OnPolicyRunner) and any(inner is asker for asker in askers):
                return runner
    return None
