"""What envspec adds to an SB3 model's file, and where a model's statistics are to be found."""

import weakref
from typing import NamedTuple

from stable_baselines3.common.base_class import BaseAlgorithm

from envspec.storage import Checkpoint


class Source(NamedTuple):
    """Where some weights come from.

    Attributes:
        name: What messages call it.
        checkpoint: envspec's record of them, or None if it had no part in saving them.
    """

    name: str
    checkpoint: Checkpoint | None

    @property
    def steps_taken(self) -> int:
        """The steps that their env had taken, over all the runs that it resumed."""
        return self.checkpoint.options.get("steps_taken", 0) if self.checkpoint else 0


LOADED: weakref.WeakKeyDictionary[BaseAlgorithm, Source] = weakref.WeakKeyDictionary()
"""The file that each model was loaded from. A model without an env has its statistics only there."""
