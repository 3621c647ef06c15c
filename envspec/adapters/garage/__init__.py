"""Gives a pipeline's tasks to garage's samplers, its meta-learners and its `MetaEvaluator`.

`TaskSampler` is the entry point. It returns `EnvUpdate`s, each of which makes an `Environment` or moves one to another
task. garage pickles these objects into its snapshots, so their classes must keep their modules and names, and the
attributes that are pickled must keep theirs.
"""

# ruff: noqa: E402
from envspec.adapters import trainers

trainers.GARAGE.require_installed()

from envspec.adapters.garage.env import Environment, Worker
from envspec.adapters.garage.sampler import EnvUpdate, TaskSampler

__all__ = ["EnvUpdate", "Environment", "TaskSampler", "Worker"]
