"""The keys of `start`, and the rules that join them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from envspec.kinds.table import MODEL_KIND
from envspec.sections.randomize.model import ADD, SCALE, SET, ChangesSection, Nominal
from envspec.spec.axes import SPATIAL_AXES, OrByAxis
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import CentredDraw, Distribution, Draw
from envspec.spec.drawn_terms import RARE, DrawnTerm
from envspec.spec.fields import Flag, Name, Selection, Selectors, doc
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.orientations import ORIENTATION, LargestAngle
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

POSITION = "joint.position"
# Like a push's timing, these say how a term acts and are no draws: no curriculum moves them, and they need no effect.
REST = SettingType("rest", is_timing=True)
APART = SettingType("apart", is_timing=True)
_SWITCHES = (REST, APART)


class StartTerm(DrawnTerm):
    """One change of the start state: one of `set`, `scale`, `add` and `orientation`, or `rest`, or both."""

    OPERATIONS = (SET, SCALE, ORIENTATION, ADD)

    target: Literal["joint.position", "joint.velocity"] | None = doc("What to change.")
    nominal: Nominal | None = doc("The draw while a variant turns the term off: a number, or by name.")
    select: Selection | None = doc("The joints. A free joint goes by its body's name. Default: all but the free ones.")
    exclude: Selectors = doc("Joints to leave out of the selection.", ())
    set: Annotated[CentredDraw, OrByAxis] | None = doc("Replace the value that the reset gives with the draw.")
    scale: Annotated[CentredDraw, OrByAxis] | None = doc("Multiply it by the draw.")
    add: Annotated[Draw, OrByAxis] | None = doc(
        "Add the draw. Each of the three may map axes to distributions, or joints under `each`."
    )
    orientation: LargestAngle | None = doc(
        "Turn free or ball joints by a rotation that is uniform among those of at most this angle."
    )
    axes: Selection | None = doc(
        "For free and ball joints: from x, y, z, roll, pitch, yaw. Default: all that they have."
    )
    shared: Flag = doc("One draw for all the selected joints and axes.", False)
    per: Literal["episode", "env"] = doc("How often to draw; `env` is once for each lane.", "episode")
    rest: Flag = doc(
        "After all terms, move the selected free bodies along z until they just touch what is beneath.", False
    )
    apart: Flag = doc("Draw again, up to 20 times, while a body that it moves overlaps anything after `rest`.", False)
    rare: Flag = doc(RARE, False)

    @property
    def only_rests(self) -> bool:
        """Whether the term draws nothing."""
        return not self.given(*(operation.key for operation in self.OPERATIONS))

    @property
    def switches(self) -> list[SettingType]:
        """Those of `rest` and `apart` that the term has."""
        return [switch for switch in _SWITCHES if getattr(self, switch.key)]

    @property
    def operation_type(self) -> SettingType:
        return REST if self.only_rests else super().operation_type


class StartSection(ChangesSection[StartTerm]):
    """Declares `start`."""

    key = "start"
    binding = "envspec.sections.start.binding:BoundStart"
    variant_type = dict[Name, StartTerm | None]
    variant_description = "Terms to change or add; null turns one off."
    stays_in_nominal = True
    term_type = StartTerm

    def check_term(self, term: StartTerm, spec: Spec, is_added: bool) -> None:
        if term.target is None:
            hint = f"add one, such as `target: {POSITION}`"
            raise Mistake(Code.MISSING_KEY, "`target` is missing", hint, on_key=True)
        if term.switches and spec.env.kind != MODEL_KIND:
            key = term.switches[0].key
            message = f"`{key}` must know the pose before the reset, and a {spec.env.kind} env's own code makes it"
            instead = "`set` or `add` the body's z" if term.rest else "choose ranges that do not meet"
            hint = f"{instead}, or write the task for `kind: {MODEL_KIND}`"
            raise Mistake(Code.UNSUPPORTED, message, hint, (key,), on_key=True)
        _check_pose_keys(term)
        if not (term.rest and term.only_rests):
            term.require_one_of(SET.key, SCALE.key, ADD.key, *term.given(ORIENTATION.key))
            term.check_axes(SPATIAL_AXES)
            return
        for key in term.given(*sorted(term.model_fields_set & {"axes", "shared", "per", "nominal", APART.key})):
            message = f"the term only rests, so it has no draw that `{key}` could go with"
            raise Mistake(Code.CONFLICT, message, "remove it, or add `set`, `scale` or `add`", (key,), on_key=True)

    def open_keys(self, term: StartTerm) -> set[str]:
        return super().open_keys(term) | {switch.key for switch in term.switches}

    def main_addresses(self, name: str, term: StartTerm) -> list[Address]:
        return [] if term.only_rests else super().main_addresses(name, term)

    def address_of(self, path: Address) -> Address:
        return path if path[2:] in [(switch.key,) for switch in _SWITCHES] else super().address_of(path)

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Whatever their largest angles, two draws of an orientation have the small rotations in common."""
        return variant.settings[address].type != ORIENTATION and super().may_be_held_out(training, variant, address)

    def _declare_term(self, spec: Spec, variant: Variant, name: str, term: StartTerm, origin: KeyPath) -> None:
        super()._declare_term(spec, variant, name, term, origin)
        for switch in term.switches:
            setting = Setting(Distribution.constant(1.0), (*origin, switch.key), type=switch)
            variant.settings[switch.at((self.key, name))] = setting

    def _change_term(
        self, variant: Variant, name: str, term: StartTerm, change: StartTerm | None, origin: KeyPath
    ) -> None:
        addresses = {switch.key: switch.at((self.key, name)) for switch in term.switches}
        was_off = not any(map(variant.distribution, [*addresses.values(), *self.main_addresses(name, term)]))
        super()._change_term(variant, name, term, change, origin)

        # A variant that turns a term on again gets its `rest` and `apart` back too, unless it says otherwise.
        for key, address in addresses.items():
            if change is None:
                is_on = False
            elif key in change.model_fields_set:
                is_on = getattr(change, key)
            else:
                is_on = was_off or variant.settings[address].on
            variant.settings[address] = variant.settings[address]._replace(on=is_on)


def _check_pose_keys(term: StartTerm) -> None:
    for key in (ORIENTATION.key, APART.key):
        if getattr(term, key) and term.target != POSITION:
            message = f"`{key}` is about a pose, and this term changes {term.target}"
            raise Mistake(Code.CONFLICT, message, f"move it to a term on {POSITION}", (key,), on_key=True)
    if term.orientation and term.axes:
        hint = "remove `axes`; to turn about one axis, write such as `add: {yaw: {uniform: [-3, 3]}}`"
        raise Mistake(Code.CONFLICT, "an orientation turns about any axis", hint, ("axes",), on_key=True)
    if term.apart and term.per != "episode":
        message = f"`apart` draws again within an episode, and this term is drawn once for each {term.per}"
        raise Mistake(Code.CONFLICT, message, "remove one of the two", ("per",), on_key=True)
