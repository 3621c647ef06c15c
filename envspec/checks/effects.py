"""The `effect` check: each setting changes something, in training and in each variant that gives it other values.

It moves one setting, and nothing else, and compares the rollouts. How to move it, and what to blame if nothing changes,
is said by the setting's own section.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.arrays import leaves
from envspec.checks.probe import LANES, STEPS, Case, ObservedStep, Probe, differ, first_starts, section_of
from envspec.checks.verdicts import Failure
from envspec.compiler.program import Program
from envspec.episodes.host_random import lane_keys
from envspec.plan.plan import Wiring
from envspec.sections.base.binding import BoundSection, Cause, Experiment
from envspec.spec.axes import EACH
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

# A batch of lanes, and how many steps to compare. Each round is played only if nothing has been seen before it.
_ROUNDS = ((0, 2), (0, STEPS), (1, 3 * STEPS), (2, 3 * STEPS))
_EPISODES = LANES * len({batch for batch, _ in _ROUNDS})


class Subject(NamedTuple):
    """A setting, and where it is judged."""

    address: Address
    variants: list[Variant]  # training, or one variant; or points of one sweep, of which one must show an effect
    is_first: bool  # whether this is where the setting first does something

    @property
    def name(self) -> str:
        """What the verdict calls it."""
        variant = self.variants[0]
        path = ".".join(self.address)
        return path if self.is_first else f"{path} in {variant.sweep or variant.name}"


def subjects(program: Program) -> Iterator[Subject]:
    """Yield each setting for training, and again for each variant or sweep that gives it other values."""
    # Two variants may each add a term of one name, so a setting is told apart by its declaration too.
    found: dict[tuple[Address, int], dict[str, list[Variant]]] = {}
    for variant in program.training_and_variants:
        for address in _changed_by(variant):
            places = found.setdefault((address, id(variant.term_at(address))), {})
            places.setdefault(variant.sweep or variant.name, []).append(variant)

    for (address, _), places in found.items():
        is_first = True
        for points in places.values():
            acting = [each for each in points if not section_of(program, each, address).is_neutral(each, address)]
            if acting:
                yield Subject(address, _outermost(acting, address), is_first)
                is_first = False
        # A noise or a delay of zero says "none", but a term that is always neutral is a mistake.
        first = next(iter(places.values()))[0]
        if is_first and first.term_at(address):
            yield Subject(address, [first], is_first=True)


def effect(probe: Probe, subject: Subject) -> str:
    """Require that a setting changes the rollout. A failure has the cause where the model shows it."""
    address = subject.address
    failures = []
    for variant in subject.variants:
        section = section_of(probe.program, variant, address)
        failure = _known_to_be_dead(section, variant, address)
        if failure:
            failures.append(failure)
            continue

        experiment = section.experiment(variant, address, subject.is_first)
        if experiment.only_model and _changes_the_model(probe, variant, experiment):
            return "changes the model that an episode starts with"
        step = None if experiment.only_model else _first_change(probe, variant, experiment)
        if step:
            found = f"changes the {'observation' if experiment.group else 'rollout'} by step {step}"
            is_named_already = variant.training or not (subject.is_first or variant.sweep)
            return found if is_named_already else f"{found}, in {variant.name}"
        failures.append(_no_effect_seen(experiment.cause, section.is_rare(variant, address)))
    raise failures[0]


def _changed_by(variant: Variant) -> list[Address]:
    """The settings that are on, and that the variant itself writes to. A change of timing counts for its whole term."""
    changed: list[Address] = []
    for address in variant.own_addresses():
        if variant.settings[address].type.is_timing:
            changed += [other for other in variant.addresses() if other[:2] == address[:2]]
        else:
            changed.append(address)
    return [address for address in dict.fromkeys(changed) if variant.distribution(address)]


def _outermost(points: list[Variant], address: Address) -> list[Variant]:
    """A sweep is judged at its largest and its smallest value of the setting."""
    by_value = sorted(points, key=lambda point: point.settings[address].distribution.range)
    return list(dict.fromkeys([by_value[-1], by_value[0]]))


def _changes_the_model(probe: Probe, variant: Variant, experiment: Experiment) -> bool:
    def fields(held: dict[Address, float | None]) -> list[np.ndarray]:
        plan = probe.plan(Case(variant).holding(held))
        return leaves(first_starts(plan, lane_keys(probe.seed, plan.stream, np.arange(LANES))).fields)

    baseline = fields(experiment.baseline)
    return any(any(map(differ, baseline, fields(trial))) for trial in experiment.trials)


def _first_change(probe: Probe, variant: Variant, experiment: Experiment) -> int | None:
    cases = [Case(variant)]
    if experiment.only_field and not probe.compiled.engine.is_pure:  # a compiled plan cannot leave terms out
        cases.insert(0, Case(variant, only_field=experiment.only_field))
    from_env = _slots_from_env(probe.program.binding(variant).wiring)

    def has_changed(first: ObservedStep, second: ObservedStep) -> bool:
        if experiment.group:
            return differ(first.frames[experiment.group], second.frames[experiment.group])
        if differ(first.env, second.env, experiment.beyond_rounding):
            return True
        if experiment.anywhere:
            return any(map(differ, leaves((first.frames, first.metrics)), leaves((second.frames, second.metrics))))
        # What looks like rounding in a raw value may be all that is left of it after a term's offset and scale.
        return any(
            differ(first.frames[group][:, slots], second.frames[group][:, slots], beyond_rounding=True)
            for group, slots in from_env.items()
        )

    for case in cases:
        for batch, steps in _ROUNDS:
            baseline = probe.recorded(case.holding(experiment.baseline), batch, steps)
            for trial in experiment.trials:
                pairs = zip(baseline, probe.play(case.holding(trial), batch, steps), strict=False)
                for step, (first, second) in enumerate(pairs, 1):
                    if has_changed(first, second):
                        return step
    return None


def _slots_from_env(wiring: Wiring) -> dict[str, np.ndarray]:
    """For each group that has some, the slots of a frame that are the env's own values with an offset or a scale."""
    found = {}
    for group in wiring.layout.groups:
        flags = []
        for term in group.terms:
            feeds = wiring.feeds.get((group.name, term.name), ())
            is_the_envs = bool(feeds) and all(feed.channel in wiring.channels for feed in feeds)
            flags += [is_the_envs and bool(term.offset or term.scale)] * term.width
        if any(flags):
            found[group.name] = np.array(flags)
    return found


def _known_to_be_dead(section: BoundSection, variant: Variant, address: Address) -> Failure | None:
    if section.is_neutral(variant, address):
        distribution = variant.settings[address].distribution
        return Failure(f"dead: it is {distribution} in training and in every variant", "give it a range")
    cause = section.why_dead(variant, address)
    if not cause:
        return None
    # As a term passes though some of its elements are dead, a `rare` one may have dead entries under `each`.
    is_excused = EACH in address[2:] and bool(section.is_rare(variant, address))
    return Failure(cause.message, cause.hint, acknowledged=is_excused)


def _no_effect_seen(cause: Cause, is_rare: bool | None) -> Failure:
    """`is_rare` is None for a setting that cannot be marked so."""
    message = f"no effect seen in {_EPISODES} episodes of random actions"
    if is_rare:
        return Failure(f"{message}, and the spec says `rare`", "", acknowledged=True)
    if cause.message:
        message += f": {cause.message}"
    if is_rare is None or cause.is_known:
        return Failure(message, cause.hint)
    return Failure(message, f"{cause.hint} If it acts only in rare states, add `rare: true` to it")
