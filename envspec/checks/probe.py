"""Short rollouts from fixed starts under fixed random actions, in which only the spec's values differ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.engines.common import Runner
from envspec.evaluation.rollout import policy_keys, random_policy
from envspec.spec.distributions import Distribution, Range
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant, is_schedule

LANES = 8
STEPS = 100
_SIGMAS = 3


class Moment(NamedTuple):
    """One step of the lanes that took it."""

    env: np.ndarray  # what the env itself gave: observation, qpos, qvel, reward, termination
    frames: dict[str, np.ndarray]
    faults: dict[str, np.ndarray]  # these two are of all the lanes
    mask: np.ndarray | None


class Probe:
    def __init__(self, program: Program, runner_for: Callable[[Variant], Runner], seed: int) -> None:
        self.program, self._runner_for, self.seed = program, runner_for, seed
        self._recorded: dict[tuple[Variant, int, int], list[Moment]] = {}
        self.once = cache(lambda study: study(self))  # for work that several checks share

    def play(self, variant: Variant, batch: int = 0, steps: int = STEPS) -> Iterator[Moment]:
        plan = replace(self.program.family_plan(variant), training=True)  # one stream for all variants
        runner, policy = self._runner_for(variant), random_policy(plan.wiring.action_space)
        runner.begin(plan, self.seed, batch * LANES + np.arange(LANES))
        for _ in range(steps):
            if not (running := runner.running).any():
                return
            ending = runner.step(policy.act(None, runner.episode.mask, policy_keys(runner.episode), None)[0])
            env = np.column_stack([runner.trace(), ending.reward, ending.terminated])
            frames = {name: values[running, -1] for name, values in runner.episode.memory.frames.items()}
            faults = {name: lanes & running for name, lanes in ending.faults.items()}
            yield Moment(env[running], frames, faults, runner.episode.mask)

    def recorded(self, variant: Variant, batch: int = 0, steps: int = STEPS) -> list[Moment]:
        if (key := (variant, batch, steps)) not in self._recorded:
            self._recorded[key] = list(self.play(variant, batch, steps))
        return self._recorded[key]


def held_at(variant: Variant, values: Mapping[Address, float | None]) -> Variant:
    """The variant with some settings constant, or off."""
    held = variant.derived()
    for address, value in values.items():
        constant = Distribution.constant(value or 0.0)
        held.settings[address] = variant.settings[address]._replace(distribution=constant, on=value is not None)
    return held


def at_its_ends(variant: Variant) -> dict[str, Variant]:
    """The variant with all its ranges held at their low ends, and at their high ends; by a description."""
    settings = {address: variant.distribution(address) for address in variant.settings if not is_schedule(address)}
    ranges = {address: ends(drawn) for address, drawn in settings.items() if drawn and drawn.size > 1}
    return {
        f"the {name} ends of its ranges": held_at(variant, {address: pair[end] for address, pair in ranges.items()})
        for end, name in enumerate(("low", "high") if ranges else ())
    }


def ends(distribution: Distribution) -> Range:
    """Its range; for a normal's open end, three standard deviations out."""
    low, high = distribution.range
    if not (normal := distribution.normal):
        return low, high
    centre, reach = min(max(normal.mean or 0, low), high), _SIGMAS * normal.std
    return low if np.isfinite(low) else centre - reach, high if np.isfinite(high) else centre + reach


def differ(first: np.ndarray, second: np.ndarray, beyond_rounding: bool = False) -> bool:
    tolerance = 1e-5 * beyond_rounding
    return first.shape != second.shape or not np.allclose(first, second, tolerance, tolerance / 10, equal_nan=True)
