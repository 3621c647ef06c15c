"""Gets MJX ready before a kind that rests on it makes its first env."""

from envspec.compat.mjx import keep_models_local
from envspec.compat.versions import installed
from envspec.spec.diagnostics import Code, Mistake


def prepare_mjx() -> None:
    """Check that the versions of `mujoco` and `mujoco-mjx` fit together, and apply the patch that MJX needs."""
    engine = installed("mujoco")
    mjx = installed("mujoco-mjx")
    if engine and mjx and engine.split(".")[:2] != mjx.split(".")[:2]:
        hint = f"install one version of both: pip install mujoco=={engine} mujoco-mjx=={engine}"
        raise Mistake(Code.UNSUPPORTED, f"mujoco-mjx {mjx} cannot work with mujoco {engine}", hint, ("env", "kind"))
    import mujoco.mjx  # noqa: F401 - the patch is for the imported module

    keep_models_local()
