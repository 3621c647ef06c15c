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
        nominal: The value that changes nothing, from which the search goes down and up.
        trained: The lowest and the highest value in training.
        searched: The same for the search.
        is_whole: Whether it takes only whole numbers.
        noise: If the value is the size of a noise, training's distribution of that noise.
    """

    path: str
    address: Address
    nominal: float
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
    distribution, is_term = setting.distribution, address[0] == RandomizeSection.key and len(address) == 2
    path, start = address[1] if is_term else ".".join(address), float(np.mean(section.neutral_draw(nominal, address)))
    low, high = distribution.typical_range
    noise = distribution if setting.type.is_noise and distribution.size > 1 else None
    if noise and isinstance(noise.value, Normal):
        path, low, high = f"{path}.normal.std", noise.value.std, noise.value.std
    elif noise:
        low = high = max(-low, high)
    centre = (low + high) / 2 if low < high else start  # a single value has no width, so its distance counts
    ends = [centre + _WIDENING * (end - centre) for end in (low, high)]
    is_whole = not noise and section.takes_whole_numbers(nominal, address)
    lowest, highest = (
        _as_far_as_possible(lambda value: section.is_possible(nominal, address, value), start, end, is_whole)
        for end in (min(start, *ends), max(start, *ends))
    )
    return SearchedPath(path, address, start, (float(low), float(high)), (lowest, highest), is_whole, noise)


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
    return float(start + np.trunc(reached - start) if is_whole else f"{reached:.12g}")
