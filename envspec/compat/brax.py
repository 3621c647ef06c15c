"""Brax's private names, and the patches that it needs on newer versions of JAX."""

from envspec.compat.private import private


def registered_envs() -> list[str]:
    """Return the names of the envs in Brax's registry."""
    from brax import envs

    return list(private(envs, "_envs", "brax"))


def backend_of(env: object) -> str | None:
    """Return the name of the physics backend of one of Brax's `PipelineEnv`s, or None for any other env."""
    return vars(env).get("_backend")
