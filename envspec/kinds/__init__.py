"""The kinds of env: each is described to the compiler, and reset or stepped for an engine."""

import importlib

from envspec.compat.mjx import without_warp_notice
from envspec.kinds.base import Recipe, Source


def open_source(recipe: Recipe) -> Source:
    """Make the env. Only the simulator of its own kind is imported."""
    with without_warp_notice():
        return importlib.import_module(f"envspec.kinds.{recipe.env.kind}").open_source(recipe)
