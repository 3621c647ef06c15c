"""Chooses the paths that the search for margins moves, and how far it moves each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.sections.randomize.model import RandomizeSection
from envspec.sections.table import SECTIONS
from envspec.spec.distributions import Distribution, Normal
from envspec.spec.nodes import Address

_WIDENING = 3
_MOST_OWN_VALUES = 16
_SHORT_OF_IMPOSSIBLE = 0.01  # the share of the way by which the search stays clear of a limit, such as a mass of zero


class SearchedPath(NamedTuple):
    """One setting that the search moves.

    Attributes:
        path: Its name, as a sweep writes it.
        address: The setting.
        nominal: The value from which the search goes down and up.
        starts_at_nominal: Whether that changes nothing. A `set` on elements that differ starts at their mean.
        trained: The lowest and the highest value in training.
        searched: The same for the search.
        is_whole: Whether it takes only whole numbers.
        noise: If the value is the size of a noise, training's distribution of that noise.
        spread: If an episode has several draws of it, for several elements or at several steps, training's
            distribution. One value for all of them would hide what their differences do.
        own_values: If training draws only a few values, those.
    """

    path: str
    address: Address
    nominal: float
    starts_at_nominal: bool
    trained: tuple[float, float]
    searched: tuple[float, float]
    is_whole: bool
    noise: Distribution | None
    spread: Distribution | None
    own_values: tuple[float, ...]

    def ends_at(self, spread: float) -> tuple[float, float]:
        """Return the range of training's draws, once their distance from nominal is multiplied by `spread`."""
        low, high = (self.nominal + spread * (end - self.nominal) for end in self.trained)
        return low, high

    def spread_to(self, value: float) -> float:
        """Return the spread at which the draws reach a value. It is infinite if they never go to that side."""
        reach = self.trained[value > self.nominal] - self.nominal
        distance = value - self.nominal
        return distance / reach if distance * reach > 0 else math.inf


def searched_paths(program: Program) -> list[SearchedPath]:
    """List what training draws and `nominal` turns off.

    Args:
        program: The compiled spec.

    Returns:
        The paths that have room to move, sorted.
    """
    addresses = [each for each in program.training.addresses() if not SECTIONS[each[0]].stays_in_nominal]
    plan = program.plan(program.training)
    widths = {address: own.stop - own.start for address, own in plan.episode_draws.columns.items()}
    several = {address for address, width in widths.items() if width > 1} | plan.step_draws.columns.keys()
    paths = [_searched_path(program, address, address in several) for address in addresses]
    return sorted((each for each in paths if each.searched[0] < each.searched[1]), key=lambda each: each.path)


def _searched_path(program: Program, address: Address, has_several_draws: bool) -> SearchedPath:
    nominal = program.variant("nominal")
    setting = program.training.settings[address]
    section = program.binding(nominal).sections[address[0]]
    noise = setting.distribution if setting.type.is_noise and setting.distribution.size > 1 else None
    path = address[1] if address[0] == RandomizeSection.key and len(address) == 2 else ".".join(address)
    if noise:
        suffix, size = _size_of(noise)
        path = path + suffix
        low = size
        high = size
    else:
        low, high = setting.distribution.typical_range
    start = float(np.mean(section.neutral_draw(nominal, address)))
    is_neutral = section.is_neutral(nominal.with_distribution(address, Distribution.constant(start)), address)
    centre = (low + high) / 2 if low < high else start  # a single value has no width, so its distance counts
    ends = [centre + _WIDENING * (end - centre) for end in (low, high)]
    ends = [0.0 if abs(end) < 1e-12 * abs(centre) else end for end in ends]  # where only rounding has missed zero
    is_whole = not noise and section.takes_whole_numbers(nominal, address)
    lowest, highest = (
        _as_far_as_possible(lambda value: section.is_possible(nominal, address, value), start, end, is_whole)
        for end in (min(start, *ends), max(start, *ends))
    )
    distribution = setting.distribution
    varies = distribution.size > 1 and not noise
    has_few_values = varies and distribution.size <= _MOST_OWN_VALUES
    return SearchedPath(
        path=path,
        address=address,
        nominal=start,
        starts_at_nominal=is_neutral,
        trained=(float(low), float(high)),
        searched=(lowest, highest),
        is_whole=is_whole,
        noise=noise,
        spread=distribution if varies and has_several_draws else None,
        own_values=tuple(map(float, distribution.outcomes or ())) if has_few_values else (),
    )


def _size_of(noise: Distribution) -> tuple[str, float]:
    """The search scales a noise as a whole. That moves only its `std` if it is normal, without a mean or bounds."""
    low, high = noise.typical_range
    if isinstance(noise.value, Normal) and not noise.value.mean and np.isinf(noise.range).all():
        return ".normal.std", noise.value.std
    return "", max(-low, high)


def _as_far_as_possible(is_possible: Callable[[float], bool], start: float, end: float, is_whole: bool) -> float:
    reached = start
    if is_possible(end):
        reached = end
    else:
        for _ in range(50):
            middle = (reached + end) / 2
            reached, end = (middle, end) if is_possible(middle) else (reached, middle)
        limit = round(reached, 9) + 0.0
        reached = limit if is_possible(limit) else limit + _SHORT_OF_IMPOSSIBLE * (start - limit)
    if is_whole:
        return float(start + np.trunc(reached - start))
    return float(f"{reached:.12g}")  # without the rounding error of the sums above
