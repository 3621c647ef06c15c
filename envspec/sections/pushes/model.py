"""The keys of `pushes`, and the rules that join them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from envspec.sections.base.terms import TermSection
from envspec.sections.randomize.model import Nominal
from envspec.spec.axes import SPATIAL_AXES, XYZ, OrByAxis
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import Draw, Wait
from envspec.spec.drawn_terms import RARE, DrawnTerm
from envspec.spec.fields import Flag, Name, Selection, doc
from envspec.spec.settings import SettingType

if TYPE_CHECKING:
    from envspec.sections.table import Spec

FORCE = SettingType("force", per="step")
VELOCITY = SettingType("velocity", per="step")
EVERY = SettingType("every", per="step", neutral=None, is_timing=True)
DURATION = SettingType("duration", per="step", neutral=1.0, is_timing=True)


class Push(DrawnTerm):
    """A disturbance in the world frame, with exactly one of `force` and `velocity`."""

    OPERATIONS = (FORCE, VELOCITY)
    TIMING = (EVERY, DURATION)

    select: Selection | None = doc("The bodies to push. Each has its own draw.")
    nominal: Nominal | None = doc("The draw while the push is off: a number, or by name. Default: 0.")
    force: Annotated[Draw, OrByAxis] | None = doc(
        "Newtons, or newton metres on roll, pitch and yaw, at the centre of mass."
    )
    velocity: Annotated[Draw, OrByAxis] | None = doc(
        "A change of velocity, through the body's own joints. Either may go by axis, or by body under `each`."
    )
    axes: Selection | None = doc("From x, y, z, roll, pitch, yaw. Default: x, y and z, where the body can move.")
    direction: Literal["random"] | None = doc("The draw is a magnitude, in a uniform direction within the axes.")
    every: Wait | None = doc("Steps from one push's start to the next. The first comes after one wait.")
    duration: Wait | None = doc("Steps that a force lasts. Default: 1.")
    rare: Flag = doc(RARE, False)


class PushesSection(TermSection[Push]):
    """Declares `pushes`."""

    key = "pushes"
    binding = "envspec.sections.pushes.binding:BoundPushes"
    variant_type = dict[Name, Push | None]
    variant_description = "Pushes to change or add; null turns one off."
    term_type = Push
    defining_key = "select"

    def check_term(self, term: Push, spec: Spec, is_added: bool) -> None:
        term.require_one_of(FORCE.key, VELOCITY.key)
        for key, example in (("select", "torso"), (EVERY.key, "{integers: [100, 300]}")):
            if not term.given(key):
                hint = f"add it, such as `{key}: {example}`"
                raise Mistake(Code.MISSING_KEY, f"`{key}` is missing", hint, on_key=True)
        term.check_axes(SPATIAL_AXES)
        if term.direction and term.own_axes:
            message = "a push in a random direction has one magnitude, and no distribution for each axis"
            raise Mistake(Code.CONFLICT, message, "remove one of the two", ("direction",), on_key=True)
        if term.velocity and term.duration:
            hint = "remove it, or push with a force"
            raise Mistake(Code.CONFLICT, "a change of velocity has no duration", hint, (DURATION.key,), on_key=True)
        if term.direction and len({axis in XYZ for axis in term.axes or XYZ}) > 1:
            raise Mistake(Code.CONFLICT, "a direction cannot mix linear and angular axes", "use two pushes", ("axes",))

    def open_keys(self, term: Push) -> set[str]:
        keys = super().open_keys(term)
        return keys - {DURATION.key} if term.velocity else keys
