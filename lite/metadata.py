"""Gives envspec-lite the metadata of envspec, so that the versions of its libraries are written in one place."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class FromEnvspec(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        whole = tomllib.loads(Path(self.root, "../pyproject.toml").read_text(encoding="utf-8"))["project"]
        for key in ("license", "requires-python", "scripts"):
            metadata[key] = whole[key]
        wanted = self.config["libraries"]
        metadata["dependencies"] = [line for line in whole["dependencies"] if Requirement(line).name in wanted]
