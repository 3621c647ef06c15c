"""Binds `pushes` to an env's bodies, and tells `envspec check` how to judge a push."""

from typing import Self

import numpy as np

from envspec.errors import listing
from envspec.physics import support
from envspec.physics.elements import owners
from envspec.physics.kicks import free_axes
from envspec.physics.selection import select
from envspec.resolving.parts import nominal_draws, places_by_part
from envspec.sections.base.binding import Binding, Cause, Experiment
from envspec.sections.base.bound_terms import BoundTermSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.pushes.model import DURATION, EVERY, FORCE, VELOCITY, Push, PushesSection
from envspec.sections.pushes.stage import BoundPush, PushesStage
from envspec.spec.axes import SPATIAL_AXES, XYZ
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.families import Normal, TruncatedNormal
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.types import Array

_STANDARD_NORMAL = Distribution.of(TruncatedNormal, Normal.model_construct())


class BoundPushes(BoundTermSection[Push, BoundPush]):
    """Finds the bodies and the axes of each push, and provides it as the source `push.NAME`."""

    section = PushesSection()

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        for name, push in self.terms(binding.training).items():
            bodies = owners(binding.opened_env.require_simulator("a push").model, "body")
            labels = tuple(f"{bodies.label(body)}.{SPATIAL_AXES[axis]}" for body in push.bodies for axis in push.axes)
            binding.reader.provided[f"push.{name}"] = len(labels)
            binding.reader.labels[f"push.{name}"] = labels

    def bind_term(self, name: str, term: Push) -> BoundPush:
        simulator = self.binding.opened_env.require_simulator("a push")
        support.require_pushes(simulator)
        model = simulator.model
        elements = owners(model, "body")
        bodies = select(elements, term.select)
        axes = [SPATIAL_AXES.index(str(axis)) for axis in term.chosen_axes or XYZ]
        for body in bodies:
            root = model.body_weldid[body]  # the nearest of it and its ancestors that can move, or the world
            if not (root and model.body_dofnum[root]):
                held = "a mocap body or fixed to one, and no push moves that" if root else "fixed to the world"
                raise Mistake(Code.UNSUPPORTED, f"{elements.label(body)} is {held}", "push another", ("select",))
            if term.velocity:
                axes = _axes_that_move(elements.label(body), free_axes(model, body), axes, term)

        labels = [elements.label(body) for body in bodies]
        if not term.direction:
            labels = [f"{label}.{SPATIAL_AXES[axis]}" for label in labels for axis in axes]
        by_part = places_by_part(term, labels)
        addresses = self.section.main_addresses(name, term)
        places = {address: by_part[part] for address, part in zip(addresses, term.parts, strict=True)}
        off_draws = None
        if term.nominal is not None:
            draws = nominal_draws(term.nominal, labels, np.zeros(len(labels)))
            off_draws = {address: draws[own] for address, own in places.items()}

        here = (self.section.key, name)
        return BoundPush(
            name=name,
            kind=term.operation,
            bodies=tuple(bodies),
            axes=tuple(axes),
            strengths={address: len(own) for address, own in places.items()},
            order=np.argsort(np.concatenate([*places.values()])),
            off_draws=off_draws,
            direction=(*here, "direction") if term.direction else None,
            every=EVERY.at(here),
            duration=DURATION.at(here),
        )

    def neutral_draw(self, variant: Variant, address: Address) -> Array | float:
        off_draws = self.term_at(variant, address).off_draws or {}
        return off_draws.get(address, super().neutral_draw(variant, address))

    def is_neutral(self, variant: Variant, address: Address) -> bool:
        """A variant may well draw the push's `nominal`, as the search for margins does at first."""
        low, high = variant.settings[address].distribution.range
        is_nominal = low == high and not variant.training and np.allclose(self.neutral_draw(variant, address), low)
        return is_nominal or super().is_neutral(variant, address)

    def is_possible(self, variant: Variant, address: Address, value: float) -> bool:
        return value >= 0 or not self.term_at(variant, address).direction  # a magnitude has no sign

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        declared = self.terms(variant).values()
        pushes = tuple(push for push in declared if push.off_draws or any(map(draft.uses, push.strengths)))
        for push in pushes:
            components = len(push.bodies) * len(push.axes)
            for address, width in push.strengths.items():
                if push.off_draws and not variant.distribution(address):
                    draft.draw(address, width, push.off_draws[address], per="step")
                else:
                    draft.draw_setting(variant, address, variant.settings[address].type, width)
            if push.direction:  # a vector of normal draws points in a uniform direction
                draft.draw(push.direction, components, _STANDARD_NORMAL, per="step")
            draft.draw_setting(variant, push.every, EVERY)
            draft.draw_setting(variant, push.duration, DURATION)
            draft.draw(push.every, 1, variant.settings[push.every].distribution, per="episode")  # the first wait

        for kind in (FORCE.key, VELOCITY.key):
            bodies = {body for push in pushes if push.kind == kind for body in push.bodies}
            if bodies:
                draft.pushed_bodies[kind] = sorted(bodies)

        # A push that is read as a source needs the stage even while it is off, to read zero.
        reader = self.binding.reader
        shown = {
            name: reader.provided[f"push.{name}"] for name in self.terms(variant) if f"push.{name}" in reader.asked
        }
        if pushes or shown:
            draft.stages[self.section.key] = PushesStage(pushes, draft.pushed_bodies, shown)

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        reason = ""
        for address in addresses:
            too_late = self._why_it_never_comes(variant, address)
            if not too_late:
                return None
            reason = f"the push {address[1]} {too_late}"
        return reason

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """The push comes at once, so that a short rollout shows it."""
        usual = super().experiment(variant, address, is_first)
        at_once: dict[Address, float | None] = {EVERY.at(address[:2]): 1.0}
        trials = [trial | at_once for trial in usual.trials]
        return usual._replace(
            baseline=usual.baseline | at_once, trials=trials, cause=self._likely_cause(variant, address)
        )

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        too_late = self._why_it_never_comes(variant, address)
        return Cause(f"dead: it {too_late}", "lower `every`") if too_late else None

    def _likely_cause(self, variant: Variant, address: Address) -> Cause:
        if self.binding.opened_env.is_bare_model:
            return Cause("", "can the body move along these axes, and does a push come before the episode ends?")
        is_force = variant.settings[address].type == FORCE
        state = "xfrc_applied" if is_force else "qvel"
        other = VELOCITY if is_force else FORCE
        message = f"perhaps the env overwrites {state} in its step, or the body cannot move along these axes"
        return Cause(message, f"turn off the env's own pushes, or push by {other.key}.")

    def _why_it_never_comes(self, variant: Variant, address: Address) -> str | None:
        wait = variant.settings[EVERY.at(address[:2])].distribution.range[0]
        length = self.binding.episode_length(variant)
        if length and wait >= length:
            return f"waits {wait:g} steps or more, and episodes end after {length}"
        return None


def _axes_that_move(body: str, free: list[int], axes: list[int], term: Push) -> list[int]:
    """A change of velocity goes through the body's own joints. The default axes shrink to those that they have."""
    if not term.chosen_axes and set(axes) & set(free):
        axes = [axis for axis in axes if axis in free]
    locked = [SPATIAL_AXES[axis] for axis in axes if axis not in free]
    if locked:
        hint = f"push it with a force, or use its own axes: {listing(SPATIAL_AXES[axis] for axis in free)}"
        message = f"the joints of {body} do not move it along {listing(locked)}"
        raise Mistake(Code.UNSUPPORTED, message, hint, term.axis_path(0)[:1])
    return axes
