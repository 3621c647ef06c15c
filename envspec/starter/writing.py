"""Opens an env, finds what its first spec should say, and fills in the template."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from gymnasium import spaces

from envspec.compat.playground import config_of
from envspec.errors import EnvspecError, listing
from envspec.files import render_template, uninterrupted, write_whole
from envspec.kinds.base import OpenedEnv
from envspec.kinds.keys import Env
from envspec.kinds.making import open_env
from envspec.kinds.recipe import Recipe
from envspec.kinds.spaces import SIMPLE_SPACES, is_awkward, joined, leaves_under, space_leaves
from envspec.kinds.table import MODEL_KIND
from envspec.physics import backends
from envspec.physics.elements import FREE, names_of
from envspec.spec.diagnostics import Mistake, printable
from envspec.spec.fields import IMPORT_PATH
from envspec.spec.packages import PACKAGE_SCHEME
from envspec.spec.scalars import FLAG_WORDS
from envspec.starter.objective import first_task

# Playground's own disturbances, and the values that turn them off.
_QUIET = {"noise_config.level": 0.0, "obs_noise.level": 0.0, "pert_config.enable": False, "push_config.enable": False}
# The attributes in which envs that truncate their own episodes keep the limit, as MiniGrid's do.
_OWN_LIMITS = ("max_steps", "max_episode_steps", "max_episode_length")
_GUESSED_LENGTH = 1000


def write_starter(kind: str, target: str, path: Path | None, kwargs: dict[str, object] | None = None) -> Path:
    """Make the env once, and write a spec with its real names.

    Args:
        kind: The library whose interface the env has.
        target: A name in that library's registry, a model's file, or a factory as `module:callable`.
        path: The file to write. Default: one in the current folder, named after the env.
        kwargs: Arguments for the env. They are written to `env.kwargs`.

    Returns:
        The file that was written.

    Raises:
        EnvspecError: If the file exists, the env cannot be made, or it observes nothing that a spec can read.
    """
    key = "factory" if IMPORT_PATH.fullmatch(target) else "model" if kind == MODEL_KIND else "id"
    stems = {"factory": target.partition(":")[0].rpartition(".")[2], "model": Path(target).stem, "id": target}
    name = _spec_name(stems[key])
    path = path or Path(f"{name}.yaml")
    _require_new(path)
    if key == "model" and kwargs:
        raise EnvspecError("a model's file takes no arguments; remove --kwarg, or give a factory as module:callable")
    folder = path.absolute().parent
    file = None
    if key == "model" and not target.startswith(PACKAGE_SCHEME):
        file = Path(target).absolute()
        target = Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()
    env = Env.model_validate({"kind": kind, key: target, "kwargs": kwargs or {}})
    opened = _open(Recipe(env, (), (folder,), model_file=file))
    try:
        mask = _mask(opened)
        task = first_task(opened.require_simulator(kind)) if opened.is_bare_model else None
        groups, left_out = ({"policy": task["terms"]}, []) if task else _groups(opened, mask)
        values = {"terms": _terms(opened), "quiet": _quiet(opened), "names": _names(opened)} | _episode(opened)
        values["has_idle_agents"] = getattr(opened, "has_idle_agents", False)
        values["has_model"] = bool(opened.simulator)
    except Mistake as mistake:
        raise EnvspecError(f"{mistake.message}; {mistake.hint}") from None
    finally:
        opened.close()
    values |= {
        "name": name,
        "kind": kind,
        "key": key,
        "target": target,
        "task": task,
        "kwargs": opened.recipe.env.kwargs,
    }
    text = render_template("starter.yaml.jinja", mask=mask, groups=groups, left_out=left_out, quoted=_quoted, **values)
    with uninterrupted():
        _require_new(path)  # making the env may have taken a while
        write_whole({path: text})
    return path


def _require_new(path: Path) -> None:
    if path.exists():
        raise EnvspecError(f"{path} exists already; move it, or choose another file with --out")


def _open(recipe: Recipe) -> OpenedEnv:
    try:
        return open_env(recipe)
    except Mistake as mistake:
        env = recipe.env
        # Specs default to the backend mjx, which Brax's swimmer lacks. Brax's own default is generalized.
        if env.kind == "brax" and "backend" not in env.kwargs and "Unsupported backend" in mistake.message:
            return _open(
                replace(recipe, env=env.model_copy(update={"kwargs": env.kwargs | {"backend": "generalized"}}))
            )
        about_arguments = "TypeError" in mistake.message and "argument" in mistake.message
        hint = "give the env's arguments as --kwarg KEY=YAML, once for each" if about_arguments else mistake.hint
        raise EnvspecError(f"{mistake.message}; {hint}") from None


def _spec_name(text: str) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"-v\d+$", "", text.rpartition("/")[2])).strip("_").lower()
    words = words.removesuffix("_env") + "_spec" * words.endswith("_env")  # the package must not hide the env's module
    return (words if words[:1].isalpha() else f"env_{words}")[:100]


def _quoted(value: object) -> str:
    """Plain data as one line of YAML that a spec reads back as the same data."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(key)}: {_quoted(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_quoted, value)) + "]"
    if (
        isinstance(value, str)
        and re.fullmatch(r"[A-Za-z_][\w.-]*", value)
        and value.lower() not in (*FLAG_WORDS, "null")
    ):
        return value
    # PyYAML decides by the rules of YAML 1.1 whether text needs quotes, so all other text gets them.
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, allow_unicode=True, width=math.inf).partition("\n")[0]


def _terms(opened: OpenedEnv) -> list[dict[str, Any]]:
    """Terms that are live in any ordinary model."""
    terms: list[dict[str, Any]] = [
        {"name": name.lower(), "target": f"attr.{name}", "select": []} for name in opened.attribute_hints.typical
    ]
    simulator = opened.simulator
    if simulator:
        model = simulator.model
        bodies = [index for index in range(model.nbody) if model.body_weldid[index] and model.body_mass[index]]
        damped = [i for i in range(model.njnt) if model.jnt_type[i] != FREE and model.dof_damping[model.jnt_dofadr[i]]]
        if bodies and not any(simulator.tempering.values()):
            terms.append({"name": "mass", "target": "body.mass", "select": [model.body(i).name or i for i in bodies]})
        if damped and backends.has_field(simulator.backend, "dof_damping"):
            terms.append(
                {"name": "damping", "target": "joint.damping", "select": [model.joint(i).name or i for i in damped]}
            )
    return terms


def _groups(opened: OpenedEnv, mask: str | None) -> tuple[dict[str, list[dict[str, Any]]], list[str]]:
    """The groups, and a note on each part of the observation that they must leave out.

    There are no groups where the env's own observation can and should pass through: images, goals and discrete states.
    """
    parts = {joined(("obs", *path)): space for path, space in space_leaves(opened.observation_space)}
    parts.pop(mask or "", None)
    unsupported = {name: space for name, space in parts.items() if not isinstance(space, SIMPLE_SPACES)}
    # `from` would take a bracket in a key for an index, and a colon for a function.
    unnameable = [name for name in parts if re.search(r"[\[\]:]", name) or not name.isprintable()]
    should_pass = not all(map(_is_vector, parts.values())) and not is_awkward(opened.observation_space)
    if not unsupported and (unnameable or "obs.desired_goal" in parts or should_pass):
        return {}, []
    left_out = [f"{name} is a {type(space).__name__} space" for name, space in unsupported.items()]
    left_out += [f"{name} has a name that `from` cannot spell" for name in unnameable]
    groups: dict[str, list[dict[str, Any]]] = {}
    for name in (name for name in parts if name not in unsupported and name not in unnameable):
        term = {"name": name.removeprefix("obs."), "source": name, "is_vector": _is_vector(parts[name])}
        term["width"] = math.prod(parts[name].shape or ())
        groups.setdefault("critic" if "privileged" in name and len(parts) > 1 else "policy", []).append(term)
    if unsupported and not groups:
        raise EnvspecError(
            f"a spec can read nothing of this env's observation: {listing(left_out)}; "
            "give a factory that wraps it to observe Box, Discrete, MultiDiscrete or MultiBinary values"
        )
    if "policy" not in groups and not unsupported:
        return {}, []
    return dict(sorted(groups.items(), reverse=True)), list(map(printable, left_out))


def _is_vector(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1 and np.dtype(space.dtype).kind == "f"


def _mask(opened: OpenedEnv) -> str | None:
    if not isinstance(opened.action_space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    if leaves_under(opened.observation_space, "action_mask"):
        return "obs.action_mask"
    if leaves_under(opened.info_space("action_mask"), "action_mask"):
        return "info.action_mask"
    try:
        opened.result_space("method", "action_masks")
    except Mistake:
        return None
    return "env.action_masks"


def _quiet(opened: OpenedEnv) -> dict[str, Any]:
    config = config_of(getattr(opened, "env", None)) if opened.recipe.env.id else {}
    return {key: off for key, off in _QUIET.items() if config.get(key.partition(".")[0], {}).get(key.partition(".")[2])}


def _episode(opened: OpenedEnv) -> dict[str, Any]:
    own_limit = next((name for name in _OWN_LIMITS if name in getattr(opened, "numbers", [])), None)
    has_limit = opened.limit or opened.default_length or getattr(opened, "has_inner_limit", False)
    return {
        "own_limit": None if has_limit else own_limit,
        "guessed_length": None if has_limit or own_limit else _GUESSED_LENGTH,
        "action_repeat": opened.own_repeat,
    }


def _names(opened: OpenedEnv) -> dict[str, str]:
    found = names_of(opened.simulator.model) if opened.simulator else {"attr.NAME": getattr(opened, "numbers", [])}
    return {noun: printable(", ".join(filter(None, names))) for noun, names in found.items() if any(names)}
