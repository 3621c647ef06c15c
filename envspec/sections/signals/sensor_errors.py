"""The keys that a measurement shares with an observation term."""

from typing import Annotated

from envspec.spec.distributions import MAX_DELAY, Delay, Draw
from envspec.spec.fields import Model, doc
from envspec.spec.settings import SettingType


class SensorErrors(Model):
    """What goes wrong with a sensor's values. A variant may change these."""

    noise: Annotated[Draw | None, SettingType("noise", per="step", is_noise=True, each_slot=True)] = doc(
        "Added to each value, drawn at each step."
    )
    bias: Annotated[Draw | None, SettingType("bias", each_slot=True)] = doc(
        "Added to each value, drawn for each episode."
    )
    delay: Annotated[Delay | None, SettingType("delay", least=0, most=MAX_DELAY, counts_steps=True)] = doc(
        "Steps of lag, drawn for each episode."
    )


def settings_of(model: type[SensorErrors]) -> list[SettingType]:
    """List the keys that are drawn. What each one does is in `stages/term_stages.py`."""
    return [note for field in model.model_fields.values() for note in field.metadata if isinstance(note, SettingType)]
