"""Resolves a `scale` or an `offset`, of an observation term or of the actions, to one number for each slot."""

import numpy as np

from envspec.compiler.selection import select
from envspec.kinds.base import Source
from envspec.physics.elements import owners
from envspec.plan.layout import as_float32
from envspec.spec.calibration import Keyframe, SlotNumbers
from envspec.spec.diagnostics import Code, Mistake


def number_for_each_slot(given: SlotNumbers | np.ndarray, width: int, key: str) -> np.ndarray:
    """Spread what the spec gives over the slots.

    Args:
        given: One number, or a list of them.
        width: The number of slots.
        key: The key of the spec that gave it, for diagnostics.

    Returns:
        A number for each slot.

    Raises:
        Mistake: If a list has another length.
    """
    if np.ndim(given) and np.size(given) != width:
        message = f"the list has {np.size(given)} numbers, for {width} values"
        raise Mistake(Code.WRONG_SHAPE, message, f"give {width}, or a single number", (key,))
    return np.broadcast_to(np.asarray(given, float), width)


def for_layout(numbers: np.ndarray, neutral: float) -> tuple[float, ...] | None:
    """Round the slots' numbers to float32, which is what runs. A keyframe then gives one fingerprint on every engine.

    Args:
        numbers: A number for each slot.
        neutral: The number that changes nothing.

    Returns:
        The rounded numbers, or None if all are neutral.
    """
    return None if np.all(numbers == neutral) else tuple(map(as_float32, numbers))


def keyframe_index(source: Source, keyframe: Keyframe) -> int:
    """Find the keyframe that an `offset` names.

    Args:
        source: The env.
        keyframe: The value of the `offset`.

    Returns:
        The keyframe's index in the env's model.

    Raises:
        Mistake: If the env has no model, or the model has no such keyframe.
    """
    try:
        model = source.require_simulator("a keyframe").model
        return select(owners(model, "key")._replace(noun="keyframe"), [keyframe.keyframe])[0]
    except Mistake as mistake:
        raise mistake.at("offset", "keyframe") from None
