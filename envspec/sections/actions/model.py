"""The keys of `actions`, and the rules that join them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, PlainValidator

from envspec.kinds.table import MODEL_KIND
from envspec.sections.base.model import Section
from envspec.sources.references import MaskSource
from envspec.spec.calibration import Offset, Scale
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import MAX_DELAY, Delay, Distribution, Draw
from envspec.spec.fields import Model, Selection, bound, doc, interval, number, read_interval, shown
from envspec.spec.nodes import KeyPath
from envspec.spec.settings import SettingType
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

ACTIONS = ("actions",)
NOISE = SettingType("noise", per="step", is_noise=True, each_slot=True)
DELAY = SettingType("delay", least=0, most=MAX_DELAY, counts_steps=True)
LATENCY = SettingType("latency", least=0)
BIAS = SettingType("bias", each_slot=True)
ADDED_ERRORS = (NOISE, BIAS)
"""The settings whose draws are added to each slot of a continuous action."""

CTRLRANGE = "ctrlrange"
Reaction = Literal["error", "terminate", "allow"]


def _clip(value: object) -> tuple[float, float] | str:
    if value == CTRLRANGE:
        return CTRLRANGE
    if isinstance(value, str):
        raise Mistake(Code.BAD_VALUE, f"{shown(value)} is no range", f"write [low, high], or {CTRLRANGE}")
    return read_interval(bound, value)


Clip = Annotated[
    tuple[float, float] | Literal["ctrlrange"],
    PlainValidator(_clip, json_schema_input_type=tuple[float, float] | Literal["ctrlrange"]),
]


def _not_a_point(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        message = f"the policy could only ever give {ends[0]:g}"
        raise Mistake(Code.BAD_VALUE, message, "write a low end and a higher one, such as [-1, 1]")
    return ends


PolicyRange = Annotated[tuple[float, float], interval(number), AfterValidator(_not_a_point)]


def _seconds(distribution: Distribution) -> Distribution:
    low, high = distribution.range
    if low < 0 or high == math.inf:
        message = f"a latency is a bounded time of at least 0 s, and this is {distribution}"
        raise Mistake(Code.BAD_VALUE, message, "write seconds, such as {uniform: [0, 0.02]}")
    return distribution


class Mask(Model):
    """Which discrete actions are legal."""

    source: Annotated[str, MaskSource] = doc('info.KEY, obs.KEY, env.METHOD or "module:function".', ..., alias="from")
    on_illegal: Reaction = doc(
        "What an illegal action does. A JAX env cannot raise, so it terminates and counts.", "error"
    )
    on_empty: Reaction = doc("What a mask without a legal action does while the episode goes on.", "error")


class ActionCorruption(Model):
    """What goes wrong with an actuator. A variant may change these."""

    noise: Draw | None = doc("Added to each slot, drawn at each step.")
    bias: Draw | None = doc("Added to each slot, drawn for each episode.")
    delay: Delay | None = doc("Steps of lag, drawn for each episode.")
    latency: Annotated[Draw, AfterValidator(_seconds)] | None = doc(
        "For the kind mujoco: seconds of lag, rounded to physics steps, drawn for each episode. It adds to `delay`."
    )


class Actions(ActionCorruption):
    """The env gets offset + scale * action + noise + bias, delayed, then clipped."""

    select: Selection | None = doc("For mujoco: the policy's actuators. The others hold the start's keyframe.")
    order: Selection | None = doc("The policy's slots: by actuator, or by joint where that has no name.")
    range: PolicyRange | None = doc("The policy's action space, [low, high]. Its action is clipped to that first.")
    scale: Scale = doc("A number, a list in the policy's order, or a mapping from names or globs to numbers.", 1.0)
    offset: Offset = doc("As `scale`, or {keyframe: NAME}.", 0.0)
    relative_to: Literal["control", "position"] | None = doc(
        "For mujoco: in place of `offset`, each servo's last target or its joint's present position."
    )
    clip: Clip | None = doc("Clip what the env gets to [low, high]; or with `ctrlrange`, each slot to its actuator's.")
    mask: Mask | None = doc("The action mask.")


class ActionsSection(Section[ActionCorruption]):
    """Declares `actions`."""

    key = "actions"
    binding = "envspec.sections.actions.binding:BoundActions"
    variant_type = ActionCorruption
    variant_description = "Other noise, bias, delay or latency."

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        self.amend(spec, training, spec.actions, ACTIONS, findings)
        if spec.actions.select and spec.env.kind != MODEL_KIND:
            message = f"only `kind: {MODEL_KIND}` has a start's keyframe, which the other actuators would hold"
            mistake = Mistake(Code.UNSUPPORTED, message, "narrow the env's action in a wrapper", on_key=True)
            findings.add(mistake, (*ACTIONS, "select"))
        if spec.actions.relative_to:
            with findings.at(*ACTIONS):
                _check_relative(spec)
        if spec.actions.mask and spec.episode.action_repeat > 1:
            findings.add(_mask_conflict("action_repeat"), ("episode", "action_repeat"))

    def amend(
        self, spec: Spec, variant: Variant, changes: ActionCorruption, origin: KeyPath, findings: Findings
    ) -> None:
        variant.take_settings(ACTIONS, changes, (*ADDED_ERRORS, DELAY, LATENCY), origin)
        if changes.latency and spec.env.kind != MODEL_KIND:
            message = f"only `kind: {MODEL_KIND}` can change an action between two physics steps"
            mistake = Mistake(Code.UNSUPPORTED, message, "use `delay`, which counts policy steps", on_key=True)
            findings.add(mistake, (*origin, LATENCY.key))
        if spec.actions.mask and changes.delay:
            findings.add(_mask_conflict("a delay"), (*origin, DELAY.key))


def _check_relative(spec: Spec) -> None:
    if spec.env.kind != MODEL_KIND:
        message = f"a relative action moves a servo's target, and a {spec.env.kind} env's own code sets the controls"
        hint = f"write the task for `kind: {MODEL_KIND}`, or add the actions up in a wrapper"
        raise Mistake(Code.UNSUPPORTED, message, hint, ("relative_to",), on_key=True)
    if "offset" in spec.actions.model_fields_set:
        message = f"the action is added to the servo's {spec.actions.relative_to}, which takes the place of an offset"
        hint = "remove `offset`; `offset: null` removes an inherited one"
        raise Mistake(Code.CONFLICT, message, hint, ("offset",), on_key=True)


def _mask_conflict(what: str) -> Mistake:
    message = f"an action mask cannot go with {what}: the action would meet a later state's mask"
    return Mistake(Code.CONFLICT, message, "remove one of the two")
