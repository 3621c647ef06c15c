"""The `effect` check: each term, push and noise changes something, in training and in each variant that changes it."""

from collections.abc import Iterator
from typing import NamedTuple

from envspec.checks.probe import LANES, STEPS, Case, Moment, Probe, differ, ends
from envspec.checks.verdicts import Failure
from envspec.compiler.cautions import why_dead
from envspec.compiler.planning import episode_length
from envspec.compiler.program import Program
from envspec.plan.plan import Edit
from envspec.spec.nodes import Address
from envspec.spec.variants import NEUTRAL, Variant, is_schedule

# A batch of lanes, and how many steps to compare. Each round is played only if nothing has been seen before it.
_ROUNDS = ((0, 2), (0, STEPS), (1, 3 * STEPS), (2, 3 * STEPS))
_EPISODES = LANES * len({batch for batch, _ in _ROUNDS})
_MANY_TERMS = 32


class Subject(NamedTuple):
    """A setting, and where it is judged.

    Attributes:
        address: The setting.
        variants: Training, or one variant; or points of one sweep, of which one must show an effect.
        is_first: Whether this is where the setting first does something.
    """

    address: Address
    variants: list[Variant]
    is_first: bool

    @property
    def name(self) -> str:
        """What the verdict calls it."""
        variant = self.variants[0]
        return ".".join(self.address) + ("" if self.is_first else f" in {variant.sweep or variant.name}")


def subjects(program: Program) -> Iterator[Subject]:
    """Yield each setting for training, and again for each variant or sweep that gives it other values."""
    found: dict[tuple[Address, int], dict[str, list[Variant]]] = {}
    for variant in program.training_and_variants:
        # A variant's own layers are the one for its keys, and one for each axis of its sweep.
        for given in {a: None for layer in variant.settings.maps[: 1 + len(variant.point)] for a in layer}:
            term = variant.terms.get(given[:2])
            address = (*given[:2], variant.terms[given[:2]].operation) if is_schedule(given) else given
            if variant.distribution(address):
                places = found.setdefault((address, id(term)), {})
                if (points := places.setdefault(variant.sweep or variant.name, []))[-1:] != [variant]:
                    points.append(variant)
    for (address, _), places in found.items():
        acting = [[v for v in points if not _is_neutral(program, v, address)] for points in places.values()]
        for index, points in enumerate(filter(None, acting)):
            yield Subject(address, _outermost(points, address), is_first=index == 0)
        # A noise or a delay of zero says "none", and a term that is always neutral is a mistake.
        if not any(acting) and address[0] in ("randomize", "pushes"):
            yield Subject(address, next(iter(places.values()))[:1], is_first=True)


def effect(probe: Probe, subject: Subject) -> str:
    """Move one setting and nothing else, and require that the rollout changes.

    Raises:
        Failure: With the cause where the model shows it, and otherwise with what was tried.
    """
    address, failures = subject.address, []
    for variant in subject.variants:
        if failure := _known_death(probe, address, variant):
            failures.append(failure)
        elif step := _first_change(probe, address, variant, subject.is_first):
            where = "" if variant.training or not (subject.is_first or variant.sweep) else f", in {variant.name}"
            return f"changes the {'observation' if address[0] == 'observations' else 'rollout'} by step {step}{where}"
        else:
            failures.append(_unseen(address, variant))
    raise failures[0]


def _outermost(points: list[Variant], address: Address) -> list[Variant]:
    """A sweep is judged at its largest and its smallest value of the setting."""
    by_value = sorted(points, key=lambda point: point.settings[address].distribution.range)
    return list(dict.fromkeys([by_value[-1], by_value[0]]))


def _first_change(probe: Probe, address: Address, variant: Variant, is_first: bool) -> int | None:
    low, high = ends(variant.settings[address].distribution)
    bases = [Case(variant)]
    if address[0] == "randomize":
        # The other terms keep their draws. A constant is compared with the nominal value.
        before: dict[Address, float | None] = {}
        moves = [{address: value} for value in ([None] if low == high else [low, high])]
        if not (is_first or low == high):
            moves.append({address: None})  # a range may lie wholly where only its distance from nominal matters
        if len(variant.terms.maps[-1]) > _MANY_TERMS and probe.program.spec.env.kind == "gymnasium":
            bases.insert(0, Case(variant, only_field=_edits(probe, variant)[address[1]][0].field))
    else:
        before, at_once = {address: None}, {(*address[:2], "every"): 1.0} if address[0] == "pushes" else {}
        moves = [{address: 1.0 if address[-1] == "dropout" else max(low, high, key=abs), **at_once}]

    def changed(first: Moment, second: Moment) -> bool:
        if address[0] == "observations":
            return differ(first.frames[address[1]], second.frames[address[1]])
        return differ(first.env, second.env, beyond_rounding=address[0] == "randomize")

    for base in bases:
        for batch, steps in _ROUNDS:
            reference = probe.recorded(base.holding(before), batch, steps)
            for move in moves:
                pairs = zip(reference, probe.play(base.holding(move), batch, steps), strict=False)
                if step := next((step for step, pair in enumerate(pairs, 1) if changed(*pair)), None):
                    return step
    return None


def _is_neutral(program: Program, variant: Variant, address: Address) -> bool:
    low, high = variant.settings[address].distribution.range
    operation = variant.terms[address].operation if address[0] == "randomize" else "add"
    if operation in NEUTRAL or low != high or variant.training:
        return low == high == NEUTRAL.get(operation)
    # A variant may well set the nominal value, as the middle of a sweep does.
    binding = program.binding(variant)
    edit = next(edit for edit in binding.edits(variant) if edit.name == address[1])
    return not differ(binding.source.nominal(edit.field).ravel()[edit.cells] * edit.sign, 0 * edit.cells + low, True)


def _edits(probe: Probe, variant: Variant) -> dict[str, list[Edit]]:
    """For each term of a variant: its edit, followed by the others on the same field."""
    if variant not in probe.edits_by_term:
        by_field: dict[str, list[Edit]] = {}
        for edit in probe.program.binding(variant).edits(variant):
            by_field.setdefault(edit.field, []).append(edit)
        probe.edits_by_term[variant] = {
            edit.name: [edit, *(other for other in same if other is not edit)]
            for same in by_field.values()
            for edit in same
        }
    return probe.edits_by_term[variant]


def _known_death(probe: Probe, address: Address, variant: Variant) -> Failure | None:
    program, distribution = probe.program, variant.settings[address].distribution
    if _is_neutral(program, variant, address):
        return Failure(f"dead: it is {distribution} in training and in every variant", "give it a range")
    if address[0] == "randomize":
        edits = _edits(probe, variant)[address[1]]
        if cause := why_dead(program.source(variant), variant, edits, edits[0]):
            return Failure(cause.message.removeprefix(f"{address[1]} is "), cause.hint)
    if address[0] == "pushes":
        wait = variant.settings[*address[:2], "every"].distribution.range[0]
        length = episode_length(program.spec, program.binding(variant), variant)
        if length and wait >= length:
            return Failure(f"dead: it waits {wait:g} steps or more, and episodes end after {length}", "lower `every`")
    return None


def _unseen(address: Address, variant: Variant) -> Failure:
    message = f"no effect seen in {_EPISODES} episodes of random actions"
    acknowledge = "If it acts only in rare states, add `rare: true` to it"
    if (term := variant.terms.get(address[:2])) and term.rare:
        return Failure(f"{message}, and the spec says `rare`", "", acknowledged=True)
    if address[0] == "pushes":
        state = "xfrc_applied" if address[2] == "force" else "qvel"
        cause = f"the env overwrites {state} in its step, or the body cannot move along these axes"
        other = "velocity" if address[2] == "force" else "force"
        return Failure(f"{message}: {cause}", f"turn off the env's own pushes, or push by {other}. {acknowledge}")
    if address[0] == "randomize":
        return Failure(message, f"does the env read this value, or a copy that it made or resets? {acknowledge}")
    return Failure(message, "does a clip, or a dropout of 1, hide it, or is the value that it delays constant?")
