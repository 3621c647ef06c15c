"""The keys of `start`, and the rules that join them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from envspec.sections.randomize.model import ADD, SCALE, SET, ChangesSection
from envspec.sections.terms import RARE, DrawnTerm
from envspec.spec.axes import SPATIAL_AXES, OrByAxis
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import CentredDraw, Draw
from envspec.spec.fields import Flag, Name, Selection, Selectors, doc

if TYPE_CHECKING:
    from envspec.spec.models import Spec

POSITION = "joint.position"


class StartTerm(DrawnTerm):
    """One change of the start state, with exactly one of `set`, `scale` and `add`. Positions stay within the limits."""

    OPERATIONS = (SET, SCALE, ADD)

    target: Literal["joint.position", "joint.velocity"] | None = doc("What to change.")
    select: Selection | None = doc("The joints. A free joint goes by its body's name. Default: all but the free ones.")
    exclude: Selectors = doc("Joints to leave out of the selection.", ())
    set: Annotated[CentredDraw, OrByAxis] | None = doc("Replace the value that the reset gives with the draw.")
    scale: Annotated[CentredDraw, OrByAxis] | None = doc("Multiply it by the draw.")
    add: Annotated[Draw, OrByAxis] | None = doc(
        "Add the draw. Each of the three may map axes to distributions, in place of `axes`."
    )
    axes: Selection | None = doc(
        "For free and ball joints: from x, y, z, roll, pitch, yaw. Default: all that they have."
    )
    shared: Flag = doc("One draw for all the selected joints and axes.", False)
    per: Literal["episode", "env"] = doc("How often to draw; `env` is once for each lane.", "episode")
    rare: Flag = doc(RARE, False)


class StartSection(ChangesSection[StartTerm]):
    """Declares `start`."""

    key = "start"
    binding = "envspec.sections.start.binding:BoundStart"
    variant_type = dict[Name, StartTerm | None]
    variant_description = "Terms to change or add; null turns one off."
    is_part_of_task = True
    term_type = StartTerm

    def check_term(self, term: StartTerm, spec: Spec, is_added: bool) -> None:
        if term.target is None:
            raise Mistake(
                Code.MISSING_KEY, "`target` is missing", f"add one, such as `target: {POSITION}`", on_key=True
            )
        term.require_one_of(SET.key, SCALE.key, ADD.key)
        term.check_axes(SPATIAL_AXES)
