"""What the export needs of a trainer. Each trainer's module gives it from `network(path, checkpoint)`."""

from collections.abc import Callable
from typing import NamedTuple

from envspec.export.graph import Graph


class NetworkInputs(NamedTuple):
    """The tensors that a network gets. Each has a flat row of float32 for each lane.

    Attributes:
        groups: The normalized observations, by their groups' names.
        mask: The legal actions, or None if the spec has no mask.
        carry: The recurrent state, which is zeros at an episode's start; or None if there is none.
    """

    groups: dict[str, str]
    mask: str | None
    carry: str | None


class Network(NamedTuple):
    """A trained, deterministic policy.

    Attributes:
        groups: The names of the groups that it reads.
        add_to: Adds it to a graph. It returns the action, and then the next carry if there is one, as flat rows of
            float32.
        carry_width: The number of values in the carry.
    """

    groups: list[str]
    add_to: Callable[[Graph, NetworkInputs], list[str]]
    carry_width: int = 0
