"""Targets that are one number for each element, although the model stores that number in several cells.

A position servo's kp is both its gain and, negated, a term of its bias, while a PID actuator keeps it in its bias
alone. A `Link` says for each element which cells hold the number, so that a draw is made on the number itself.

These have nothing to do with a robot's links.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, kind_of
from envspec.physics.torque_speed import RESISTANCE, top_speed
from envspec.types import Array, Namespace

_GAIN = "actuator_gainprm"
_BIAS = "actuator_biasprm"


class Cell(NamedTuple):
    """One cell of a field, which holds `weight` times an element's number, or `weight` over it if it `is_inverse`."""

    field: str
    row: int
    column: int
    weight: float = 1.0
    is_inverse: bool = False


class Refusal(NamedTuple):
    """Why an element does not have the number, such as a muscle that has no position gain; and what to do instead."""

    reason: str
    hint: str


class Link:
    """The cells in which one model stores one target, such as `actuator.kp`. An element without it reads as zero."""

    def __init__(self, model: mujoco.MjModel, elements: list[list[Cell] | Refusal]) -> None:
        """`elements` has, in the model's order, each element's cells or the reason why it has none."""
        self.refusals = {index: found for index, found in enumerate(elements) if isinstance(found, Refusal)}
        self._cells = {index: found for index, found in enumerate(elements) if isinstance(found, list)}
        self._count = len(elements)
        self.fields = sorted({cell.field for cells in self._cells.values() for cell in cells})
        self.nominal = np.asarray(self.read(np, lambda field: getattr(model, field)[None])[0])

    def read(self, xp: Namespace, values: Callable[[str], Array]) -> Array:
        """Read the numbers, as (lanes, elements), from each one's first cell. `values` gives a field, lanes first."""
        numbers = np.zeros((1, self._count))
        for field in self.fields:
            # An element whose first cell is in another field keeps a weight of zero, and so adds nothing here.
            rows, columns = np.zeros((2, self._count), int)
            weights = np.zeros(self._count)
            for index, (first, *_) in self._cells.items():
                if first.field == field:
                    rows[index] = first.row
                    columns[index] = first.column
                    weights[index] = 1 / first.weight
            numbers = numbers + xp.where(weights != 0, values(field)[:, rows, columns], 0) * weights
        return numbers

    def write(self, xp: Namespace, values: Callable[[str], Array], numbers: Array, changed: Array) -> dict[str, Array]:
        """Return each field with the `numbers` of (lanes, elements) stored in it.

        Where `changed`, of the same shape, is false, an element's cells stay exactly as they are.
        """
        fields = {}
        for field in self.fields:
            # JAX cannot assign to cells, so each cell fetches the number of the element that owns it.
            old = values(field)
            owners = np.zeros(old.shape[1:], int)
            weights = np.zeros(old.shape[1:])
            is_inverse = np.zeros(old.shape[1:], bool)
            for index, cells in self._cells.items():
                for cell in cells:
                    if cell.field == field:
                        owners[cell.row, cell.column] = index
                        weights[cell.row, cell.column] = cell.weight
                        is_inverse[cell.row, cell.column] = cell.is_inverse
            new = xp.where(weights != 0, numbers[:, owners], 0)
            if is_inverse.any():
                new = xp.where(is_inverse, 1 / xp.maximum(new, mujoco.mjMINVAL), new)
            new = new * weights
            fields[field] = xp.where(changed[:, owners] & (weights != 0), new, old)
        return fields


def _position_gain(model: mujoco.MjModel, index: int) -> list[Cell] | Refusal:
    """A servo's force is kp * (control - length), so its gain is kp and its bias by length is -kp."""
    kind = kind_of(model, index)
    gain = model.actuator_gainprm[index, 0]
    stiffness = model.actuator_biasprm[index, 1]
    if kind is Kind.PID:
        return [Cell(_BIAS, index, 1, -1)]
    if kind is Kind.DC_SERVO:
        return [Cell(_GAIN, index, 4)]
    if kind is Kind.MOTOR:
        return [Cell(_GAIN, index, 0)]
    if kind in (Kind.POSITION, Kind.INTEGRATED_VELOCITY, Kind.ORIENTATION):
        return [Cell(_GAIN, index, 0), Cell(_BIAS, index, 1, stiffness / gain if gain else -1)]
    other = "actuator.kd" if kind in (Kind.VELOCITY, Kind.DAMPER) else "a column of model.actuator_gainprm"
    return Refusal(f"{kind.value} has no position gain", f"draw {other}, or `exclude` it")


def _velocity_gain(model: mujoco.MjModel, index: int) -> list[Cell] | Refusal:
    """The number is minus kd, which is how a bias stores it."""
    kind = kind_of(model, index)
    if kind is Kind.VELOCITY:
        return [Cell(_BIAS, index, 2), Cell(_GAIN, index, 0, -1)]
    if kind is Kind.DAMPER:
        return [Cell(_GAIN, index, 2)]
    if kind is Kind.DC_SERVO:
        return [Cell(_GAIN, index, 6, -1)]
    is_affine = model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE.value
    if kind is Kind.ORIENTATION or (is_affine and kind is not Kind.CUSTOM):
        return [Cell(_BIAS, index, 2)]
    return Refusal(f"this is {kind.value}, not a servo", "draw joint.damping, or `exclude` it")


def _gear(model: mujoco.MjModel, index: int) -> list[Cell] | Refusal:
    """A gear on a site, or on a ball or free joint, is a vector. It keeps its direction."""
    kind = kind_of(model, index)
    if kind in (Kind.ADHESION, Kind.ORIENTATION):
        return Refusal(f"{kind.value} has no gear", "draw a column of model.actuator_gainprm, or `exclude` it")
    row = model.actuator_outadr[index]
    return _in_proportion("actuator_gear", row, model.actuator_gear[row], np.flatnonzero(model.actuator_gear[row]))


def _force_limit(model: mujoco.MjModel, index: int) -> list[Cell] | Refusal:
    if not model.actuator_forcelimited[index]:
        return Refusal("the actuator has no force limit", "give it a forcerange in the XML, or `exclude` it")
    if model.actuator_forcerange[index, 1] <= 0:
        return Refusal("its upper force limit is not above zero", "draw model.actuator_forcerange, or `exclude` it")
    cells = _in_proportion("actuator_forcerange", index, model.actuator_forcerange[index], np.array([1, 0]))
    speed = top_speed(model, index)
    if speed:  # its whole torque-speed line follows, or a greater limit would only brake harder
        cells.append(Cell(_GAIN, index, RESISTANCE, speed, is_inverse=True))
    return cells


def _sliding_friction(model: mujoco.MjModel, index: int) -> list[Cell] | Refusal:
    """A pair has a sliding friction for each of its two tangents."""
    return _in_proportion("pair_friction", index, model.pair_friction[index], np.array([0, 1]))


def _in_proportion(field: str, row: int, values: np.ndarray, columns: np.ndarray) -> list[Cell]:
    """The first of `columns` holds the number, and the others keep their ratio to it."""
    first, *others = columns.tolist() or [0]
    ratios = values / values[first] if values[first] else np.ones(len(values))
    return [Cell(field, row, first), *(Cell(field, row, column, ratios[column]) for column in others)]


LINKED: dict[str, Callable[[mujoco.MjModel, int], list[Cell] | Refusal]] = {
    "actuator.kp": _position_gain,
    "actuator.kd": _velocity_gain,
    "actuator.gear": _gear,
    "actuator.force_limit": _force_limit,
    "pair.friction": _sliding_friction,
}


def link_of(model: mujoco.MjModel, target: str) -> Link:
    """Find the cells of one of the `LINKED` targets, for every actuator or every contact pair of a model."""
    count = model.npair if target.startswith("pair.") else model.nactuator
    return Link(model, [LINKED[target](model, index) for index in range(count)])
