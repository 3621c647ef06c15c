"""What `envspec train` needs of a trainer. The `learner` in a trainer's row names the module that gives it.

A learner runs the trainer's own PPO and reports after each update. When to save and when to stop is not its concern.
"""

import inspect
import os
import statistics
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from envspec.pipeline import Pipeline, program_of
from envspec.spec.nodes import KeyPath

Settings = dict[str, Any]
"""A trainer's settings as plain data, under the trainer's own names."""

RETURN = "raw_return"
LENGTH = "episode_length"
"""The names of an episode's return and of its length, beside those of the spec's metrics."""

_RECENT = 100
_SECONDS_AHEAD = 2 / 3


class Setup(NamedTuple):
    """How to train. `num_envs` is this rank's, and `checkpoint` is the file to go on from, if any."""

    num_envs: int
    seed: int
    settings: Settings
    checkpoint: Path | None


class Update(NamedTuple):
    """What a learner reports when it has updated its policy.

    Attributes:
        steps: The run's steps so far, of all lanes and ranks.
        episodes: The means over the latest episodes of the return, the length and each of the `metric_names`.
        others: The trainer's losses, the levels and whatever else belongs in the log, by their names there.
        is_to_be_saved: Whether the trainer's own settings ask for a checkpoint now.
    """

    steps: int
    episodes: Mapping[str, float]
    others: Mapping[str, float]
    is_to_be_saved: bool = False


class Learner(ABC):
    """One trainer's PPO on one spec. It is made from the pipeline and a `Setup`.

    Attributes:
        reserved: The trainer's settings that `train` gives itself, each with what to do instead.
        device: Where the networks are: "cpu", or the name of a GPU.
        steps_per_update: The steps of all lanes and ranks between two updates of the policy.
    """

    reserved: ClassVar[Mapping[str, str]]
    device: str
    steps_per_update: int

    @abstractmethod
    def __init__(self, pipeline: Pipeline, setup: Setup) -> None: ...

    @staticmethod
    @abstractmethod
    def default_lanes(pipeline: Pipeline) -> int:
        """Choose the number of lanes, for this spec and this machine."""

    @staticmethod
    @abstractmethod
    def default_settings(pipeline: Pipeline, num_envs: int) -> Settings:
        """Give the settings that `--config` is merged over."""

    @staticmethod
    @abstractmethod
    def keys_at(path: KeyPath, given: Settings) -> Mapping[str, object] | None:
        """Give the keys that the mapping `given` may have at a place in the settings, with the trainer's defaults.

        None means that the trainer takes any keys there.
        """

    @abstractmethod
    def learn(self, steps_left: int | None, report: Callable[[Update], None]) -> None:
        """Learn until `report` raises. If it will at a known step, `steps_left` says how far off that is."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """From within `report`, write all that a run needs to go on, whole or not at all."""

    def on_any_rank(self, is_true: bool) -> bool:
        """From within `report`, tell whether something is true in any of the processes. All of them must ask."""
        return is_true


class RecentEpisodes:
    """The values of the episodes that have ended last."""

    def __init__(self) -> None:
        self._values: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT))

    def add(self, name: str, values: Iterable[float]) -> None:
        self._values[name].extend(values)

    def means(self) -> dict[str, float]:
        return {name: statistics.fmean(values) for name, values in self._values.items()}


def parameters_of(function: Callable[..., object]) -> dict[str, object] | None:
    """Give a function's or a class's public parameters with their defaults, or None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    return {each.name: each.default for each in parameters if not each.name.startswith("_")}


def metric_names(pipeline: Pipeline) -> tuple[str, ...]:
    """Name what the env sums up for each episode: the spec's metrics, and any reward terms and endings."""
    program = program_of(pipeline)
    return tuple(program.plan(program.training).wiring.metrics)


def default_discount(pipeline: Pipeline) -> float:
    """Look ahead for about a stride of a robot, whatever its control rate, but not past the middle of an episode."""
    steps_ahead = 100.0
    period_us = pipeline.layout.period_us
    if period_us:
        steps_ahead = min(max(_SECONDS_AHEAD * 1e6 / period_us, 33), 200)
    program = program_of(pipeline)
    half_an_episode = int(program.plan(program.training).values.time_limit) / 2
    return round(1 - 1 / min(steps_ahead, max(half_an_episode, 10)), 3)


def rank_count() -> int:
    """Count the processes that torchrun has started, on all machines."""
    return int(os.getenv("WORLD_SIZE", "1"))


def is_first_rank() -> bool:
    """Tell whether this is the process that writes and prints for all."""
    return rank_count() == 1 or os.getenv("RANK", "0") == "0"
