"""A scene: the list of edits that a spec's sections make to a bare model before it is compiled.

An edit is plain data that only names its function. So the front end can make and compare edits without MuJoCo, and a
recipe can take them to another process. `kinds.mujoco.scene` applies them.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from envspec.spec.fields import Model, dump
from envspec.spec.nodes import KeyPath


@dataclass(frozen=True)
class SceneEdit:
    """One change to an `MjSpec`.

    Attributes:
        function: A "module:function" that is called with the `kinds.mujoco.scene.Scene` and the `arguments`.
        arguments: By name: numbers, text, paths, a spec's own `Model`s, or lists and dicts of those.
        origin: The key of the spec that asks for it, at which its mistakes are reported. Comparisons leave it out, so
            two variants that make the same change share one env.
    """

    function: str
    arguments: Mapping[str, object] = field(hash=False)
    origin: KeyPath = field(compare=False)


def scene_identity(edits: Iterable[SceneEdit]) -> str:
    """Give a text that is the same, in every process, for the same edits in the same order."""
    return json.dumps([(edit.function, edit.arguments) for edit in edits], sort_keys=True, default=_plain)


def _plain(value: Model | Path) -> object:
    if isinstance(value, Model):
        return dump(value)
    return Path(value).as_posix()
