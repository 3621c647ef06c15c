"""Takes values from the channels, and computes the expressions over them, for NumPy and JAX alike."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envspec.arrays import flat, join
from envspec.expressions.evaluation import evaluate
from envspec.expressions.formulas import Formulas
from envspec.types import Array, Namespace


class Channel(NamedTuple):
    """One array that the simulation reads from the env after each reset and step.

    Attributes:
        origin: Where it is: "obs", "info", the result of a "function" or a "method", the lane's "model", or else the
            name of an array of MuJoCo's data.
        path: The keys that lead to it there. For a call, the first is the name of the function or the method.
        shape: Its shape in one lane.
        dtype: Its dtype as the env declares it.
        needs_forward_pass: Whether MuJoCo derives it. Not every reset ends with the forward pass that does so.
    """

    origin: str
    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    dtype: str
    needs_forward_pass: bool = False

    @property
    def model_field(self) -> str | None:
        """The field of the lane's own MuJoCo model that it is, such as "opt.gravity", if it is one."""
        return str(self.path[0]) if self.origin == "model" else None

    @property
    def size(self) -> int:
        """How many numbers it has in one lane."""
        return math.prod(self.shape)


class Feed(NamedTuple):
    """Some columns of a flattened channel, which go into an observation term, the mask or a metric."""

    channel: str
    columns: slice | np.ndarray


class BoundFormulas(NamedTuple):
    """Some expressions, with the raw values of each input. Each result becomes the channel of its name."""

    formulas: Formulas
    feeds: dict[str, tuple[Feed, ...]]

    @property
    def channels(self) -> set[str]:
        """The names of the channels that they read."""
        return {feed.channel for feeds in self.feeds.values() for feed in feeds}


Channels = dict[str, Array]
"""Arrays by their names, with the lanes first."""


def gather(xp: Namespace, feeds: tuple[Feed, ...], channels: Mapping[str, Array]) -> Array:
    """Collect the values of one source, as an array of (lanes, width)."""
    if len(feeds) == 1:
        return flat(channels[feeds[0].channel])[:, feeds[0].columns]
    return join(xp, [flat(channels[name])[:, columns] for name, columns in feeds])


def compute(xp: Namespace, bound: BoundFormulas, channels: Channels) -> Channels:
    """Compute a stage's formulas from the channels, among which are `time` and what each `previous` gives."""
    assert not bound.formulas.remembered  # only a control loop keeps a memory of its own
    inputs = {name: gather(xp, bound.feeds[name], channels) for name in bound.formulas.inputs}
    results, _ = evaluate(xp, bound.formulas, inputs, None, len(channels["time"]))
    return results
