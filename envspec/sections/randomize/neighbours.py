"""Finds the edits of a field that bear on each other, so that judging one term does not go through all the others."""

from collections.abc import Sequence

import numpy as np

from envspec.plan.edits import Edit

_WITH_QUATERNIONS = ("qpos0", "qpos_spring")


class Neighbours:
    """Some edits of one field, by the rows that they change. A row, such as an axis, is judged as a whole."""

    def __init__(self, field: str, nominal: np.ndarray, edits: Sequence[Edit]) -> None:
        is_flat = nominal.ndim < 2 and field not in _WITH_QUATERNIONS
        self._width = 1 if is_flat else nominal.shape[-1]
        self._size = nominal.size
        self._edits = edits
        self._rows = np.concatenate([np.zeros(0, int), *(edit.cells for edit in edits)]) // self._width
        self._owners = np.repeat(np.arange(len(edits)), [len(edit.cells) for edit in edits])

    def at(self, cells: np.ndarray) -> list[Edit]:
        """List, in their order, the edits that change the row of any of some cells."""
        is_asked = np.zeros(self._size, bool)
        is_asked[cells // self._width] = True
        owners = dict.fromkeys(self._owners[is_asked[self._rows]].tolist())
        return [self._edits[owner] for owner in owners]

    def linked_to(self, edits: Sequence[Edit]) -> list[Edit]:
        """List some edits with their neighbours, those of these, and so on. They are sorted by their terms' names."""
        found = dict.fromkeys(edits)
        latest = edits
        while latest:
            cells = np.concatenate([edit.cells for edit in latest])
            latest = [edit for edit in self.at(cells) if edit not in found]
            found |= dict.fromkeys(latest)
        return sorted(found, key=lambda edit: edit.name)
