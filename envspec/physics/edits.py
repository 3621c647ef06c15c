"""Turns draws into the values of fields, with the values that follow from them. Written once for NumPy and JAX.

What needs the mass matrix or the tendons' paths is left to `model_editor` for C MuJoCo, and to `constants` for MJX.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from envspec.physics import geometry
from envspec.physics.links import LINKED
from envspec.physics.simulator import Simulator
from envspec.plan.plan import Array, Edit
from envspec.spec.models import OPERATIONS
from envspec.stages.arrays import Namespace, spread

Nominal = Callable[[str], np.ndarray]
Fields = dict[str, Array]


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Sort edits as they combine: (set, or else nominal) * all scales + all adds."""
    return sorted(edits, key=lambda edit: OPERATIONS.index(edit.operation))


def edited_fields(
    xp: Namespace,
    edits: Sequence[Edit],
    params: Mapping[str, Array],
    enabled: Array,
    nominal: Nominal,
    simulator: Simulator | None,
) -> Fields:
    """Apply one draw for each lane. They always start from the nominal values, so nothing compounds.

    Args:
        xp: NumPy or `jax.numpy`.
        edits: The randomize terms.
        params: Each term's draws by its name, with the lanes first.
        enabled: For each of the edits, whether it is on.
        nominal: Gives the nominal values of a field.
        simulator: The env's MuJoCo model, if it has one.

    Returns:
        Every field that the draws can change, with the lanes first. A cell that they do not change has exactly its
        nominal value.
    """
    on = {edit.name: enabled[index] for index, edit in enumerate(edits)}
    by_field: dict[str, list[Edit]] = {}
    for edit in edits:
        by_field.setdefault(edit.field, []).append(edit)

    def combine(base: Array, chosen: Iterable[Edit]) -> Array:
        value = base.reshape(len(base), -1)
        for edit in in_order(chosen):
            draw, size = params[edit.name], value.shape[1]
            if edit.operation == "set":
                value = xp.where(on[edit.name], spread(xp, edit.sign * draw, edit.cells, value), value)
            elif edit.operation == "scale":
                value = value * spread(xp, draw, edit.cells, np.ones(size))
            else:
                value = value + spread(xp, edit.sign * draw, edit.cells, np.zeros(size))
        return value.reshape(len(value), *base.shape[1:])

    fields = {name: combine(nominal(name)[None], chosen) for name, chosen in by_field.items() if name not in LINKED}
    if simulator is None:
        return fields
    attributes = {name: fields.pop(name) for name in by_field if name.startswith("attr.")}
    drawn, model = geometry.DrawnModel(xp, simulator, fields), simulator.model

    for target in sorted(by_field.keys() & LINKED):
        link = simulator.link(target)
        before = link.read(xp, drawn.__getitem__)
        numbers = combine(before, by_field[target])
        fields |= link.write(xp, drawn.__getitem__, numbers, numbers != before)
    if leaders := [edit for edit in edits if edit.scales_inertia]:
        mass = combine(model.body_mass[None], leaders)
        follows = (mass != model.body_mass) & (model.body_mass != 0)
        ratio = xp.where(follows, mass / np.where(model.body_mass == 0, 1, model.body_mass), 1)
        fields["body_inertia"] = combine(model.body_inertia * ratio[..., None], by_field.get("body_inertia", []))
    if "body_inertia" in by_field:
        # No principal moment of a real body exceeds the sum of the other two.
        inertia, changed = fields["body_inertia"], drawn.changed("body_inertia").any(axis=2, keepdims=True)
        possible = xp.minimum(inertia, inertia[..., [1, 2, 0]] + inertia[..., [2, 0, 1]])
        fields["body_inertia"] = xp.where(changed, possible, inertia)
    for rule in geometry.RULES:
        rule(drawn)
    return fields | attributes
