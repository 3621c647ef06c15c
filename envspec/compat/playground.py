"""Holds every use of MuJoCo Playground's private names, so that a new version can break only this module."""

from collections.abc import Mapping
from typing import Any

from envspec.compat.private import private


def registered_envs() -> list[str]:
    """Return the names of the envs in Playground's registry, with those that were registered after its import."""
    from mujoco_playground import registry

    suites = (registry.dm_control_suite, registry.locomotion, registry.manipulation)
    return [name for suite in suites for name in private(suite, "_envs", "playground")]


def config_of(env: object) -> Mapping[str, Any]:
    """Read the config of one of Playground's envs. It is empty for an env of another library."""
    return getattr(env, "_config", {})
