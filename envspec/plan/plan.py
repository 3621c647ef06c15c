"""The plan: one variant of a spec, or training, with every name resolved to an index.

The compiler makes it, and an engine runs it. Most of a plan is fixed structure, which JAX compiles in. Its
`DrawParameters` are data, which the engines keep in their state: other values need no new compilation.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from envspec.layout.layout import Layout, summary_of
from envspec.plan.edits import Edit
from envspec.plan.values import DrawParameters
from envspec.stages.channels import BoundFormulas, Channel, Feed
from envspec.stages.curriculum import Curriculum
from envspec.stages.draws import Draws, DrawTable
from envspec.stages.observer import Observer
from envspec.stages.reward_shaping import RewardShaping
from envspec.stages.stage import Stage
from envspec.tracing.traces import Traces
from envspec.types import Array, ArrayTree

if TYPE_CHECKING:
    from gymnasium import Space

NO_LIMIT = 2**31 - 1
"""The time limit of an env that has none."""

TRAIN, EVAL, TASKS = range(3)
"""The streams of random numbers. One seed gives unrelated draws in each."""


class BoundMask(NamedTuple):
    """The values that make the action mask, head after head.

    `on_illegal` is "error", "terminate" or "allow", and so is `on_empty`, for a mask without a legal action.
    """

    feeds: tuple[Feed, ...]
    on_illegal: str
    on_empty: str


class BoundMetric(NamedTuple):
    """Where one metric comes from. Its `feed` is the single value that is sampled.

    Attributes:
        reduce: "max", "last", "sum" or "mean": how an episode's samples combine.
        sampled_channels: What the simulation must record after each env step for it. If that is nothing, the metric
            has one sample for each policy step.
        share: What each sample is multiplied by in a sum.
    """

    feed: Feed
    reduce: str
    sampled_channels: tuple[str, ...] = ()
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class BoundTasks:
    """The fixed tasks of a spec. Their ids count the training tasks first, and then the test tasks.

    Attributes:
        episodes: The number of episodes in a trial, for which a lane keeps its task.
        quantiles: For each task and each column of an episode's draws, the uniform number that the task fixes. It is
            negative in the columns that are not drawn per task.
        objects: With `tasks.from`, what the env's `set_task` gets for each task.
    """

    train: int
    test: int
    episodes: int
    quantiles: np.ndarray
    objects: list[object] | None

    def split(self, name: str) -> range:
        """Return the ids of the tasks of "train" or of "test"."""
        return range(self.train) if name == "train" else range(self.train, self.train + self.test)


@dataclass(frozen=True, eq=False)
class Wiring:
    """How an env's values reach the layout. It is the same for all the variants that use one env.

    Attributes:
        channels: What the simulation must read, by name.
        feeds: The raw values of each observation term, by the names of its group and of itself.
        observation_space: The space of one lane's observation, as the policy gets it.
        action_space: The space of one lane's action, as the policy gives it.
        zero_action: Zeros in the form of one lane's action.
        signals: Computes the signals that the terms read, if they read any.
        stage_channels: The channels that the stages compute rewards, terminations and metrics from.
        recorded_channels: Those that a bare model must record after each physics step.
    """

    layout: Layout
    channels: dict[str, Channel]
    feeds: dict[tuple[str, str], tuple[Feed, ...]]
    mask: BoundMask | None
    metrics: dict[str, BoundMetric]
    observation_space: Space[object]
    action_space: Space[object]
    zero_action: ArrayTree
    signals: BoundFormulas | None = None
    stage_channels: frozenset[str] = frozenset()
    recorded_channels: tuple[str, ...] = ()

    @cached_property
    def sampled_channels(self) -> tuple[str, ...]:
        """The channels that the simulation must record after each env step, with "reward" if there are any."""
        return tuple(sorted({name for metric in self.metrics.values() for name in metric.sampled_channels}))

    @cached_property
    def observed_channels(self) -> set[str]:
        """The names of the channels that some observation term reads, by itself or through a signal."""
        direct = {feed.channel for feeds in self.feeds.values() for feed in feeds}
        return direct | self.signals.channels if self.signals else direct

    @cached_property
    def amplified_groups(self) -> tuple[str, ...]:
        """The groups in which a `scale` could take a finite value beyond what its dtype holds."""
        names = []
        for group in self.layout.groups:
            if any(abs(scale) > 1 for term in group.terms for scale in term.scale or ()):
                names.append(group.name)
        return tuple(names)

    @cached_property
    def observed_params(self) -> dict[str, str]:
        """The randomize terms that are read through `param.TERM`, by the names of those channels."""
        own = sorted((self.observed_channels | self.stage_channels) - self.channels.keys())
        return {name: name.removeprefix("param.") for name in own if name.startswith("param.")}


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that an engine needs to run one variant, besides the env itself.

    Attributes:
        name: The variant's name, or "train".
        stream: `TRAIN` or `EVAL`: the stream that the draws come from.
        updates_stats: Whether the observations go into the normalization statistics, or those are frozen.
        values: The distributions' parameters and the limits, as they are at the start.
        episode_draws: The addresses of what is drawn once for each episode.
        step_draws: The addresses of what is drawn at each step.
        per_lane: Which of an episode's columns are drawn only once for each lane, or None if none are.
        params: The columns of each randomize term among an episode's draws, also of the terms that are off.
        param_labels: The element that each of those columns belongs to.
        nominal: The values that each field of the `edits` has without any draw.
        pushed_bodies: The indices of the bodies that get a "force", and of those that get a "velocity", if any do.
        stages: What the sections do while episodes run, by their keys, in order.
        on_nan: "terminate" or "error".
        curriculum: What narrows the draws. Only training has it.
        curriculum_paths: The paths of the spec's curriculum, also in a variant.
        can_overflow: Whether the simulation reports overflows of its buffers, as Warp's does.
    """

    name: str
    stream: int
    updates_stats: bool
    wiring: Wiring
    values: DrawParameters
    episode_draws: DrawTable
    step_draws: DrawTable
    per_lane: np.ndarray | None
    params: dict[str, slice | np.ndarray]
    param_labels: dict[str, list[str]]
    edits: tuple[Edit, ...]
    nominal: dict[str, np.ndarray]
    pushed_bodies: dict[str, list[int]]
    stages: dict[str, Stage[Any]]
    observer: Observer
    tasks: BoundTasks | None
    rewards: RewardShaping
    action_repeat: int
    on_nan: str
    curriculum: Curriculum | None = None
    curriculum_paths: tuple[str, ...] = ()
    can_overflow: bool = False

    @cached_property
    def layout(self) -> Layout:
        """What the policy sees and does."""
        return self.wiring.layout

    @cached_property
    def trial(self) -> int:
        """How many episodes a lane spends on one task."""
        return self.tasks.episodes if self.tasks else 1

    @cached_property
    def stages_before_step(self) -> dict[str, Stage[Any]]:
        """Those of the `stages` that shape the control."""
        return {key: stage for key, stage in self.stages.items() if type(stage).before_step is not Stage.before_step}

    @cached_property
    def traces(self) -> Traces:
        """What speeds up the plan's steps on NumPy."""
        return Traces()

    def draws(self, episode: Array, step: Array) -> Draws:
        """Let the stages look up, by address, the columns that were drawn for some episodes and for their step."""
        return Draws(self.episode_draws, episode, self.step_draws, step)


def env_repr(name: str, plan: Plan, lanes: int) -> str:
    """Describe an env that runs a plan, as in "<JaxEnv for training, 64 lanes: policy (4,) -> box action (1,)>"."""
    purpose = "training" if plan.stream == TRAIN else f"the variant {plan.name}"
    return f"<{name} for {purpose}, {lanes:,} lane{'s' * (lanes != 1)}: {summary_of(plan.layout)}>"


def params_of(plan: Plan, columns: Array) -> dict[str, Array]:
    """Pick out each randomize term's draws, of shape (lanes, width), as users get them in `params`."""
    return {name: columns[:, own] for name, own in plan.params.items()}
