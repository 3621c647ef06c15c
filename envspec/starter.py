"""`envspec init`: a first spec, from what the env really has."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.errors import EnvspecError
from envspec.files import render_template, write_whole
from envspec.physics import backends
from envspec.physics.elements import FREE, names_of
from envspec.sources import open_source
from envspec.sources.base import Recipe, Source, joined, leaves_under, space_leaves
from envspec.sources.playground import config_of
from envspec.spec.diagnostics import Mistake, printable
from envspec.spec.fields import IMPORT_PATH
from envspec.spec.models import Env

# Playground's own disturbances, and the values that turn them off.
_QUIET = {"noise_config.level": 0.0, "obs_noise.level": 0.0, "pert_config.enable": False, "push_config.enable": False}


def write_starter(kind: str, target: str, path: Path | None) -> Path:
    key = "factory" if IMPORT_PATH.fullmatch(target) else "id"
    name = _spec_name(target.partition(":")[0].rpartition(".")[2] if key == "factory" else target)
    path = path or Path(f"{name}.yaml")
    if path.exists():
        raise EnvspecError(f"{path} exists already; move it, or choose another file with --out")
    try:
        source = open_source(Recipe(Env.model_validate({"kind": kind, key: target}), (), (path.absolute().parent,)))
    except Mistake as mistake:
        raise EnvspecError(f"{mistake.message}; {mistake.hint}") from None
    try:
        mask = _mask(source)
        values = {
            "terms": _terms(source),
            "groups": _groups(source, mask),
            "quiet": _quiet(source),
            "names": _names(source),
            "episode": _episode(source),
        }
    finally:
        source.close()
    head = {"name": name, "kind": kind, "key": key, "target": target}
    write_whole({path: render_template("starter.yaml.jinja", mask=mask, quoted=_quoted, **head, **values)})
    return path


def _spec_name(text: str) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"-v\d+$", "", text.rpartition("/")[2])).strip("_").lower()
    words = words.removesuffix("_env") + "_spec" * words.endswith("_env")  # the package must not hide the env's module
    return words if words[:1].isalpha() else f"env_{words}"


def _quoted(value: Any) -> str:
    """JSON is YAML, so any name stays one value."""
    plain = (
        isinstance(value, str)
        and re.fullmatch(r"[A-Za-z_][\w.-]*", value)
        and value.lower() not in ("true", "false", "null")
    )
    return value if plain else json.dumps(value, ensure_ascii=False)


def _terms(source: Source) -> list[dict[str, Any]]:
    """Terms that are live in any ordinary model."""
    terms: list[dict[str, Any]] = [
        {"name": name.lower(), "target": f"attr.{name}", "select": []} for name in source.known.typical
    ]
    if simulator := source.simulator:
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


def _groups(source: Source, mask: str | None) -> dict[str, list[dict[str, Any]]]:
    """Empty where the env's own observation should pass through: images, goals and discrete states."""
    parts = [(joined(("obs", *path)), space) for path, space in space_leaves(source.observation_space)]
    parts = [(name, space) for name, space in parts if name != mask]
    vectors = all(
        isinstance(space, spaces.Box) and len(space.shape) == 1 and np.dtype(space.dtype).kind == "f"
        for _, space in parts
    )
    groups: dict[str, list[dict[str, Any]]] = {"policy": []}
    for name, space in parts:
        term = {"name": name.removeprefix("obs."), "source": name, "width": space.shape and space.shape[0]}
        groups.setdefault("critic" if "privileged" in name and len(parts) > 1 else "policy", []).append(term)
    return groups if vectors and groups["policy"] and "obs.desired_goal" not in dict(parts) else {}


def _mask(source: Source) -> str | None:
    if not isinstance(source.action_space, spaces.Discrete | spaces.MultiDiscrete):
        return None
    if leaves_under(source.observation_space, "action_mask"):
        return "obs.action_mask"
    if leaves_under(source.info_space("action_mask"), "action_mask"):
        return "info.action_mask"
    try:
        source.result_space("method", "action_masks")
    except Mistake:
        return None
    return "env.action_masks"


def _quiet(source: Source) -> dict[str, Any]:
    config = config_of(getattr(source, "env", None)) if source.recipe.env.id else {}
    return {key: off for key, off in _QUIET.items() if config.get(key.partition(".")[0], {}).get(key.partition(".")[2])}


def _episode(source: Source) -> dict[str, int]:
    length = (
        {} if source.limit or source.default_length or getattr(source, "has_inner_limit", False) else {"length": 1000}
    )
    return length | ({"action_repeat": source.own_repeat} if source.own_repeat > 1 else {})


def _names(source: Source) -> dict[str, str]:
    found = names_of(source.simulator.model) if source.simulator else {"attr.NAME": getattr(source, "numbers", [])}
    return {noun: printable(", ".join(filter(None, names))) for noun, names in found.items() if any(names)}
