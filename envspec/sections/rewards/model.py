"""The keys of `rewards`."""

from typing import Annotated

from pydantic import BeforeValidator

from envspec.sections.base.model import Section
from envspec.spec.fields import Bounds, Fraction, Model, Number, Positive, doc, switch


class NormalizeRewards(Model):
    """Division by the running deviation of the discounted return. `true` takes the defaults."""

    gamma: Fraction = doc("The discount.", 0.99)
    clip: Positive = doc("Clip the result to this size.", 10.0)


class Rewards(Model):
    """For training only. Reported returns are always raw."""

    clip: Bounds | None = doc("Clip the reward to [low, high], before normalization.")
    scale: Number = doc("Multiplies the reward, after normalization.", 1.0)
    normalize: Annotated[
        NormalizeRewards | None, BeforeValidator(switch, json_schema_input_type=bool | NormalizeRewards)
    ] = doc("Normalize the reward.")


class RewardsSection(Section[None]):
    """Declares `rewards`."""

    key = "rewards"
    binding = "envspec.sections.rewards.binding:BoundRewards"
