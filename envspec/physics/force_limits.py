"""Has moved to `actuators`."""

from envspec.physics.actuators import OTHER_LIMITS, saturating_limits

__all__ = ["OTHER_LIMITS", "saturating_limits"]
