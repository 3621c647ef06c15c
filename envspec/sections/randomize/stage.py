"""Turns an episode's draws into the values of the fields that they change, with the values that follow from those.

What needs the mass matrix or the tendons' paths is left to the simulation: `physics.model_editor` derives it for C
MuJoCo, and `physics.constants` for MJX.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from envspec.arrays import spread
from envspec.physics import geometry
from envspec.physics.links import LINKED
from envspec.physics.simulator import Simulator
from envspec.plan.edits import Edit, storages_outside_model
from envspec.spec.nodes import Address
from envspec.stages.draws import Draws
from envspec.stages.simulation import Fields, InitialState
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

_ORDER = ("set", "scale", "add")


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Sort edits as they combine: (set, or else nominal) * all scales + all adds."""
    return sorted(edits, key=lambda edit: _ORDER.index(edit.operation))


def by_field(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    groups: dict[str, list[Edit]] = {}
    for edit in edits:
        groups.setdefault(edit.field, []).append(edit)
    return groups


def switch_of(address: Address) -> Address:
    """Name the constant draw that is 1 while a `set` is on, and else 0. No value of its own could mean "leave it".

    It is -1 while the `set` is off and draws its `nominal`.
    """
    return (*address, "on")


def switched_sets(edits: Iterable[Edit]) -> list[tuple[Edit, int]]:
    """List the `set`s in the order in which they are written, each with the value of its switch at which it then is.

    A term's `nominal` comes first, so that it gives way to another `set` that is on.
    """
    sets = [edit for edit in edits if edit.operation == "set"]
    return [(edit, -1) for edit in sets if edit.off_draw is not None] + [(edit, 1) for edit in sets]


@dataclass(frozen=True, eq=False)
class RandomizeStage(Stage[None]):
    """Gives the simulation each episode's fields. They always start from the nominal values, so nothing compounds.

    `switched` are the `set`s that have a switch, and `counts` the fields that the env gets as integers.
    """

    acts_only_before = True

    edits: tuple[Edit, ...]
    nominal: dict[str, np.ndarray]
    switched: frozenset[Address]
    counts: frozenset[str]
    simulator: Simulator | None = field(repr=False)

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        fields = {
            name: self._combined(xp, draws, self.nominal[name][None], edits)
            for name, edits in self._by_field.items()
            if name not in LINKED
        }
        fields |= {name: fields[name].astype(int) for name in self.counts & fields.keys()}
        if self.simulator:
            of_model = {name: fields.pop(name) for name in list(fields) if name not in self._outside_model}
            fields = self._with_consequences(xp, draws, self.simulator, of_model) | fields
        return initial._replace(fields=fields, set_cells=self._set_cells(xp, draws))

    def restricted_to(self, name: str) -> "RandomizeStage":
        """Leave out the edits of all fields but one, and but those that the env would otherwise keep from earlier."""
        kept = [edit for edit in self.edits if edit.field == name or edit.storage.is_write_only]
        return replace(self, edits=tuple(kept))

    @cached_property
    def _by_field(self) -> dict[str, list[Edit]]:
        return by_field(self.edits)

    @cached_property
    def _outside_model(self) -> frozenset[str]:
        return frozenset(storages_outside_model(self.edits))

    def _is_at(self, switch: int, edit: Edit, draws: Draws) -> Array | bool:
        if edit.address in self.switched:
            return draws[switch_of(edit.address)] == switch
        return switch == 1

    def _combined(self, xp: Namespace, draws: Draws, base: Array, edits: Sequence[Edit]) -> Array:
        """Apply some edits to one array. A cell that they do not change keeps exactly its value."""
        value = base.reshape(len(base), -1)
        size = value.shape[1]
        for edit, switch in switched_sets(edits):
            written = spread(xp, edit.sign * draws[edit.address], edit.cells, value)
            value = xp.where(self._is_at(switch, edit, draws), written, value)
        for edit in in_order(edits):
            if edit.operation == "scale":
                value = value * spread(xp, draws[edit.address], edit.cells, np.ones(size))
            elif edit.operation == "add":
                value = value + spread(xp, edit.sign * draws[edit.address], edit.cells, np.zeros(size))
        return value.reshape(len(value), *base.shape[1:])

    def _with_consequences(self, xp: Namespace, draws: Draws, simulator: Simulator, fields: Fields) -> Fields:
        """Add the linked targets to the model's edited fields, and then all that follows from either."""
        drawn = geometry.DrawnModel(xp, simulator, fields)
        for target in sorted(self._by_field.keys() & LINKED):
            link = simulator.link(target)
            before = link.read(xp, drawn.__getitem__)
            numbers = self._combined(xp, draws, before, self._by_field[target])
            fields |= link.write(xp, drawn.__getitem__, numbers, numbers != before)

        # A body's inertia grows with its mass, and the terms on the inertia itself come on top of that.
        leaders = [edit for edit in self.edits if edit.scales_inertia]
        if leaders:
            model = simulator.model
            mass = self._combined(xp, draws, model.body_mass[None], leaders)
            follows = (mass != model.body_mass) & (model.body_mass != 0)
            ratio = xp.where(follows, mass / np.where(model.body_mass == 0, 1, model.body_mass), 1)
            inertia = model.body_inertia * ratio[..., None]
            fields["body_inertia"] = self._combined(xp, draws, inertia, self._by_field.get("body_inertia", []))
        if "body_inertia" in self._by_field:
            # No principal moment of a real body exceeds the sum of the other two.
            inertia = fields["body_inertia"]
            changed = drawn.changed("body_inertia").any(axis=2, keepdims=True)
            possible = xp.minimum(inertia, inertia[..., [1, 2, 0]] + inertia[..., [2, 0, 1]])
            fields["body_inertia"] = xp.where(changed, possible, inertia)

        for rule in geometry.RULES:
            rule(drawn)
        return fields

    def _set_cells(self, xp: Namespace, draws: Draws) -> Fields:
        masks: Fields = {}
        for edit, switch in switched_sets(self.edits):
            if edit.field not in LINKED:
                is_own = np.isin(np.arange(self.nominal[edit.field].size), edit.cells)[None]
                masks[edit.field] = masks.get(edit.field, False) | (is_own & self._is_at(switch, edit, draws))
        return masks
