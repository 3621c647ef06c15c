"""The keys of `randomize`, the rules that join them, and the mistakes that show without the env."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, cast

from pydantic import AfterValidator, PlainValidator

from envspec.errors import listing
from envspec.plan.edits import ResetOption
from envspec.sections.base.terms import Term, TermSection
from envspec.sections.randomize.targets import TARGETS, Target, check_target, named_storage
from envspec.spec.axes import XYZ, OrByAxis
from envspec.spec.calibration import SlotNumbers, slot_numbers
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import CentredDraw, Draw, overlap
from envspec.spec.drawn_terms import RARE, DrawnTerm
from envspec.spec.fields import Flag, Name, Selection, Selectors, doc, each, number
from envspec.spec.nodes import Address
from envspec.spec.settings import SettingType
from envspec.spec.variants import Variant, arguments_origin

if TYPE_CHECKING:
    from envspec.sections.table import Spec

SET = SettingType("set", neutral=None)
SCALE = SettingType("scale", neutral=1.0)
ADD = SettingType("add", neutral=0.0)

NARROW_IT = "narrow the range; a normal needs `bounds`"


def _nominal(value: object) -> SlotNumbers:
    def as_written(given: object) -> float:
        is_integer = type(given) is int and abs(given) < 2**31
        return cast(int, given) if is_integer else number(given)

    if isinstance(value, dict):
        return slot_numbers({name: given for name, given in value.items() if given is not None})
    if isinstance(value, list) and value:
        return each(as_written, value)
    return as_written(value)


Nominal = Annotated[
    SlotNumbers, PlainValidator(_nominal, json_schema_input_type=float | list[float] | dict[str, float | None])
]


class Randomization(DrawnTerm):
    """One quantity to draw, with exactly one of `set`, `scale` and `add`."""

    OPERATIONS = (SET, SCALE, ADD)

    target: Annotated[str, AfterValidator(check_target)] | None = doc("What to change, such as `body.mass`.")
    nominal: Nominal | None = doc(
        "The draw while the term is off: a number, or by name. For a function or `options.KEY`: what that then gets."
    )
    select: Selection | None = doc("A name, a glob, an index, or a list of them. Default: all.")
    exclude: Selectors = doc("Elements to leave out of the selection.", ())
    set: Annotated[CentredDraw, OrByAxis] | None = doc("Replace the nominal value with the draw.")
    scale: Annotated[CentredDraw, OrByAxis] | None = doc("Multiply by the draw.")
    add: Annotated[Draw, OrByAxis] | None = doc(
        "Add the draw. Each of the three may map axes to distributions, or elements under `each`."
    )
    axes: Selection | None = doc("For vector targets: x, y, z, or column numbers. Default: all.")
    shared: Flag = doc("One draw for all the selected elements and axes.", False)
    per: Literal["episode", "env", "task"] = doc("How often to draw; `env` is once for each lane.", "episode")
    inertia: Literal["scaled", "fixed"] = doc("For `body.mass`: whether inertia follows the mass.", "scaled")
    rare: Flag = doc(RARE, False)

    def require_axes_for_set(self) -> None:
        """Refuse a `set` of a vector that does not name its axes, as one value for all of them is seldom meant."""
        if self.set and not self.chosen_axes:
            message = f"a `set` of {self.target} must name its axes"
            raise Mistake(Code.MISSING_KEY, message, "add them, such as `axes: [z]`", (SET.key,), on_key=True)


class ChangesSection(TermSection[Term]):
    """A section whose terms each `set`, `scale` or `add` to a target."""

    defining_key = "target"

    def address_of(self, path: Address) -> Address:
        return (*path[:2], *path[3:])  # a term has only one operation, so its address goes without

    def stated_draw(self, term: DrawnTerm | None) -> SlotNumbers | None:
        """Find what a term says that it draws while it is off, if it says so."""
        return getattr(term, "nominal", None)

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Unlike a disturbance, a term is held out also by being off, if training never draws its neutral value."""
        neutral = variant.settings[address].type.neutral
        nominal = self.stated_draw(variant.term_at(address))
        if nominal is not None:
            neutral = nominal if isinstance(nominal, int | float) else None
        before = training.range(address, neutral)
        after = variant.range(address, neutral)
        if before is None or after is None:
            return before != after
        return not overlap(before, after)


class RandomizeSection(ChangesSection[Randomization]):
    """Declares `randomize`."""

    key = "randomize"
    binding = "envspec.sections.randomize.binding:BoundRandomize"
    variant_type = dict[Name, Randomization | None]
    variant_description = "Terms to change or add; null turns one off."
    term_type = Randomization

    def stated_draw(self, term: DrawnTerm | None) -> SlotNumbers | None:
        """Where envspec cannot read a target, `nominal` is the target's own value, and no draw."""
        if isinstance(term, Randomization) and named_storage(str(term.target)).is_write_only:
            return None
        return super().stated_draw(term)

    def check_term(self, term: Randomization, spec: Spec, is_added: bool) -> None:
        if term.target is None:
            raise Mistake(Code.MISSING_KEY, "`target` is missing", "add one, such as `target: body.mass`", on_key=True)
        term.require_one_of(SET.key, SCALE.key, ADD.key)
        _check_storage(term, term.target, spec)
        if "inertia" in term.model_fields_set and term.target not in ("body.mass", "model.body_mass"):
            raise Mistake(Code.CONFLICT, "`inertia` goes only with body.mass", "remove it", ("inertia",), on_key=True)
        if term.per == "task" and (is_added or not spec.tasks):
            in_training = "declare the term in the spec's own `randomize`"
            hint = in_training if is_added else "add `tasks: {train: 40, test: 10}`"
            raise Mistake(Code.CONFLICT, "there are no tasks for this term to be part of", hint, ("per",))
        if term.target in TARGETS:
            _check_named_target(term, TARGETS[term.target])

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        self._foresee_impossible_values([training, *variants], findings)
        self._foresee_two_sets(training, findings)
        for variant in variants:
            self._foresee_lost_arguments(training, variant, findings)

    def _foresee_impossible_values(self, variants: list[Variant], findings: Findings) -> None:
        drawn = []
        for variant in variants:
            for address in variant.own_addresses():
                term = variant.term_at(address)
                if isinstance(term, Randomization):
                    drawn.append((term, variant.settings[address]))

        # What one term takes away another may add, so only binding can judge a target that has an `add`.
        lifted = {term.target for term, _ in drawn if term.add}
        for term, setting in drawn:
            target = TARGETS.get(str(term.target))
            low = setting.distribution.range[0]
            if target and setting.on and term.target not in lifted and target.is_impossible(low):
                what = f"{term.target} of {listing(term.select)}" if term.select else term.target
                message = f"`{term.operation}` can reach {low:g}, and {what} must stay {target.floor}"
                findings.add(Mistake(Code.IMPOSSIBLE_RANGE, message, NARROW_IT, setting.origin))

    def _foresee_two_sets(self, training: Variant, findings: Findings) -> None:
        owners: dict[tuple[object, ...], str] = {}
        for name, (term, origin) in self.declarations(training).items():
            if not term.set or term.exclude or term.has_each:
                continue
            for element in term.select or ["*"]:
                for axis in term.chosen_axes or [None]:
                    owner = owners.setdefault((term.target, element, axis), name)
                    if owner != name:
                        findings.add(two_sets(owner, name, f"{term.target} of {element}"), (*origin, SET.key))

    def _foresee_lost_arguments(self, training: Variant, variant: Variant, findings: Findings) -> None:
        """An argument of an env nearly always becomes the attribute of its name."""
        changed = {f"attr.{key}": value for key, value in variant.kwargs.items() if training.kwargs.get(key) != value}
        if not changed:
            return
        for name, (term, _) in self.declarations(variant).items():
            addresses = self.main_addresses(name, term)
            if term.target in changed and any(is_set_by_training(training, variant, each) for each in addresses):
                findings.add(lost_arguments(variant, name, term.target, str(changed[term.target])))


def _check_storage(term: Randomization, target: str, spec: Spec) -> None:
    storage = named_storage(target)
    if storage.is_write_only and term.nominal is None:
        message = f"envspec cannot read {target} from the env, so the term needs `nominal`"
        raise Mistake(Code.MISSING_KEY, message, "add the value that the env has without any draw", on_key=True)
    if storage.is_write_only and isinstance(term.nominal, dict):
        message = f"{target} has no names, and `nominal` is all that it gets while the term is off"
        raise Mistake(Code.WRONG_TYPE, message, "write a number or a list", ("nominal",))
    if isinstance(storage, ResetOption):
        for name, other in spec.randomize.items():
            if target.startswith(f"{other.target}."):
                message = f"{target} lies within {other.target}, which {name} draws as a number"
                raise Mistake(Code.CONFLICT, message, "rename one of the options", ("target",))


def _check_named_target(term: Randomization, target: Target) -> None:
    if target.field.startswith("opt.") and (term.select or term.exclude):
        key = "select" if term.select else "exclude"
        raise Mistake(Code.CONFLICT, f"{term.target} has no elements to {key}", "remove it", (key,), on_key=True)
    if target.vector:
        term.check_axes((*XYZ, 0, 1, 2))
        term.require_axes_for_set()
    elif term.chosen_axes:
        hint = "remove them"
        if target.columns:
            hint += f", or draw model.{target.field}, whose axes are {target.columns}"
        raise Mistake(Code.CONFLICT, f"{term.target} has no axes", hint, term.axis_path(0)[:1], on_key=True)


def is_set_by_training(training: Variant, variant: Variant, address: Address) -> bool:
    """Say whether a variant's setting is a `set` that it leaves on, just as training has it."""
    setting = variant.settings[address]
    return setting.type == SET and setting == training.settings.get(address)


def two_sets(first: str, second: str, element: str) -> Mistake:
    """Describe two terms that both `set` one element."""
    message = f"{first} and {second} both `set` {element}"
    return Mistake(Code.CONFLICT, message, "`exclude` it from one of them, or let one `scale` or `add`")


def lost_arguments(variant: Variant, term: str, target: str, value: str) -> Mistake:
    """Describe a `value` that a variant's `env.kwargs` give a target, and that a term's `set` overwrites."""
    message = f"these arguments make {target} {value} in {variant.name}, and the term {term} overwrites that"
    hint = f"write `randomize: {{{term}: {{set: {value}}}}}` in the variant, or turn the term off there with null"
    return Mistake(Code.DEAD_TERM, message, hint, arguments_origin(variant))
