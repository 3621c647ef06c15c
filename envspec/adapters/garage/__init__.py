"""Gives a pipeline's tasks to garage's samplers, its meta-learners and its `MetaEvaluator`.

`TaskSampler` is the entry point. It returns `EnvUpdate`s, each of which makes an `Environment` or moves one to another
task. garage pickles these objects into its snapshots, so their classes must keep their modules and names, and the
attributes that are pickled must keep theirs.
"""

from envspec.errors import EnvspecError

try:
    import akro  # noqa: F401
    import garage.experiment
    import garage.sampler  # noqa: F401
except ImportError as error:
    raise EnvspecError(
        f"this needs garage 2021.3.0, which envspec does not install ({error}); "
        "tests/garage/run.sh in envspec's repository shows an install that works"
    ) from error

from envspec.adapters.garage.env import Environment, Worker
from envspec.adapters.garage.sampler import EnvUpdate, TaskSampler

__all__ = ["EnvUpdate", "Environment", "TaskSampler", "Worker"]
