"""The keys of `commands`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, model_validator

from envspec.errors import listing, suggest
from envspec.expressions.syntax import Expression
from envspec.kinds.table import MODEL_KIND
from envspec.sections.base.model import Section
from envspec.sections.signals.model import check_names, known_names
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Draw, Wait, overlap
from envspec.spec.drawn_terms import RARE
from envspec.spec.fields import Flag, Fraction, Identifier, Model, Name, doc
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.orientations import ORIENTATION, LargestAngle, warn_of_degrees
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

VALUE = SettingType("values", per="step")
EVERY = SettingType("every", per="step", neutral=2.0**30, is_timing=True)  # no episode is that long
ZERO = SettingType("zero", per="step", is_chance=True)
TURN = replace(ORIENTATION, per="step")

PLACE = ("x", "y", "z")
_QUATERNION = ("w", *PLACE)


def _some_values(values: dict[str, object]) -> dict[str, object]:
    if not values:
        raise Mistake(Code.BAD_VALUE, "the command has no values", "add one, such as `vx: {uniform: [-1, 1]}`")
    return values


class _OpenKeys(Model):
    orientation: LargestAngle | None = doc(
        "In place of `values`: a rotation as w, x, y, z, uniform among those of at most this angle."
    )
    every: Wait | None = doc("Steps from one draw to the next. Default: once for each episode.")
    zero: Fraction | None = doc("The chance that a draw is all zeros, or for an orientation no rotation.")


class Command(_OpenKeys):
    """A goal for the policy: a vector of drawn values, or an orientation."""

    values: Annotated[dict[Identifier, Draw], AfterValidator(_some_values)] = doc("A distribution for each value.", {})
    order: tuple[Identifier, ...] | None = doc("All its values, in the order of the vector. Default: sorted by name.")
    when: Expression | None = doc("Draw it again after each step in which this expression is true.")
    marker: Name | None = doc("For mujoco: a body, whose ghost shows the orientation, or the values x, y and z.")
    rare: Flag = doc(RARE, False)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its values, in the order of the vector."""
        if self.orientation:
            return _QUATERNION
        return self.order or tuple(sorted(self.values))

    @model_validator(mode="after")
    def _is_of_one_type(self) -> Self:
        if not (self.values or self.orientation):
            hint = "add its `values`, such as `{vx: {uniform: [-1, 1]}}`, or an `orientation`"
            raise Mistake(Code.MISSING_KEY, "`values` is missing", hint, on_key=True)
        if self.orientation and (self.values or self.order):
            key = VALUE.key if self.values else "order"
            message = f"an orientation is always {listing(_QUATERNION)}, so it takes no `{key}`"
            raise Mistake(Code.CONFLICT, message, "make two commands, or remove one of the keys", (key,), on_key=True)
        if self.marker and not set(PLACE) <= set(self.names):
            message = f"a marker is moved to the values {listing(PLACE)}, and the command has {listing(self.names)}"
            raise Mistake(Code.WRONG_SHAPE, message, "give it those three; a constant will do", ("marker",))
        return self

    @model_validator(mode="after")
    def _lists_each_value_once(self) -> Self:
        if self.order is None:
            return self
        for index, name in enumerate(self.order):
            if name not in self.values:
                hint = suggest(name, self.values, "values")
                raise Mistake(Code.UNKNOWN_NAME, f"there is no value {name!r}", hint, ("order", index))
            if name in self.order[:index]:
                raise Mistake(Code.CONFLICT, f"`order` has {name} twice", "list each value once", ("order", index))
        missing = [name for name in self.values if name not in self.order]
        if missing:
            raise Mistake(Code.WRONG_SHAPE, f"`order` leaves out {listing(missing)}", "list each value", ("order",))
        return self


class CommandChange(_OpenKeys):
    """What a variant may change of a command."""

    values: dict[Name, Draw | None] | None = doc("Other distributions for some of the values; null makes one zero.")


CommandChanges = dict[Name, CommandChange | None]


def value_address(command: str, value: str) -> Address:
    """Name the setting of one of a command's values."""
    return (CommandsSection.key, command, VALUE.key, value)


class CommandsSection(Section[CommandChanges]):
    """Declares `commands`."""

    key = "commands"
    binding = "envspec.sections.commands.binding:BoundCommands"
    variant_type = CommandChanges
    variant_description = "Other values or timing, by command; null makes one all zeros."
    stays_in_nominal = True

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, command in spec.commands.items():
            self._take(training, name, command, (self.key, name), findings)
            if command.marker and spec.env.kind != MODEL_KIND:
                message = f"a {spec.env.kind} env's own code says how it looks, so envspec cannot add a ghost"
                mistake = Mistake(Code.UNSUPPORTED, message, f"remove it, or use `kind: {MODEL_KIND}`", on_key=True)
                findings.add(mistake, (self.key, name, "marker"))

    def amend(self, spec: Spec, variant: Variant, changes: CommandChanges, origin: KeyPath, findings: Findings) -> None:
        for name, change in changes.items():
            with findings.at(*origin, name):
                _require_known("command", name, spec.commands, ())
                if change is None:
                    variant.turn_off((self.key, name))
                    continue
                key = VALUE.key if spec.commands[name].orientation else TURN.key
                if key in change.model_fields_set:
                    message = f"{name} has no `{key}`, and a variant cannot change what the policy sees"
                    raise Mistake(Code.VARIANT_CHANGE, message, "remove it", (key,), on_key=True)
                for value in change.values or ():
                    _require_known("value", value, spec.commands[name].values, (VALUE.key, value))
                self._take(variant, name, change, (*origin, name), findings)

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Only a value can be held out. Where the command may be all zeros, that value is 0 too."""
        if address[2] != VALUE.key:
            return False

        def ranges(each: Variant) -> list[tuple[float, float]]:
            chance = (each.range(ZERO.at(address[:2])) or (0, 0))[0]
            found = []
            if chance < 1:
                found.append(each.range(address) or (0, 0))
            if chance > 0:
                found.append((0, 0))
            return found

        # The zeros of a variant that has inherited the chance are no part of its claim.
        return not any(overlap(ranges(variant)[0], trained) for trained in ranges(training))

    def _take(
        self, variant: Variant, name: str, given: Command | CommandChange, origin: KeyPath, findings: Findings
    ) -> None:
        here = (self.key, name)
        if given.is_null(VALUE.key):
            variant.turn_off(VALUE.at(here))
        for value, distribution in (given.values or {}).items():
            if distribution is None:
                variant.turn_off(value_address(name, value))
            else:
                place = (*origin, VALUE.key, value)
                variant.settings[value_address(name, value)] = Setting(distribution, place, type=VALUE)
        variant.take_settings(here, given, (TURN, EVERY, ZERO), origin)
        if given.orientation:
            warn_of_degrees(variant.settings[TURN.at(here)], findings)

        # `turn_off` leaves timing alone, but here a null has a meaning: one draw for each episode.
        inherited = variant.settings.get(EVERY.at(here))
        if inherited and given.is_null(EVERY.key):
            variant.settings[EVERY.at(here)] = inherited._replace(on=False)


class TriggersSection(Section[None]):
    """Declares the commands' `when`."""

    key = "triggers"
    binding = "envspec.sections.commands.triggers:BoundTriggers"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, command in spec.commands.items():
            if command.when:
                with findings.at(CommandsSection.key, name, "when"):
                    check_names(command.when, known_names(spec))


def _require_known(noun: str, name: str, known: Iterable[str], path: KeyPath) -> None:
    if name not in known:
        hint = suggest(name, known, f"{noun}s") + f". A variant cannot add a {noun}, as the policy could not see it"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {name!r}", hint, path, on_key=True)
