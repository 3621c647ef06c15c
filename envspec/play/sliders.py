"""Makes a slider of each of a variant's settings, and the plans in which some of them are held at a value.

A slider moves what the search for margins moves, and at least as far. Holding one gives the variant that a sweep would.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from envspec.compiler.planning import make_plan
from envspec.compiler.program import Program
from envspec.evaluation.ranges import searched_path
from envspec.plan.plan import Plan
from envspec.plan.values import RescaledSampler
from envspec.sections.base.draft import UsedSettings
from envspec.sections.commands.model import VALUE, ZERO, CommandsSection
from envspec.sections.table import SECTIONS
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_LEAST_COMMAND_RANGE = (-1.0, 1.0)  # for a value that is a constant


class Slider(NamedTuple):
    """One setting that can be held at any value from `low` to `high`.

    Attributes:
        trained: The lowest and the highest value in training, or None if only the variant has the setting.
        nominal: The value that it stands at while the setting is off.
        noise: If it moves the size of a noise, that noise with its own size.
        is_live: Whether it is drawn at each step, so that a new value needs no new episode.
    """

    address: Address
    low: float
    high: float
    trained: tuple[float, float] | None
    nominal: float
    is_whole: bool
    noise: tuple[Distribution, float] | None
    is_live: bool

    @property
    def is_command(self) -> bool:
        """Whether it is one of a command's values. That of an orientation is only its largest angle."""
        return self.address[0] == CommandsSection.key and self.address[2] == VALUE.key


class Sliders:
    """The sliders of one variant, in `by_address`. All the plans that this makes differ only in their values."""

    def __init__(self, program: Program, variant: Variant) -> None:
        self._program = program
        self._variant = variant
        self._binding = program.binding(variant)
        self._trained_plan = program.plan(program.training)
        self._own_plan = program.family_plan(variant)
        self._undisturbed = variant.child()
        for key in SECTIONS:
            self._undisturbed.turn_off((key,))
        family = program.family(variant)
        self._family = [each for each in program.training_and_variants if program.family(each) == family]

        # A command's chance of all zeros has no slider, as its values can be held at zero.
        addresses = [address for address in sorted(variant.addresses()) if variant.settings[address].type != ZERO]
        sliders = map(self._slider, addresses)
        self.by_address = {slider.address: slider for slider in sliders if slider.low < slider.high}

        # The code is that of an evaluation, with room for the largest value of each slider, as a delay's queue needs.
        furthest = self._holding({address: slider.high for address, slider in self.by_address.items()})
        self._used = UsedSettings.of([*self._family, furthest], is_shared=True)

    def with_held(self, held: Mapping[Address, float], address: Address, value: float) -> dict[Address, float]:
        """Hold one more slider, at the nearest value that it has. On a terrain, that frees those of other tiles."""
        slider = self.by_address[address]
        value = float(np.clip(value, slider.low, slider.high))
        wanted = {**held, address: round(value) if slider.is_whole else value}
        variant = self._holding(wanted)
        return {each: wanted[each] for each in wanted if variant.distribution(each)}

    def plan(self, held: Mapping[Address, float]) -> Plan:
        """Make the variant's plan, with some of its sliders held."""
        plan = make_plan(self._binding, self._holding(held), self._used)
        if plan.values.step is None:
            return plan

        factor = np.ones(plan.step_draws.width)
        for address, value in held.items():
            noise = self.by_address[address].noise
            if noise:
                factor[plan.step_draws.columns[address]] = value / noise[1]
        zeros = np.zeros_like(factor)
        step: Any = RescaledSampler(plan.values.step, factor, zeros, zeros - np.inf, zeros + np.inf, zeros > 0)
        return replace(plan, values=plan.values._replace(step=step))

    def _holding(self, held: Mapping[Address, float]) -> Variant:
        variant = self._variant.child()
        for address, value in held.items():
            slider = self.by_address[address]
            distribution = slider.noise[0] if slider.noise else Distribution.constant(value)
            variant = variant.with_distribution(address, distribution)
            SECTIONS[address[0]].isolate(variant, address)
            if slider.is_command:
                variant.turn_off(ZERO.at(address[:2]))
        return variant

    def _slider(self, address: Address) -> Slider:
        program = self._program
        setting = self._variant.settings[address]
        is_trained = address in program.training.settings
        if is_trained:
            path = searched_path(program, self._trained_plan, program.training, self._undisturbed, address)
        else:
            path = searched_path(program, self._own_plan, self._variant, self._undisturbed, address)

        # The variant's own noise is the one to scale, and the spec's variants may lie beyond the search's ends.
        ends = list(path.searched)
        noise = None
        if setting.type.is_noise and setting.distribution.size > 1:
            size = searched_path(program, self._own_plan, self._variant, self._undisturbed, address).trained[1]
            noise = (setting.distribution, size)
            ends += [0, size]
        elif setting.type.is_noise:
            ends += setting.distribution.range
        else:
            drawn = [each.distribution(address) for each in self._family]
            ends += [end for each in drawn if each for end in each.typical_range]
        if setting.type == VALUE and path.trained[0] == path.trained[1]:
            ends += _LEAST_COMMAND_RANGE

        return Slider(
            address=address,
            low=float(min(ends)),
            high=float(max(ends)),
            trained=path.trained if is_trained else None,
            nominal=path.nominal,
            is_whole=path.is_whole,
            noise=noise,
            is_live=setting.type.per == "step",
        )
