"""The keys of a section whose values are distributions."""

from dataclasses import dataclass
from typing import Literal

from envspec.spec.nodes import Address


@dataclass(frozen=True)
class SettingType:
    """One key of a section whose value is a distribution, such as a sensor's `noise`.

    Attributes:
        per: How often a new value is drawn.
        neutral: The value that changes nothing, which is drawn while the setting is off. It is None where that is the
            env's own value, which only the env can tell.
        is_timing: Whether it only says when or how something happens, as a push's `every` and a start's `rest` do.
            It then stays on when the thing itself is turned off.
        is_noise: Whether users mean it to vary, so that a plain number is probably a mistake.
        is_chance: Whether it is the probability of an event. Its stage then gets that probability plus a uniform
            number, and the event happens where the sum reaches one.
        each_slot: Whether each slot of an observation term or of the action has a draw of its own.
        counts_steps: Whether it is a whole number of steps.
        is_size: Whether its one number says how large something is, as the largest angle of a rotation does. A
            curriculum then grows it from its neutral value, and training has all the smaller ones too.
    """

    key: str
    per: Literal["episode", "step"] = "episode"
    neutral: float | None = 0.0
    is_timing: bool = False
    is_noise: bool = False
    is_chance: bool = False
    each_slot: bool = False
    least: float = float("-inf")
    most: float = float("inf")
    counts_steps: bool = False
    is_size: bool = False

    def at(self, owner: Address) -> Address:
        """Make the address of one such setting, within a section or one of its terms."""
        return (*owner, self.key)
