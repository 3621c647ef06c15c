"""The build backend of the repository's root. It is hatchling's, with one setting more.

pre-commit always runs `pip install .` at the root, and a hook can only add arguments to that. So the hook adds
`--config-settings=lite=true`, for which this builds envspec-lite in the place of envspec.
"""

from contextlib import chdir
from typing import Any

from hatchling import build
from hatchling.build import build_editable as build_editable
from hatchling.build import build_sdist as build_sdist
from hatchling.build import get_requires_for_build_editable as get_requires_for_build_editable


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    is_lite = (config_settings or {}).get("lite") == "true"
    with chdir("lite" if is_lite else "."):
        return build.build_wheel(wheel_directory, config_settings, metadata_directory)
