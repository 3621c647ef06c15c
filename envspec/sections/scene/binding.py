"""Judges the model that a scene has made."""

from envspec.sections.base.binding import BoundSection


class BoundScene(BoundSection):
    """The scene is in the model already, so it adds nothing to a plan."""
