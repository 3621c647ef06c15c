"""What envspec adds to the infos of the host's envs. All arrays here are new, and have the lanes first."""

from typing import Any

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.kinds.infos import PLAIN_NUMBERS
from envspec.kinds.simulation import Info
from envspec.plan.plan import Plan, params_of


def step_info(plan: Plan, episode: EpisodeState, own: Info) -> Info:
    """Collect what goes beside each observation: `params`, and `action_mask` and `task` where the spec has them."""
    info: Info = {}
    if plan.params or "params" not in own:  # an empty one must not hide that in the env's own info
        info["params"] = params_of(plan, episode.draws.columns.copy())
    if episode.action_mask is not None:
        info["action_mask"] = episode.action_mask.astype(np.int8)  # as Gymnasium's `sample` takes it
    if episode.draws.task is not None:
        info["task"] = episode.draws.task.copy()
    return info


def episode_info(record: StepRecord) -> Info:
    """Collect what goes into the last info of an episode that counts."""
    info: Info = {"episode_return": record.episode_return.copy(), "episode_length": record.episode_length.copy()}
    if record.metrics:
        info["metrics"] = {name: values.copy() for name, values in record.metrics.items()}
    return info


def row_of(tree: Any, row: int) -> Any:
    """Take one lane's part of an observation or an info, as views. This is `tree_map`, in a third of the time."""
    if isinstance(tree, dict):
        return {key: part[row] if type(part) is np.ndarray else row_of(part, row) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(row_of(part, row) for part in tree)
    return tree[row]


def snapshot(info: Any) -> Any:
    """Copy the dicts, lists and arrays of an env's info, since the env may reuse them and the caller change them."""
    if type(info) is list:
        return [snapshot(value) for value in info]
    if isinstance(info, dict):
        return {key: value if type(value) in PLAIN_NUMBERS else snapshot(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray) else info
