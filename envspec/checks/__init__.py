"""`envspec check`: small named checks that run the real env."""

from envspec.checks.suite import check

__all__ = ["check"]
