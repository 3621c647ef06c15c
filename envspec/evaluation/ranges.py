"""Chooses the paths that the search for margins moves, and how far it moves each."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.plan.plan import Plan
from envspec.sections.table import SECTIONS
from envspec.spec.distributions import Distribution
from envspec.spec.families import Normal
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_WIDENING = 3
_MOST_OWN_VALUES = 16
_SHORT_OF_IMPOSSIBLE = 0.01  # the share of the way by which the search stays clear of a limit, such as a mass of zero


class SearchedPath(NamedTuple):
    """One setting that the search moves.

    Attributes:
        path: Its name, as a sweep writes it.
        nominal: The value from which the search goes down and up.
        starts_at_nominal: Whether that changes nothing. A `set` on elements that differ starts at their mean.
        trained: The lowest and the highest value in training.
        searched: The same for the search.
        noise: If the value is the size of a noise, training's distribution of that noise.
        spread: If an episode has several draws of it, for several elements or at several steps, training's
            distribution. One value for all of them would hide what their differences do.
        own_values: If training draws only a few values, those.
        as_played: Gives the value that episodes really have when one is asked for.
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
    as_played: Callable[[float], float] = float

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
    """List what training draws and `nominal` turns off, if it has room to move, sorted by path."""
    plan = program.plan(program.training)
    addresses = [each for each in program.training.addresses() if not SECTIONS[each[0]].stays_in_nominal]
    nominal = program.variant("nominal")
    paths = [searched_path(program, plan, program.training, nominal, address) for address in addresses]
    with_room = [each for each in paths if each.searched[0] < each.searched[1]]
    return sorted(with_room, key=lambda each: each.path)


def searched_path(program: Program, plan: Plan, trained: Variant, nominal: Variant, address: Address) -> SearchedPath:
    """Find how far one setting can move from `nominal`, around the range that it has in `trained` and its plan."""
    section = program.binding(nominal).sections[address[0]]
    setting = trained.settings[address]
    distribution = setting.distribution
    path = path_of(plan, address)

    # What moves is the size of a noise, and the value itself of anything else.
    is_noise = setting.type.is_noise and distribution.size > 1
    if is_noise:
        suffix, size = _size_of(distribution)
        path += suffix
        low = high = size
    else:
        low, high = distribution.typical_range
    start = float(np.mean(section.neutral_draw(nominal, address)))
    at_start = nominal.with_distribution(address, Distribution.constant(start))

    # The search covers a range some times as wide as training's, as far as a real system could go.
    centre = (low + high) / 2 if low < high else start  # a single value has no width, so its distance counts
    ends = [centre + _WIDENING * (end - centre) for end in (low, high)]
    ends = [0.0 if abs(end) < 1e-12 * abs(centre) else end for end in ends]  # where only rounding has missed zero
    is_whole = not is_noise and section.takes_whole_numbers(nominal, address)
    is_possible = partial(section.is_possible, nominal, address)
    lowest = _as_far_as_possible(is_possible, start, min(start, *ends), is_whole)
    highest = _as_far_as_possible(is_possible, start, max(start, *ends), is_whole)

    varies = distribution.size > 1 and not is_noise
    has_few_values = varies and distribution.size <= _MOST_OWN_VALUES
    return SearchedPath(
        path=path,
        address=address,
        nominal=start,
        starts_at_nominal=section.is_neutral(at_start, address),
        trained=(float(low), float(high)),
        searched=(lowest, highest),
        is_whole=is_whole,
        noise=distribution if is_noise else None,
        spread=distribution if varies and _has_several_draws(plan, address) else None,
        own_values=tuple(map(float, distribution.outcomes or ())) if has_few_values else (),
        as_played=partial(section.as_played, address),
    )


def path_of(plan: Plan, address: Address) -> str:
    """Name a setting as a sweep does. A whole randomize term goes by its name alone."""
    if len(address) == 2 and any(edit.address == address for edit in plan.edits):
        return address[1]
    return ".".join(address)


def _has_several_draws(plan: Plan, address: Address) -> bool:
    own = plan.episode_draws.columns.get(address, slice(0, 0))
    return own.stop - own.start > 1 or address in plan.step_draws.columns


def _size_of(noise: Distribution) -> tuple[str, float]:
    """The search scales a noise as a whole. That moves only its `std` if it is normal, without a mean or bounds."""
    low, high = noise.typical_range
    if isinstance(noise.value, Normal) and not noise.value.mean and np.isinf(noise.range).all():
        return ".normal.std", noise.value.std
    return "", max(-low, high)


def _as_far_as_possible(is_possible: Callable[[float], bool], start: float, end: float, is_whole: bool) -> float:
    """Go from `start` towards `end`. If there is a limit between them, bisection finds it."""
    reached = start
    if is_possible(end):
        reached = end
    else:
        for _ in range(50):
            middle = (reached + end) / 2
            if is_possible(middle):
                reached = middle
            else:
                end = middle
        reached = round(reached, 9) + 0.0  # the sum turns -0.0 into 0.0
        if not is_possible(reached):
            reached += _SHORT_OF_IMPOSSIBLE * (start - reached)
    if is_whole:
        return float(start + np.trunc(reached - start))
    return float(f"{reached:.12g}")  # without the rounding error of the sums above
