"""One variant, or training, with every name resolved to an index."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from envspec.plan.layout import GroupLayout, Layout, in_reading_order
from envspec.spec.nodes import Address

Array = Any
"""A NumPy or JAX array. Unless a comment says otherwise, its first axis is the lanes."""

NO_LIMIT = 2**31 - 1


class Sampler(NamedTuple):
    """Any mix of distributions as one inverse CDF, with an entry for each column.

    A uniform draw is stretched to [start, start + span], then bent by whichever of the optional parts claims the
    column. A part that no column uses is None, and costs nothing.
    """

    start: Array
    span: Array
    low: Array
    high: Array
    normal: tuple[Array, Array, Array] | None  # which columns; mean; standard deviation
    log: Array | None
    whole: Array | None
    choice: tuple[Array, Array] | None  # which columns; the values that whole numbers index


class Values(NamedTuple):
    """The numbers in which the variants of one family differ. Passed as data, they share one compilation."""

    episode: Sampler
    step: Sampler
    enabled: Array  # for each edit
    length: Array
    first_task: Array
    task_count: Array


@dataclass(frozen=True, eq=False)
class DrawTable:
    """Everything that is drawn at one rate, side by side."""

    columns: dict[Address, slice]
    salts: np.ndarray  # for each column, a hash of its address

    def split(self, draws: Array) -> dict[Address, Array]:
        return {address: draws[:, columns] for address, columns in self.columns.items()}


@dataclass(frozen=True, eq=False)
class Edit:
    """A randomize term, bound to the cells of one field."""

    name: str
    target: str
    field: str
    operation: str
    cells: np.ndarray  # flat indices into the field
    labels: tuple[str, ...]
    shared: bool
    sign: int = 1
    scales_inertia: bool = False

    @property
    def width(self) -> int:
        return 1 if self.shared else len(self.cells)


@dataclass(frozen=True, eq=False)
class BoundPush:
    name: str
    kind: str  # force or velocity
    bodies: tuple[int, ...]
    axes: tuple[int, ...]
    random_direction: bool


class Channel(NamedTuple):
    """One array that is read from the env after each reset and step."""

    origin: Literal["obs", "info", "function", "method", "qpos", "qvel", "sensordata"]
    path: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Feed(NamedTuple):
    """Some of a channel's values, or of the engine's own: action, reward, done, time, param.TERM."""

    channel: str
    columns: slice | np.ndarray


class BoundMask(NamedTuple):
    feeds: tuple[Feed, ...]
    on_illegal: str
    on_empty: str


class BoundMetric(NamedTuple):
    feed: Feed
    reduce: str


@dataclass(frozen=True, eq=False)
class BoundTasks:
    """Tasks are numbered: the training tasks first, then the test tasks."""

    train: int
    test: int
    episodes: int
    quantiles: np.ndarray  # for each task and each column of the episode's draws; negative where not per task
    objects: list[Any] | None  # for the env's own set_task

    def split(self, name: str) -> range:
        return range(self.train) if name == "train" else range(self.train, self.train + self.test)


class Rewards(NamedTuple):
    scale: float = 1.0
    normalize: tuple[float, float] | None = None  # gamma, clip


@dataclass(frozen=True, eq=False)
class Wiring:
    """How the env's values reach the layout. Equal for all the variants of one env."""

    layout: Layout
    channels: dict[str, Channel]
    feeds: dict[tuple[str, str], tuple[Feed, ...]]  # by group and term
    limits: dict[str, tuple[np.ndarray, np.ndarray]]  # that noise must respect, in groups that keep their bounds
    mask: BoundMask | None
    metrics: dict[str, BoundMetric]
    observation_space: Any  # Gymnasium spaces, as the policy meets them
    action_space: Any
    blank_action: Any  # zeros in the form of one action

    @cached_property
    def groups(self) -> tuple[GroupLayout, ...]:
        return in_reading_order(self.layout)

    @cached_property
    def reads(self) -> set[str]:
        return {feed.channel for feeds in self.feeds.values() for feed in feeds}

    @cached_property
    def params_read(self) -> dict[str, str]:
        own = sorted(self.reads - self.channels.keys())
        return {name: name.removeprefix("param.") for name in own if name.startswith("param.")}


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    training: bool
    wiring: Wiring
    values: Values
    episode_draws: DrawTable
    step_draws: DrawTable
    per_lane: np.ndarray | None  # which of the episode's draws are `per: env`
    params: tuple[str, ...]  # every randomize term, also those that are off
    edits: tuple[Edit, ...]
    pushes: tuple[BoundPush, ...]
    delays: dict[Address, int]  # the longest that can be drawn
    tasks: BoundTasks | None
    rewards: Rewards
    action_repeat: int
    on_nan: str

    @cached_property
    def layout(self) -> Layout:
        return self.wiring.layout

    @cached_property
    def trial(self) -> int:
        """How many episodes a lane spends on one task."""
        return self.tasks.episodes if self.tasks else 1

    def pushed_bodies(self, kind: str) -> list[int]:
        return sorted({body for push in self.pushes if push.kind == kind for body in push.bodies})
