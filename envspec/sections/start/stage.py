"""Turns an episode's draws into the changes of its start state. The simulation applies them with `physics.starts`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from envspec.physics.starts import position_limits
from envspec.plan.plan import Edit
from envspec.sections.interface import Stage
from envspec.sections.randomize.stage import in_order, switch_of
from envspec.stages.arrays import spread
from envspec.stages.simulation import InitialState, JointChanges
from envspec.types import Array, Namespace

if TYPE_CHECKING:
    from envspec.stages.draws import Draws


@dataclass(frozen=True, eq=False)
class StartStage(Stage[None]):
    """Combines the terms as those of `randomize` are: (set, or else the reset's value) * all scales + all adds.

    Attributes:
        edits: The terms. Their field is "qpos" or "qvel", and their cells are degrees of freedom.
        model: The env's model.
    """

    acts_only_before = True

    edits: tuple[Edit, ...]
    model: mujoco.MjModel = field(repr=False)

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        limits = position_limits(xp, self.model, initial.fields.get("jnt_range", self.model.jnt_range[None]))
        parts = (*self._combined(xp, draws, "qpos"), *limits, *self._combined(xp, draws, "qvel"))
        shape = (len(initial.key), self.model.nv)
        return initial._replace(joints=JointChanges(*(xp.broadcast_to(part, shape) for part in parts)))

    def _combined(self, xp: Namespace, draws: Draws, array: str) -> tuple[Array, Array]:
        """The factor and the shift that all the terms on one array come to."""
        ones, zeros = np.ones(self.model.nv), np.zeros(self.model.nv)
        factor, shift = xp.asarray(ones), xp.asarray(zeros)
        for edit in in_order(edit for edit in self.edits if edit.field == array):
            draw = spread(xp, draws[edit.address], edit.cells, ones if edit.operation == "scale" else zeros)
            if edit.operation == "set":
                is_set = np.isin(np.arange(self.model.nv), edit.cells) & (draws[switch_of(edit.address)] > 0)
                factor, shift = xp.where(is_set, 0, factor), xp.where(is_set, draw, shift)
            elif edit.operation == "scale":
                factor, shift = factor * draw, shift * draw
            else:
                shift = shift + draw
        return factor, shift
