"""Adapts a step's info for the two libraries that cannot take it as it is. The host engine's Gymnasium envs call this.

Gymnasium's `RecordEpisodeStatistics` wrappers write `info["episode"]` themselves, and raise if it is there already.
TorchRL, with same-step resets, fails on any dict within an info, such as `params`. The manual promises that both can
wrap an env that was made without any option, and an env is not told what wraps it. So this module looks for them among
the callers. Each has a test against the real library.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

from gymnasium.wrappers import RecordEpisodeStatistics, vector

from envspec.compat.gymnasium import ASYNC_WORKER_CODE, statistics_key
from envspec.stages.reward_shaping import RewardShaping

KEY = "episode"
_SINGLE_STEP = RecordEpisodeStatistics.step.__code__
_VECTOR_STEP = vector.RecordEpisodeStatistics.step.__code__


def with_episode(info: dict[str, object], entries: Mapping[str, Any], rewards: RewardShaping) -> dict[str, object]:
    """Add `entries` to a step's info: `episode` and, in a vector env, its mask; or nothing if no episode counts.

    An `episode` of the env's own stays. `rewards` is how the spec shapes those that a wrapper would add up.
    """
    if KEY in info or not entries:
        return info
    if not _may_be_recorded_above():
        info.update(entries)
    elif rewards != RewardShaping():
        info = _AwaitingRecord(info, entries[KEY]["r"])
    return info


def is_called_by_torchrl() -> bool:
    """Whether one of TorchRL's envs is among the callers."""
    frame = inspect.currentframe() if "torchrl" in sys.modules else None
    while frame and not frame.f_globals.get("__name__", "").startswith("torchrl.envs."):
        frame = frame.f_back
    return frame is not None


def flattened(info: dict[str, object]) -> dict[str, object]:
    """Copy a vector env's info for TorchRL, with keys such as `params/mass` and `_params/mass` for nested dicts."""
    flat: dict[str, object] = {}
    for key, value in info.items():
        if not isinstance(value, dict):
            flat[key] = value
        elif key == "final_info":
            flat[key] = flattened(value)
        else:
            for name, part in flattened(value).items():
                mask = "_" if name.startswith("_") else ""
                flat[f"{mask}{key}/{name.removeprefix('_')}"] = part
    return flat


def _may_be_recorded_above() -> bool:
    """Say whether one of the callers is, or may be, a wrapper that writes `info["episode"]` itself."""
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        if code is _SINGLE_STEP or code is _VECTOR_STEP:
            if statistics_key(frame.f_locals["self"]) == KEY:
                return True
        elif code is ASYNC_WORKER_CODE:  # the wrappers of an AsyncVectorEnv are in another process, out of sight
            return True
        frame = frame.f_back
    return False


class _AwaitingRecord(dict[str, object]):
    """An info that puts the raw return into the wrapper's record, which has the sum of the shaped rewards."""

    def __init__(self, info: dict[str, object], raw_return: object) -> None:
        super().__init__(info)
        self._raw_return = raw_return

    def __setitem__(self, key: str, value: Any) -> None:
        if key == KEY and key not in self:
            value = value | {"r": self._raw_return}
        super().__setitem__(key, value)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)
