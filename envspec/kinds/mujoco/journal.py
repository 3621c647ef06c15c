"""Lets a batch be copied even if MuJoCo keeps more of a lane than its state vector.

Which bodies sleep, and for how long the others have been still, cannot be written into a `mujoco.batch.Batch`. Nor can
what IPC contact and plugins keep. So such a batch notes the calls of its running episodes, and a copy repeats them.
"""

import copy
from collections import deque

import mujoco
import numpy as np

from envspec.errors import EnvspecError

_MOST_CALLS = 20_000  # so that episodes without a time limit do not fill the memory
_HIDING_FLAGS = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value

Call = tuple[str, tuple[object, ...]]
"""The name of a method of the simulation, and its arguments."""


def has_hidden_state(model: mujoco.MjModel) -> bool:
    """Say whether a simulation of the model depends on more than its state vector."""
    has_ipc_flex = np.any(getattr(model, "flex_ipc", False))
    return bool(model.opt.enableflags & _HIDING_FLAGS or model.nplugin or has_ipc_flex)


class Journal:
    """The calls that a batch has had since its oldest running episode began."""

    def __init__(self, lanes: int) -> None:
        self._calls: deque[Call] = deque(maxlen=_MOST_CALLS)
        self._count = 0
        self._started_at = np.zeros(lanes, int)

    def note_start(self, rows: np.ndarray, call: Call) -> None:
        """Note a call that starts episodes in some lanes, and forget those that no running episode has seen."""
        self._started_at[rows] = self._count
        self.note(call)
        while len(self._calls) > self._needed():
            self._calls.popleft()

    def note(self, call: Call) -> None:
        """Note a call. The caller may reuse its arrays."""
        self._calls.append(copy.deepcopy(call))
        self._count += 1

    def calls(self) -> list[Call]:
        """List the calls that bring a new batch to where this one is."""
        if len(self._calls) < self._needed():
            raise EnvspecError(
                "a model with sleep, IPC or plugins is copied by playing its running episodes again, and one has "
                f"lasted over {_MOST_CALLS // 2:,} steps; reset the env first, or lower `episode.length`"
            )
        return list(self._calls)

    def _needed(self) -> int:
        return self._count - int(self._started_at.min())
