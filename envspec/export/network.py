"""What the export needs of a trainer. Each trainer's module gives it from `network(path, checkpoint)`."""

from collections.abc import Callable
from typing import NamedTuple

from envspec.export.graph import Graph


class NetworkInputs(NamedTuple):
    """The tensors that a network gets. Each has a flat row of float32 for each lane."""

    groups: dict[str, str]  # the normalized observations
    mask: str | None  # None if the spec has none
    carry: str | None  # the recurrent state, which is zeros at an episode's start; or None if there is none


class Network(NamedTuple):
    """A trained, deterministic policy that reads some groups.

    `add_to` adds it to a graph, and returns the action and then the next carry if there is one, as flat rows of
    float32.
    """

    groups: list[str]
    add_to: Callable[[Graph, NetworkInputs], list[str]]
    carry_width: int = 0
