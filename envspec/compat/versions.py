"""Recognizes errors that come from library versions which do not work together, and names versions that do.

The advice becomes the hint of the diagnostic for an env that fails to be made or stepped.
"""

import traceback
from importlib import metadata
from pathlib import Path

from envspec.libraries import missing_library

_BRAX_BACKENDS = "use `backend: mjx`, or install jax==0.9.2"


def installed(package: str) -> str | None:
    """Look up the version of a package by its name on PyPI, without importing it. None if it is not installed."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def version_advice(error: Exception) -> str | None:
    """Give the cause and the fix of an env's error, if it is a known incompatibility."""
    missing = missing_library(error)
    if missing:
        return str(missing)
    if "Unsupported backend" in str(error):
        return "a spec's default is mjx; name one that this env has in `env.kwargs.backend`, such as generalized"
    if isinstance(error, TypeError) and "a_min" in str(error):
        return f"Brax's fluid code fails on jax 0.10 and later (this is {installed('jax')}): {_BRAX_BACKENDS}"
    if isinstance(error, AttributeError) and "'Mj" in str(error) and _was_raised_in(error, "dm_control"):
        return (
            f"dm_control {installed('dm_control')} is made for another version of mujoco than {installed('mujoco')}; "
            "pip install --upgrade dm_control"
        )
    # It looks for a NumPy integer in a tuple of MuJoCo's enums, which do not equal one.
    if isinstance(error, AssertionError) and _was_raised_in(error, "gymnasium_robotics", "joint_type in"):
        return (
            f"gymnasium-robotics {installed('gymnasium-robotics')} checks a joint's type with an `assert` that is "
            f"false for every model on mujoco {installed('mujoco')}, and nothing is wrong with the env; "
            "turn assertions off with the environment variable PYTHONOPTIMIZE=1, or with `python -O`"
        )
    return None


def _was_raised_in(error: Exception, package: str, code: str = "") -> bool:
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return any(package in Path(frame.filename).parts and code in (frame.line or "") for frame in frames)
