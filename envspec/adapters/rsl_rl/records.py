"""What envspec adds to a runner's checkpoint, and which of it belongs to the models that a runner loads."""

import json
from collections.abc import Mapping
from typing import Any

from rsl_rl.runners import OnPolicyRunner

from envspec.adapters.restoring import moments_for
from envspec.adapters.rsl_rl.rules import policy_role
from envspec.adapters.trainers import RSL_RL
from envspec.layout.layout import Layout
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint

RECORD_KEY = "envspec"
"""The key of envspec's record in the dict that a runner saves."""
ACTOR_ENTRY = "actor.pt"
RUNNER_ENTRY = "runner.pt"
"""The entries of the zip file of `rsl_rl.save`."""

# The key of `load_cfg` that loads each of the models that read groups.
_LOADED_BY = {"actor": "actor", "critic": "critic", "rnd_state": "rnd", "student": "student", "teacher": "teacher"}


def record_of(runner: OnPolicyRunner, stats: Stats) -> Checkpoint:
    """Describe a runner's models. A config that cannot be stored is noted, as it must not stop the training."""
    role = policy_role(runner)
    groups = {name: list(own) for name, own in runner.cfg["obs_groups"].items()}
    options: dict[str, Any] = {"groups": groups[role], "obs_groups": groups}
    try:
        options["model"] = json.loads(json.dumps(runner.cfg[role], default=_import_name))
    except TypeError as error:
        options["problem"] = f"the actor's config holds {error}, which cannot be stored; give plain data"
    return Checkpoint(RSL_RL.name, options, stats)


def _import_name(value: Any) -> str:
    """A class becomes the name by which rsl_rl imports it."""
    if not hasattr(value, "__qualname__"):
        raise TypeError(f"{value!r:.60}")
    return f"{value.__module__}:{value.__qualname__}"


def parts_to_load(runner: OnPolicyRunner, saved: Mapping[str, object], load_cfg: Mapping[str, bool] | None) -> set[str]:
    """Work out what the runner's algorithm takes from a checkpoint, by the keys of `load_cfg`."""
    if load_cfg is not None:
        return {key for key, is_loaded in load_cfg.items() if is_loaded}
    if acting_role(runner, saved) == "teacher":
        return {"teacher"}
    return {*_LOADED_BY.values(), "iteration"}


def acting_role(runner: OnPolicyRunner, saved: Mapping[str, object]) -> str:
    """Name the model that gets a checkpoint's policy. In distillation, an actor becomes the teacher."""
    if policy_role(runner) == "student" and "actor_state_dict" in saved:
        return "teacher"
    return policy_role(runner)


def loaded_groups(runner: OnPolicyRunner, parts: set[str]) -> dict[str, list[str]]:
    """List the groups that each of the loaded models reads, by the model's role."""
    return {role: list(groups) for role, groups in runner.cfg["obs_groups"].items() if _LOADED_BY.get(role) in parts}


def stored_moments(
    checkpoint: Checkpoint, role: str, acting_role: str, groups: list[str], layout: Layout, path: str
) -> dict[str, Moments]:
    """Find the moments that the model of some role was trained with, under the names of the groups that it is to read.

    A student's spec may add groups, and rename the teacher's. `acting_role` gets the checkpoint's own policy.
    """
    trained_on = checkpoint.options.get("obs_groups", {}).get(role)
    if trained_on is None:  # a teacher was an actor; and the files of earlier releases name only the actor's groups
        trained_on = checkpoint.options["groups"] if role == acting_role else groups
    return moments_for(checkpoint.stats, trained_on, layout, groups, f"the {role} in {path}")
