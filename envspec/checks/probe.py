"""Plays the short rollouts that the checks compare.

They all have the same starts and the same random actions, so two of them differ only where the spec's values do.
"""

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.compiler.program import Program
from envspec.engines.base import Runner
from envspec.engines.compiled import CompiledSpec
from envspec.engines.random_policy import random_policy
from envspec.engines.rollout import Actor, play, policy_keys
from envspec.episodes.host_random import HOST
from envspec.episodes.lanes import draw_starts, initial_state
from envspec.episodes.life import EpisodeState, zero_actions
from envspec.episodes.sampling import UNPINNED
from envspec.physics.model_editor import ModelEditor
from envspec.physics.simulator import Simulator
from envspec.plan.plan import TRAIN, Plan
from envspec.plan.values import Sampler
from envspec.sections.base.binding import BoundSection
from envspec.sections.randomize.stage import RandomizeStage
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.stages.draws import DrawTable, EpisodeDraws
from envspec.stages.simulation import InitialState
from envspec.types import Array, ArrayTree

LANES = 8
STEPS = 100
_RECORDINGS_KEPT = 16


class ObservedStep(NamedTuple):
    """What the checks see of one step. The faults and the mask have all lanes, and the rest only those that ran."""

    env: np.ndarray  # its observation, positions and velocities, the sources that are read, its reward and termination
    frames: dict[str, Array]  # the newest of each group
    faults: dict[str, Array]
    action_mask: Array | None
    metrics: dict[str, Array]
    objective_terms: dict[str, Array]


class Case(NamedTuple):
    """What a rollout plays: a variant or training, with some of its draws held at a value, or turned off by None."""

    variant: Variant
    held: tuple[tuple[Address, float | None], ...] = ()
    only_field: str | None = None  # leaves out the randomize terms on other fields, which saves their time on the host
    is_passive: bool = False  # whether the actions are all zeros, and not random

    def holding(self, values: Mapping[Address, float | None]) -> "Case":
        """Hold more of the draws, each at its value, or off for None."""
        return self._replace(held=(*self.held, *values.items()))


Check = Callable[["Probe"], str]
"""A check returns what it has found to hold, or raises `Failure`."""


class Probe:
    """Plays cases on a compiled spec. The seed picks the starts, the draws and the actions."""

    def __init__(self, compiled: CompiledSpec, runner_for: Callable[[Variant], Runner], seed: int) -> None:
        self.compiled = compiled
        self.program = compiled.program
        self.runner_for = runner_for  # gives the runner that a variant's family shares
        self.seed = seed
        self.needs_new_envs = False  # set if the env's reset carries state over, so that each rollout gets its own envs
        # Several checks share work: `once` calls a function of the probe one time, and `recorded` keeps a `play`.
        self.once = cache(lambda study: study(self))
        self.recorded = lru_cache(_RECORDINGS_KEPT)(lambda *arguments: list(self.play(*arguments)))
        self._family_plan = lru_cache(2)(self.program.family_plan)
        self.editor_of = lru_cache(1)(_editor_on_a_copy)  # one for all variants, as a copy has all the meshes

    def play(self, case: Case, batch: int = 0, steps: int = STEPS, on: Runner | None = None) -> Iterator[ObservedStep]:
        """Play at most `steps` of one episode in each of `LANES` lanes. Each `batch` has other lanes, and other starts.

        The runner is by default the one that the variant's family shares.
        """
        if on is None and self.needs_new_envs:
            yield from self.play_on_new_envs(case, batch, steps)
            return
        runner = on or self.runner_for(case.variant)
        plan = self.plan(case)
        actor = self.actor(case, plan)
        lanes = runner.reset(plan, self.seed, batch * LANES + np.arange(LANES))
        for _, (running, _, _, outcome, after) in itertools.islice(play(runner, plan, actor, lanes), steps):
            env = np.column_stack([runner.trace(), outcome.reward, outcome.terminated])
            frames = {name: values[running, -1] for name, values in after.observations.frames.items()}
            faults = {name: flags & running for name, flags in outcome.faults.items()}
            metrics, terms = tree_map(itemgetter(running), (after.metrics, outcome.objective_terms or {}))
            yield ObservedStep(env[running], frames, faults, after.action_mask, metrics, terms)

    def actor(self, case: Case, plan: Plan) -> Actor:
        """Make what acts in a case: at random, or with zeros."""
        policy = random_policy(plan.wiring.action_space)

        def act(episode: EpisodeState, carry: object) -> tuple[ArrayTree, object]:
            if case.is_passive:
                return zero_actions(np, plan, LANES), None
            return policy.act(None, episode.action_mask, policy_keys(episode), None)

        return act

    def play_on_new_envs(self, case: Case, batch: int = 0, steps: int = STEPS) -> Iterator[ObservedStep]:
        """Do as `play` does, on envs that have never been reset."""
        if self.compiled.engine.is_pure:  # such an env keeps nothing, and a new runner would only be compiled again
            yield from self.play(case, batch, steps, self.runner_for(case.variant))
            return
        with closing(self.compiled.new_runner(case.variant, LANES)) as runner:
            yield from self.play(case, batch, steps, runner)

    def plan(self, case: Case) -> Plan:
        """Make a case's plan, with its draws held. It is on training's stream, so all variants get the same starts."""
        plan = self._family_plan(case.variant)
        numbers = dict[Address, float]()
        for address, value in case.held:
            if value is None:
                numbers |= section_of(self.program, case.variant, address).draws_when_off(case.variant, address)
            else:
                numbers[address] = value
        values = plan.values._replace(
            episode=_holding(plan.values.episode, plan.episode_draws, numbers),
            step=_holding(plan.values.step, plan.step_draws, numbers),
        )
        plan = replace(plan, stream=TRAIN, values=values)
        return _restricted(plan, case.only_field) if case.only_field else plan


def _editor_on_a_copy(simulator: Simulator) -> ModelEditor:
    derivations = simulator.derivations
    return ModelEditor(copy.copy(simulator.model), derivations)


def section_of(program: Program, variant: Variant, address: Address) -> BoundSection:
    """Find the section that knows about a setting, as it is bound to the variant's env."""
    return program.binding(variant).sections[address[0]]


def _holding(sampler: Sampler | None, table: DrawTable, numbers: Mapping[Address, float]) -> Sampler | None:
    """Every draw is clipped to its range at the end, so a range of one value holds it there."""
    if sampler is None:
        return None
    low = np.array(sampler.low)
    high = np.array(sampler.high)
    for address, value in numbers.items():
        columns = table.columns.get(address)
        if columns is not None:
            low[columns] = high[columns] = value
    return sampler._replace(low=low, high=high)


def _restricted(plan: Plan, field: str) -> Plan:
    """Leave out the randomize terms on all other fields."""
    key, stage = next((key, stage) for key, stage in plan.stages.items() if isinstance(stage, RandomizeStage))
    smaller = stage.restricted_to(field)
    return replace(plan, stages=plan.stages | {key: smaller}, edits=smaller.edits)


def first_starts(plan: Plan, keys: np.ndarray) -> InitialState:
    """Draw what the first episode of the lanes with some keys starts from, on the host and without a simulation."""
    return initial_state(HOST, plan, plan.values, first_draws(plan, keys))


def first_draws(plan: Plan, keys: np.ndarray) -> EpisodeDraws:
    """Make the draws behind `first_starts`."""
    return draw_starts(HOST, plan, plan.values, keys, np.zeros(len(keys), int), np.full(len(keys), UNPINNED))


def at_its_ends(variant: Variant) -> dict[str, Case]:
    """Hold all of a variant's ranges at their low ends, and at their high ends. It is empty if nothing is drawn."""
    lows = {}
    highs = {}
    for address in variant.addresses():
        distribution = variant.distribution(address)
        if distribution and distribution.size > 1:
            lows[address], highs[address] = distribution.typical_range
    if not lows:
        return {}
    case = Case(variant)
    return {"the low ends of its ranges": case.holding(lows), "the high ends of its ranges": case.holding(highs)}


def neutral(variant: Variant) -> Case:
    """Turn all of a variant's settings off, with their code still in place."""
    # The wait between two pushes has no neutral value. It stays, and the pushes come with no strength.
    off: dict[Address, float | None] = {}
    for address, setting in variant.settings.items():
        if not (setting.type.is_timing and setting.type.neutral is None):
            off[address] = None
    return Case(variant).holding(off)


def one_of_each_form(program: Program) -> list[Variant]:
    """Choose the first variant with each set of terms. An env that differs only in its arguments has training's."""
    forms: dict[str, Variant] = {}
    for variant in program.training_and_variants:
        forms.setdefault(program.family(variant)[1], variant)
    return list(forms.values())


def differ(first: Array, second: Array, beyond_rounding: bool = False) -> bool:
    """Say whether two arrays differ in shape or values; if asked, by more than float32's rounding. NaN equals NaN."""
    tolerance = 1e-5 * beyond_rounding
    return first.shape != second.shape or not np.allclose(first, second, tolerance, tolerance / 10, equal_nan=True)
