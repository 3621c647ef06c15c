"""Plays episodes in which some of training's draws are held, each at values of its own, all in one batch."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from envspec.compiler.planning import make_plan
from envspec.engines.compiled import CompiledSpec
from envspec.evaluation.measure import Measure
from envspec.evaluation.playing import Batches, Player
from envspec.evaluation.requests import Request
from envspec.evaluation.scheduler import Scheduler
from envspec.evaluation.standing import sound_scores
from envspec.evaluation.worst.paths import DrawnPath, Held, WorstPath
from envspec.evaluation.worst.search import round_size
from envspec.limits import MAX_EPISODES
from envspec.plan.plan import Plan
from envspec.plan.values import Sampler
from envspec.sections.base.draft import UsedSettings
from envspec.stages.draws import DrawTable

_FIRST_LANE = MAX_EPISODES  # no evaluation reaches it, so the search has seen none of the episodes that confirm it

Attempt = tuple[Held, np.ndarray]
"""Some values, and the numbers of the starts to play them on."""


class Tryouts:
    """The variant `default`, with training's own ranges on the searched paths. It must be closed."""

    def __init__(self, compiled: CompiledSpec, batches: Batches, measure: Measure, paths: list[WorstPath]) -> None:
        self._program = compiled.program
        self._measure = measure
        default = self._program.variant("default")
        variant = replace(default, name="the search")
        for path in paths:
            if isinstance(path, DrawnPath):
                variant = variant.with_distribution(path.address, path.distribution)
        self._plan = make_plan(self._program.binding(default), variant, UsedSettings.of([variant], is_shared=True))

        lanes = min(batches.most_lanes, round_size(sum(path.width for path in paths)))
        opened = self._program.opened_env(default)
        engine = compiled.engine
        self._scheduler = Scheduler(lambda plan: closing(engine.make_runner(plan, opened, lanes)), lanes, batches.seed)

    def scores(self, player: Player, attempts: Sequence[Attempt], count: Callable[[int], None]) -> list[np.ndarray]:
        """Give each attempt's mean score on each start, and `count` its episodes. This raises what the env raises."""
        requests = [Request(self._held(held), _FIRST_LANE + starts) for held, starts in attempts]
        found = {}
        error = None
        for request, played in self._scheduler.play(player, requests):
            if isinstance(played, Exception):
                error = played
                self._scheduler.cancel([other for other in requests if other is not request])
                continue
            scores = sound_scores(self._program, self._measure, played.episodes)
            found[request] = scores.reshape(len(request.lanes), -1).mean(axis=1)
            count(len(scores))
        if error:
            raise error
        return [found[request] for request in requests]

    def close(self) -> None:
        """Release the envs."""
        self._scheduler.close()

    def _held(self, held: Held) -> Plan:
        plan = self._plan
        episode = _pinned(plan.values.episode, plan.episode_draws, held)
        step = _pinned(plan.values.step, plan.step_draws, held)
        return replace(plan, values=plan.values._replace(episode=episode, step=step))


def _pinned(sampler: Sampler | None, table: DrawTable, held: Held) -> Sampler | None:
    """A sampler clips each draw to its `low` and its `high`."""
    if sampler is None:
        return None
    low = sampler.low.copy()
    high = sampler.high.copy()
    for address in held.keys() & table.columns.keys():
        low[table.columns[address]] = high[table.columns[address]] = held[address]
    return sampler._replace(low=low, high=high)
