"""Combinations of libraries that cannot work, and the versions which do."""

import traceback
from importlib import metadata

_BRAX_BACKENDS = "use `backend: mjx`, or install mujoco==3.17.0, mujoco-mjx==3.17.0 and jax==0.9.2"


def installed(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def version_advice(error: Exception) -> str | None:
    if "geom_solmix" in str(error) or "geom_solmix" in _last_lines(error):
        return f"Brax's own backends fail on mujoco 4.1 and later (this is {installed('mujoco')}): {_BRAX_BACKENDS}"
    if "Unsupported backend" in str(error):
        return "a spec's default is mjx; name one that this env has in `env.kwargs.backend`, such as generalized"
    if isinstance(error, TypeError) and "a_min" in str(error):
        return f"Brax's fluid code fails on jax 0.10 and later (this is {installed('jax')}): {_BRAX_BACKENDS}"
    return None


def _last_lines(error: Exception) -> str:
    return "".join(frame.line or "" for frame in traceback.extract_tb(error.__traceback__)[-2:])
