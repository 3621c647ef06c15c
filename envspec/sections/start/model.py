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
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

POSITION = "joint.position"
# Like a push's timing, it says how a term acts and is no draw: no curriculum moves it, and it needs no effect.
REST = SettingType("rest", is_timing=True)


class StartTerm(DrawnTerm):
    """One change of the start state: one of `set`, `scale` and `add`, or `rest`, or both. Joints keep their limits."""

    OPERATIONS = (SET, SCALE, ADD)

    target: Literal["joint.position", "joint.velocity"] | None = doc("What to change.")
    nominal: Nominal | None = doc("The draw while a variant turns the term off: a number, or by name.")
    select: Selection | None = doc("The joints. A free joint goes by its body's name. Default: all but the free ones.")
    exclude: Selectors = doc("Joints to leave out of the selection.", ())
    set: Annotated[CentredDraw, OrByAxis] | None = doc("Replace the value that the reset gives with the draw.")
    scale: Annotated[CentredDraw, OrByAxis] | None = doc("Multiply it by the draw.")
    add: Annotated[Draw, OrByAxis] | None = doc(
        "Add the draw. Each of the three may map axes to distributions, or joints under `each`."
    )
    axes: Selection | None = doc(
        "For free and ball joints: from x, y, z, roll, pitch, yaw. Default: all that they have."
    )
    shared: Flag = doc("One draw for all the selected joints and axes.", False)
    per: Literal["episode", "env"] = doc("How often to draw; `env` is once for each lane.", "episode")
    rest: Flag = doc(
        "After all terms, move the selected free bodies along z until they just touch what is beneath.", False
    )
    rare: Flag = doc(RARE, False)

    @property
    def only_rests(self) -> bool:
        """Whether the term has no `set`, `scale` or `add`."""
        return not self.given(SET.key, SCALE.key, ADD.key)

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
        if term.rest and spec.env.kind != MODEL_KIND:
            message = f"`rest` must know the pose before the reset, and a {spec.env.kind} env's own code makes it"
            hint = f"`set` or `add` the body's z, or write the task for `kind: {MODEL_KIND}`"
            raise Mistake(Code.UNSUPPORTED, message, hint, (REST.key,), on_key=True)
        if not (term.rest and term.only_rests):
            term.require_one_of(SET.key, SCALE.key, ADD.key)
            term.check_axes(SPATIAL_AXES)
            return
        for key in term.given(*sorted(term.model_fields_set & {"axes", "shared", "per", "nominal"})):
            message = f"the term only rests, so it has no draw that `{key}` could go with"
            raise Mistake(Code.CONFLICT, message, "remove it, or add `set`, `scale` or `add`", (key,), on_key=True)

    def open_keys(self, term: StartTerm) -> set[str]:
        return super().open_keys(term) | ({REST.key} if term.rest else set())

    def main_addresses(self, name: str, term: StartTerm) -> list[Address]:
        return [] if term.only_rests else super().main_addresses(name, term)

    def address_of(self, path: Address) -> Address:
        return path if path[2:] == (REST.key,) else super().address_of(path)

    def _declare_term(self, spec: Spec, variant: Variant, name: str, term: StartTerm, origin: KeyPath) -> None:
        super()._declare_term(spec, variant, name, term, origin)
        if term.rest:
            switch = Setting(Distribution.constant(1.0), (*origin, REST.key), type=REST)
            variant.settings[REST.at((self.key, name))] = switch

    def _change_term(
        self, variant: Variant, name: str, term: StartTerm, change: StartTerm | None, origin: KeyPath
    ) -> None:
        address = REST.at((self.key, name))
        was_off = not any(map(variant.distribution, [address, *self.main_addresses(name, term)]))
        super()._change_term(variant, name, term, change, origin)
        if not term.rest:
            return

        # A variant that turns a term on again gets its `rest` back too, unless it says otherwise.
        if change is None:
            is_on = False
        elif REST.key in change.model_fields_set:
            is_on = change.rest
        else:
            is_on = was_off or variant.settings[address].on
        variant.settings[address] = variant.settings[address]._replace(on=is_on)
