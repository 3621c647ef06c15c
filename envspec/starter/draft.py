"""A spec in the making: the guesses so far, with the user's `--set` over them."""

from collections.abc import Collection, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import mujoco
import yaml

from envspec.compiler.program import Program
from envspec.errors import EnvspecError
from envspec.frontend import document
from envspec.frontend.overrides import read_overrides, with_overrides
from envspec.frontend.reader import read_value
from envspec.kinds.mujoco.model import compile_model, start_keyframe
from envspec.kinds.recipe import Recipe
from envspec.sections.table import SECTIONS
from envspec.spec.diagnostics import Findings, Mistake, SpecError
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import Node, Place
from envspec.starter.spelling import entry


class Draft:
    """A task for a bare model, which is to be written to `file`.

    Attributes:
        env, scene: The guesses for those two sections, as plain data.
        given: The values of `--set`, by path.
    """

    def __init__(self, file: Path, name: str, env: dict[str, Any], given: Mapping[str, object]) -> None:
        self.file = file
        self.name = name
        self.env = env
        self.scene: dict[str, Any] = {}
        self.given: dict[str, object] = {}
        for path, value in given.items():
            if path in ("env", "scene") and isinstance(value, dict):  # these hold many guesses, and are none themselves
                self.given |= {f"{path}.{key}": item for key, item in value.items()}
            else:
                self.given[path] = value

    def is_given(self, path: str) -> bool:
        """Say whether `--set` has a path's whole value, so that there is nothing to guess."""
        return any(_is_within(path, given) for given in self.given)

    def is_changed(self, *paths: str) -> bool:
        """Say whether `--set` has any of some paths, or a part of one."""
        return any(map(self.is_given, paths)) or any(_is_within(given, *paths) for given in self.given)

    def given_at(self, path: str) -> Any:
        """What `--set` alone says at or under a path, or None."""
        node = with_overrides(Node({}, Place(str(self.file))), read_overrides(self.given))
        keys = tuple(path.split("."))
        found, reached = node.descend(keys)
        return found.plain() if reached == keys else None

    def posed(self, without: Collection[str] = ()) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """Compile the model so far, and put it in its starting pose.

        `without` are the paths that are still to be guessed. A value for a part of one could not stand alone.
        """
        wanted = ("scene", "env.keyframe", "env.backend", "env.model", "env.kwargs")
        paths = [path for path in self.given if _is_within(path, *wanted) and not _is_within(path, *without)]
        data = {"version": 1, "name": self.name, "env": self.env, "scene": self.scene}
        read = self._read(data, {path: self.given[path] for path in paths})

        edits = SECTIONS["scene"].scene_edits(read.spec, read.training)
        recipe = Recipe(read.spec.env, (), read.folders, model_file=read.model_file, scene=tuple(edits))
        try:
            model = compile_model(recipe)
            keyframe = start_keyframe(recipe, model)
        except Mistake as mistake:
            if mistake.path == recipe.path:  # the model's own, and the spec is no place to look for it
                raise EnvspecError(f"{mistake.message}; {mistake.hint}") from None
            findings = Findings(read.root)
            findings.add(mistake)
            raise SpecError(findings.diagnostics) from mistake.__cause__

        state = mujoco.MjData(model)
        if keyframe >= 0:
            mujoco.mj_resetDataKeyframe(model, state, keyframe)
        mujoco.mj_fwdPosition(model, state)
        return model, state

    def finished(self, text: str) -> str:
        """Put `--set` into the text of the guesses, and prove that the result loads."""
        guesses: Any = read_value(text, str(self.file), ())[0]
        read = self._read(guesses, self.given)
        Program(read)

        lines = text.splitlines()
        _amend(lines, yaml.compose(text), guesses, read.root.plain())
        return "\n".join(lines) + "\n"

    def _read(self, guesses: Any, given: Mapping[str, object]) -> document.Document:
        """Overrides merge with a mapping that they meet, so each guess that one replaces is emptied first."""
        root = Node.of(guesses, Place(str(self.file)))
        for path, value in given.items():
            keys = tuple(path.split("."))
            guess, reached = root.descend(keys)
            is_mapping = isinstance(value, dict) and not value.keys() & FAMILIES.keys()  # a draw replaces by itself
            if reached == keys and is_mapping and isinstance(guess.value, dict):
                guess.value.clear()

        # A spec that is given as data has its paths from the working directory.
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with chdir(self.file.parent):
            return document.read(root.plain(), given)


def _is_within(path: str, *outer: str) -> bool:
    return any(path == each or path.startswith(f"{each}.") for each in outer)


def _amend(lines: list[str], mapping: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    """Rewrite those entries of a block of YAML that differ between its `old` data and the `new`.

    The others keep their comments. It works from the last line up, so that the places of the rest stay true.
    """
    indent = mapping.start_mark.column
    end = _last_line(mapping) + 1
    lines[end:end] = [entry(key, new[key], indent) for key in new if key not in old]

    for key_node, node in reversed(mapping.value):
        key = key_node.value
        own_lines = slice(key_node.start_mark.line, _last_line(node) + 1)
        if key not in new:
            del lines[own_lines]
        elif new[key] == old[key]:
            continue
        elif _is_block(node) and isinstance(old[key], dict) and isinstance(new[key], dict) and new[key]:
            _amend(lines, node, old[key], new[key])
        else:
            lines[own_lines] = [entry(key, new[key], indent)]


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _last_line(node: yaml.Node) -> int:
    """A block's own end lies after the comments that follow it."""
    while _is_block(node):
        last = node.value[-1]
        node = last[1] if isinstance(node, yaml.MappingNode) else last
    return node.end_mark.line
