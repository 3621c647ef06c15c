"""Chooses the paths that the search for margins moves, and how far it moves each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.sections.randomize.model import RandomizeSection
from envspec.spec.distributions import Distribution, Normal
from envspec.spec.models import SECTIONS
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_WIDENING = 3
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
    """

    path: str
    address: Address
    nominal: float
    starts_at_nominal: bool
    trained: tuple[float, float]
    searched: tuple[float, float]
    is_whole: bool
    noise: Distribution | None


def searched_paths(program: Program) -> list[SearchedPath]:
    """List what training draws and `nominal` turns off.

    Args:
        program: The compiled spec.

    Returns:
        The paths that have room to move, sorted.
    """
    addresses = [each for each in program.training.addresses() if not SECTIONS[each[0]].is_part_of_task]
    paths = [_searched_path(program, program.variant("nominal"), address) for address in addresses]
    return sorted((each for each in paths if each.searched[0] < each.searched[1]), key=lambda each: each.path)


def _searched_path(program: Program, nominal: Variant, address: Address) -> SearchedPath:
    setting, section = program.training.settings[address], program.binding(nominal).sections[address[0]]
    noise = setting.distribution if setting.type.is_noise and setting.distribution.size > 1 else None
    path = address[1] if address[0] == RandomizeSection.key and len(address) == 2 else ".".join(address)
    if noise:
        suffix, size = _size_of(noise)
        path, low, high = path + suffix, size, size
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
    return SearchedPath(path, address, start, is_neutral, (float(low), float(high)), (lowest, highest), is_whole, noise)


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
