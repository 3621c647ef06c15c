"""Makes the `log` in a step's extras. The runner averages each of its keys over an iteration."""

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from envspec.adapters.learner import LENGTH, RETURN
from envspec.episodes.record import StepRecord
from envspec.stats.training_progress import log_entries
from envspec.types import Array


class Logged(NamedTuple):
    """What is logged of one step, as arrays whose shapes do not depend on which episodes have ended.

    Attributes:
        of_step: Numbers that are logged in every step.
        of_episodes: A number for each lane, which is logged where its episode `counts`.
        errors: The faults so far, which are logged together with episodes.
    """

    of_step: dict[str, Array]
    of_episodes: dict[str, Array]
    errors: dict[str, Array]
    counts: Array

    @classmethod
    def of(cls, record: StepRecord, errors: Mapping[str, Array], levels: Mapping[str, tuple[Any, Any]]) -> "Logged":
        """Pick it from a step's record, on either engine."""
        of_step = log_entries(levels)
        for name, values in (record.env_metrics or {}).items():
            if name not in record.metrics and getattr(values, "ndim", None) == 1:
                of_step[name] = values.mean()
        of_episodes = {RETURN: record.episode_return, LENGTH: record.episode_length, **record.metrics}
        totals = {f"errors/{name}": counts.sum() for name, counts in errors.items()}
        return cls(of_step, of_episodes, totals, record.counts)

    def entries(self) -> dict[str, torch.Tensor]:
        """Make the log from NumPy's arrays. An episode's values come only in its last step."""
        entries = dict(self.of_step)
        if self.counts.any():
            entries |= {name: values[self.counts] for name, values in self.of_episodes.items()}
            entries |= self.errors
        return {name: torch.from_numpy(np.array(values, np.float32)) for name, values in entries.items()}


class LateLog(UserDict[str, torch.Tensor], dict[str, torch.Tensor]):  # type: ignore[misc]
    """A log that is fetched from the device when it is first read. The runner does that after an iteration's steps."""

    @classmethod
    def of(cls, fetch: Callable[[], Logged]) -> "LateLog":
        """Make one, without waiting for the device."""
        log = cls()
        vars(log)["_fetch"] = fetch
        del log.data
        return log

    def __getattr__(self, name: str) -> Any:
        if name != "data" or "_fetch" not in vars(self):
            raise AttributeError(name)
        self.data = vars(self).pop("_fetch")().entries()
        return self.data

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.data,)

    def __copy__(self) -> "LateLog":
        return LateLog(self.data)
