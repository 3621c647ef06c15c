"""Opens an env, finds what its first spec should say, and fills in the template."""

import math
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.compat.playground import config_of
from envspec.errors import EnvspecError, listing
from envspec.files import render_template, uninterrupted, write_whole
from envspec.frontend.file_paths import path_from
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
from envspec.starter.draft import Draft
from envspec.starter.manipulation import lift_task, reach_task
from envspec.starter.objective import first_objective
from envspec.starter.spelling import entry, quoted, rounded
from envspec.starter.walking import walk_task

# Playground's own disturbances, and the values that turn them off.
_QUIET = {"noise_config.level": 0.0, "obs_noise.level": 0.0, "pert_config.enable": False, "push_config.enable": False}
# The attributes in which envs that truncate their own episodes keep the limit, as MiniGrid's do.
_OWN_LIMITS = ("max_steps", "max_episode_steps", "max_episode_length")
_GUESSED_LENGTH = 1000
_TASKS = {"walk": walk_task, "reach": reach_task, "lift": lift_task}
_SPELLING = {"entry": entry, "quoted": quoted, "rounded": rounded}


def write_starter(
    kind: str,
    target: str,
    path: Path | None,
    kwargs: dict[str, object] | None = None,
    task: str | None = None,
    given: dict[str, object] | None = None,
) -> Path:
    """Make the env, write a spec with its real names, and return the file.

    `target` is a name in the kind's registry, a model's file, or a factory as `module:callable`. The file is by default
    in the current folder and named after the env, and must be new. `kwargs` go to the env, and to `env.kwargs`.
    A `task` is a whole one for a bare model, in which the values that are `given` by path take the place of guesses.
    """
    key, stem = _key_and_stem(kind, target)
    name = _spec_name(stem)
    path = path or Path(f"{name}.yaml")
    _require_new(path)
    if key == "model" and kwargs:
        raise EnvspecError("a model's file takes no arguments; remove --kwarg, or give a factory as module:callable")

    # A spec names its model's file from its own folder.
    folder = path.absolute().parent
    file = None
    if key == "model" and not target.startswith(PACKAGE_SCHEME):
        file = Path(target).absolute()
        target = path_from(folder, file)

    env: dict[str, Any] = {"kind": kind, key: target}
    if kwargs:
        env["kwargs"] = kwargs
    if task:
        text = _task_text(task, Draft(path, name, env, given or {}))
    else:
        with closing(_open(Recipe(Env.model_validate(env), (), (folder,), model_file=file))) as opened:
            try:
                values = _described(opened, kind)
            except Mistake as mistake:
                raise EnvspecError(f"{mistake.message}; {mistake.hint}") from None
        text = render_template(
            "starter.yaml.jinja", name=name, kind=kind, key=key, target=target, **values, **_SPELLING
        )
    with uninterrupted():
        _require_new(path)  # making the env may have taken a while
        write_whole({path: text})
    return path


def _task_text(task: str, draft: Draft) -> str:
    values = _TASKS[task](draft)
    template = f"starter_{task}.yaml.jinja"
    text = render_template(template, name=draft.name, env=draft.env, scene=draft.scene, **values, **_SPELLING)
    return draft.finished(text)


def _key_and_stem(kind: str, target: str) -> tuple[str, str]:
    """The key of `env` that takes a target, and the part of it that the spec is named after."""
    if IMPORT_PATH.fullmatch(target):
        return "factory", target.partition(":")[0].rpartition(".")[2]
    if kind == MODEL_KIND:
        return "model", Path(target).stem
    return "id", target


def _described(opened: OpenedEnv, kind: str) -> dict[str, Any]:
    """What the template needs to know of the env."""
    mask = _mask(opened)
    objective = None
    left_out: list[str] = []
    if opened.is_bare_model:
        objective = first_objective(opened.require_simulator(kind))
        groups = {"policy": objective["terms"]}
    else:
        groups, left_out = _groups(opened, mask)
    return {
        "kwargs": opened.recipe.env.kwargs,
        "objective": objective,
        "mask": mask,
        "groups": groups,
        "left_out": left_out,
        "terms": _terms(opened),
        "quiet": _quiet(opened),
        "names": _names(opened),
        "has_idle_agents": getattr(opened, "has_idle_agents", False),
        "has_model": bool(opened.simulator),
        **_episode(opened),
    }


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
            kwargs = env.kwargs | {"backend": "generalized"}
            return _open(replace(recipe, env=env.model_copy(update={"kwargs": kwargs})))
        hint = mistake.hint
        if "TypeError" in mistake.message and "argument" in mistake.message:
            hint = "give the env's arguments as --kwarg KEY=YAML, once for each"
        raise EnvspecError(f"{mistake.message}; {hint}") from None


def _spec_name(text: str) -> str:
    """Make a Python name of an env's, without its namespace and its version."""
    unversioned = re.sub(r"-v\d+$", "", text.rpartition("/")[2])
    name = re.sub(r"[^A-Za-z0-9]+", "_", unversioned).strip("_").lower()
    if name.endswith("_env"):  # the generated package must not hide the env's module
        name = name.removesuffix("_env") + "_spec"
    if not name[:1].isalpha():
        name = f"env_{name}"
    return name[:100]


def _terms(opened: OpenedEnv) -> list[dict[str, Any]]:
    """Randomize terms that are live in any ordinary model. An element without a name is selected by its index."""
    typical = opened.attribute_hints.typical
    terms: list[dict[str, Any]] = [{"name": name.lower(), "target": f"attr.{name}", "select": []} for name in typical]
    simulator = opened.simulator
    if not simulator:
        return terms

    model = simulator.model
    moving = np.flatnonzero((model.body_weldid != 0) & (model.body_mass != 0)).tolist()
    if moving and not any(simulator.tempering.values()):
        bodies = [model.body(index).name or index for index in moving]
        terms.append({"name": "mass", "target": "body.mass", "select": bodies})
    damped = np.flatnonzero((model.jnt_type != FREE) & (model.dof_damping[model.jnt_dofadr] != 0)).tolist()
    if damped and backends.has_field(simulator.backend, "dof_damping"):
        joints = [model.joint(index).name or index for index in damped]
        terms.append({"name": "damping", "target": "joint.damping", "select": joints})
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
    for name, space in parts.items():
        if name not in unsupported and name not in unnameable:
            group = "critic" if "privileged" in name and len(parts) > 1 else "policy"
            width = math.prod(space.shape or ())
            term = {"name": name.removeprefix("obs."), "source": name, "is_vector": _is_vector(space), "width": width}
            groups.setdefault(group, []).append(term)
    if unsupported and not groups:
        raise EnvspecError(
            f"a spec can read nothing of this env's observation: {listing(left_out)}; "
            "give a factory that wraps it to observe Box, Discrete, MultiDiscrete or MultiBinary values"
        )
    if "policy" not in groups and not unsupported:
        return {}, []
    return dict(sorted(groups.items(), reverse=True)), list(map(printable, left_out))  # the policy's group first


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
    """The arguments that turn off those of Playground's own disturbances that this env has on."""
    config = config_of(getattr(opened, "env", None)) if opened.recipe.env.id else {}
    arguments = {}
    for path, off in _QUIET.items():
        part, key = path.split(".")
        if config.get(part, {}).get(key):
            arguments[path] = off
    return arguments


def _episode(opened: OpenedEnv) -> dict[str, Any]:
    own_limit = next((name for name in _OWN_LIMITS if name in getattr(opened, "numbers", [])), None)
    has_limit = opened.limit or opened.default_length or getattr(opened, "has_inner_limit", False)
    return {
        "own_limit": None if has_limit else own_limit,
        "guessed_length": None if has_limit or own_limit else _GUESSED_LENGTH,
        "action_repeat": opened.own_repeat,
    }


def _names(opened: OpenedEnv) -> dict[str, str]:
    found = {"attr.NAME": getattr(opened, "numbers", [])}
    if opened.simulator:
        found = names_of(opened.simulator.model)
    return {noun: printable(", ".join(filter(None, names))) for noun, names in found.items() if any(names)}
