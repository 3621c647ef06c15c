"""The version of envspec. The build reads it from here."""

__version__ = "0.3.0"
