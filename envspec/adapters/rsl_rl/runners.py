"""Makes a runner's own `save` and `load` carry the env's statistics, steps and levels.

rsl_rl tells an env nothing of its checkpoints. So when a runner is made on a spec's env, these methods of that one
runner are extended. Its class, and every other runner, stay as they are.
"""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rsl_rl.runners import OnPolicyRunner

from envspec.adapters.groups import normalized_groups
from envspec.adapters.restoring import require_given_stats
from envspec.adapters.rsl_rl import records
from envspec.adapters.rsl_rl.rules import policy_role, require_whole_export
from envspec.adapters.trainers import RSL_RL
from envspec.compat.extending import extend, extended_for_now
from envspec.compat.rsl_rl import PACKAGE
from envspec.errors import EnvspecError, listing
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, checkpoint_from_record, read_checkpoint, record_text

if TYPE_CHECKING:
    from envspec.adapters.rsl_rl.env import SpecVecEnv

_Method = Callable[..., Any]


def connect(runner: OnPolicyRunner, env: SpecVecEnv) -> None:
    """Extend the methods of a runner whose env this is."""
    extend(runner, "save", partial(_save, runner, env), PACKAGE)
    extend(runner, "load", partial(_load, runner, env), PACKAGE)
    for name in ("export_policy_to_jit", "export_policy_to_onnx"):
        extend(runner, name, partial(_export, runner, env), PACKAGE)


def require_teachers_stats(runner: OnPolicyRunner, env: SpecVecEnv) -> None:
    """Freeze the groups of a teacher that has got its weights in another way than by `runner.load`."""
    groups = normalized_groups(env.layout, runner.cfg["obs_groups"].get("teacher", ()))
    missing = [name for name in groups if name not in env.frozen_groups]
    if not missing:
        return
    if not env.given.stats:
        raise EnvspecError(
            f"the teacher reads the group {listing(missing)}, which the spec normalizes, and its statistics are "
            "unknown; load it with runner.load, or pass make_env the teacher's stats="
        )
    env.freeze({name: env.given.stats.observations[name] for name in missing})


def _export(runner: OnPolicyRunner, env: SpecVecEnv, stock: _Method, *args: object, **kwargs: object) -> object:
    require_whole_export(runner, env.layout)
    return stock(*args, **kwargs)


def _save(runner: OnPolicyRunner, env: SpecVecEnv, stock: _Method, *args: object, **kwargs: object) -> object:
    def with_record(collect: Callable[[], dict[str, object]]) -> dict[str, object]:
        return collect() | {records.RECORD_KEY: record_text(records.record_of(runner, env.stats))}

    # The algorithm's dict is what any runner writes, also one that has a `save` of its own.
    with extended_for_now(runner.alg, "save", with_record, PACKAGE):
        return stock(*args, **kwargs)


def _load(runner: OnPolicyRunner, env: SpecVecEnv, stock: _Method, path: Any, *args: object, **kwargs: object) -> Any:
    is_path = isinstance(path, str | os.PathLike)
    name = os.fspath(path) if is_path else "this checkpoint"
    beside = None
    if is_path and _is_from_adapters_save(path):
        beside = read_checkpoint(path, trainer=RSL_RL.name)
        with zipfile.ZipFile(path) as entries:
            path = io.BytesIO(entries.read(records.RUNNER_ENTRY))

    def with_stats(load: _Method, saved: dict[str, Any], load_cfg: Any = None, strict: bool = True) -> object:
        checkpoint = beside
        if records.RECORD_KEY in saved:
            checkpoint = checkpoint_from_record(saved[records.RECORD_KEY].encode(), name)
        parts = records.parts_to_load(runner, saved, load_cfg)

        # A refusal comes before the weights, and the statistics after them, so that neither changes alone.
        if checkpoint:
            moments = _moments_by_role(runner, env, checkpoint, saved, parts, strict, name)
        else:
            groups = [group for own in records.loaded_groups(runner, parts).values() for group in own]
            require_given_stats(RSL_RL, name, env.plan, env.given, groups, resumes="iteration" in parts)
        loads_iteration = load(saved, load_cfg, strict)
        if checkpoint:
            _restore(runner, env, checkpoint.stats, moments, resumes="iteration" in parts)
        elif "teacher" in parts:
            require_teachers_stats(runner, env)
        return loads_iteration

    with extended_for_now(runner.alg, "load", with_stats, PACKAGE):
        return stock(path, *args, **kwargs)


def _is_from_adapters_save(path: str | os.PathLike[str]) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as entries:
        return records.RUNNER_ENTRY in entries.namelist()


def _moments_by_role(
    runner: OnPolicyRunner,
    env: SpecVecEnv,
    checkpoint: Checkpoint,
    saved: Mapping[str, object],
    parts: set[str],
    strict: bool,
    name: str,
) -> dict[str, dict[str, Moments]]:
    """Check that a record fits each model that is loaded, and find the moments that it was trained with."""
    acting_role = records.acting_role(runner, saved)
    by_role = {}
    for role, groups in records.loaded_groups(runner, parts).items():
        try:
            by_role[role] = records.stored_moments(checkpoint, role, acting_role, groups, env.layout, name)
        except EnvspecError:
            if strict:  # otherwise the user wants whatever fits
                raise
    return by_role


def _restore(
    runner: OnPolicyRunner, env: SpecVecEnv, stored: Stats, by_role: dict[str, dict[str, Moments]], resumes: bool
) -> None:
    stats = env.stats
    observations = dict(stats.observations)
    if policy_role(runner) in by_role and stored.fingerprint == stats.fingerprint:
        observations |= stored.observations  # also the groups that no model reads
    for moments in by_role.values():
        observations |= moments
    returns = stats.returns
    if returns and stored.returns and "critic" in by_role:  # its values are in the scale of these
        returns = stored.returns
    progress = stored.progress if resumes else None
    env.restore(replace(stats, observations=observations, returns=returns, progress=progress))
    env.freeze(by_role.get("teacher", {}))
