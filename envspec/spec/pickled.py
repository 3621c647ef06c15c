"""Finds the models that pickles of the first release name in `spec.models`, and that live elsewhere now.

RLlib's and garage's checkpoints hold a pickled `Pipeline`, and with it the validated spec.
"""

import importlib

_HOMES = {
    "ActionCorruption": "envspec.sections.actions.model",
    "Mask": "envspec.sections.actions.model",
    "Corruption": "envspec.sections.observations.model",
    "History": "envspec.sections.observations.model",
    "Normalize": "envspec.sections.observations.model",
    "Term": "envspec.sections.observations.model",
    "NormalizeRewards": "envspec.sections.rewards.model",
    "Keyframe": "envspec.spec.calibration",
}


def moved_model(name: str) -> type:
    """Serve as the `__getattr__` of `spec.models`.

    Args:
        name: A name that the module does not have.

    Returns:
        The model of that name.

    Raises:
        AttributeError: If no release had one.
    """
    if name not in _HOMES:
        raise AttributeError(f"module 'envspec.spec.models' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
