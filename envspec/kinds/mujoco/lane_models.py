"""The models of many lanes, as a sequence that does not hold a copy of the meshes for each."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

_NO_ARRAYS = ("opt", "stat", "flg_adhesion", "flg_gravcomp", "flg_surfacevel")  # which a draw can also change


class LaneModels(Sequence[mujoco.MjModel]):
    """It keeps what each lane's model has of its own, and makes a whole new model each time that one is read."""

    def __init__(self, nominal: mujoco.MjModel, models: Iterable[mujoco.MjModel]) -> None:
        """`models` shows some of a batch's lanes. It may give one object again and again, with other values."""
        self._nominal = nominal
        names = [name for name in MODEL_FIELDS if not name.startswith("opt.")]
        self._lanes = []
        for model in models:
            arrays = {name: _changes(getattr(nominal, name), getattr(model, name)) for name in names}
            others = {name: copy.copy(getattr(model, name)) for name in _NO_ARRAYS if hasattr(model, name)}
            self._lanes.append((arrays, others))

    def __len__(self) -> int:
        return len(self._lanes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            part = copy.copy(self)
            part._lanes = self._lanes[index]
            return part
        arrays, others = self._lanes[index]
        model = copy.copy(self._nominal)
        for name, (cells, values) in arrays.items():
            getattr(model, name).flat[cells] = values
        for name, value in others.items():
            setattr(model, name, value)
        return model


def _changes(nominal: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells in which a lane's array differs, and its values there."""
    cells = np.flatnonzero(own != nominal)
    return cells, own.flat[cells]
