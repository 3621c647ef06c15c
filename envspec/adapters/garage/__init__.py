"""garage: a pipeline's tasks for its samplers, its meta-learners and its `MetaEvaluator`."""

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
