"""`kind: mujoco`: a bare MuJoCo model, whose reward and terminations the spec defines.

`model` loads it. The backend `native` runs it on `mujoco.batch`, and never imports JAX. The backends `mjx` and `warp`
make a small JAX env of it, which then runs as Brax's and Playground's do.
"""

from envspec.kinds.base import OpenedEnv
from envspec.kinds.recipe import Recipe


def open_on_mjx(recipe: Recipe) -> OpenedEnv:
    """Load a model for the backend `mjx` or `warp`, which must be set up before MJX is imported."""
    from envspec.kinds.jax_env.mjx_setup import prepare_mjx

    prepare_mjx()
    if recipe.env.backend == "warp":
        from envspec.kinds.mujoco.warp import OpenedWarpModel

        return OpenedWarpModel(recipe)
    from envspec.kinds.mujoco.mjx import OpenedMjxModel

    return OpenedMjxModel(recipe)
