"""Short rollouts from fixed starts under fixed random actions, in which only the spec's values differ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.engines.common import Runner
from envspec.evaluation.rollout import policy_keys, random_policy
from envspec.plan.plan import DrawTable, Edit, Plan, Sampler
from envspec.spec.distributions import Distribution, Range
from envspec.spec.nodes import Address
from envspec.spec.variants import NEUTRAL, Variant, is_schedule

LANES = 8
STEPS = 100
_SIGMAS = 3
_RECORDINGS_KEPT = 16


class Moment(NamedTuple):
    """One step of the lanes that took it."""

    env: np.ndarray  # what the env itself gave: observation, qpos, qvel, the spec's sources, reward, termination
    frames: dict[str, np.ndarray]
    faults: dict[str, np.ndarray]  # these two are of all the lanes
    mask: np.ndarray | None


class Case(NamedTuple):
    """What a rollout plays: a variant, with some of its draws held at a value or turned off.

    Attributes:
        variant: The variant, or training.
        held: Pairs of an address and its value, where None turns it off.
        only_field: If given, the randomize terms on other fields are off. They then cost nothing, on the host.
    """

    variant: Variant
    held: tuple[tuple[Address, float | None], ...] = ()
    only_field: str | None = None

    def holding(self, values: Mapping[Address, float | None]) -> "Case":
        """Return the same case with more draws held."""
        return self._replace(held=(*self.held, *values.items()))


class Probe:
    """Plays the cases that the checks compare.

    Attributes:
        program: The compiled spec.
        seed: Picks the starts, the draws and the actions.
        needs_new_envs: Whether each rollout gets envs of its own, because their reset carries state over.
        edits_by_term: What the `effect` check has looked up of each variant.
        once: Calls a function of the probe only the first time, for work that several checks share.
        recorded: Takes the arguments of `play`, and returns its steps as a list that is kept for a while.
    """

    def __init__(
        self, program: Program, shared: Callable[[Variant], Runner], new: Callable[[Variant], Runner], seed: int
    ) -> None:
        """`shared` gives the runner that a variant's family shares, and `new` one that is the caller's to close."""
        self.program, self._shared, self._new, self.seed = program, shared, new, seed
        self.needs_new_envs = False
        self.edits_by_term: dict[Variant, dict[str, list[Edit]]] = {}
        self.once = cache(lambda study: study(self))
        self.recorded = lru_cache(_RECORDINGS_KEPT)(lambda *arguments: list(self.play(*arguments)))
        self._family_plan = lru_cache(2)(program.family_plan)

    def play(self, case: Case, batch: int = 0, steps: int = STEPS) -> Iterator[Moment]:
        """Yield the steps of one episode in each lane. Each `batch` has other lanes."""
        if self.needs_new_envs:
            return self.play_on_new_envs(case, batch, steps)
        return self.play_on(self._shared(case.variant), case, batch, steps)

    def play_on_new_envs(self, case: Case, batch: int = 0, steps: int = STEPS) -> Iterator[Moment]:
        """Do as `play` does, on envs that have never been reset."""
        with closing(self._new(case.variant)) as runner:
            yield from self.play_on(runner, case, batch, steps)

    def play_on(self, runner: Runner, case: Case, batch: int = 0, steps: int = STEPS) -> Iterator[Moment]:
        """Do as `play` does, on a given runner."""
        plan = self.plan(case)
        policy = random_policy(plan.wiring.action_space)
        runner.begin(plan, self.seed, batch * LANES + np.arange(LANES))
        for _ in range(steps):
            if not (running := runner.running).any():
                return
            ending = runner.step(policy.act(None, runner.episode.mask, policy_keys(runner.episode), None)[0])
            env = np.column_stack([runner.trace(), ending.reward, ending.terminated])
            frames = {name: values[running, -1] for name, values in runner.episode.memory.frames.items()}
            faults = {name: lanes & running for name, lanes in ending.faults.items()}
            yield Moment(env[running], frames, faults, runner.episode.mask)

    def plan(self, case: Case) -> Plan:
        """Return a case's plan, on the training stream so that all variants get the same starts."""
        plan = self._family_plan(case.variant)
        values, numbers, off = plan.values, dict[Address, float](), set()
        for address, value in case.held:
            if value is None and address[0] == "randomize":
                off.add(address[1])
                value = NEUTRAL.get(case.variant.terms[address].operation)
                if value is None:
                    continue  # a `set` that is off ignores its draw
            numbers[address] = value or 0.0
        kept = [index for index, edit in enumerate(plan.edits) if case.only_field in (None, edit.field)]
        values = values._replace(
            episode=_holding(values.episode, plan.episode_draws, numbers),
            step=_holding(values.step, plan.step_draws, numbers),
            enabled=np.array([values.enabled[i] and plan.edits[i].name not in off for i in kept], bool),
        )
        params = plan.params if case.only_field is None else tuple(plan.edits[index].name for index in kept)
        edits = tuple(plan.edits[index] for index in kept)
        return replace(plan, training=True, values=values, edits=edits, params=params)


def _holding(sampler: Sampler, table: DrawTable, numbers: Mapping[Address, float]) -> Sampler:
    """Every draw is clipped to its range at the end, so a range of one value holds it there."""
    low, high = sampler.low.copy(), sampler.high.copy()
    for address, value in numbers.items():
        if (columns := table.columns.get(address)) is not None:
            low[columns] = high[columns] = value
    return sampler._replace(low=low, high=high)


def at_its_ends(variant: Variant) -> dict[str, Case]:
    """Return the variant with all its ranges held at their low ends, and at their high ends; by a description."""
    settings = {address: variant.distribution(address) for address in variant.settings if not is_schedule(address)}
    ranges = {address: ends(drawn) for address, drawn in settings.items() if drawn and drawn.size > 1}
    return {
        f"the {name} ends of its ranges": Case(variant).holding({key: pair[end] for key, pair in ranges.items()})
        for end, name in enumerate(("low", "high") if ranges else ())
    }


def neutral(variant: Variant) -> Case:
    """Return the variant with all its terms, pushes and noise off, and their code still in place."""
    return Case(variant).holding({address: None for address in variant.settings if not is_schedule(address)})


def ends(distribution: Distribution) -> Range:
    """Return its range; for a normal's open end, three standard deviations out."""
    low, high = distribution.range
    if not (normal := distribution.normal):
        return low, high
    centre, reach = min(max(normal.mean or 0, low), high), _SIGMAS * normal.std
    return low if np.isfinite(low) else centre - reach, high if np.isfinite(high) else centre + reach


def differ(first: np.ndarray, second: np.ndarray, beyond_rounding: bool = False) -> bool:
    """Say whether two arrays differ: at all, or by more than the rounding of float32."""
    tolerance = 1e-5 * beyond_rounding
    return first.shape != second.shape or not np.allclose(first, second, tolerance, tolerance / 10, equal_nan=True)
