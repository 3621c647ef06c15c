"""The names of axes, which randomize terms and pushes both take."""

from collections.abc import Sequence

from envspec.errors import listing
from envspec.spec.diagnostics import Code, Mistake

XYZ = ("x", "y", "z")
SPATIAL_AXES = (*XYZ, "roll", "pitch", "yaw")
"""The three linear and the three angular axes, in the order of a MuJoCo wrench."""


def check_axes(axes: Sequence[str | int], known: Sequence[str | int]) -> None:
    """Check the value of a term's `axes`.

    Args:
        axes: What the spec gives.
        known: The axes that the term can have.

    Raises:
        Mistake: At the first axis that is not known.
    """
    for index, axis in enumerate(axes):
        if axis not in known:
            raise Mistake(Code.UNKNOWN_NAME, f"there is no axis {axis!r}", f"use {listing(known)}", ("axes", index))
