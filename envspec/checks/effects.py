"""Each term, push and noise changes something."""

from collections.abc import Iterator

from envspec.checks.probe import LANES, STEPS, Moment, Probe, differ, ends, held_at
from envspec.checks.verdicts import Failure
from envspec.compiler.planning import episode_length
from envspec.compiler.program import Program
from envspec.compiler.ranges import why_dead
from envspec.spec.nodes import Address
from envspec.spec.variants import NEUTRAL, Variant, is_schedule

_ROUNDS = ((0, STEPS), (1, 3 * STEPS), (2, 3 * STEPS))  # batch and steps; the later ones only if nothing is seen


def subjects(program: Program) -> Iterator[tuple[Address, Variant]]:
    """Each setting, with the first variant in which it is meant to do something: training, as a rule."""
    found: dict[tuple[Address, int], Variant] = {}
    for variant in program.training_and_variants:
        for address in variant.settings:
            if is_schedule(address) or not variant.distribution(address):
                continue
            key = (address, id(variant.terms.get(address[:2])))
            if key not in found or (_is_neutral(found[key], address) and not _is_neutral(variant, address)):
                found[key] = variant
    # A noise or a delay of zero says "none", and a term that is always neutral is a mistake.
    return ((a, v) for (a, _), v in found.items() if a[0] in ("randomize", "pushes") or not _is_neutral(v, a))


def effect(probe: Probe, address: Address, variant: Variant) -> str:
    term, distribution = variant.terms.get(address[:2]), variant.settings[address].distribution
    _refuse_known_death(probe.program, address, variant)
    low, high = ends(distribution)
    if address[0] == "randomize":
        # The other terms keep their draws. A constant is compared with the nominal value.
        reference = variant
        moves = [held_at(variant, {address: value}) for value in ([None] if low == high else [low, high])]
    else:
        reference = held_at(variant, {address: None})
        at_once = {(*address[:2], "every"): 1.0} if address[0] == "pushes" else {}
        moves = [held_at(variant, {address: 1.0 if address[-1] == "dropout" else max(low, high, key=abs), **at_once})]

    def changed(before: Moment, after: Moment) -> bool:
        if address[0] == "observations":
            return differ(before.frames[address[1]], after.frames[address[1]])
        return differ(before.env, after.env, beyond_rounding=address[0] == "randomize")

    for batch, steps in _ROUNDS:
        for moved in moves:
            pairs = zip(probe.recorded(reference, batch, steps), probe.play(moved, batch, steps), strict=False)
            if step := next((step for step, pair in enumerate(pairs, 1) if changed(*pair)), None):
                where = "" if variant.training else f", in {variant.name}"
                what = "observation" if address[0] == "observations" else "rollout"
                return f"changes the {what} by step {step}{where}"
    raise _unseen(address, bool(term and term.rare))


def _is_neutral(variant: Variant, address: Address) -> bool:
    neutral = NEUTRAL.get(variant.terms[address].operation if address[0] == "randomize" else "add")
    return variant.settings[address].distribution.range == (neutral, neutral)


def _refuse_known_death(program: Program, address: Address, variant: Variant) -> None:
    binding = program.binding(variant)
    if _is_neutral(variant, address):
        raise Failure(
            f"dead: it is {variant.settings[address].distribution} in training and in every variant", "give it a range"
        )
    if address[0] == "randomize":
        edits = binding.edits(variant)
        if cause := why_dead(binding.source, variant, edits, next(edit for edit in edits if edit.name == address[1])):
            raise Failure(cause.message.removeprefix(f"{address[1]} is "), cause.hint)
    if address[0] == "pushes":
        wait = variant.settings[*address[:2], "every"].distribution.range[0]
        length = episode_length(program.spec, binding, variant)
        if length and wait >= length:
            raise Failure(f"dead: it waits {wait:g} steps or more, and episodes end after {length}", "lower `every`")


def _unseen(address: Address, rare: bool) -> Failure:
    message = f"no effect seen in {LANES * len(_ROUNDS)} episodes of random actions"
    acknowledge = "If it acts only in rare states, add `rare: true` to it"
    if rare:
        return Failure(f"{message}, and the spec says `rare`", "", acknowledged=True)
    if address[0] == "pushes":
        state = "xfrc_applied" if address[2] == "force" else "qvel"
        cause = f"the env overwrites {state} in its step, or the body cannot move along these axes"
        other = "velocity" if address[2] == "force" else "force"
        return Failure(f"{message}: {cause}", f"turn off the env's own pushes, or push by {other}. {acknowledge}")
    if address[0] == "randomize":
        return Failure(message, f"does the env read this value, or a copy that it made or resets? {acknowledge}")
    return Failure(message, "does a clip, or a dropout of 1, hide it, or is the value that it delays constant?")
