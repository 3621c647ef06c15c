"""Writes the first spec for an env, for `envspec init`. It opens the env, so the spec has its real names."""

from envspec.starter.writing import write_starter

__all__ = ["write_starter"]
