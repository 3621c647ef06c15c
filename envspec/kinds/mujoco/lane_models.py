"""The models of many lanes, as a sequence that does not hold a copy of the meshes for each."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import mujoco
from mujoco.batch import MODEL_FIELDS, Batch

_NO_ARRAYS = ("opt", "stat", "flg_adhesion", "flg_gravcomp", "flg_surfacevel")  # which a draw can also change


class LaneModels(Sequence[mujoco.MjModel]):
    """It keeps what each lane's model has of its own, and makes a whole new model each time that one is read."""

    def __init__(self, nominal: mujoco.MjModel, batch: Batch, models: Iterable[mujoco.MjModel]) -> None:
        """`models` shows some of the batch's lanes. It may give one object again and again, with other values."""
        self._nominal = nominal
        expanded = {name: batch.expanded(name) for name in MODEL_FIELDS if not name.startswith("opt.")}
        # A lane has only the first rows of `bvh_aabb`. The others are the meshes'.
        counts = {name: values.shape[1] for name, values in expanded.items() if values is not None}
        self._lanes = []
        for model in models:
            arrays = {name: getattr(model, name)[:count].copy() for name, count in counts.items()}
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
        for name, values in arrays.items():
            getattr(model, name)[: len(values)] = values
        for name, value in others.items():
            setattr(model, name, value)
        return model
