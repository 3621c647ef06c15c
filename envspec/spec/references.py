"""Has moved to `envspec.sources.references`."""

from envspec.sources.references import FUNCTION, MaskSource, TermSource, UnknownSource, parse

__all__ = ["FUNCTION", "MaskSource", "TermSource", "UnknownSource", "parse"]
